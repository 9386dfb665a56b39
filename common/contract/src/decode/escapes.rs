//! The syntax of single escapes. No escape contains white space, so a stream can be decoded a word
//! at a time.

use super::token::{Escape, parse_number};
use super::{entities, folding};

const ESC: u8 = 0x1B;
const ASCII_INTRODUCERS: [u8; 4] = [b'\\', b'%', b'&', ESC];
const MAX_CONTROL_SEQUENCE_BYTES: usize = 64;
/// A longer parameter could be a personal number, which must stay visible to detectors.
const MAX_PARAMETER_DIGITS: usize = 4;

/// The first UTF-8 bytes of all escapes and folded characters.
static LEADING_BYTES: [bool; 256] = {
    let mut table = [false; 256];
    let mut rest = table.as_mut_slice();
    let mut byte = 0_u8;
    while let [entry, later @ ..] = rest {
        *entry = matches!(byte, b'\\' | b'%' | b'&' | ESC | 0xC2 | 0xCD | 0xD8..=0xE3 | 0xEF..);
        byte = byte.wrapping_add(1);
        rest = later;
    }
    table
};

/// Whether decoding may change a text from this character on.
pub fn can_start_escape(character: char) -> bool {
    match u8::try_from(character) {
        Ok(byte) if byte.is_ascii() => ASCII_INTRODUCERS.contains(&byte),
        _ => folding::fold_character(character).is_some(),
    }
}

/// Whether this character may be part of an escape, at any layer.
pub fn can_continue_escape(character: char) -> bool {
    character.is_ascii_graphic() || can_start_escape(character)
}

/// Returns the offset of the first byte of `text` that may start an escape.
pub fn find_leading_byte(text: &[u8]) -> Option<usize> {
    let (words, _) = text.as_chunks();
    for (index, word) in words.iter().enumerate() {
        if has_candidate_byte(u64::from_ne_bytes(*word))
            && let Some(offset) = word.iter().position(is_leading_byte)
        {
            return Some(index * word.len() + offset);
        }
    }
    let tail_start = size_of_val(words);
    Some(tail_start + text.get(tail_start..)?.iter().position(is_leading_byte)?)
}

/// Whether one of the eight bytes of `word` is an introducer or is not ASCII. It needs no SIMD
/// instruction, so it is also fast in a guest.
fn has_candidate_byte(word: u64) -> bool {
    const LOW_BITS: u64 = u64::from_ne_bytes([1; 8]);
    let mut high_bits = word;
    for introducer in ASCII_INTRODUCERS {
        // An equal byte becomes zero, and the subtraction then sets its high bit.
        high_bits |= (word ^ (LOW_BITS * u64::from(introducer))).wrapping_sub(LOW_BITS);
    }
    high_bits & (LOW_BITS << 7) != 0
}

fn is_leading_byte(byte: &u8) -> bool {
    LEADING_BYTES.get(usize::from(*byte)) == Some(&true)
}

/// Parses the escape at the start of `text`, if there is one.
pub fn parse(text: &str) -> Option<Escape> {
    let bytes = text.as_bytes();
    match *bytes.first()? {
        b'\\' => parse_backslash(bytes),
        b'%' => parse_percent(bytes),
        b'&' => entities::parse(bytes),
        ESC => parse_terminal(bytes),
        _ => folding::fold_character(text.chars().next()?),
    }
}

/// The escapes of JSON, and of string literals and reprs in Python, JavaScript, Rust and shells.
fn parse_backslash(bytes: &[u8]) -> Option<Escape> {
    let character = match *bytes.get(1..)? {
        [b'n', ..] => '\n',
        [b'r', ..] => '\r',
        [b't', ..] => '\t',
        [b'b', ..] => '\u{8}',
        [b'f', ..] => '\u{C}',
        // Markdown escapes the underscore, which keys and addresses often contain.
        [literal @ (b'"' | b'\'' | b'\\' | b'/' | b'_'), ..] => char::from(literal),
        [b'e', b'[', ..] => char::from(ESC),
        [b'0', b'3', b'3', ..] => return Some(Escape::new(4, char::from(ESC))),
        [b'x', ..] => {
            let parse_latin1 = || Some(Escape::new(4, char::from(parse_byte(bytes, br"\x")?)));
            return parse_utf8_sequence(bytes, br"\x").or_else(parse_latin1);
        }
        [b'u', b'{', ..] => {
            let digit_count = bytes.get(3..)?.iter().take(7).position(|&byte| byte == b'}')?;
            let code = parse_number(bytes.get(3..3 + digit_count)?, 16)?;
            return Some(Escape::new(4 + digit_count, char::from_u32(code)?));
        }
        [b'u', ..] => return parse_utf16(bytes),
        [b'U', ..] => {
            return Some(Escape::new(10, char::from_u32(parse_number(bytes.get(2..10)?, 16)?)?));
        }
        _ => return None,
    };
    Some(Escape::new(2, character))
}

fn parse_utf16(bytes: &[u8]) -> Option<Escape> {
    const UNIT_BYTES: usize = r"\u0000".len();
    let units = bytes
        .chunks_exact(UNIT_BYTES)
        .take(2)
        .map_while(|unit| u16::try_from(parse_number(unit.strip_prefix(br"\u")?, 16)?).ok());
    let character = char::decode_utf16(units).next()?.unwrap_or(char::REPLACEMENT_CHARACTER);
    Some(Escape::new(UNIT_BYTES * character.len_utf16(), character))
}

fn parse_percent(bytes: &[u8]) -> Option<Escape> {
    let escape = parse_utf8_sequence(bytes, b"%")?;
    // `%02d` is a format string, not a control character.
    let is_format = escape.character.is_some_and(|character| {
        character.is_control() && !matches!(character, '\n' | '\r' | '\t' | '\u{1B}')
    });
    (!is_format).then_some(escape)
}

/// Parses one character whose UTF-8 bytes are each written as `prefix` and two hex digits.
fn parse_utf8_sequence(bytes: &[u8], prefix: &[u8]) -> Option<Escape> {
    let unit_bytes = prefix.len() + 2;
    let mut buffer = [0; 4];
    for (index, unit) in bytes.chunks(unit_bytes).take(buffer.len()).enumerate() {
        *buffer.get_mut(index)? = parse_byte(unit, prefix)?;
        if let Ok(text) = str::from_utf8(buffer.get(..=index)?) {
            return Some(Escape::new(unit_bytes * text.len(), text.chars().next()?));
        }
    }
    None
}

fn parse_byte(bytes: &[u8], prefix: &[u8]) -> Option<u8> {
    u8::try_from(parse_number(bytes.strip_prefix(prefix)?.get(..2)?, 16)?).ok()
}

/// An ECMA-48 control sequence. Sequences with a payload, such as a hyperlink's, are not decoded,
/// because the payload may hold a secret.
fn parse_terminal(bytes: &[u8]) -> Option<Escape> {
    let parameters = match bytes {
        [_, b'(', b'B', ..] => return Some(Escape { length: 3, character: None }),
        [_, b'[', parameters @ ..] => parameters,
        _ => return None,
    };
    let mut digit_count = 0;
    for (index, &byte) in parameters.iter().take(MAX_CONTROL_SEQUENCE_BYTES).enumerate() {
        let length = index + 3;
        match byte {
            b'0'..=b'9' if digit_count < MAX_PARAMETER_DIGITS => digit_count += 1,
            b';' | b':' | b'?' => digit_count = 0,
            // Colour and erase-line codes may stand inside a word, as in grep's output.
            b'm' | b'K' => return Some(Escape { length, character: None }),
            b'@'..=b'~' => return Some(Escape::new(length, ' ')),
            _ => return None,
        }
    }
    None
}
