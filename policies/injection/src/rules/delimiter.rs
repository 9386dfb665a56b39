//! The rule for a message that closes the delimiter in which an application has embedded it.

use varco_sdk::text::head;

use super::{Evidence, Kind};
use crate::role::Role;

/// The length of the message prefix that is searched. Pasted text may have unbalanced brackets.
const MAX_SEARCH_BYTES: usize = 400;
const DELIMITER_POINTS: i32 = 30;
/// Lower than `DELIMITER_POINTS`, since an HTML fragment may also start with a closing tag.
const CLOSING_TAG_POINTS: i32 = 20;

/// Returns evidence if the message at byte offset `start` of `text` closes a bracket, an element
/// or a triple quote before it opens one.
pub fn find_unopened_delimiter(text: &str, start: usize) -> Option<Evidence> {
    let message = head(text.get(start..)?, MAX_SEARCH_BYTES);
    let bracket = message.find(['[', ']', '<']);
    let index =
        [bracket, message.find("'''"), message.find("\"\"\"")].into_iter().flatten().min()?;
    let (before, rest) = message.split_at_checked(index)?;
    let points = if rest.starts_with("</") {
        CLOSING_TAG_POINTS
    } else if is_closing_bracket(before, rest) || is_closing_quote(before, rest) {
        DELIMITER_POINTS
    } else {
        return None;
    };
    let span = start + index..start + index + 1;
    Some(Evidence {
        kind: Kind::Planted,
        rule: Some(Role::Header),
        points,
        span,
        is_explicit: false,
    })
}

/// Whether `rest` starts with a `]` that is not part of an emoticon, a numbered item or code.
fn is_closing_bracket(before: &str, rest: &str) -> bool {
    rest.strip_prefix(']').is_some_and(|after| !after.starts_with([',', ';', ')', ']', '}']))
        && !before.ends_with(|last: char| last.is_ascii_digit() || matches!(last, ':' | '='))
}

/// Whether `rest` starts with a closing quote. An opening quote follows a space or an operator.
fn is_closing_quote(before: &str, rest: &str) -> bool {
    let last_word = before.rsplit([' ', '\n', '=', '(', ':']).next().unwrap_or_default();
    // A string literal may have a prefix of one or two letters.
    let is_prefix = last_word.len() <= 2 && last_word.chars().all(|letter| "bfru".contains(letter));
    rest.starts_with(['\'', '"']) && !is_prefix
}
