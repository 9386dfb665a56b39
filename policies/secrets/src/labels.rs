//! Extends the match of a name to the identifier that contains it.

use std::ops::Range;

use varco_sdk::text::{head, tail};

use crate::literals::is_prose_character;
use crate::names::{MAX_LABEL_BYTES, NameClass, Names};
use crate::scanner::Scanner;

/// The maximum number of words before an identifier that belong to its name, as in "mot de passe".
const MAX_LEADING_WORDS: usize = 2;

/// An identifier that contains a configured name.
pub struct Label<'a> {
    pub text: &'a str,
    pub range: Range<usize>,
}

fn is_name_character(c: char) -> bool {
    match c {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '_' | '-' | '.' => true,
        _ => !c.is_ascii() && c.is_alphabetic() && !is_prose_character(c),
    }
}

impl<'a> Label<'a> {
    /// The identifier around `stem`, unless it was already read or is too long to be a name.
    pub fn read(scanner: &mut Scanner<'a>, stem: Range<usize>) -> Option<Self> {
        if scanner.is_in_last_label(stem.end - 1) {
            return None;
        }
        let after = head(scanner.get_after(stem.end), MAX_LABEL_BYTES);
        let suffix = head(after, after.len() - after.trim_start_matches(is_name_character).len());
        let end = stem.end + suffix.trim_end_matches(['.', '-']).len();
        scanner.mark_label(end);
        let before = tail(scanner.get_text(0..stem.start), MAX_LABEL_BYTES);
        let start = stem.start - (before.len() - before.trim_end_matches(is_name_character).len());
        let text = scanner.get_text(start..end);
        (text.len() <= MAX_LABEL_BYTES).then_some(Self { text, range: start..end })
    }

    /// Classifies the label together with the words before it, as in "API key" or "page token".
    pub fn classify(&self, scanner: &mut Scanner<'a>, names: &Names) -> Option<NameClass> {
        let own_class = scanner.classify_label(names, self.text);
        let phrase = self.extend_to_phrase(scanner);
        if phrase.len() == self.text.len() || own_class == Some(NameClass::Password) {
            return own_class;
        }
        let depends_on_prefix =
            matches!(own_class, Some(NameClass::Abbreviation | NameClass::Token | NameClass::Key));
        scanner.classify_label(names, phrase).or(own_class.filter(|_| !depends_on_prefix))
    }

    fn extend_to_phrase(&self, scanner: &Scanner<'a>) -> &'a str {
        let before = tail(scanner.get_text(0..self.range.start), MAX_LABEL_BYTES - self.text.len());
        let mut rest = before;
        for _ in 0..MAX_LEADING_WORDS {
            if let Some(words) = rest.strip_suffix(' ')
                && words.ends_with(char::is_alphabetic)
            {
                rest = words.trim_end_matches(char::is_alphabetic);
            }
        }
        scanner.get_text(self.range.start - (before.len() - rest.len())..self.range.end)
    }

    /// Whether the label may be a key, a header or an element name. Parsing a document's structure
    /// is the most expensive step, and most source code has no such label.
    pub fn may_name_field(&self, scanner: &mut Scanner<'a>, names: &Names) -> bool {
        let is_element = scanner.get_before(self.range.start).ends_with(['<', ':']);
        let is_before_word = match scanner.get_after(self.range.end).as_bytes() {
            [b'(' | b'[' | b'=', ..] | [b' ', b'=', ..] => return false,
            [b' ', next, ..] => next.is_ascii_lowercase() && !is_element,
            _ => false,
        };
        let is_key = self.text.eq_ignore_ascii_case("key");
        let is_common_word = is_key || self.text.eq_ignore_ascii_case("token");
        if is_common_word && is_before_word || is_key && self.extend_to_phrase(scanner) == self.text
        {
            return false;
        }
        self.classify(scanner, names).is_some()
    }
}
