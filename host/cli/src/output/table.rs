//! Aligned text tables.

use std::io::{self, Write};

use console::{Alignment, measure_text_width, pad_str, style};
use varco_channels::internal::escape_invisible_characters;

/// Returns the display width of the widest cell in each column.
pub fn compute_column_widths<const N: usize>(rows: &[[String; N]]) -> [usize; N] {
    let mut widths = [0; N];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = measure_text_width(cell).max(*width);
        }
    }
    widths
}

/// Writes a table whose first column is left-aligned and whose other columns are right-aligned.
/// Writes nothing if `body` is empty.
pub fn write_table<const N: usize>(
    writer: &mut impl Write,
    header: [&str; N],
    body: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut rows = vec![header.map(|title| style(title).bold().to_string())];
    rows.extend(body.map(|row| row.map(|cell| escape_invisible_characters(&cell))));
    if rows.len() == 1 {
        return Ok(());
    }
    let widths = compute_column_widths(&rows);
    writeln!(writer)?;
    for row in &rows {
        let mut cells = Vec::new();
        for (cell, width) in row.iter().zip(widths) {
            let alignment = if cells.is_empty() { Alignment::Left } else { Alignment::Right };
            cells.push(pad_str(cell, width, alignment, None));
        }
        writeln!(writer, "{}", cells.join("  "))?;
    }
    Ok(())
}
