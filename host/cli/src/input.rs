//! Reads standard input, with a size limit on each message.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read, Stdin};

use anyhow::{Context, ensure};

/// Fits the largest event, including its JSON escapes.
const MAX_MESSAGE_BYTES: usize = 4 * varco::internal::limits::MAX_EVENT_BYTES;
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A message exceeded `MAX_MESSAGE_BYTES`.
#[derive(Clone, Copy, Debug)]
pub struct MessageTooLong;

impl fmt::Display for MessageTooLong {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the input is longer than {} MiB", MAX_MESSAGE_BYTES >> 20)
    }
}

impl std::error::Error for MessageTooLong {}

pub struct LineReader {
    stdin: BufReader<Stdin>,
    line: Vec<u8>,
    line_number: usize,
}

impl LineReader {
    pub fn new() -> Self {
        Self {
            stdin: BufReader::with_capacity(256 << 10, io::stdin()),
            line: Vec::new(),
            line_number: 0,
        }
    }

    /// The one-based number of the last line read.
    pub fn line_number(&self) -> usize {
        self.line_number
    }

    /// Whether the next line can be read without blocking.
    pub fn has_buffered_line(&self) -> bool {
        self.stdin.buffer().trim_ascii_start().contains(&b'\n')
    }

    /// Returns the next non-blank line, trimmed, or `None` at the end of the input. A line over the
    /// size limit is skipped and returned as `MessageTooLong`.
    pub fn read_line(&mut self) -> io::Result<Option<Result<&[u8], MessageTooLong>>> {
        loop {
            self.line.clear();
            self.line_number += 1;
            let mut limited_stdin = (&mut self.stdin).take(MAX_MESSAGE_BYTES as u64 + 1);
            if limited_stdin.read_until(b'\n', &mut self.line)? == 0 {
                return Ok(None);
            }
            if self.line.len() > MAX_MESSAGE_BYTES {
                if !self.line.ends_with(b"\n") {
                    self.stdin.skip_until(b'\n')?;
                }
                return Ok(Some(Err(MessageTooLong)));
            }
            if !trim_line(&self.line).is_empty() {
                return Ok(Some(Ok(trim_line(&self.line))));
            }
        }
    }
}

fn trim_line(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(line).trim_ascii()
}

/// Reads all of standard input, without the final line ending that a shell or an editor adds.
pub fn read_stdin() -> anyhow::Result<String> {
    let text = io::read_to_string(io::stdin().take(MAX_MESSAGE_BYTES as u64 + 1))
        .context("cannot read standard input")?;
    ensure!(text.len() <= MAX_MESSAGE_BYTES, "cannot read standard input: {MessageTooLong}");
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text);
    Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text).into())
}
