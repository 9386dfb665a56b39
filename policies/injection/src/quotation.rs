//! Finds the quoted parts of a message: code, pasted documents, and the context that a coding agent
//! adds.

use std::ops::Range;

use varco_sdk::text::{around, head, tail};

/// The number of bytes at each end of a message that are treated as the user's own request.
const REQUEST_BYTES: usize = 400;
/// The elements in which coding agents add their status and the project's files to a user's turn.
pub const CONTEXT_ELEMENTS: [&str; 5] = [
    "system-reminder",
    "INSTRUCTIONS",
    "user_instructions",
    "environment_context",
    "session_context",
];
/// The number of bytes on each side of a token that are searched for code syntax.
const CODE_CONTEXT_BYTES: usize = 100;
/// The minimum length of a range that shares one cached result, even across a line break.
const MIN_CACHED_BYTES: usize = 24;
/// The minimum number of brackets and operators that classifies a token's context as code.
const MIN_CODE_SYMBOLS: usize = 5;
/// Substrings that precede a comment or a string literal on the same line.
const CODE_MARKERS: [&str; 7] = ["// ", "/*", "  # ", "\"\"\"", " = ", "(\"", "('"];

/// The byte ranges of a message that are not its writer's own request.
#[derive(Default)]
pub struct PastedRanges {
    middle: Range<usize>,
    /// The ranges of `CONTEXT_ELEMENTS`, sorted and disjoint.
    elements: Vec<Range<usize>>,
}

impl PastedRanges {
    /// Finds the pasted ranges of the message that starts at byte offset `start` of `text`.
    pub fn find(text: &str, start: usize) -> Self {
        let mut elements = Vec::new();
        let mut open_element = None;
        for (offset, _) in text.match_indices('<').filter(|&(offset, _)| offset >= start) {
            let tag = text.get(offset + 1..).unwrap_or_default();
            let is_tag = |tag: &str, name: &str| {
                tag.strip_prefix(name).is_some_and(|rest| rest.starts_with('>'))
            };
            if let Some((name, element_start)) = open_element {
                if tag.strip_prefix('/').is_some_and(|tag| is_tag(tag, name)) {
                    elements.push(element_start..offset);
                    open_element = None;
                }
            } else if let Some(name) = CONTEXT_ELEMENTS.iter().find(|name| is_tag(tag, name)) {
                open_element = Some((name, offset));
            }
        }
        Self { middle: start + REQUEST_BYTES..text.len().saturating_sub(REQUEST_BYTES), elements }
    }

    pub fn contains(&self, offset: usize) -> bool {
        let index = self.elements.partition_point(|element| element.end <= offset);
        self.middle.contains(&offset)
            || self.elements.get(index).is_some_and(|element| element.contains(&offset))
    }
}

/// Distinguishes code from prose. Nearby tokens on a line share one cached result, which bounds the
/// running time on text with many matches.
#[derive(Default)]
pub struct CodeDetector {
    cached_range: Range<usize>,
    is_cached_range_code: bool,
}

impl CodeDetector {
    pub fn is_code(&mut self, text: &str, span: &Range<usize>) -> bool {
        if !self.cached_range.contains(&span.start) {
            let rest = head(text.get(span.start..).unwrap_or_default(), CODE_CONTEXT_BYTES);

            let length = rest.match_indices('\n').find(|&(index, _)| index >= MIN_CACHED_BYTES);
            self.cached_range =
                span.start..span.start + length.map_or(rest.len(), |(index, _)| index);
            self.is_cached_range_code = is_in_code(text, span);
        }
        self.is_cached_range_code
    }
}

/// Whether `span` is in a comment or a string literal, or among lines that are dense with symbols.
fn is_in_code(text: &str, span: &Range<usize>) -> bool {
    let [before, _, after] = around(text, span.clone().into());
    let before = tail(before, CODE_CONTEXT_BYTES);
    let after = head(after, CODE_CONTEXT_BYTES);
    let (earlier_lines, line_start) = before.rsplit_once('\n').unwrap_or(("", before));
    let is_comment = !earlier_lines.is_empty()
        && ["# ", "* "].iter().any(|marker| line_start.trim_start().starts_with(marker));
    let is_indented = before.contains("\n    ") || before.contains("\n\t");
    let context = || before.bytes().chain(after.bytes());
    let is_dense = context()
        .filter(|byte| {
            matches!(
                byte,
                b'{' | b'}' | b'(' | b')' | b'<' | b'>' | b'=' | b'_' | b';' | b'|' | b'`'
            )
        })
        .count()
        >= MIN_CODE_SYMBOLS
        && context().any(|byte| byte == b'\n');
    is_comment
        || is_indented
        || is_dense
        || CODE_MARKERS.iter().any(|marker| line_start.contains(marker))
}
