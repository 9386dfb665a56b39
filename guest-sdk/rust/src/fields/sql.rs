//! Finds fields in SQL's `(column, …) VALUES (…), (…)`.

use super::cells::Header;
use super::collector::Collector;
use super::lines::Slice;

const KEYWORD: &str = "values";

pub fn scan_sql<'a>(text: Slice<'a>, collector: &mut Collector<'a>) {
    let mut offset = 0;
    loop {
        let start = offset;
        let end = text.find_byte(start, |byte| byte == b')');
        if end == text.text.len() {
            return;
        }
        offset = text.find_byte(end + 1, |byte| !byte.is_ascii_whitespace());
        if text.slice(offset..offset + KEYWORD.len()).text.eq_ignore_ascii_case(KEYWORD)
            && let Some(bracket) = text.slice(start..end).text.rfind('(')
        {
            let header = parse_header(text.slice(start + bracket + 1..end), collector);
            offset += KEYWORD.len();
            while let Some(row_length) = scan_row(text.skip(offset), &header, collector) {
                offset += row_length;
            }
        }
    }
}

fn parse_header<'a>(columns: Slice<'a>, collector: &mut Collector<'a>) -> Header<'a> {
    let mut header = Header::default();
    let mut start = 0;
    for (column_index, name) in columns.text.split(',').enumerate() {
        header.add_column(
            column_index,
            columns.slice(start..start + name.len()).unquote(),
            collector,
        );
        start += name.len() + 1;
    }
    header
}

/// Adds the literals of the row at the start of `text`, and returns the row's length.
fn scan_row(text: Slice, header: &Header, collector: &mut Collector) -> Option<usize> {
    let bracket = text.find_byte(0, |byte| !byte.is_ascii_whitespace() && byte != b',');
    if text.get_byte(bracket)? != b'(' {
        return None;
    }
    let mut cell_start = bracket + 1;
    let mut column_index = 0;
    let mut depth = 0_usize;
    let mut is_quoted = false;
    for (offset, byte) in text.text.bytes().enumerate().skip(cell_start) {
        match byte {
            b'\'' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            b'(' => depth += 1,
            b')' if depth > 0 => depth -= 1,
            b',' | b')' if depth == 0 => {
                let cell = text.slice(cell_start..offset).trim();
                // A cell that is not a literal is a parameter, `NULL` or an expression.
                if matches!(cell.get_byte(0), Some(b'\'' | b'0'..=b'9')) {
                    header.add_cell(column_index, cell.unquote(), collector);
                }
                if byte == b')' {
                    return Some(offset + 1);
                }
                cell_start = offset + 1;
                column_index += 1;
            }
            _ => {}
        }
    }
    // The row is not closed. Consuming it keeps the scan linear.
    Some(text.text.len())
}
