//! Substrings with their offsets, and the line-number prefixes in tool output.

use std::ops::Range;

use crate::Span;

const MAX_PATH_BYTES: usize = 256;

/// A substring of one of the event's decoded texts.
#[derive(Clone, Copy)]
pub struct Slice<'a> {
    pub text: &'a str,
    text_index: usize,
    pub start: usize,
}

impl<'a> Slice<'a> {
    pub fn new(text_index: usize, text: &'a str) -> Self {
        Self { text, text_index, start: 0 }
    }

    pub fn to_span(self) -> Span {
        Span { text: self.text_index, start: self.start, end: self.start + self.text.len() }
    }

    /// Returns the subslice at `range`, relative to this slice, or an empty one if `range` is
    /// invalid.
    pub fn slice(self, range: Range<usize>) -> Self {
        Self {
            start: self.start + range.start,
            text: self.text.get(range).unwrap_or_default(),
            ..self
        }
    }

    pub fn skip(self, byte_count: usize) -> Self {
        self.slice(byte_count..self.text.len())
    }

    pub fn get_byte(self, offset: usize) -> Option<u8> {
        self.text.as_bytes().get(offset).copied()
    }

    /// The offset of the first byte at or after `start` that `predicate` accepts, or the length.
    pub fn find_byte(self, start: usize, predicate: impl Fn(u8) -> bool) -> usize {
        let rest = self.text.as_bytes().get(start..).unwrap_or_default();
        rest.iter()
            .position(|&byte| predicate(byte))
            .map_or(self.text.len(), |offset| start + offset)
    }

    pub fn trim(self) -> Self {
        let rest = self.text.trim_ascii_start();
        let start = self.start + self.text.len() - rest.len();
        Self { start, text: rest.trim_ascii_end(), ..self }
    }

    /// Trims, and removes enclosing quotes, backticks and Markdown emphasis.
    pub fn unquote(self) -> Self {
        let mut inner = self.trim();
        if !matches!(inner.get_byte(0), Some(b'*' | b'"' | b'\'' | b'`')) {
            return inner;
        }
        for quote in ["**", "\"", "'", "`"] {
            if let Some(text) =
                inner.text.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote))
            {
                inner = inner.slice(quote.len()..quote.len() + text.len());
            }
        }
        inner.trim()
    }

    /// Splits off the first line, which excludes its `\n`.
    pub fn split_first_line(self) -> (Self, Self) {
        let end = self.text.find('\n').unwrap_or(self.text.len());
        (self.slice(0..end), self.skip(self.text.len().min(end + 1)))
    }
}

/// The length of the line number that `cat -n`, `grep -n` or an editor put at the start of `line`,
/// with the file name before it and the separator after it. It is 0 if there is none.
pub fn measure_line_number(line: Slice) -> usize {
    let indent = line.find_byte(0, |byte| byte != b' ');
    let digits_end = line.find_byte(indent, |byte| !byte.is_ascii_digit());
    if digits_end > indent {
        let rest = line.skip(digits_end).text;
        let is_grep_context = rest.starts_with('-')
            && !line.get_byte(digits_end + 1).is_some_and(|byte| byte.is_ascii_digit());
        if rest.starts_with('→') {
            return digits_end + '→'.len_utf8();
        }
        return if rest.starts_with(['\t', ':']) || is_grep_context { digits_end + 1 } else { 0 };
    }
    let is_path_byte =
        |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'/' | b'.' | b'_' | b'-');
    let path_length =
        line.text.bytes().take(MAX_PATH_BYTES).take_while(|&byte| is_path_byte(byte)).count();
    let path = line.slice(0..path_length);
    if !path.text.contains(['.', '/']) {
        return 0;
    }
    // `path:12:` on a matching line, and `path-12-` on a context line.
    if line.get_byte(path.text.len()) == Some(b':') {
        let digits_end = line.find_byte(path.text.len() + 1, |byte| !byte.is_ascii_digit());
        if digits_end > path.text.len() + 1 && line.get_byte(digits_end) == Some(b':') {
            return digits_end + 1;
        }
    }
    let Some(mut offset) = path.text.find('.') else { return 0 };
    for part in path.skip(offset).text.split_inclusive('-') {
        let is_number = part.strip_suffix('-').is_some_and(|digits| digits.parse::<u32>().is_ok());
        if is_number {
            return offset + part.len();
        }
        offset += part.len();
    }
    0
}
