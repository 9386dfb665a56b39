//! Writes items as JSON Lines or as text summaries.

use std::io::{self, Write};

use console::style;
use serde::Serialize;
use varco_channels::internal::Summary;

pub fn write_json_line(writer: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *writer, value)?;
    writer.write_all(b"\n")
}

/// Writes `value` to standard output as one line of JSON.
pub fn print_json_line(value: &impl Serialize) -> io::Result<()> {
    write_json_line(&mut io::stdout(), value)
}

/// Prints each item as a line of JSON if `json` is set, or else as summaries separated by blank
/// lines.
pub fn print_list<T: Serialize>(
    json: bool,
    items: &[T],
    summarize: impl Fn(&T) -> Summary,
) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    for (index, item) in items.iter().enumerate() {
        if json {
            write_json_line(&mut stdout, item)?;
            continue;
        }
        if index > 0 {
            writeln!(stdout)?;
        }
        let summary = summarize(item);
        write!(stdout, "{}\n{}", style(&summary.title).bold(), summary.format_body())?;
    }
    Ok(())
}
