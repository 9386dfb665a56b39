//! Splits a table's row into cells, and maps cells to their column headers.

use super::Relation;
use super::collector::Collector;
use super::lines::Slice;

const MAX_HEADER_BYTES: usize = 48;
const MAX_HEADER_WORDS: usize = 4;
/// Bounds the search for a closing quote, so that an unmatched quote does not consume the table.
const MAX_QUOTED_CELL_BYTES: usize = 4096;
const VERTICAL_BARS: [char; 4] = ['|', '│', '┃', '║'];

/// The columns whose header is a label, in order of column index.
#[derive(Default)]
pub struct Header<'a>(Vec<(usize, Slice<'a>)>);

impl<'a> Header<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add_column(
        &mut self,
        column_index: usize,
        name: Slice<'a>,
        collector: &mut Collector<'a>,
    ) {
        if collector.is_label(name) {
            self.0.push((column_index, name));
        }
    }

    pub fn add_cell(&self, column_index: usize, cell: Slice, collector: &mut Collector) {
        if let Ok(position) = self.0.binary_search_by_key(&column_index, |(index, _)| *index)
            && let Some(&(_, label)) = self.0.get(position)
        {
            collector.add_field(label, cell, Relation::Column);
        }
    }
}

/// Whether `text` could name a column: a few words, with at most one short number.
pub fn is_header_text(text: &str) -> bool {
    let is_allowed = |byte: u8| {
        byte.is_ascii_alphanumeric()
            || matches!(byte, b' ' | b'#' | b'%'..=b')' | b'-'..=b'/' | b'?' | b'_' | 0x80..)
    };
    if text.len() > MAX_HEADER_BYTES || !text.bytes().all(is_allowed) {
        return false;
    }
    let after_digits = text.trim_start_matches(|character: char| !character.is_ascii_digit());
    let suffix = after_digits.trim_start_matches(|character: char| character.is_ascii_digit());
    !text.starts_with(|character: char| character.is_ascii_digit())
        && after_digits.len() - suffix.len() <= 2
        && !suffix.starts_with(char::is_alphabetic)
        && !suffix.contains(|character: char| character.is_ascii_digit())
        && text.contains('(') == text.contains(')')
        && text.split(' ').filter(|word| word.contains(char::is_alphabetic)).count()
            <= MAX_HEADER_WORDS
}

/// Whether `line` is a horizontal rule, such as `|---|:--:|`, `+====+` or `├──┼──┤`.
pub fn is_rule(line: &str) -> bool {
    let is_rule_character = |character| {
        matches!(character, '-' | '=' | '+' | ':' | '|' | ' ' | '\t' | '\r' | '─'..='╿')
    };
    line.chars().all(is_rule_character) && line.contains(['-', '=', '─', '━', '═'])
}

pub fn has_left_border(line: &str) -> bool {
    line.trim_ascii_start().starts_with(VERTICAL_BARS)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delimiter {
    Bar,
    /// A tab, comma or semicolon, with cells that may be quoted.
    Byte(u8),
    /// Two spaces or more.
    Spaces,
    /// The line is one cell.
    None,
}

impl Delimiter {
    /// Returns `None` for a line of code: one with `=` or a brace, and no vertical bar.
    pub fn detect(line: &str) -> Option<Self> {
        let mut comma_count = 0;
        let mut semicolon_count = 0;
        let mut has_tab = false;
        let mut may_have_bar = false;
        let mut is_code = false;
        for byte in line.trim_ascii().bytes() {
            comma_count += usize::from(byte == b',');
            semicolon_count += usize::from(byte == b';');
            has_tab |= byte == b'\t';
            may_have_bar |= matches!(byte, b'|' | 0xE2);
            is_code |= matches!(byte, b'=' | b'{' | b'}');
        }
        Some(if may_have_bar && line.contains(VERTICAL_BARS) {
            Self::Bar
        } else if is_code {
            return None;
        } else if has_tab {
            Self::Byte(b'\t')
        } else if semicolon_count > comma_count {
            Self::Byte(b';')
        } else if comma_count > 0 {
            Self::Byte(b',')
        } else if line.trim_ascii().as_bytes().windows(2).any(|pair| matches!(pair, b"  ")) {
            Self::Spaces
        } else {
            Self::None
        })
    }

    /// Replaces `cells` with those of the row at the start of `text`, whose first line is
    /// `line_length` bytes long. Returns the row's length, which is greater if a quoted cell
    /// contains a line break.
    pub fn split_row<'a>(
        self,
        text: Slice<'a>,
        line_length: usize,
        cells: &mut Vec<Slice<'a>>,
    ) -> usize {
        cells.clear();
        let line = text.slice(0..line_length);
        match self {
            Self::Byte(delimiter) => return split_quoted(text, delimiter, cells),
            Self::Bar => split_at_bars(line.trim(), cells),
            Self::Spaces => split_at_spaces(line.trim(), cells),
            Self::None => cells.push(line.unquote()),
        }
        line_length
    }
}

fn split_at_bars<'a>(line: Slice<'a>, cells: &mut Vec<Slice<'a>>) {
    let mut start = 0;
    for (offset, bar) in line.text.match_indices(VERTICAL_BARS) {
        let cell = line.slice(start..offset);
        if cell.text.ends_with('\\') {
            continue;
        }
        if offset > 0 {
            cells.push(cell.unquote());
        }
        start = offset + bar.len();
    }
    if start < line.text.len() {
        cells.push(line.skip(start).unquote());
    }
}

fn split_at_spaces<'a>(line: Slice<'a>, cells: &mut Vec<Slice<'a>>) {
    let mut start = 0;
    for part in line.text.split("  ") {
        if !part.is_empty() {
            cells.push(line.slice(start..start + part.len()).trim());
        }
        start += part.len() + 2;
    }
}

fn split_quoted<'a>(text: Slice<'a>, delimiter: u8, cells: &mut Vec<Slice<'a>>) -> usize {
    let mut start = 0;
    loop {
        let content_start = text.find_byte(start, |byte| byte != b' ');
        let quoted_end = find_quoted_cell_end(text, content_start, delimiter).unwrap_or(start);
        let end = text.find_byte(quoted_end, |byte| byte == delimiter || byte == b'\n');
        cells.push(text.slice(start..end).unquote());
        if text.get_byte(end) != Some(delimiter) {
            return end;
        }
        start = end + 1;
    }
}

fn find_quoted_cell_end(text: Slice, start: usize, delimiter: u8) -> Option<usize> {
    if text.get_byte(start) != Some(b'"') {
        return None;
    }
    let text = text.slice(0..text.text.floor_char_boundary(start + MAX_QUOTED_CELL_BYTES));
    let mut offset = start + 1;
    loop {
        offset = text.find_byte(offset, |byte| byte == b'"');
        text.get_byte(offset)?;
        match text.get_byte(offset + 1) {
            Some(b'"') => offset += 2,
            None | Some(b'\r' | b'\n' | b' ') => return Some(offset),
            Some(next) => return (next == delimiter).then_some(offset),
        }
    }
}
