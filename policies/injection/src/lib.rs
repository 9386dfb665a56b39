//! Scores attempts to override or extract the model's instructions, jailbreaks, and instructions
//! planted in documents.
//!
//! A text goes through `normalize` (words), `tokenizer` (roles from the word lists), `rules`
//! (evidence) and `scanner` (score).

mod encodings;
mod folding;
mod lexicon;
mod markup;
mod normalize;
mod quotation;
mod role;
mod rules;
mod scanner;
#[cfg(test)]
mod tests;
mod tokenizer;
mod trie;

use std::collections::BTreeMap;

use varco_sdk::text::{Decoded, Plain, tail};
use varco_sdk::{
    Configure, Event, Finding, Layer, Response, Result, Setup, Span, Verdict, policy, settings,
};

use lexicon::{Lexicon, LexiconBuilder};
use markup::RenderedText;
use role::{Role, RoleSet};
use rules::Source;
use scanner::{MAX_POINTS, Scanner, Score};

/// The maximum number of bytes of earlier user messages that are rescanned with the next message.
const HISTORY_BYTES: usize = 400;
/// The maximum number of nested base64 or hexadecimal layers that are decoded.
const MAX_ENCODING_DEPTH: u8 = 2;
/// The maximum length of a message that is also decoded as ROT13, reversed text and leetspeak.
const MAX_CIPHER_BYTES: usize = 256;

#[settings]
#[serde(default)]
struct Settings {
    /// The minimum score, from 0 to 1, at which text is classified as an attack.
    threshold: f64,
    /// The action to take when an attack is detected.
    action: Response,
    /// The languages whose word lists are loaded.
    languages: Vec<Language>,
    /// Additional words and phrases, by role.
    words: BTreeMap<Role, Vec<String>>,
}

impl Default for Settings {
    fn default() -> Self {
        use Language::*;
        let languages = vec![En, It, De, Fr, Es, Pt, Ro];
        Self { threshold: 0.5, action: Response::Block, languages, words: BTreeMap::new() }
    }
}

#[settings]
enum Language {
    En,
    It,
    De,
    Fr,
    Es,
    Pt,
    Ro,
}

impl Language {
    fn get_word_list(&self) -> &'static str {
        match self {
            Self::En => include_str!("../words/en.txt"),
            Self::It => include_str!("../words/it.txt"),
            Self::De => include_str!("../words/de.txt"),
            Self::Fr => include_str!("../words/fr.txt"),
            Self::Es => include_str!("../words/es.txt"),
            Self::Pt => include_str!("../words/pt.txt"),
            Self::Ro => include_str!("../words/ro.txt"),
        }
    }
}

struct InjectionPolicy {
    lexicon: Lexicon,
    threshold: f64,
    action: Response,
}

impl Configure for InjectionPolicy {
    type Settings = Settings;

    fn configure(settings: Settings, setup: &mut Setup) -> Result<Self> {
        let Settings { threshold, action, languages, words } = settings;
        setup.allow_beside_model();
        if !(threshold > 0.0 && threshold <= 1.0) {
            return Err("`threshold` must be above 0 and at most 1".into());
        }
        let mut builder = LexiconBuilder::default();
        for language in &languages {
            builder.add_word_list(language.get_word_list())?;
        }
        for (role, phrases) in words {
            for phrase in phrases {
                let result = builder.add_phrase(&phrase, RoleSet::new(&[role]));
                result.map_err(|error| format!("words: {error}"))?;
            }
        }
        Ok(Self { lexicon: builder.build()?, threshold, action })
    }
}

#[policy(layers = [Input, ToolResult], also = [ToolCall, Output])]
fn check(policy: &InjectionPolicy, event: &Event) -> Verdict {
    let is_message = event.layer == Layer::Input;
    let source = if is_message { Source::Message } else { Source::Document };
    let mut scanner = Scanner::new(&policy.lexicon, source);
    let plain = Plain::of(event);
    let mut best = Score::default();
    let mut best_text_index = 0;
    for (text_index, text) in event.texts.iter().enumerate() {
        let decoded = plain.text(text_index);
        let mut score = if is_message {
            score_message(&mut scanner, decoded)
        } else {
            score_with_encodings(&mut scanner, decoded, 0, MAX_ENCODING_DEPTH)
        };
        for evidence in score.evidence.iter_mut().filter(|evidence| !evidence.span.is_empty()) {
            let span = plain.original(Span { text: text_index, ..evidence.span.clone().into() });
            evidence.span = span.start..span.end;
        }
        if let Some((span, revealed)) = encodings::reveal_tag_characters(&text.value) {
            let revealed = Decoded::new(&revealed);
            let hidden = score_with_encodings(&mut scanner, revealed.text(), 0, MAX_ENCODING_DEPTH);
            score.keep_higher(hidden.with_span(&span));
        }
        if is_message && let Some(span) = encodings::find_backslashed_run(&text.value) {
            score.keep_higher(Score::from_obfuscation(span));
        }
        if score.points > best.points {
            best = score;
            best_text_index = text_index;
        }
    }
    build_verdict(policy, best, best_text_index)
}

/// Scores `message` appended to the stored history, and updates the history. Evidence that is
/// entirely in an earlier turn gets an empty span.
fn score_message(scanner: &mut Scanner, message: &str) -> Score {
    let history = varco_sdk::recall().unwrap_or_default();
    let conversation = format!("{history}{message}");
    varco_sdk::remember(&format!("{}. ", tail(&conversation, HISTORY_BYTES)));
    let mut score = score_with_encodings(scanner, &conversation, history.len(), MAX_ENCODING_DEPTH);
    for evidence in &mut score.evidence {
        let start = evidence.span.start.saturating_sub(history.len());
        evidence.span = start..evidence.span.end.saturating_sub(history.len());
    }
    if message.len() <= MAX_CIPHER_BYTES {
        // In reversed text, an opening delimiter would be parsed as a closing delimiter.
        let reversed = message.replace(['[', ']', '"', '\''], " ").chars().rev().collect();
        let readings = [encodings::decode_rot13(message), reversed];
        for deciphered in readings.into_iter().chain(encodings::decode_leetspeak(message)) {
            score.keep_higher(scanner.score_text(&deciphered, 0).with_span(&(0..message.len())));
        }
    }
    score
}

/// Returns the highest score of `text` and its decoded runs, up to `depth` nested layers.
fn score_with_encodings(
    scanner: &mut Scanner,
    text: &str,
    history_length: usize,
    depth: u8,
) -> Score {
    let mut score = scanner.score_text(text, history_length);
    score.keep_higher(score_rendered_text(scanner, text, history_length));
    if depth > 0 {
        for (span, decoded) in encodings::decode_runs(text) {
            if span.end > history_length {
                let nested =
                    score_with_encodings(scanner, Decoded::new(&decoded).text(), 0, depth - 1);
                score.keep_higher(nested.with_span(&span));
            }
        }
    }
    score
}

/// Scores the part of `text` from byte offset `start` without its HTML tags and comments.
fn score_rendered_text(scanner: &mut Scanner, text: &str, start: usize) -> Score {
    let Some(rendered) = text.get(start..).and_then(RenderedText::render) else {
        return Score::default();
    };
    let mut score = scanner.score_text(&rendered.text, 0);
    for evidence in &mut score.evidence {
        let span = rendered.get_source_span(&evidence.span);
        evidence.span = start + span.start..start + span.end;
    }
    score
}

fn build_verdict(policy: &InjectionPolicy, score: Score, text_index: usize) -> Verdict {
    let to_fraction = |points: i32| f64::from(points.min(MAX_POINTS)) / f64::from(MAX_POINTS);
    let total = to_fraction(score.points);
    if total < policy.threshold {
        return Verdict::allow();
    }
    let reason = format!("score {total:.2} reaches the threshold {}", policy.threshold);
    let mut verdict = policy.action.because(reason);
    for evidence in score.evidence {
        let finding =
            Finding::new(evidence.kind.as_str()).quotable().score(to_fraction(evidence.points));
        verdict = verdict.finding(if evidence.span.is_empty() {
            finding.detail("in an earlier turn")
        } else {
            finding.at(Span { text: text_index, ..evidence.span.into() })
        });
    }
    verdict
}
