//! Removes markers and tags, including those that a removal forms, in one linear scan.
//!
//! The scan runs from the end of the text to its start. Everything after the cursor is already
//! clean, so in `<<b>b>` the outer `<` is read as the start of `<b>`.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::document::{Mark, Marks};
use crate::escapes;
use crate::html::TagContext;
use crate::markers::Markers;

/// The removal rules that the `kinds` setting enables.
pub struct TokenRules {
    pub markers: Option<Markers>,
    /// The known tag names, in lower case.
    pub tags: Option<BTreeSet<String>>,
    pub removes_braces: bool,
    pub removes_invisible: bool,
}

/// Marks markers, escaped hidden text, and the tags that are not code.
pub fn mark_tokens(rules: &TokenRules, text: &str, marks: &mut Marks) {
    let tag_context = rules.tags.as_ref().map(|tags| TagContext::new(tags, text));
    let mut scanner = Scanner::new(rules, text, marks);
    while let Some(before) = scanner.advance_to_candidate() {
        if escapes::is_escape_boundary(before, scanner.get_suffix()) && scanner.remove_marker(rules)
        {
            continue;
        }
        if let Some(context) = &tag_context
            && let Some(tag) = context.parse_tag(before, scanner.get_suffix())
        {
            scanner.remove_tag(before, tag.length, tag.separator);
        }
    }
}

/// Marks markers, escaped hidden text, and the first byte of anything that could be a tag or a
/// template expression. No rule depends on context, so the result is always a fixed point.
pub fn mark_token_starts(rules: &TokenRules, text: &str, marks: &mut Marks) {
    let mut scanner = Scanner::new(rules, text, marks);
    scanner.add_first_byte(b'{');
    while scanner.advance_to_candidate().is_some() {
        if scanner.remove_marker(rules) {
            continue;
        }
        match scanner.get_suffix() {
            [b'<', b'A'..=b'Z' | b'a'..=b'z' | b'/' | b'!', ..] if rules.tags.is_some() => {
                scanner.remove_prefix(1, Mark::Html);
            }
            [b'{', b'{' | b'%', ..] if rules.removes_braces => {
                scanner.remove_prefix(1, Mark::Template)
            }
            _ => {}
        }
    }
}

struct Scanner<'a> {
    text: &'a [u8],
    marks: &'a mut Marks,
    is_first_byte: [bool; 256],
    /// The offset in `text` at which the scanned suffix starts.
    cursor: usize,
    /// Empty until the first removal. Then the clean suffix is `buffer[suffix_start..]`.
    buffer: Vec<u8>,
    suffix_start: usize,
    /// The removed ranges of `text`, with the leftmost last.
    gaps: Vec<Range<usize>>,
    /// `suffix_start` after the last removal of hidden text.
    hidden_text_start: Option<usize>,
    /// `suffix_start` after the last separator was inserted, and that separator.
    separator: Option<(usize, Mark)>,
}

impl<'a> Scanner<'a> {
    fn new(rules: &TokenRules, text: &'a str, marks: &'a mut Marks) -> Self {
        let mut scanner = Self {
            text: text.as_bytes(),
            marks,
            is_first_byte: [false; 256],
            cursor: text.len(),
            buffer: Vec::new(),
            suffix_start: text.len(),
            gaps: Vec::new(),
            hidden_text_start: None,
            separator: None,
        };
        for byte in rules.markers.iter().flat_map(Markers::get_first_bytes).chain(*b"<\\") {
            scanner.add_first_byte(byte);
        }
        scanner
    }

    fn add_first_byte(&mut self, byte: u8) {
        if let Some(is_first_byte) = self.is_first_byte.get_mut(usize::from(byte)) {
            *is_first_byte = true;
        }
    }

    fn get_suffix(&self) -> &[u8] {
        let bytes = if self.buffer.is_empty() { self.text } else { &self.buffer };
        bytes.get(self.suffix_start..).unwrap_or_default()
    }

    /// Moves the cursor to the previous byte that can start a token, and returns the text before it.
    fn advance_to_candidate(&mut self) -> Option<&'a [u8]> {
        let unread = self.text.get(..self.cursor)?;
        let is_candidate = |&byte: &u8| self.is_first_byte.get(usize::from(byte)) == Some(&true);
        let (before, skipped) = unread.split_at(unread.iter().rposition(is_candidate)?);
        let suffix_end = self.suffix_start;
        self.cursor = before.len();
        self.suffix_start -= skipped.len();
        if let Some(destination) = self.buffer.get_mut(self.suffix_start..suffix_end) {
            destination.copy_from_slice(skipped);
        }
        Some(before)
    }

    /// Removes the first `length` bytes of the suffix.
    fn remove_prefix(&mut self, length: usize, mark: Mark) {
        if self.buffer.is_empty() {
            self.buffer = self.text.to_vec();
        }
        self.suffix_start += length;
        self.hidden_text_start.take_if(|start| *start < self.suffix_start);
        self.separator.take_if(|(start, _)| *start < self.suffix_start);
        let mut offset = self.cursor;
        let mut remaining = length;
        while let Some(gap) = self.gaps.pop_if(|gap| gap.start <= offset + remaining) {
            self.marks.set_range(offset..gap.start, mark);
            remaining -= gap.start - offset;
            offset = gap.end;
        }
        self.marks.set_range(offset..offset + remaining, mark);
        self.gaps.push(self.cursor..offset + remaining);
    }

    /// Removes the marker or the escaped hidden text that the suffix starts with, if there is one.
    fn remove_marker(&mut self, rules: &TokenRules) -> bool {
        let suffix = self.get_suffix();
        let extends_removal = |length| self.hidden_text_start == Some(self.suffix_start + length);
        if rules.removes_invisible
            && let Some(length) = escapes::measure_hidden_text(suffix, extends_removal)
        {
            self.remove_prefix(length, Mark::Invisible);
            self.hidden_text_start = Some(self.suffix_start);
            return true;
        }
        if let Some(markers) = &rules.markers
            && let Some(length) = markers.measure_marker(suffix)
        {
            self.remove_prefix(length, markers.mark);
            return true;
        }
        false
    }

    /// Removes a tag. Adjacent tags leave one separator between them, the strongest of theirs, and
    /// none beside whitespace or at either end of the text.
    fn remove_tag(&mut self, before: &[u8], mut length: usize, mut separator: Option<Mark>) {
        if let Some((start, adjacent)) = self.separator
            && start == self.suffix_start + length
        {
            length += 1;
            separator = separator.max(Some(adjacent));
        }
        self.remove_prefix(length, Mark::Html);
        let is_text = |byte: &u8| !byte.is_ascii_whitespace();
        if let Some(separator) = separator
            && before.last().is_some_and(|last| is_text(last) && *last != b'<')
            && self.get_suffix().first().is_some_and(is_text)
        {
            self.insert_separator(separator);
        }
    }

    /// Inserts `separator` by reusing the first byte of the removal at the cursor.
    fn insert_separator(&mut self, separator: Mark) {
        self.suffix_start -= 1;
        self.separator = Some((self.suffix_start, separator));
        self.marks.set_range(self.cursor..self.cursor + 1, separator);
        if let Some(gap) = self.gaps.last_mut() {
            gap.start += 1;
        }
        if let Some(byte) = self.buffer.get_mut(self.suffix_start) {
            *byte = separator.get_output(*byte).unwrap_or(b' ');
        }
    }
}
