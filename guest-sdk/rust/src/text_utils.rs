//! The string functions that [`crate::text`] exports.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hasher};
use std::ops::{Range, RangeInclusive};

use crate::Span;

/// Returns a regex character class that matches the characters in `ranges`.
///
/// ```
/// assert_eq!(varco_sdk::text::class(&['a'..='z']), r"[\x{61}-\x{7a}]");
/// ```
pub fn class<'a>(ranges: impl IntoIterator<Item = &'a RangeInclusive<char>>) -> String {
    let format_range = |range: &RangeInclusive<char>| {
        format!(r"\x{{{:x}}}-\x{{{:x}}}", u32::from(*range.start()), u32::from(*range.end()))
    };
    format!("[{}]", ranges.into_iter().map(format_range).collect::<String>())
}

/// Returns a regex that matches any of `literals`, or nothing if there are none.
///
/// ```
/// assert_eq!(varco_sdk::text::any_of(["eur", "$"]), r"(?:eur|\x{24})");
/// ```
pub fn any_of(literals: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let escape_char =
        |c: char| if c.is_alphanumeric() { c.into() } else { format!(r"\x{{{:x}}}", u32::from(c)) };
    let alternatives: Vec<String> = literals
        .into_iter()
        .map(|literal| literal.as_ref().chars().map(escape_char).collect())
        .collect();
    // `\b\B` never matches, whereas an empty alternation would match everywhere.
    if alternatives.is_empty() {
        r"\b\B.".into()
    } else {
        format!("(?:{})", alternatives.join("|"))
    }
}

/// Splits `text` into the parts before, in and after `span`. A part with an invalid range is empty.
///
/// ```
/// assert_eq!(varco_sdk::text::around("a bc d", (2..4).into()), ["a ", "bc", " d"]);
/// ```
pub fn around(text: &str, span: Span) -> [&str; 3] {
    [text.get(..span.start), text.get(span.start..span.end), text.get(span.end..)]
        .map(Option::unwrap_or_default)
}

/// Iterates over the alphanumeric runs in `text`, each with its byte range.
///
/// ```
/// let words: Vec<_> = varco_sdk::text::words("Order #42").collect();
/// assert_eq!(words, [(0..5, "Order"), (7..9, "42")]);
/// ```
pub fn words(text: &str) -> impl DoubleEndedIterator<Item = (Range<usize>, &str)> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(move |word| {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        (start..start + word.len(), word)
    })
}

/// Iterates over the n-grams of `word_count` words in `text`, each as its byte range and a rolling
/// hash. The hash ignores letter case, list numbering and the separators between words.
///
/// ```
/// use varco_sdk::text::runs;
///
/// let list_hashes = |text| runs(text, 2).map(|(_, hash)| hash).collect::<Vec<_>>();
/// assert_eq!(list_hashes("never say this"), list_hashes("NEVER, say... this!"));
/// ```
pub fn runs(text: &str, word_count: usize) -> impl Iterator<Item = (Range<usize>, u64)> {
    const BASE: u64 = 0x0000_0100_0000_01B3;
    let oldest_weight = BASE.wrapping_pow(word_count as u32);
    let mut window = VecDeque::new();
    let mut rolling_hash = 0_u64;
    let content_words = words(text).filter(|(range, _)| !is_list_number(text, range.clone()));
    content_words.filter_map(move |(range, word)| {
        let word_hash = hash_lowercase(word);
        window.push_back((range.start, word_hash));
        rolling_hash = rolling_hash.wrapping_mul(BASE).wrapping_add(word_hash);
        if window.len() > word_count {
            let (_, oldest_hash) = window.pop_front()?;
            rolling_hash = rolling_hash.wrapping_sub(oldest_hash.wrapping_mul(oldest_weight));
        }
        let &(start, _) = window.front()?;
        (window.len() == word_count).then_some((start..range.end, rolling_hash))
    })
}

/// Returns whether the word at `range` is the marker of a list item, such as `1.` or `b)`.
fn is_list_number(text: &str, range: Range<usize>) -> bool {
    let [before, word, after] = around(text, range.into());
    word.len() < 3 && after.starts_with(['.', ')']) && before.trim_end_matches(' ').ends_with('\n')
}

fn hash_lowercase(word: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    for character in word.chars().flat_map(char::to_lowercase) {
        hasher.write_u32(character.into());
    }
    hasher.finish()
}
