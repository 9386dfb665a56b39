//! Reads the label that precedes a value, in prose or in a field's name.

use varco_sdk::fields::split_identifier;
use varco_sdk::text::{head, tail};

use crate::kind::Kind;
use crate::vocabulary::{Meaning, Strength, Vocabulary};

/// The maximum number of bytes between the start of a label and its value.
const MAX_LABEL_BYTES: usize = 80;
/// The maximum number of words between a label and its value.
const MAX_DISTANCE: usize = 6;
/// An ambiguous word of this length in capitals is an acronym, such as `EIN`.
const ACRONYM_LENGTHS: std::ops::RangeInclusive<usize> = 2..=3;

/// The nearest word or phrase before a value that has a meaning.
#[derive(Clone, Copy, Debug, Default)]
pub struct Label {
    pub meaning: Option<Meaning>,
    /// The number of words between the label and the value, excluding linking words.
    pub distance: usize,
    /// Whether the label may name the topic instead of the value, as in "about my order: …".
    pub is_topic: bool,
    /// Whether there is a word between the label and the value.
    pub has_following_word: bool,
}

impl Label {
    /// Reads the label at the end of `before`. The search stops at the previous number or
    /// placeholder, because any earlier label belongs to that value.
    pub fn from_prose(before: &str, vocabulary: &Vocabulary) -> Self {
        let context = trim_to_unclaimed(tail(before, MAX_LABEL_BYTES));
        let (previous_lines, line) = context.rsplit_once('\n').unwrap_or(("", context));
        let mut label = Self::from_name(line, vocabulary);
        if label.meaning.is_none() && !previous_lines.is_empty() {
            let previous_lines = previous_lines.trim_end();
            let line_start = previous_lines.rfind('\n').unwrap_or(0);
            label = Self::from_name(context.get(line_start..).unwrap_or_default(), vocabulary);
            let is_prompt = previous_lines.ends_with([':', '?']);
            let is_header = previous_lines
                .get(line_start..)
                .unwrap_or_default()
                .contains([',', ';', '|', '\t']);
            let is_weak = matches!(label.meaning, Some(Meaning::Personal(_, strength)) if strength < Strength::Strong);
            if !is_prompt && (label.distance > 0 || is_header || is_weak) {
                return Self::default();
            }
        }
        if matches!(label.meaning, Some(Meaning::Personal(_, Strength::Verb))) && is_code(line) {
            return Self::default();
        }
        label
    }

    /// Reads a key, a column header or a line of prose, from its last word backwards.
    pub fn from_name(name: &str, vocabulary: &Vocabulary) -> Self {
        let all_words: Vec<_> =
            split_identifier(name).filter(|word| !word.starts_with(char::is_numeric)).collect();
        let mut words = all_words.as_slice();
        let mut label = Self { is_topic: name.trim_end().ends_with(':'), ..Self::default() };
        let mut follows_identifier = false;
        while let Some(&word) = words.last()
            && label.distance <= MAX_DISTANCE
        {
            let (meaning, word_count) = vocabulary.match_suffix(words).unzip();
            match meaning {
                Some(Meaning::Linking) => label.is_topic = false,
                Some(Meaning::Identifier) => follows_identifier = true,
                // `phone_id` is a database key, but `card id` and `passport id` are the number.
                Some(
                    Meaning::Unrelated | Meaning::Personal(Kind::Phone | Kind::Ip | Kind::Dob, _),
                ) if follows_identifier => {
                    return Self { meaning: Some(Meaning::Unrelated), is_topic: false, ..label };
                }
                // An id of an unknown type may be personal.
                None if follows_identifier => {
                    return Self { meaning: Some(Meaning::Unrelated), is_topic: true, ..label };
                }
                None => label.distance += 1,
                Some(Meaning::Personal(kind, Strength::Ambiguous))
                    if is_acronym(word) && word_count == Some(1) && kind != Kind::Ip =>
                {
                    return Self {
                        meaning: Some(Meaning::Personal(kind, Strength::Strong)),
                        ..label
                    };
                }
                Some(_) => {
                    return Self { meaning, is_topic: label.is_topic && word.len() > 4, ..label };
                }
            }
            label.has_following_word = true;
            words = words.get(..words.len() - word_count.unwrap_or(1)).unwrap_or_default();
        }
        Self { meaning: follows_identifier.then_some(Meaning::Unrelated), is_topic: false, ..label }
    }

    /// The label's strength, if its kind is `kind` and its distance is at most `max_distance`.
    pub fn get_strength(self, kind: Kind, max_distance: usize) -> Option<Strength> {
        match self.meaning {
            Some(Meaning::Personal(named, strength))
                if named == kind && self.distance <= max_distance =>
            {
                Some(strength)
            }
            _ => None,
        }
    }

    pub fn is_within(self, max_distance: usize, kind: Kind) -> bool {
        self.get_strength(kind, max_distance).is_some()
    }

    pub fn is_near(self, kind: Kind) -> bool {
        self.is_within(MAX_DISTANCE, kind)
    }

    pub fn is_adjacent(self, kind: Kind) -> bool {
        self.is_within(0, kind)
    }

    pub fn is_unrelated(self) -> bool {
        self.meaning == Some(Meaning::Unrelated) && self.distance == 0
    }

    pub fn is_certainly_unrelated(self) -> bool {
        self.is_unrelated() && !self.is_topic
    }
}

/// Whether the line before a value is source code, in which a verb such as `call` is a name.
fn is_code(line: &str) -> bool {
    let has_call = line
        .match_indices('(')
        .any(|(offset, _)| head(line, offset).ends_with(char::is_alphanumeric));
    let assigns_value =
        line.trim_end_matches([' ', '"', '\'']).ends_with(['=', '(', '[', '>', '/', ',']);
    let is_json_key = line.contains("\":");
    assigns_value
        || is_json_key
        || has_call && !line.ends_with(' ')
        || line.contains('=') && !line.contains(['"', '\''])
}

fn is_acronym(word: &str) -> bool {
    ACRONYM_LENGTHS.contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_uppercase())
}

/// Returns the part of `text` after its last number, placeholder or brace. The single digit of
/// `phone2`, `IPv4` or `Phone 2:` is part of a label.
fn trim_to_unclaimed(text: &str) -> &str {
    let bytes = text.as_bytes();
    for (offset, &byte) in bytes.iter().enumerate().rev() {
        let is_end = match byte {
            b'{' | b'}' => true,
            b']' => ends_with_placeholder(text.get(..=offset).unwrap_or_default()),
            b'0'..=b'9' => !matches!(
                (bytes.get(..offset).unwrap_or_default(), bytes.get(offset + 1)),
                ([.., b'a'..=b'z' | b'_'], Some(..b'0' | b':'..=b'@' | b'_')) | ([.., b'A'..=b'z', b' '], Some(b':'))
            ),
            _ => false,
        };
        if is_end {
            // The letters after the digits of a hex number are not a word.
            return text
                .get(offset + 1..)
                .unwrap_or_default()
                .trim_start_matches(|character: char| character.is_ascii_hexdigit());
        }
    }
    text
}

/// Whether `text` ends with a replacement such as `[CARD]` or `[EMAIL_1f2e3d4c]`.
pub fn ends_with_placeholder(text: &str) -> bool {
    let Some(rest) = text.strip_suffix(']') else { return false };
    let before_name = rest
        .trim_end_matches(|character| matches!(character, 'A'..='Z' | '_' | '0'..='9' | 'a'..='f'));
    let name = rest.get(before_name.len()..).unwrap_or_default();
    before_name.ends_with('[') && matches!(name.as_bytes(), [b'A'..=b'Z', b'A'..=b'Z', ..])
}
