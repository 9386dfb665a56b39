//! Parses JSON's `\uXXXX` escapes. Encoders escape `<` and non-ASCII characters, and a model can
//! decode them.

pub const TAG_CHARACTER_TRIGGER: &str = r"(?i-u:\\udb40\\)";
/// JSON that is nested in JSON strings four times has this many backslashes in each escape.
const MAX_BACKSLASHES: usize = 8;
/// The minimum length of a hidden run. An emoji flag in source code has up to 7 tag characters.
const MIN_TAG_CHARACTERS: usize = 8;

fn count_backslashes<'a>(bytes: impl Iterator<Item = &'a u8>) -> usize {
    bytes.take(MAX_BACKSLASHES).take_while(|&&byte| byte == b'\\').count()
}

/// Whether an escape can start between `before` and `rest`. Each nesting level doubles the
/// backslashes, so an escape includes only the last of 3 backslashes, but both of 2.
pub fn is_escape_boundary(before: &[u8], rest: &[u8]) -> bool {
    let own_count = count_backslashes(rest.iter());
    own_count == 0
        || own_count.is_power_of_two()
            && count_backslashes(before.iter().rev()).is_multiple_of(2 * own_count)
}

/// The UTF-16 code unit of the escape that `bytes` starts with, and the bytes after it.
fn read_escape(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let backslash_count = count_backslashes(bytes.iter());
    match bytes.get(backslash_count..).filter(|_| backslash_count > 0)? {
        [b'/', rest @ ..] => Some((u32::from('/'), rest)),
        [b'u', rest @ ..] => {
            let (digits, rest) = rest.split_at_checked(4)?;
            let mut code_unit = 0;
            for &digit in digits {
                code_unit = code_unit * 16 + char::from(digit).to_digit(16)?;
            }
            Some((code_unit, rest))
        }
        _ => None,
    }
}

/// The character that `bytes` starts with, escaped or not, and the bytes after it.
pub fn read_character(bytes: &[u8]) -> Option<(char, &[u8])> {
    let (&first, rest) = bytes.split_first()?;
    if first == b'\\'
        && let Some((code_unit, rest)) = read_escape(bytes)
    {
        return Some((char::from_u32(code_unit)?, rest));
    }
    if first.is_ascii() {
        return Some((char::from(first), rest));
    }
    let (encoded, rest) = bytes.split_at_checked(first.leading_ones() as usize)?;
    Some((str::from_utf8(encoded).ok()?.chars().next()?, rest))
}

fn skip_tag_character(bytes: &[u8]) -> Option<&[u8]> {
    let (_, rest) = read_escape(bytes).filter(|(high, _)| *high == 0xDB40)?;
    let (_, rest) = read_escape(rest).filter(|(low, _)| (0xDC00..=0xDC7F).contains(low))?;
    Some(rest)
}

/// The length of the escaped tag characters that `bytes` starts with, if they encode hidden text or
/// `extends_removal` reports that removed hidden text followed them.
pub fn measure_hidden_text(bytes: &[u8], extends_removal: impl Fn(usize) -> bool) -> Option<usize> {
    let mut rest = skip_tag_character(bytes)?;
    if !extends_removal(bytes.len() - rest.len()) {
        for _ in 1..MIN_TAG_CHARACTERS {
            rest = skip_tag_character(rest)?;
        }
        while let Some(after) = skip_tag_character(rest) {
            rest = after;
        }
    }
    Some(bytes.len() - rest.len())
}
