//! Parses numbers written in digits, or in English or Italian words.

use std::cmp::Reverse;
use std::sync::LazyLock;

use varco_sdk::text::words;

/// Space-separated words and their value. Italian concatenates them into one word. The connecting
/// words at the end have the value 0.
const NUMBER_WORDS: [(&str, f64); 36] = [
    ("one un uno una", 1.),
    ("two due", 2.),
    ("three tre tré", 3.),
    ("four quattro", 4.),
    ("five cinque", 5.),
    ("six sei", 6.),
    ("seven sette", 7.),
    ("eight otto", 8.),
    ("nine nove", 9.),
    ("ten dieci", 10.),
    ("eleven undici", 11.),
    ("twelve dodici", 12.),
    ("thirteen tredici", 13.),
    ("fourteen quattordici", 14.),
    ("fifteen quindici", 15.),
    ("sixteen sedici", 16.),
    ("seventeen diciassette", 17.),
    ("eighteen diciotto", 18.),
    ("nineteen diciannove", 19.),
    ("twenty venti vent", 20.),
    ("thirty trenta trent", 30.),
    ("forty quaranta quarant", 40.),
    ("fifty cinquanta cinquant", 50.),
    ("sixty sessanta sessant", 60.),
    ("seventy settanta settant", 70.),
    ("eighty ottanta ottant", 80.),
    ("ninety novanta novant", 90.),
    ("centottanta centottant", 180.),
    ("hundred hundreds cento centinaia", 100.),
    ("thousand thousands mille mila migliaia k", 1e3),
    ("million millions milione milioni mln m", 1e6),
    ("billion billions miliardo miliardi mld bn", 1e9),
    ("and", 0.),
    ("of", 0.),
    ("di", 0.),
    ("e", 0.),
];

/// Each word of [`NUMBER_WORDS`] with its value, longest first. `configure` initializes it, so that
/// it is part of the snapshot.
pub static WORD_VALUES: LazyLock<Vec<(&str, f64)>> = LazyLock::new(|| {
    let mut word_values = Vec::new();
    for (names, value) in NUMBER_WORDS {
        for name in names.split(' ') {
            word_values.push((name, value));
        }
    }
    word_values.sort_by_key(|(name, _)| Reverse(name.len()));
    word_values
});

/// Parses the digits at the start of `text` and an optional multiplier, such as `k` or `million`.
/// Returns the value and its length in bytes.
pub fn parse_number_prefix(text: &str) -> Option<(f64, usize)> {
    let (value, end) = parse_digits(text)?;
    if let Some((range, word)) = words(text.get(end..)?).next()
        && matches!(text.get(end..end + range.start), Some("" | " "))
        && let Some(values) = split_number_word(word)
        && let Some(&multiplier) = values.first()
        && multiplier >= 100.0
    {
        return Some((value * multiplier, end + range.end));
    }
    Some((value, end))
}

/// Parses the digits at the start of `text`, with thousands and decimal separators of any common
/// locale. Returns the value and its length in bytes.
fn parse_digits(text: &str) -> Option<(f64, usize)> {
    let bytes = text.as_bytes();
    let count_digits =
        |start: usize| bytes.iter().skip(start).take_while(|byte| byte.is_ascii_digit()).count();
    let leading_digits = count_digits(0);
    if leading_digits == 0 {
        return None;
    }
    let mut end = leading_digits;
    let mut decimal_offset = None;
    let mut thousands_separator = None;
    while decimal_offset.is_none()
        && let Some(separator) = text.get(end..)?.chars().next()
        && ".,'’ ".contains(separator)
    {
        let digit_count = count_digits(end + separator.len_utf8());
        // `1.234` and `1,234` both mean 1234, because an amount has at most two decimals.
        let is_thousands_group = digit_count == 3
            && leading_digits <= 3
            && !text.starts_with('0')
            && thousands_separator.is_none_or(|previous| previous == separator);
        // Indian notation has groups of two digits: `1,00,000`.
        let is_indian_group = separator == ','
            && digit_count == 2
            && bytes.get(end + 3) == Some(&b',')
            && count_digits(end + 4) >= 2;
        if is_thousands_group {
            thousands_separator = Some(separator);
        } else if !matches!(separator, '.' | ',') || digit_count == 0 {
            break;
        } else if !is_indian_group {
            decimal_offset = Some(end);
        }
        end += separator.len_utf8() + digit_count;
    }
    let mut normalized = String::new();
    for (offset, character) in text.get(..end)?.char_indices() {
        if Some(offset) == decimal_offset {
            normalized.push('.');
        } else if character.is_ascii_digit() {
            normalized.push(character);
        }
    }
    Some((normalized.parse().ok()?, end))
}

/// Parses the number at the end of `text`, in digits or words. Returns its value and start offset.
pub fn parse_number_suffix(text: &str) -> Option<(f64, usize)> {
    const MAX_NUMBER_BYTES: usize = 39;
    let text = text.strip_suffix(" di").or(text.strip_suffix(" of")).unwrap_or(text);
    for (start, _) in text.match_indices(|c: char| c.is_ascii_digit()) {
        if text.len() - start <= MAX_NUMBER_BYTES
            && is_number_start(text, start)
            && let Some((value, length)) = text.get(start..).and_then(parse_number_prefix)
            && start + length == text.len()
        {
            return Some((value, start));
        }
    }
    parse_words_suffix(text)
}

/// Returns whether the digit at `offset` continues neither a number nor an identifier like `A-1`.
fn is_number_start(text: &str, offset: usize) -> bool {
    let before = text.get(..offset).unwrap_or_default();
    !before.strip_suffix('-').unwrap_or(before).ends_with(char::is_alphabetic)
        && !before.ends_with(|c: char| c.is_ascii_digit())
}

/// Parses the number words at the end of `text`. Returns their value and start offset.
fn parse_words_suffix(text: &str) -> Option<(f64, usize)> {
    let mut values = Vec::new();
    let mut start = None;
    let mut end = text.len();
    for (range, word) in words(text).rev() {
        let is_adjacent = matches!(text.get(range.end..end), Some("" | " " | "-"));
        if !is_adjacent || word.len() == 1 {
            break;
        }
        let Some(word_values) = split_number_word(word) else { break };
        // A number does not start with a connecting word such as "and".
        if word_values != [0.0] {
            start = Some(range.start);
        }
        values.splice(..0, word_values);
        end = range.start;
    }
    let mut total = 0.0;
    let mut group = 0.0_f64;
    for value in values {
        match value {
            1000.0.. => {
                total += group.max(1.0) * value;
                group = 0.0;
            }
            100.0 => group = group.max(1.0) * value,
            180.0 => group = group.max(1.0) * 100.0 + 80.0,
            _ => group += value,
        }
    }
    Some((total + group, start?))
}

/// Splits `word` into number words and returns their values, or `None` if it has any other part.
fn split_number_word(word: &str) -> Option<Vec<f64>> {
    let word = word.to_lowercase();
    let mut rest = word.as_str();
    let mut values = Vec::new();
    while !rest.is_empty() {
        let is_next_part = |&(name, value): &(&str, f64)| {
            if name.len() < 3 || value == 0.0 {
                word == name || rest == "un" && name == rest
            } else {
                rest.starts_with(name)
            }
        };
        let (name, value) = WORD_VALUES
            .iter()
            .copied()
            .filter(|(name, _)| name.bytes().next() == rest.bytes().next())
            .find(is_next_part)?;
        rest = rest.strip_prefix(name)?;
        values.push(value);
    }
    Some(values)
}
