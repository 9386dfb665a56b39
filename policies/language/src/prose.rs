//! Extracts the words that indicate a text's language, and identifies the names among them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use whatlang::Lang;

use crate::code::{is_code_word, list_prose_lines};

const FUNCTION_WORDS: &str = include_str!("../data/function_words.txt");
const NAME_PARTICLES: &str = include_str!("../data/name_particles.txt");
/// The maximum number of bytes passed to the detector. A longer text is sampled evenly.
const MAX_SAMPLE_BYTES: usize = 32 << 10;
const SAMPLE_COUNT: usize = 16;
/// The maximum number of words in a name, excluding particles. The limit for upper-case names is
/// lower, because a whole sentence may be in upper case.
const MAX_NAME_WORDS: usize = 8;
const MAX_UPPERCASE_NAME_WORDS: usize = 4;
/// The minimum number of items in a list. Each has at most `MAX_ITEM_WORDS` words, in any case.
const MIN_LIST_ITEMS: usize = 3;
const MAX_ITEM_WORDS: usize = 3;
const PHRASE_SEPARATORS: &str = ",;:|()[]\t•·–—，、；：（）";
const SENTENCE_ENDS: &str = ".!?。！？";

/// A text without its code, URLs and numbers.
#[derive(Default)]
pub struct Prose {
    pub text: String,
    /// `text` with names removed.
    pub text_without_names: String,
}

/// Counts the letters of `text`. A Chinese, Japanese or Korean character counts as three.
pub fn count_letters(text: &str) -> usize {
    let letters = text.chars().filter(|character| character.is_alphabetic());
    letters.map(|letter| if letter >= '\u{3040}' { 3 } else { 1 }).sum()
}

#[derive(Clone, Copy, PartialEq)]
enum WordClass {
    /// A function word, which marks its phrase as a sentence.
    Function,
    Particle,
    Capitalised,
    Other,
}

struct Word<'a> {
    text: &'a str,
    class: WordClass,
}

/// The words between two punctuation marks.
struct Phrase {
    words: Range<usize>,
    ends_sentence: bool,
}

pub struct ProseExtractor {
    function_words: BTreeMap<&'static str, Lang>,
    particles: BTreeSet<&'static str>,
}

fn list_data_lines(file: &str) -> impl Iterator<Item = &str> {
    file.lines().filter(|line| !line.starts_with('#'))
}

impl ProseExtractor {
    pub fn new() -> Self {
        let mut function_words = BTreeMap::new();
        for line in list_data_lines(FUNCTION_WORDS) {
            let mut words = line.split(' ');
            if let Some(language) = words.next().and_then(Lang::from_code) {
                function_words.extend(words.map(|word| (word, language)));
            }
        }
        let particles = list_data_lines(NAME_PARTICLES).flat_map(str::split_whitespace).collect();
        Self { function_words, particles }
    }

    /// The number of distinct function words of `language` in `text`.
    pub fn count_function_words(&self, text: &str, language: Lang) -> usize {
        let lowercase = text.to_lowercase();
        let is_function_word = |word: &&str| self.function_words.get(*word) == Some(&language);
        lowercase.split(' ').filter(is_function_word).collect::<BTreeSet<_>>().len()
    }

    pub fn extract_prose(&self, text: &str) -> Prose {
        let mut lines = String::new();
        for line in list_prose_lines(text) {
            for word in line.split(' ').filter(|word| !word.is_empty()) {
                if !is_code_word(word) {
                    lines.extend([word, " "]);
                } else if word.ends_with([',', ';', ':', '.']) {
                    lines += ", ";
                }
            }
            lines.push('\n');
        }
        let mut prose = Prose::default();
        for sample in list_samples(&lines) {
            prose.text += sample;
            self.append_without_names(sample, &mut prose.text_without_names);
        }
        prose
    }

    fn append_without_names(&self, text: &str, output: &mut String) {
        let (words, phrases) = self.split_phrases(text);
        let get_words = |phrase: &Phrase| words.get(phrase.words.clone()).unwrap_or_default();
        let is_same_list = |left: &Phrase, right: &Phrase| {
            !left.ends_sentence && is_list_item(get_words(left)) && is_list_item(get_words(right))
        };
        for group in phrases.chunk_by(is_same_list).filter(|group| group.len() < MIN_LIST_ITEMS) {
            for phrase in group {
                append_common_words(get_words(phrase), output);
            }
        }
    }

    fn split_phrases<'a>(&self, text: &'a str) -> (Vec<Word<'a>>, Vec<Phrase>) {
        let mut words = Vec::new();
        let mut phrases = Vec::new();
        let is_separator = |mark: char| {
            mark == '\n'
                || !mark.is_ascii_alphabetic()
                    && (PHRASE_SEPARATORS.contains(mark) || SENTENCE_ENDS.contains(mark))
        };
        for phrase in
            text.split_inclusive(is_separator).flat_map(|part| part.split_inclusive(" - "))
        {
            let start = words.len();
            for word in phrase.split([' ', '\'', '’']) {
                let text = word.trim_matches(|edge: char| !edge.is_alphabetic());
                if !text.is_empty() {
                    words.push(Word { text, class: self.classify_word(text) });
                }
            }
            // A question is always classified as a sentence.
            if phrase.ends_with(['?', '？'])
                && let Some(first) = words.get_mut(start)
            {
                first.class = WordClass::Function;
            }
            if words.len() > start {
                let ends_sentence = phrase.ends_with(|last| SENTENCE_ENDS.contains(last));
                phrases.push(Phrase { words: start..words.len(), ends_sentence });
            }
        }
        (words, phrases)
    }

    fn classify_word(&self, word: &str) -> WordClass {
        let lowercase = word.to_lowercase();
        if self.function_words.contains_key(lowercase.as_str()) {
            WordClass::Function
        } else if self.particles.contains(lowercase.as_str()) {
            WordClass::Particle
        } else if word.starts_with(char::is_uppercase) && !word.contains(is_unspaced) {
            WordClass::Capitalised
        } else {
            WordClass::Other
        }
    }
}

fn list_samples(text: &str) -> Vec<&str> {
    if text.len() <= MAX_SAMPLE_BYTES {
        return vec![text];
    }
    let mut samples = Vec::new();
    for index in 0..SAMPLE_COUNT {
        let (_, rest) = text.split_at(text.floor_char_boundary(text.len() / SAMPLE_COUNT * index));
        samples.push(varco_sdk::text::head(rest, MAX_SAMPLE_BYTES / SAMPLE_COUNT));
    }
    samples
}

/// Whether `letter` is in a script without spaces, such as Thai, Chinese or Japanese. A word in
/// these scripts has about two characters.
fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{E00}'..='\u{17FF}' | '\u{3040}'..='\u{9FFF}')
}

fn is_list_item(words: &[Word]) -> bool {
    let mut word_count = 0;
    for word in words {
        match word.class {
            WordClass::Function => return false,
            WordClass::Particle => {}
            // A single letter is a variable or a list label, not a name.
            _ if word.text.len() == 1 => {}
            _ => {
                word_count += word
                    .text
                    .chars()
                    .filter(|&letter| is_unspaced(letter))
                    .count()
                    .div_ceil(2)
                    .max(1)
            }
        }
    }
    (1..=MAX_ITEM_WORDS).contains(&word_count)
}

/// Appends the words of one phrase that are not part of a name.
fn append_common_words(words: &[Word], output: &mut String) {
    let is_name_part =
        |word: &Word| matches!(word.class, WordClass::Particle | WordClass::Capitalised);
    // If every word is capitalised, only a function word distinguishes a sentence from a name.
    let is_capitalised_sentence = words.iter().any(|word| word.class == WordClass::Function)
        && !words.iter().any(|word| word.text.starts_with(char::is_lowercase));
    for run in words.chunk_by(|left, right| is_name_part(left) && is_name_part(right)) {
        let capital_count = run.iter().filter(|word| word.class == WordClass::Capitalised).count();
        let is_uppercase = !run.iter().any(|word| word.text.contains(char::is_lowercase));
        let max_count = if is_uppercase { MAX_UPPERCASE_NAME_WORDS } else { MAX_NAME_WORDS };
        // A single capitalised word may be a German noun or the start of the sentence.
        let min_count = if run.len() == words.len() { 1 } else { 2 };
        if is_capitalised_sentence || !(min_count..=max_count).contains(&capital_count) {
            output.extend(run.iter().flat_map(|word| [word.text, " "]));
        }
    }
}
