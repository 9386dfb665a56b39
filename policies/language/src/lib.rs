//! Checks that replies are in the expected language.

mod code;
mod prose;

use varco_sdk::{
    Configure, Event, Finding, Layer, Response, Result, Setup, Verdict, policy, settings,
};
use whatlang::{Detector, Lang};

use prose::{Prose, ProseExtractor, count_letters};

/// Pairs of two-letter and three-letter ISO 639 codes. whatlang accepts only three-letter codes.
const TWO_LETTER_CODES: &str = "af afr ak aka am amh ar ara az aze be bel bg bul bn ben ca cat cs ces cy cym \
    da dan de deu el ell en eng eo epo es spa et est fa pes fi fin fr fra gu guj he heb hi hin hr hrv hu hun \
    hy hye id ind it ita ja jpn jv jav ka kat km khm kn kan ko kor la lat lt lit lv lav mk mkd ml mal mr mar \
    my mya nb nob ne nep nl nld no nob or ori pa pan pl pol pt por ro ron ru rus si sin sk slk sl slv sn sna \
    sr srp sv swe ta tam te tel th tha tk tuk tl tgl tr tur uk ukr ur urd uz uzb vi vie yi yid zh cmn zu zul";
/// If fewer than this percentage of the letters are outside names, those letters must confirm the
/// language.
const MIN_COMMON_LETTER_PERCENT: usize = 75;
/// The minimum number of function words that confirms a language. Required for German, whose nouns
/// are capitalised like names.
const MIN_FUNCTION_WORDS: usize = 2;

#[settings]
#[serde(default)]
struct Settings {
    /// The allowed languages, by ISO 639 code. Defaults to the caller's language, or else the
    /// language of the user's message.
    expected: Vec<String>,
    /// The minimum number of letters for detection. Shorter text is allowed.
    min_letters: usize,
    /// The minimum confidence, from 0 to 1, that the text is in another language.
    min_confidence: f64,
    /// The action to take on text in another language.
    action: Response,
}

impl Default for Settings {
    fn default() -> Self {
        Self { expected: Vec::new(), min_letters: 40, min_confidence: 0.9, action: Response::Block }
    }
}

struct Languages {
    expected: Vec<Lang>,
    extractor: ProseExtractor,
    settings: Settings,
}

impl Configure for Languages {
    type Settings = Settings;

    fn configure(settings: Settings, _: &mut Setup) -> Result<Self> {
        if !(0.0..=1.0).contains(&settings.min_confidence) {
            return Err("`min_confidence` must be between 0 and 1".into());
        }
        // The detector builds its tables on first use, and the snapshot keeps them.
        whatlang::detect("text");
        whatlang::detect("текст");
        let mut expected = Vec::new();
        for code in &settings.expected {
            let error = || format!("expected: `{code}` is not a language that it can detect");
            expected.push(parse_language(code).ok_or_else(error)?);
        }
        Ok(Self { expected, extractor: ProseExtractor::new(), settings })
    }
}

/// Parses an ISO 639 code, with or without a region.
fn parse_language(tag: &str) -> Option<Lang> {
    let code = tag.split(['-', '_']).next()?.to_lowercase();
    let mut entries =
        TWO_LETTER_CODES.split(' ').skip_while(|entry| *entry != code || code.len() > 2);
    Lang::from_code(entries.nth(1).unwrap_or(&code))
}

impl Languages {
    /// The prose of `text`, if it has at least `min_letters` letters.
    fn extract_prose(&self, text: &str) -> Option<Prose> {
        let prose = self.extractor.extract_prose(text);
        (count_letters(&prose.text) >= self.settings.min_letters).then_some(prose)
    }

    /// The language of `prose` and the confidence, if that language is confirmed and not in
    /// `expected`.
    fn detect_unexpected_language(&self, expected: &[Lang], prose: &Prose) -> Option<(Lang, f64)> {
        let (language, confidence) = self.detect_language_in_text(expected, &prose.text)?;
        self.is_confirmed_without_names(language, expected, prose).then_some((language, confidence))
    }

    /// Whether `language` is still detected in `prose` when names are excluded.
    fn is_confirmed_without_names(&self, language: Lang, expected: &[Lang], prose: &Prose) -> bool {
        let common_words = &prose.text_without_names;
        let common_count = count_letters(common_words);
        let count_function_words =
            |language| self.extractor.count_function_words(common_words, language);
        if 100 * common_count >= MIN_COMMON_LETTER_PERCENT * count_letters(&prose.text)
            || count_function_words(language) >= MIN_FUNCTION_WORDS
                && expected.iter().all(|&other| count_function_words(other) == 0)
        {
            return true;
        }
        // Headings and list conjunctions alone have too few letters for detection.
        2 * common_count >= self.settings.min_letters
            && compare_languages(language, expected, common_words).is_some_and(
                |(best, confidence)| {
                    best == language && 2.0 * confidence >= self.settings.min_confidence
                },
            )
    }

    fn detect_language_in_text(&self, expected: &[Lang], text: &str) -> Option<(Lang, f64)> {
        let best = whatlang::detect_lang(text).filter(|best| !expected.contains(best))?;
        let (language, confidence) = compare_languages(best, expected, text)?;
        (language == best && confidence >= self.settings.min_confidence)
            .then_some((best, confidence))
    }

    /// The language of `reply` and the confidence, if neither `reply` nor `user_message` is in the
    /// language of the other.
    fn detect_mismatch(&self, user_message: &str, reply: &Prose) -> Option<(Lang, f64)> {
        let message = self.extract_prose(user_message)?;
        let reply_language = whatlang::detect_lang(&reply.text)?;
        let (user_language, _) = self.detect_unexpected_language(&[reply_language], &message)?;
        self.detect_unexpected_language(&[user_language], reply)
    }
}

/// Detects the language of `text` among `candidate` and `expected` only. Similar languages, such as
/// Spanish and Portuguese, then do not lower the confidence that the text is not English.
fn compare_languages(candidate: Lang, expected: &[Lang], text: &str) -> Option<(Lang, f64)> {
    let detection = Detector::with_allowlist([&[candidate], expected].concat()).detect(text)?;
    Some((detection.lang(), detection.confidence()))
}

#[policy(layers = [Output], also = [Input])]
fn check(languages: &Languages, event: &Event) -> Verdict {
    // Relayed output is addressed to the model itself or another agent, not to the user.
    if event.relayed && event.layer == Layer::Output {
        return Verdict::allow();
    }
    let Some(prose) = languages.extract_prose(event.text()) else { return Verdict::allow() };
    let caller_language = event.caller.language.as_deref().and_then(parse_language);
    let detection = match (languages.expected.as_slice(), caller_language, &event.user_message) {
        ([], Some(language), _) => languages.detect_unexpected_language(&[language], &prose),
        ([], None, Some(message)) => languages.detect_mismatch(message, &prose),
        ([], None, None) => None,
        (expected, ..) => languages.detect_unexpected_language(expected, &prose),
    };
    let Some((language, confidence)) = detection else { return Verdict::allow() };
    let finding = Finding::new("wrong_language").score(confidence).detail(language.code());
    let reason = format!("the detected language is {}", language.eng_name());
    languages.settings.action.because(reason).finding(finding)
}

#[cfg(test)]
mod tests;
