//! Fits an edit to the encoding of the text around it, so that the edited text stays valid.

use std::ops::Range;

use serde::de::IgnoredAny;
use varco_contract::{Decoded, DecodedTexts, Edit, Event, Layer, merge};

/// The maximum distance between a key's closing quote and its value, in bytes.
const MAX_KEY_GAP: usize = 64;

/// Reads one text from left to right, and tells how it encodes each range to be replaced.
pub struct EncodingScanner<'a> {
    text: &'a str,
    decoded: Option<&'a Decoded<'a>>,
    /// Whether the text may be streamed, in which case only nearby context may count.
    is_streamable: bool,
    scanned: usize,
    json_depth: usize,
    is_in_string: bool,
    is_after_backslash: bool,
    /// The last byte outside a string that is not a space, or a newline at the start of a line.
    previous_byte: u8,
    /// The latest run of numeric characters, with its quote if it is a bare JSON number. It keeps
    /// the time linear if one run has many edits.
    numeric_run: (Range<usize>, Option<&'a str>),
}

/// A range to replace, and what its replacement needs.
pub struct EditTarget<'a> {
    pub range: Range<usize>,
    /// The quote to put on both sides of the replacement of a bare JSON number; otherwise empty.
    pub quote: &'a str,
    is_in_json_string: bool,
}

impl<'a> EncodingScanner<'a> {
    pub fn new(text: &'a str, decoded: Option<&'a Decoded<'a>>, is_streamable: bool) -> Self {
        Self {
            text,
            decoded,
            is_streamable,
            scanned: 0,
            json_depth: 0,
            is_in_string: false,
            is_after_backslash: false,
            previous_byte: b'\n',
            numeric_run: (0..0, None),
        }
    }

    /// Widens `range` to whole escapes and whole JSON numbers. Ranges must come in order.
    pub fn fit_range(&mut self, range: Range<usize>) -> EditTarget<'a> {
        let find_escape = |offset| self.decoded?.find_escape_around(offset);
        let start = find_escape(range.start).map_or(range.start, |escape| escape.start);
        let end = match find_escape(range.end) {
            _ if range.is_empty() => start,
            Some(escape) => escape.end,
            None => range.end,
        };
        if !self.is_streamable {
            self.scan_to(start);
        }
        let (range, quote) = self.find_bare_number(start..end).unwrap_or((start..end, ""));
        EditTarget { range, quote, is_in_json_string: self.is_in_string }
    }

    fn scan_to(&mut self, offset: usize) {
        for &byte in self.text.as_bytes().get(self.scanned..offset).unwrap_or_default() {
            let is_escaped = std::mem::take(&mut self.is_after_backslash);
            match byte {
                b'\n' => self.is_in_string = false,
                _ if is_escaped => {}
                b'\\' => self.is_after_backslash = true,
                b'"' if self.json_depth > 0 => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => {}
                b'{' => self.json_depth += 1,
                // Elsewhere a bracket is prose or a subscript.
                b'[' if self.json_depth > 0 || self.previous_byte == b'\n' => self.json_depth += 1,
                b'}' | b']' => self.json_depth = self.json_depth.saturating_sub(1),
                _ => {}
            }
            if !matches!(byte, b' ' | b'\t') {
                self.previous_byte = byte;
            }
        }
        self.scanned = self.scanned.max(offset);
    }

    /// The unquoted JSON number that contains `range`, and the quote that the document uses.
    fn find_bare_number(&mut self, range: Range<usize>) -> Option<(Range<usize>, &'a str)> {
        let is_numeric =
            |character: char| character.is_ascii_digit() || "+-.eE".contains(character);
        if range.is_empty() || !self.text.get(range.clone())?.chars().all(is_numeric) {
            return None;
        }
        if self.is_streamable {
            return Some((range.clone(), self.find_number_quote(range)?));
        }
        if !self.numeric_run.0.contains(&range.start) {
            let start = self.text.get(..range.start)?.trim_end_matches(is_numeric).len();
            let end =
                self.text.len() - self.text.get(range.end..)?.trim_start_matches(is_numeric).len();
            self.numeric_run = (start..end, self.find_number_quote(start..end));
        }
        let (run, quote) = self.numeric_run.clone();
        Some((run, quote?))
    }

    /// The quote that the document uses, if `range` is a whole, unquoted JSON number.
    fn find_number_quote(&self, range: Range<usize>) -> Option<&'a str> {
        serde_json::from_str::<IgnoredAny>(self.text.get(range.clone())?).ok()?;
        if !self.text.get(range.end..)?.starts_with([',', '}', ']', ' ', '\t', '\r', '\n', '\\']) {
            return None;
        }
        let before = varco_contract::tail(self.text.get(..range.start)?, MAX_KEY_GAP).trim_end();
        let is_array_item =
            self.json_depth > 0 && !self.is_in_string && before.ends_with(['[', ',']);
        if is_array_item { Some("\"") } else { find_key_quote(before) }
    }
}

/// The closing quote of the key that `before` ends with: `"`, Python's `'`, or `\"` in nested JSON.
fn find_key_quote(before: &str) -> Option<&str> {
    let key = before.strip_suffix(':')?.trim_end();
    key.get(key.strip_suffix(['"', '\''])?.trim_end_matches('\\').len()..)
}

/// Merges a policy's `edits` and fits each to the text of `event`.
pub fn fit_edits(event: &Event, decoded: &DecodedTexts, edits: Vec<Edit>) -> Vec<Edit> {
    let mut edits = merge(edits);
    for edits in edits.chunk_by_mut(|left, right| left.span.text == right.span.text) {
        let Some(index) = edits.first().map(|edit| edit.span.text) else { continue };
        let Some(text) = event.texts.get(index) else { continue };
        let mut scanner =
            EncodingScanner::new(&text.value, decoded.get(index), event.layer == Layer::Output);
        for Edit { span, replacement } in edits {
            let EditTarget { range, quote, is_in_json_string } =
                scanner.fit_range(span.start..span.end);
            span.start = range.start;
            span.end = range.end;
            let is_number = || serde_json::from_str::<f64>(replacement).is_ok();
            let is_quoted =
                replacement.strip_prefix(quote).is_some_and(|rest| rest.ends_with(quote));
            if !quote.is_empty() && !is_quoted && !is_number() {
                *replacement = format!("{quote}{}{quote}", escape_for_json(replacement));
            } else if is_in_json_string && replacement.contains(needs_json_escape) {
                *replacement = escape_for_json(replacement);
            }
        }
    }
    edits
}

fn needs_json_escape(character: char) -> bool {
    matches!(character, '"' | '\\' | '\0'..='\u{1f}')
}

/// Escapes `text` as the content of a JSON string, unless it is valid as such already.
fn escape_for_json(text: &str) -> String {
    if serde_json::from_str::<String>(&format!("\"{text}\"")).is_ok() {
        return text.into();
    }
    let quoted = serde_json::Value::from(text).to_string();
    quoted.get(1..quoted.len() - 1).unwrap_or(text).into()
}

#[cfg(test)]
mod tests {
    use varco_contract::splice;

    use super::*;

    /// Replaces the part of `marked` between « and ».
    fn replace_marked(marked: &str, replacement: &str) -> String {
        let start = marked.find('«').unwrap();
        let end = marked.find('»').unwrap() - '«'.len_utf8();
        let event = Event::input(marked.replace(['«', '»'], ""));
        let edit = Edit { span: (start..end).into(), replacement: replacement.into() };
        let edits = fit_edits(&event, &DecodedTexts::new(&event.texts), vec![edit]);
        splice(event.text(), &edits, |_, _| {})
    }

    #[test]
    fn an_edit_never_splits_an_escape() {
        assert_eq!(replace_marked(r"a\«now» b", "X"), "aX b");
        assert_eq!(replace_marked("«a%2»0b", "X"), "Xb");
        assert_eq!(replace_marked("a\u{1b}«»[0mb", "X"), "aX\u{1b}[0mb");
    }

    #[test]
    fn a_replaced_json_number_is_quoted() {
        for (marked, expected) in [
            (r#"200 OK {"a": «12», "b": 1}"#, r#"200 OK {"a": "X", "b": 1}"#),
            (r#"{"a": -«12».0}"#, r#"{"a": "X"}"#),
            ("{\"a\": [1,\n  «12»\n]}", "{\"a\": [1,\n  \"X\"\n]}"),
            ("{\"a\": «12»\t}", "{\"a\": \"X\"\t}"),
            ("{'a': «12»}", "{'a': 'X'}"),
            (r#"{"body": "{\"a\":«12»}"}"#, r#"{"body": "{\"a\":\"X\"}"}"#),
        ] {
            assert_eq!(replace_marked(marked, "X"), expected);
        }
    }

    #[test]
    fn a_json_number_of_any_length_is_replaced_whole() {
        let digits = "7".repeat(200);
        for number in
            [format!("«12»{digits}"), format!("{digits}.«12»"), format!("{digits}«12»{digits}")]
        {
            assert_eq!(replace_marked(&format!("[1, {number}]"), "X"), r#"[1, "X"]"#);
        }
    }

    #[test]
    fn a_number_outside_a_json_value_is_not_quoted() {
        for marked in ["a,«12»,b", "phone: «12», ok", "see [«12»] here", r#"{"a": "[1, «12», 3]"}"#]
        {
            assert_eq!(replace_marked(marked, "X"), marked.replace("«12»", "X"));
        }
    }

    #[test]
    fn a_replacement_inside_a_json_string_is_escaped() {
        assert_eq!(replace_marked(r#"{"a": "«b»"}"#, "\"X\""), r#"{"a": "\"X\""}"#);
        assert_eq!(replace_marked(r#"{"a": "«b»"}"#, "\t\r"), r#"{"a": "\t\r"}"#);
        assert_eq!(replace_marked(r#"{"a": «12»}"#, "\""), r#"{"a": "\""}"#);
        assert_eq!(replace_marked(r#"say "«b»""#, "\"X\""), r#"say ""X"""#);
    }
}
