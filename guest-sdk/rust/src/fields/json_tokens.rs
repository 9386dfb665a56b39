//! Tokenizers for JSON: a strict one for a tool event's document, and a tolerant one for JSON,
//! Python reprs and object literals anywhere in a text.

use super::collector::Collector;
use super::json::{Parser, Token};
use super::lines::{Slice, measure_line_number};

/// The maximum nesting depth of JSON inside JSON strings.
const MAX_STRING_DEPTH: usize = 4;

/// Scans the valid JSON whose keys, strings and numbers are the event's texts, in order.
pub fn scan_document(document: &str, collector: &mut Collector) {
    if !document.trim_ascii_start().starts_with(['{', '[']) {
        return;
    }
    let document = Slice::new(0, document);
    let mut parser = Parser::default();
    let mut text_index = 0;
    let mut offset = 0;
    while let Some(byte) = document.get_byte(offset) {
        offset += 1;
        let token = match byte {
            b'"' | b'-' | b'0'..=b'9' => {
                offset = if byte == b'"' {
                    find_escaped_string_end(document, offset)
                } else {
                    document.find_byte(offset, |byte| matches!(byte, b',' | b']' | b'}'))
                };
                text_index += 1;
                Token::Scalar(Slice::new(text_index - 1, collector.plain.text(text_index - 1)))
            }
            b'{' => Token::OpenObject,
            b'[' => Token::OpenArray,
            b'}' | b']' => Token::Close,
            b':' => Token::Colon,
            b',' => Token::Comma,
            _ => continue,
        };
        parser.push_token(token, collector);
    }
}

fn find_escaped_string_end(document: Slice, mut offset: usize) -> usize {
    loop {
        offset = document.find_byte(offset, |byte| byte == b'"' || byte == b'\\');
        if document.get_byte(offset) != Some(b'\\') {
            return offset + 1;
        }
        offset += 2;
    }
}

/// Scans decoded text. Returns the start and end offsets of its multi-line strings, in order.
pub fn scan_text<'a>(text: Slice<'a>, collector: &mut Collector<'a>) -> Vec<usize> {
    let mut boundaries = Vec::new();
    scan_layer(text, 0, &mut boundaries, collector);
    boundaries
}

fn scan_layer<'a>(
    text: Slice<'a>,
    depth: usize,
    boundaries: &mut Vec<usize>,
    collector: &mut Collector<'a>,
) {
    let mut parser = Parser::default();
    let mut previous = Token::Comma;
    let mut offset = measure_line_prefix(text);
    let mut is_line_start = true;
    while let Some(byte) = text.get_byte(offset) {
        let start = offset;
        offset += 1;
        let token = match byte {
            b' ' | b'\t' | b'\r' => continue,
            b'\n' => {
                offset += measure_line_prefix(text.skip(offset));
                is_line_start = true;
                continue;
            }
            b'{' => Token::OpenObject,
            b'[' => Token::OpenArray,
            b'(' if matches!(previous, Token::Word(_)) => Token::OpenCall,
            b'(' => Token::OpenArray,
            b'}' | b']' | b')' => Token::Close,
            b':' | b'=' => {
                // The `=>` of PHP and Ruby.
                offset += usize::from(byte == b'=' && text.get_byte(offset) == Some(b'>'));
                Token::Colon
            }
            b',' => Token::Comma,
            b'"' | b'\'' if is_line_start || previous.can_precede_value() => {
                match find_closing_quote(text, start, collector) {
                    Some(end) => {
                        let content = text.slice(offset..end);
                        let is_document =
                            content.text.contains('\n') && !matches!(previous, Token::Comma);
                        boundaries.extend(is_document.then_some(content.start));
                        if depth < MAX_STRING_DEPTH && content.text.contains(['"', '\'']) {
                            scan_layer(content, depth + 1, boundaries, collector);
                        }
                        boundaries.extend(is_document.then_some(content.to_span().end));
                        offset = end + 1;
                        Token::Scalar(content)
                    }
                    None => Token::Invalid,
                }
            }
            // The prefix of a Python string, as in `b'…'`.
            b'b' | b'u' if matches!(text.get_byte(offset), Some(b'"' | b'\'')) => continue,
            _ if is_word_byte(byte) => {
                offset = text.find_byte(offset, |byte| !is_word_byte(byte));
                let word = text.slice(start..offset);
                if matches!(byte, b'0'..=b'9' | b'+' | b'-') {
                    Token::Scalar(word)
                } else {
                    Token::Word(word)
                }
            }
            _ => Token::Invalid,
        };
        parser.push_token(token, collector);
        previous = token;
        is_line_start = false;
    }
    parser.push_token(Token::Invalid, collector);
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'+' | b'-') || !byte.is_ascii()
}

/// The length of a line number or a diff marker.
fn measure_line_prefix(line: Slice) -> usize {
    match line.text.as_bytes() {
        [b'+' | b'-', b' ' | b'\t' | b'"' | b'{' | b'}' | b'[' | b']', ..] => 1,
        _ => measure_line_number(line),
    }
}

/// Finds the quote that closes the string at `start`. A quote or line break whose source is longer
/// than that of the opening quote is escaped, and so is part of the string.
fn find_closing_quote(text: Slice, start: usize, collector: &Collector) -> Option<usize> {
    let quote = text.get_byte(start)?;
    let quote_width = collector.get_source_width(text, start);
    let mut offset = start;
    loop {
        offset = text.find_byte(offset + 1, |byte| byte == quote || byte == b'\n');
        let byte = text.get_byte(offset)?;
        if collector.get_source_width(text, offset) <= quote_width {
            return (byte == quote).then_some(offset);
        }
        // The string may end with escaped backslashes, which decoding has joined to the quote.
        if let Some(opening_count) = collector.count_quote_backslashes(text, start)
            && let Some(count) = collector.count_quote_backslashes(text, offset)
            && count % (2 * (opening_count + 1)) == opening_count
        {
            return Some(offset);
        }
    }
}
