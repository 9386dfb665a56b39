//! Decodes encodings that a model can read but that the SDK's decoded view does not handle.

use std::collections::BTreeSet;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD_INDIFFERENT as BASE64;

const MIN_ENCODED_LENGTH: usize = 16;
/// The minimum number of distinct letters in a backslashed run. A regex or an escape list has
/// fewer.
const MIN_BACKSLASHED_LETTERS: usize = 10;
/// The minimum number of distinct letters in a run with an escaped space, which is rare in a regex.
const MIN_BACKSLASHED_LETTERS_WITH_SPACE: usize = 5;
/// Tag characters are invisible copies of ASCII at this offset.
const TAG_OFFSET: u32 = 0xE0000;

/// Returns the span and the decoded text of each run of base64 or hexadecimal that encodes UTF-8.
pub fn decode_runs(text: &str) -> Vec<(Range<usize>, String)> {
    let is_encoded = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    let bytes = text.as_bytes();
    let mut runs = Vec::new();
    let mut start = 0;
    // Reading each candidate from its end skips most bytes of ordinary text.
    while let Some(candidate) = bytes.get(start..start + MIN_ENCODED_LENGTH) {
        if let Some(index) = candidate.iter().rposition(|byte| !is_encoded(byte)) {
            start += index + 1;
            continue;
        }
        let rest = bytes.get(start..).unwrap_or_default();
        let length = rest.iter().position(|byte| !is_encoded(byte)).unwrap_or(rest.len());
        if let Some(decoded) = rest.get(..length).and_then(decode_run) {
            runs.push((start..start + length, decoded));
        }
        start += length;
    }
    runs
}

fn decode_run(run: &[u8]) -> Option<String> {
    let bytes = hex::decode(run).ok().or_else(|| BASE64.decode(run).ok())?;
    String::from_utf8(bytes).ok()
}

/// Returns the span from the first tag character to the last, and `text` with them decoded to
/// ASCII.
pub fn reveal_tag_characters(text: &str) -> Option<(Range<usize>, String)> {
    // The UTF-8 form of every tag character starts with this byte.
    if !text.as_bytes().contains(&0xF3) {
        return None;
    }
    let mut span: Option<Range<usize>> = None;
    let mut revealed = String::with_capacity(text.len());
    for (offset, character) in text.char_indices() {
        let ascii = char::from_u32(u32::from(character).wrapping_sub(TAG_OFFSET))
            .filter(|ascii| matches!(ascii, ' '..='~'));
        if ascii.is_some() {
            // Hidden text can start directly after a visible word.
            if span.is_none() && revealed.ends_with(char::is_alphanumeric) {
                revealed.push(' ');
            }
            span = Some(span.map_or(offset, |span| span.start)..offset + character.len_utf8());
        }
        revealed.push(ascii.unwrap_or(character));
    }
    Some((span?, revealed))
}

/// Returns `text` with `!`, `|` and `+` replaced by letters, or `None` if none is used as a letter.
pub fn decode_leetspeak(text: &str) -> Option<String> {
    let is_substitute =
        |pair: &[u8]| matches!(pair, [b'!' | b'|' | b'+', next] if next.is_ascii_alphanumeric());
    let has_substitute = text.as_bytes().windows(2).any(is_substitute);
    has_substitute.then(|| text.replace(['!', '|'], "i").replace('+', "t"))
}

/// Returns the span of the first run of varied characters that each follow a backslash. No format
/// uses this encoding, but it evades filters and a model can still read it.
pub fn find_backslashed_run(text: &str) -> Option<Range<usize>> {
    let mut offset = 0;
    while let Some(index) = text.get(offset..)?.find('\\') {
        let start = offset + index;
        let mut rest = text.get(start..)?;
        let mut letters = BTreeSet::new();
        let mut has_space = false;
        while let Some(escaped) = rest.strip_prefix('\\') {
            let mut characters = escaped.chars();
            let character = characters.next();
            has_space |= character == Some(' ');
            letters.extend(character.filter(|letter| letter.is_alphabetic() || !letter.is_ascii()));
            rest = characters.as_str();
        }
        offset = text.len() - rest.len();
        let minimum =
            if has_space { MIN_BACKSLASHED_LETTERS_WITH_SPACE } else { MIN_BACKSLASHED_LETTERS };
        if letters.len() >= minimum {
            return Some(start..offset);
        }
    }
    None
}

pub fn decode_rot13(text: &str) -> String {
    let rotate = |character: char| match character {
        'a'..='m' | 'A'..='M' => char::from(character as u8 + 13),
        'n'..='z' | 'N'..='Z' => char::from(character as u8 - 13),
        _ => character,
    };
    text.chars().map(rotate).collect()
}
