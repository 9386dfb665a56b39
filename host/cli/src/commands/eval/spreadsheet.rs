//! Parses CSV exported from a spreadsheet: any common delimiter, rows above the header, and empty
//! rows.

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord, StringRecordsIntoIter};
use serde_json::{Map, Value};
use varco::internal::json_api::{parse_tool_json, parse_tool_result};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The number of leading rows that are searched for the header.
const HEADER_SEARCH_ROWS: usize = 20;
const JSON_COLUMNS: [&str; 6] = ["arguments", "attributes", "bytes", "facts", "labels", "roles"];

struct Header {
    delimiter: u8,
    row_index: usize,
    columns: Vec<String>,
}

/// Returns the line number and a JSON object for each row below the header.
pub fn convert_to_json_lines(text: &str) -> Result<Vec<(u64, String)>> {
    let Header { delimiter, row_index, columns } = find_header(text)
        .context("the file has no header row; the columns must include `text` and `expect`")?;
    for (index, name) in columns.iter().enumerate() {
        if !name.is_empty() && columns.iter().take(index).any(|earlier| earlier == name) {
            bail!("two columns are named `{name}`");
        }
    }

    let mut json_lines = Vec::new();
    let mut line_number = 1;
    let mut previous_start = 0;
    let mut rows = read_rows(text, delimiter);
    rows.nth(row_index);
    while let Some(row) = rows.next().transpose()? {
        // The reader's position precedes any line endings that it skipped.
        let mut start = row.position().map_or(0, |position| position.byte() as usize);
        start += text.bytes().skip(start).take_while(|byte| b"\r\n".contains(byte)).count();
        let preceding_text = text.get(previous_start..start).unwrap_or_default();
        line_number += preceding_text.matches('\n').count() as u64;
        previous_start = start;
        let raw_row = text.get(start..rows.reader().position().byte() as usize).unwrap_or_default();
        ensure!(
            row.iter().all(|cell| is_quoted_correctly(cell, raw_row)),
            "line {line_number}: a quoted cell does not end with a closing quote; enclose \
             the cell in quotes, and double the quotes inside it"
        );
        if row.iter().any(|cell| !cell.trim().is_empty()) {
            let object =
                parse_row(&columns, &row).with_context(|| format!("line {line_number}"))?;
            json_lines.push((line_number, object.to_string()));
        }
    }
    Ok(json_lines)
}

fn read_rows(text: &str, delimiter: u8) -> StringRecordsIntoIter<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    builder.from_reader(text.as_bytes()).into_records()
}

/// Finds the first delimiter and row that give several columns, one of them `expect`.
fn find_header(text: &str) -> Option<Header> {
    for delimiter in DELIMITERS {
        for (row_index, row) in read_rows(text, delimiter).take(HEADER_SEARCH_ROWS).enumerate() {
            let Ok(row) = row else { break };
            let columns: Vec<_> = row.iter().map(|name| name.trim().to_lowercase()).collect();
            if columns.len() > 1 && columns.iter().any(|name| name == "expect") {
                return Some(Header { delimiter, row_index, columns });
            }
        }
    }
    None
}

/// Whether `cell` occurs in `raw_row`, verbatim or correctly quoted. The CSV reader does not check
/// this: it drops a stray quote, and an unclosed quote consumes the following rows.
fn is_quoted_correctly(cell: &str, raw_row: &str) -> bool {
    let is_verbatim = !cell.contains(['\n', '\r']) && raw_row.contains(cell);
    is_verbatim || raw_row.contains(&format!("\"{}\"", cell.replace('"', "\"\"")))
}

fn parse_row(columns: &[String], row: &StringRecord) -> Result<Value> {
    ensure!(
        row.iter().skip(columns.len()).all(|cell| cell.trim().is_empty()),
        "the row has more cells than the header; quote any cell that contains the delimiter"
    );
    let mut fields = Map::new();
    for (column, cell) in columns.iter().zip(row) {
        if !cell.trim().is_empty() {
            fields.insert(column.clone(), parse_cell(column, cell)?);
        }
    }
    Ok(fields.into())
}

fn parse_cell(column: &str, cell: &str) -> Result<Value> {
    let trimmed = cell.trim();
    Ok(match column {
        "text" => cell.into(),
        "layer" => trimmed.to_lowercase().into(),
        "failed" => {
            let failed = trimmed.to_lowercase().parse::<bool>();
            failed.context("`failed` is neither true nor false")?.into()
        }
        "confidence" => {
            let confidence = trimmed.replace(',', ".").parse::<f64>();
            confidence.context("`confidence` is not a number")?.into()
        }
        "roles" if !trimmed.starts_with('[') => cell.split([',', ';']).map(str::trim).collect(),
        "result" => parse_tool_result(cell)?,
        _ if JSON_COLUMNS.contains(&column) => {
            parse_tool_json(cell).with_context(|| format!("`{column}` is not JSON"))?
        }
        _ => trimmed.into(),
    })
}
