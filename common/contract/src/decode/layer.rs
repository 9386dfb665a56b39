//! One decoding pass over a text, and the offset map that it leaves.

use std::ops::Range;

use super::escapes;
use super::replacements::{Replacement, Replacements};
use super::token::Escape;

/// The escapes that one pass replaced, in order of position.
#[derive(Clone, Debug)]
pub struct Layer(Replacements);

impl Layer {
    /// Decodes the outermost escapes of `source`, or returns `None` if it has none.
    pub fn decode(source: &str) -> Option<(String, Self)> {
        let mut decoded = String::new();
        let mut replacements = Replacements::default();
        let mut copied = 0;
        let mut offset = 0;
        while let Some(distance) = escapes::find_leading_byte(source.as_bytes().get(offset..)?) {
            let start = offset + distance;
            let Some(Escape { length, character }) = escapes::parse(source.get(start..)?) else {
                offset = start + 1;
                continue;
            };
            if replacements.is_empty() {
                decoded.reserve(source.len());
            }
            let unchanged_text = source.get(copied..start)?;
            decoded += unchanged_text;
            let decoded_start = decoded.len();
            decoded.extend(character);
            copied = start + length;
            offset = copied;
            let decoded = decoded_start..decoded.len();
            replacements.push(Replacement { source: start..copied, decoded }, unchanged_text.len());
        }
        if replacements.is_empty() {
            return None;
        }
        decoded += source.get(copied..)?;
        Some((decoded, Self(replacements)))
    }

    pub fn map_to_source(&self, range: Range<usize>) -> Range<usize> {
        let before_start = self.0.find_last(|escape| escape.decoded.end <= range.start);
        let before_end = self.0.find_last(|escape| escape.decoded.start < range.end);
        let start = shift_offset(range.start, &before_start.unwrap_or_default());
        start..shift_offset(range.end, &before_end.unwrap_or_default()).max(start)
    }

    /// Maps a source `offset` that is not inside an escape.
    pub fn map_to_decoded(&self, offset: usize) -> usize {
        let previous = self.0.find_last(|escape| escape.source.end <= offset).unwrap_or_default();
        previous.decoded.end + offset - previous.source.end
    }

    pub fn find_escape_around(&self, offset: usize) -> Option<Range<usize>> {
        let escape = self.0.find_last(|escape| escape.source.start < offset)?;
        (offset < escape.source.end).then_some(escape.source)
    }
}

/// Maps a decoded `offset` to the source. `previous` is the last escape before it.
fn shift_offset(offset: usize, previous: &Replacement) -> usize {
    previous.source.end + offset.saturating_sub(previous.decoded.end)
}
