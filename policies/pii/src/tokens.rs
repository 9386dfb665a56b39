//! Predicates and parsing functions for the text around a value.

use varco_sdk::text::tail;

/// Bounds each search backwards, which keeps a scan linear.
const MAX_TOKEN_BYTES: usize = 40;
const CURRENCY_SIGNS: [char; 3] = ['€', '$', '£'];
const CURRENCY_CODES: [&str; 4] = ["EUR", "USD", "GBP", "CHF"];
const UNITS: &str = "eur euro euros usd gbp chf pln yen dollars dollari pounds b kb mb gb tb kib mib gib \
    byte bytes bit bits ns µs ms sec secs seconds nanoseconds microseconds milliseconds cycles hz \
    khz mhz px km kg times rows records items tokens ops users views lines files blocks";

pub fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

pub fn starts_with_digit(text: &str) -> bool {
    text.as_bytes().first().is_some_and(u8::is_ascii_digit)
}

pub fn ends_with_digit(text: &str) -> bool {
    text.as_bytes().last().is_some_and(u8::is_ascii_digit)
}

pub fn count_digits(text: &str) -> usize {
    text.bytes().filter(u8::is_ascii_digit).count()
}

/// The length of the longest prefix of `text` whose bytes `predicate` accepts.
pub fn measure_prefix(text: &str, predicate: impl Fn(&u8) -> bool) -> usize {
    text.bytes().take_while(predicate).count()
}

/// The ASCII letters and digits at the end of `text`.
pub fn get_last_word(text: &str) -> &str {
    let length =
        text.bytes().rev().take(MAX_TOKEN_BYTES).take_while(u8::is_ascii_alphanumeric).count();
    tail(text, length)
}

/// The letters at the start of `text`.
pub fn get_first_word(text: &str) -> &str {
    text.split(|character: char| !character.is_alphabetic()).next().unwrap_or_default()
}

/// Whether `word` is in `list`, in any letter case. `list` is words separated by spaces.
pub fn is_listed(word: &str, list: &str) -> bool {
    word.starts_with(char::is_alphabetic)
        && list
            .as_bytes()
            .split(|&byte| byte == b' ')
            .any(|entry| entry.eq_ignore_ascii_case(word.as_bytes()))
}

/// The entries of a data file, without its comments.
pub fn list_entries(file: &str) -> impl Iterator<Item = &str> {
    file.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace)
}

/// Whether the number between `before` and `after` has a currency or a unit.
pub fn has_unit(before: &str, after: &str) -> bool {
    let before = before.strip_suffix(' ').unwrap_or(before);
    let after = after.trim_start_matches(' ');
    let after_sign = after.strip_prefix(CURRENCY_SIGNS).or(after.strip_prefix('%'));
    before.ends_with(CURRENCY_SIGNS)
        || CURRENCY_CODES.iter().any(|code| before.ends_with(code))
        || after_sign.is_some_and(|rest| !starts_with_digit(rest))
        || is_listed(get_first_word(after), UNITS)
}

/// Whether `before` ends inside SVG path data, whose numbers lack separators, as in `l3.51.98.32`.
pub fn is_in_svg_path(before: &str) -> bool {
    const MIN_PATH_BYTES: usize = 24;

    let mut length = 0;
    let mut command_count = 0;
    let mut next = b' ';
    for byte in tail(before, 2 * MIN_PATH_BYTES).bytes().rev() {
        if byte.is_ascii_alphabetic()
            && b"MLHVCSQTA".contains(&byte.to_ascii_uppercase())
            && !next.is_ascii_alphabetic()
        {
            command_count += 1;
        } else if matches!((byte, next), (b'-' | b' ', b'.')) {
            // Minified paths omit the zero of `-0.5`, and repeat a command without its letter.
            command_count += 1;
        } else if !matches!(byte, b'0'..=b'9' | b' ' | b'.' | b',' | b'-' | b'z' | b'Z') {
            let is_path_start = matches!((byte, next), (b'"' | b'\'', b'M' | b'm'));
            if is_path_start {
                return true;
            }
            break;
        }
        length += 1;
        next = byte;
    }
    command_count >= 2 && length >= MIN_PATH_BYTES
}
