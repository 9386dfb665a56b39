//! Finds fields in text tables: CSV, TSV, Markdown, database output and space-aligned columns.

use std::ops::Range;

use super::Relation;
use super::cells::{Delimiter, Header, has_left_border, is_header_text, is_rule};
use super::collector::Collector;
use super::lines::{Slice, measure_line_number};

const MAX_HEADER_LINE_BYTES: usize = 8192;
/// Words that start a statement with a comma-separated list of names.
const KEYWORDS: [&str; 14] = [
    "import", "from", "use", "export", "return", "yield", "global", "del", "for", "var", "let",
    "const", "SELECT", "local",
];

/// The line prefix that a tool added to the header and to each row.
#[derive(Clone, Copy)]
enum Prefix {
    None,
    LineNumber,
    DiffMarker,
}

impl Prefix {
    fn detect(line: Slice) -> Self {
        if line.text.starts_with(['+', '-']) && !line.text.starts_with("- ") {
            Self::DiffMarker
        } else if measure_line_number(line) > 0 {
            Self::LineNumber
        } else {
            Self::None
        }
    }

    fn measure(self, line: Slice) -> usize {
        match self {
            Self::None => 0,
            Self::LineNumber => measure_line_number(line),
            Self::DiffMarker => line.text.starts_with(['+', '-', ' ']).into(),
        }
    }
}

struct Table<'a> {
    prefix: Prefix,
    delimiter: Delimiter,
    header: Header<'a>,
    column_count: usize,
    has_left_border: bool,
    /// For space-aligned columns, the character range of each header cell.
    column_ranges: Vec<Range<usize>>,
    /// Whether source code can have the header's layout, so that each row must look like data.
    is_ambiguous: bool,
}

pub fn scan_tables<'a>(text: Slice<'a>, collector: &mut Collector<'a>) {
    let mut cells = Vec::new();
    let mut rest = text.skip(if text.text.starts_with('\u{FEFF}') { 3 } else { 0 });
    while !rest.text.is_empty() {
        let (line, following) = rest.split_first_line();
        rest = following;
        if line.text.len() > MAX_HEADER_LINE_BYTES {
            continue;
        }
        let prefix = Prefix::detect(line);
        let line = line.skip(prefix.measure(line));
        let Some(delimiter) = Delimiter::detect(line.text) else { continue };
        let is_struct_field = delimiter == Delimiter::Spaces && line.text.starts_with('\t');
        if is_struct_field {
            continue;
        }
        delimiter.split_row(line, line.text.len(), &mut cells);
        if let Some(table) =
            Table::from_header(line, prefix, delimiter, &mut cells, rest, collector)
        {
            rest = table.scan_rows(rest, &mut cells, collector);
        } else if delimiter == Delimiter::Bar
            || delimiter == Delimiter::Byte(b'\t')
            || is_compact(line.text)
        {
            add_two_column_row(line, &cells, collector);
        }
    }
}

/// Whether `line` has the layout of a CSV file, which formatted source code and prose lack.
fn is_compact(line: &str) -> bool {
    !line.starts_with([' ', '\t'])
        && !line.as_bytes().windows(2).any(|pair| matches!(pair, [b',' | b';', b' ']))
}

fn is_data(cell: &Slice) -> bool {
    cell.text.contains('@') || cell.text.bytes().filter(u8::is_ascii_digit).count() >= 5
}

fn is_code(line: &str) -> bool {
    line.contains(" = ")
        || line.contains("=>")
        || line.trim_ascii_end().ends_with([';', ',', '{', '}', '(', ':', '\\'])
}

/// Adds the field of a row such as `| Password | x |`, and returns whether there is one.
fn add_two_column_row<'a>(line: Slice, cells: &[Slice<'a>], collector: &mut Collector<'a>) -> bool {
    let &[label, value] = cells else { return false };
    let is_row = has_left_border(line.text) || !is_header_text(value.text) && !is_code(line.text);
    let is_pair =
        is_row && is_header_text(label.text.trim_end_matches(':')) && collector.is_label(label);
    if is_pair {
        collector.add_field(label, value, Relation::Pair);
    }
    is_pair
}

/// Returns the character range of each of `cells` in `line`.
fn locate_cells(line: Slice, cells: &[Slice]) -> Vec<Range<usize>> {
    let mut ranges = Vec::with_capacity(cells.len());
    let mut offset = 0;
    let mut column = 0;
    for cell in cells {
        let start = column + line.slice(offset..cell.start - line.start).text.chars().count();
        column = start + cell.text.chars().count();
        offset = cell.start - line.start + cell.text.len();
        ranges.push(start..column);
    }
    ranges
}

impl<'a> Table<'a> {
    fn from_header(
        line: Slice<'a>,
        prefix: Prefix,
        delimiter: Delimiter,
        cells: &mut [Slice<'a>],
        following: Slice<'a>,
        collector: &mut Collector<'a>,
    ) -> Option<Self> {
        // Skip introductory text on the header's line, as in `Contacts: name,phone`.
        let first = cells.first_mut()?;
        if matches!(delimiter, Delimiter::Byte(_))
            && let Some(colon) =
                first.text.as_bytes().windows(2).rposition(|pair| matches!(pair, b": "))
        {
            *first = first.skip(colon + 2).unquote();
        }
        let first = *first;
        if delimiter == Delimiter::Byte(b',')
            && let Some((first_word, _)) = first.text.split_once(' ')
            && KEYWORDS.contains(&first_word)
        {
            return None;
        }
        // Most lines of prose and code end here, before the next line is read.
        let exception_count = cells.iter().filter(|cell| !is_header_text(cell.text)).count();
        let max_exception_count = cells.len() / 3;
        if delimiter != Delimiter::Bar && exception_count > max_exception_count {
            return None;
        }
        let (next_line, _) = following.split_first_line();
        let has_rule = is_rule(next_line.skip(prefix.measure(next_line)).text);
        let is_ambiguous = !has_rule
            && match delimiter {
                Delimiter::Bar => !has_left_border(line.text) && line.text.contains(" |"),
                Delimiter::Byte(_) => {
                    !is_compact(line.skip(first.start - line.start).text)
                        || line.text.starts_with([' ', '\t'])
                }
                Delimiter::Spaces => line.text.contains(char::is_lowercase),
                Delimiter::None => true,
            };
        let allowed_exceptions =
            if is_ambiguous || delimiter == Delimiter::Spaces { 0 } else { max_exception_count };
        if !(has_rule && delimiter == Delimiter::Bar) && exception_count > allowed_exceptions
            || cells.iter().any(is_data)
        {
            return None;
        }
        let is_unterminated_list = is_ambiguous && cells.last()?.text.is_empty();
        let is_pair = cells.len() == 2
            && !has_rule
            && has_left_border(line.text)
            && collector.is_label(*cells.first()?);
        if is_unterminated_list || is_pair {
            return None;
        }
        let mut header = Header::default();
        for (column_index, &cell) in cells.iter().enumerate() {
            header.add_column(column_index, cell, collector);
        }
        if header.is_empty() {
            return None;
        }
        let column_ranges =
            if delimiter == Delimiter::Spaces { locate_cells(line, cells) } else { Vec::new() };
        Some(Self {
            prefix,
            delimiter,
            header,
            column_count: cells.len(),
            has_left_border: has_left_border(line.text),
            column_ranges,
            is_ambiguous,
        })
    }

    /// Adds the fields of the rows at the start of `rest`, and returns the text after them.
    fn scan_rows(
        &self,
        mut rest: Slice<'a>,
        cells: &mut Vec<Slice<'a>>,
        collector: &mut Collector<'a>,
    ) -> Slice<'a> {
        let mut follows_blank_line = false;
        while !rest.text.is_empty() {
            let (line, following) = rest.split_first_line();
            let prefix_length = self.prefix.measure(line);
            let line = line.skip(prefix_length);
            if line.text.trim_ascii().is_empty() {
                if follows_blank_line
                    || self.is_ambiguous
                    || !matches!(self.delimiter, Delimiter::Byte(_))
                {
                    break;
                }
                follows_blank_line = true;
                rest = following;
                continue;
            }
            if is_rule(line.text) {
                rest = following;
                continue;
            }
            let row = rest.skip(prefix_length);
            let row_length = self.delimiter.split_row(row, line.text.len(), cells);
            if !self.has_left_border && has_left_border(line.text) {
                cells.insert(0, line.slice(0..0));
            }
            if !self.is_row(line, cells, follows_blank_line) {
                break;
            }
            if !add_two_column_row(line, cells, collector) {
                self.add_row(line, cells, collector);
            }
            follows_blank_line = false;
            rest = row.skip(row_length + 1);
        }
        rest
    }

    fn is_row(&self, line: Slice, cells: &[Slice], follows_blank_line: bool) -> bool {
        if self.delimiter == Delimiter::None {
            let digit_count = line.text.bytes().filter(u8::is_ascii_digit).count();
            return digit_count * 3 > line.text.trim_ascii().len() && !is_code(line.text);
        }
        let has_all_columns = cells.len() == self.column_count;
        let has_data = || {
            cells.iter().any(|cell| {
                cell.text.contains(|character: char| character.is_ascii_digit() || character == '@')
            })
        };
        if cells.len() < self.column_count.min(2)
            || self.delimiter == Delimiter::Bar && cells.len() == 1 && !has_left_border(line.text)
        {
            false
        } else if self.is_ambiguous {
            (has_all_columns || self.delimiter == Delimiter::Spaces)
                && has_data()
                && !is_code(line.text)
        } else if follows_blank_line {
            has_all_columns && has_data()
        } else {
            has_all_columns || has_data()
        }
    }

    fn add_row(&self, line: Slice, cells: &[Slice], collector: &mut Collector) {
        if self.delimiter != Delimiter::Spaces || cells.len() == self.column_count {
            for (column_index, &cell) in cells.iter().enumerate() {
                self.header.add_cell(column_index, cell, collector);
            }
            return;
        }
        // With an empty cell or a row index, only the position identifies a cell's column.
        for (&cell, range) in cells.iter().zip(locate_cells(line, cells)) {
            let column_index =
                self.column_ranges.partition_point(|column| column.end <= range.start);
            if self.column_ranges.get(column_index).is_some_and(|column| column.start < range.end) {
                self.header.add_cell(column_index, cell, collector);
            }
        }
    }
}
