//! Check digits and other validity rules. Each function takes uppercase letters and digits without
//! separators, in a layout that `formats::FORMATS` gives for it.

use varco_sdk::text::{head, tail};

fn list_values(code: &str) -> impl DoubleEndedIterator<Item = u32> {
    code.chars().filter_map(|character| character.to_digit(36))
}

fn sum_weighted(code: &str, weights: &[u32]) -> u32 {
    list_values(code).zip(weights).map(|(value, weight)| value * weight).sum()
}

fn parse_range(code: &str, range: std::ops::Range<usize>) -> u64 {
    code.get(range).and_then(|digits| digits.parse().ok()).unwrap_or(0)
}

fn ends_with_value(code: &str, value: u32) -> bool {
    list_values(code).next_back() == Some(value)
}

/// Whether the four digits at `offset` are a month and a day.
fn has_month_and_day(code: &str, offset: usize) -> bool {
    (1..=12).contains(&parse_range(code, offset..offset + 2))
        && (1..=31).contains(&parse_range(code, offset + 2..offset + 4))
}

pub fn is_valid_luhn(digits: &str) -> bool {
    let mut sum = 0;
    for (index, digit) in list_values(digits).rev().enumerate() {
        sum += if index % 2 == 1 { digit * 2 % 10 + digit / 5 } else { digit };
    }
    sum % 10 == 0
}

/// Validates the ICAO 9303 check digit after the nine characters of a German document number.
pub fn is_valid_icao(code: &str) -> bool {
    ends_with_value(code, sum_weighted(code, &[7, 3, 1, 7, 3, 1, 7, 3, 1]) % 10)
}

/// Validates a German document number, which has no vowels and none of B, D, Q and S.
pub fn is_valid_german_serial(code: &str) -> bool {
    !code.contains(['A', 'E', 'I', 'O', 'U', 'B', 'D', 'Q', 'S'])
        && (code.len() == 9 || is_valid_icao(code))
}

/// Validates the ISO 7064 MOD 11,10 check digit.
pub fn is_valid_german_tax_id(code: &str) -> bool {
    let mut remainder = 5;
    for digit in list_values(code) {
        let carried = if remainder == 0 { 10 } else { remainder };
        remainder = (carried * 2 % 11 + digit) % 10;
    }
    remainder == 1 && !code.starts_with('0')
}

/// Validates the MOD 97 key. The departments of Corsica, 2A and 2B, map to 19 and 18.
pub fn is_valid_french_nir(code: &str) -> bool {
    let digits = code.replace("2A", "19").replace("2B", "18");
    code.starts_with(['1', '2'])
        && 97 - parse_range(&digits, 0..13) % 97 == parse_range(&digits, 13..15)
}

pub fn is_valid_french_tax_id(code: &str) -> bool {
    code.starts_with(['0', '1', '2', '3'])
        && parse_range(code, 0..10) % 511 == parse_range(code, 10..13)
}

/// Validates the check letter of a DNI or an NIE. An NIE's X, Y or Z maps to 0, 1 or 2.
pub fn is_valid_spanish_id(code: &str) -> bool {
    let digits = head(code, 8).replace('X', "0").replace('Y', "1").replace('Z', "2");
    digits
        .parse::<usize>()
        .is_ok_and(|number| b"TRWAGMYFPDXBNJZSQVHLCKE".get(number % 23) == code.as_bytes().last())
}

pub fn is_valid_pesel(code: &str) -> bool {
    // The century is added to the month in steps of 20.
    (1..=12).contains(&(parse_range(code, 2..4) % 20))
        && sum_weighted(code, &[1, 3, 7, 9, 1, 3, 7, 9, 1, 3, 1]).is_multiple_of(10)
}

pub fn is_valid_polish_id_card(code: &str) -> bool {
    sum_weighted(code, &[7, 3, 1, 9, 7, 3, 1, 7, 3]).is_multiple_of(10)
}

pub fn is_valid_nip(code: &str) -> bool {
    ends_with_value(code, sum_weighted(tail(code, 10), &[6, 5, 7, 2, 3, 4, 5, 6, 7]) % 11)
}

pub fn is_valid_bsn(code: &str) -> bool {
    ends_with_value(code, sum_weighted(code, &[9, 8, 7, 6, 5, 4, 3, 2]) % 11)
}

pub fn is_valid_cnp(code: &str) -> bool {
    let remainder = sum_weighted(code, &[2, 7, 9, 1, 4, 6, 3, 5, 8, 2, 7, 9]) % 11;
    has_month_and_day(code, 3) && ends_with_value(code, if remainder == 10 { 1 } else { remainder })
}

/// Validates the MOD 97 checksum, whose input is prefixed with 2 for births since 2000.
pub fn is_valid_belgian_id(code: &str) -> bool {
    let number = parse_range(code, 0..9);
    [number, number + 2_000_000_000]
        .iter()
        .any(|number| 97 - number % 97 == parse_range(code, 9..11))
}

pub fn is_valid_portuguese_nif(code: &str) -> bool {
    ends_with_value(code, (11 - sum_weighted(code, &[9, 8, 7, 6, 5, 4, 3, 2]) % 11) % 11 % 10)
}

pub fn is_valid_personnummer(code: &str) -> bool {
    let digits = tail(code, 10);
    has_month_and_day(digits, 2) && is_valid_luhn(digits)
}

/// Validates the letters of a National Insurance number, which has no check digit.
pub fn is_valid_nino(code: &str) -> bool {
    let prefix = head(code, 2);
    !prefix.contains(['D', 'F', 'I', 'Q', 'U', 'V'])
        && !prefix.ends_with('O')
        && !["BG", "GB", "KN", "NK", "NT", "TN", "ZZ"].contains(&prefix)
        && code.ends_with(['A', 'B', 'C', 'D'])
}

/// Validates the check digit of a Unique Taxpayer Reference, which is the first digit.
pub fn is_valid_utr(code: &str) -> bool {
    let remainder = sum_weighted(code, &[0, 6, 7, 8, 9, 10, 5, 4, 3, 2]) % 11;
    b"21987654321".get(remainder as usize) == code.as_bytes().first()
}

/// Validates the surname (five letters, padded with 9s) and the date of birth in a UK licence
/// number. The month is increased by 50 for women.
pub fn is_valid_british_licence(code: &str) -> bool {
    head(code, 5).trim_end_matches('9').bytes().all(|byte| byte.is_ascii_alphabetic())
        && (1..=12).contains(&(parse_range(code, 6..8) % 50))
        && (1..=31).contains(&parse_range(code, 8..10))
}

pub fn is_valid_itin(code: &str) -> bool {
    code.starts_with('9')
        && matches!(parse_range(code, 3..5), 50..=65 | 70..=88 | 90..=92 | 94..=99)
}
