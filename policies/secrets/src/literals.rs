//! Finds where a value starts and ends.

use std::ops::Range;

use varco_sdk::text::head;

use crate::scanner::Scanner;

/// Matches all the text that [`read_literal`] reads: a string with its prefix and suffix, or a word
/// and the name of the next parameter. An apostrophe inside a word opens no string.
pub const REACH: &str = concat!(
    r#"(?:(?:[brufLN@\[]|r#|\S*\()?(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.|'')*'|`[^`\n]*`"#,
    r#"|(?:"""|\\+["']|[“‘«„])[^\n]*)\S*|\S*(?:;[A-Za-z0-9_ ]*=?)?)"#,
);

/// Opening and closing quotes.
const QUOTES: [(char, char); 7] =
    [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’'), ('«', '»'), ('„', '“')];
/// The prefixes and wrapper calls that may occur between an operator and a string literal.
const STRING_PREFIXES: [&str; 14] = [
    "Some(",
    "String::from(",
    "SecretStr(",
    "SecretString::from(",
    "Secret::new(",
    "[]byte(",
    "b",
    "r",
    "r#",
    "u",
    "f",
    "L",
    "N",
    "@",
];
const MAX_STRING_PREFIX_BYTES: usize = "SecretString::from(".len();
/// The maximum length of a parameter name that terminates the preceding value.
const MAX_PARAMETER_BYTES: usize = 40;

/// A value, without its quotes.
pub struct Literal {
    pub range: Range<usize>,
    pub is_quoted: bool,
}

/// The delimiters that end an unquoted value, in addition to whitespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Terminator {
    /// Only the end of an enclosing string, as in a `.env` file.
    Line,
    /// Punctuation that ends the value or starts another parameter.
    Punctuation,
    /// The delimiters of `Punctuation`, and any `&` or `#`.
    Query,
}

/// Reads the quoted or unquoted value at `start`.
pub fn read_literal(
    scanner: &mut Scanner,
    start: usize,
    terminator: Terminator,
) -> Option<Literal> {
    let literal = match find_opening_quote(scanner.get_after(start)) {
        Some(quote_offset) => read_quoted(scanner, start + quote_offset)?,
        None => Literal { range: read_unquoted(scanner, start, terminator), is_quoted: false },
    };
    Some(literal).filter(|literal| !literal.range.is_empty())
}

/// The offset of the quote, if `text` starts with a string literal.
pub fn find_opening_quote(text: &str) -> Option<usize> {
    if text.starts_with(|c| QUOTES.iter().any(|&(opening, _)| opening == c)) {
        return Some(0);
    }
    let mut bytes = text.bytes().take(MAX_STRING_PREFIX_BYTES + 1);
    let offset = bytes.position(|byte| matches!(byte, b'"' | b'\'' | b' '))?;
    (text.as_bytes().get(offset) != Some(&b' ') && STRING_PREFIXES.contains(&head(text, offset)))
        .then_some(offset)
}

fn read_quoted(scanner: &mut Scanner, quote_offset: usize) -> Option<Literal> {
    let text = scanner.get_after(quote_offset);
    let &(opening, closing) = QUOTES.iter().find(|(opening, _)| text.starts_with(*opening))?;
    let is_triple = text.starts_with("\"\"\"") || text.starts_with("'''");
    let start = quote_offset + if is_triple { 3 } else { opening.len_utf8() };
    // A quote or a line break that is escaped more deeply than the opening quote is content.
    let opening_width = scanner.get_source(quote_offset).len();
    let content = scanner.get_after(start);
    let mut end = start + content.len();
    let mut doubled_quote_end = 0;
    for (index, _) in content.match_indices([closing, '\n']) {
        let offset = start + index;
        if offset < doubled_quote_end || is_escaped(scanner.get_source(offset), opening_width) {
            continue;
        }
        // SQL and YAML escape a quote by doubling it.
        if index > 0 && !is_triple && scanner.get_after(offset).starts_with("''") {
            doubled_quote_end = offset + 2;
            continue;
        }
        end = offset;
        break;
    }
    scanner.mark_scanned(end);
    let value = scanner.get_text(start..end);
    if scanner.get_after(end).starts_with(closing) {
        // French pads its quotes with spaces.
        if opening == '«' {
            let range = end - value.trim_start().len()..start + value.trim_end().len();
            return Some(Literal { range, is_quoted: true });
        }
        return (!is_between_strings(value))
            .then_some(Literal { range: start..end, is_quoted: true });
    }
    // Truncated output lacks the closing quote.
    let value = value.trim_end();
    let is_truncated = value.starts_with(char::is_alphanumeric) && !value.contains([' ', ')']);
    is_truncated.then_some(Literal { range: start..start + value.len(), is_quoted: false })
}

/// Whether the character written as `source` is escaped in a string whose quotes are written with
/// `quote_width` bytes. In `"abc\\"`, the backslashes escape each other and not the quote.
fn is_escaped(source: &str, quote_width: usize) -> bool {
    let extra_width = source.len().saturating_sub(quote_width);
    let has_paired_backslashes = source.starts_with("\\\\")
        && source.ends_with(['"', '\''])
        && extra_width.is_multiple_of(2 * quote_width);
    extra_width > 0 && !has_paired_backslashes
}

/// Whether `value` is code between two string literals, as in `"password=" + value + "&"`.
fn is_between_strings(value: &str) -> bool {
    value.starts_with([' ', '\t', ',', ')', ']', '}', ';'])
        || value.starts_with(['+', '.']) && value.ends_with(['+', '.', ' '])
        || value.starts_with('.') && value.contains('(')
}

/// Reads up to white space or to the delimiter that `terminator` selects.
pub fn read_unquoted(scanner: &mut Scanner, start: usize, terminator: Terminator) -> Range<usize> {
    let text = scanner.get_after(start);
    let operator_width = measure_percent_encoding(scanner, start.saturating_sub(1));
    let mut bracket_depth = 0_usize;
    let mut length = text.len();
    for (index, c) in text.char_indices() {
        if c.is_ascii_alphanumeric() {
            continue;
        }
        let rest = scanner.get_after(start + index + c.len_utf8());
        let is_inside_word = rest.starts_with(|c: char| c.is_ascii_alphanumeric());
        let is_delimiter = match c {
            '(' | '[' | '{' => {
                bracket_depth += 1;
                false
            }
            ')' | ']' | '}' | '>' if bracket_depth > 0 => {
                bracket_depth -= 1;
                false
            }
            '"' | '\'' | '`' => !is_inside_word || terminator == Terminator::Query,
            '<' if index == 0 => {
                bracket_depth += 1;
                starts_with_tag_name(rest)
            }
            '<' => starts_with_tag_name(rest),
            // A password's own backslash may look like an escape.
            '\u{8}' | '\u{C}' => false,
            '\t' if terminator == Terminator::Line => scanner.get_source(start + index) == "\t",
            _ if c.is_whitespace() || c.is_control() || is_prose_character(c) => true,
            _ if terminator == Terminator::Line => false,
            '&' | '#' | '>' | ')' if terminator == Terminator::Query => true,
            ')' | ']' | '}' | '>' => !is_inside_word,
            '&' => starts_with_parameter(rest, &['_', '-', '.'], &['=']),
            ',' => !is_inside_word || starts_with_parameter(rest, &['_', '.'], &['=', ':']),
            ';' => !is_inside_word || starts_with_parameter(rest, &['_', ' '], &['=']),
            _ => false,
        };
        // `%20` is content after a plain `=`, and a delimiter after `%3D`.
        if is_delimiter && measure_percent_encoding(scanner, start + index) <= operator_width {
            length = index;
            break;
        }
    }
    scanner.mark_scanned(start + length);
    start..start + trim_punctuation(head(text, length), terminator).len()
}

/// Removes trailing sentence or statement punctuation from `value`.
fn trim_punctuation(value: &str, terminator: Terminator) -> &str {
    let value = value.trim_end_matches('\\');
    if terminator == Terminator::Line {
        return value.strip_suffix([';', ',']).unwrap_or(value);
    }
    let value = value.trim_end_matches(['.', ':', '?']);
    value.strip_suffix("**").filter(|rest| !rest.ends_with('*')).unwrap_or(value)
}

/// The length of the percent-encoding of the character at `offset`, or 0 if it has none.
fn measure_percent_encoding(scanner: &Scanner, offset: usize) -> usize {
    let source = scanner.get_source(offset);
    if source.len() > 1 && source.starts_with('%') { source.len() } else { 0 }
}

/// Whether `c` is typographic punctuation, or is in a script that puts no space after a value.
pub fn is_prose_character(c: char) -> bool {
    matches!(c, '«' | '»' | '\u{2014}'..='\u{201F}' | '…' | '\u{2500}'..)
}

fn starts_with_tag_name(text: &str) -> bool {
    let name = head(text, MAX_PARAMETER_BYTES);
    name.starts_with('/') || ["br>", "br/", "br ", "p>"].iter().any(|tag| name.starts_with(tag))
}

/// Whether `text` starts with a name of two or more characters and then one of `operators`.
fn starts_with_parameter(text: &str, name_symbols: &[char], operators: &[char]) -> bool {
    let text = head(text, MAX_PARAMETER_BYTES);
    let rest =
        text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || name_symbols.contains(&c));
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.len() - rest.len() >= 2
        && rest.starts_with(operators)
}
