//! Finds addresses: URLs, domain names, email addresses, IP addresses and IBANs.

use std::net::Ipv4Addr;
use std::ops::Range;

use varco_sdk::text::head;

use crate::tokens::split_tokens;

/// A dotted name with one of these suffixes is a file name, not a domain name.
const FILE_EXTENSIONS: &str =
    "txt pdf doc docx xls xlsx ppt pptx csv json png jpg jpeg gif html xml yaml log";
const MAX_IBAN_BYTES: usize = 48;
const MIN_IBAN_DIGITS: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Confidence {
    /// A URL, an email address, an IP address or an IBAN.
    Definite,
    /// A dotted name, which may be a domain name.
    Possible,
}

pub fn contains_address(text: &str) -> bool {
    find_addresses(text).next().is_some()
}

pub fn find_addresses(text: &str) -> impl Iterator<Item = (Range<usize>, Confidence)> {
    split_tokens(text).filter_map(|(range, token)| {
        if let Some(length) = text.get(range.start..).and_then(measure_iban_prefix) {
            return Some((range.start..range.start + length, Confidence::Definite));
        }
        if let Some(confidence) = classify_token(&token.to_lowercase()) {
            return Some((range, confidence));
        }
        // The address may follow a label, as in `Link:www.example.com`.
        let (_, after_label) = token.split_once(':')?;
        let confidence = classify_token(&after_label.to_lowercase())?;
        Some((range.end - after_label.len()..range.end, confidence))
    })
}

/// Returns the length in bytes of the IBAN that `text` starts with, including inner spaces.
fn measure_iban_prefix(text: &str) -> Option<usize> {
    let (country_code, check_digits) = text.as_bytes().first_chunk::<4>()?.split_at(2);
    if !country_code.iter().all(u8::is_ascii_alphabetic)
        || !check_digits.iter().all(u8::is_ascii_digit)
    {
        return None;
    }
    let candidate = head(text, MAX_IBAN_BYTES)
        .split(|c: char| !c.is_ascii_alphanumeric() && c != ' ')
        .next()?;
    let is_group = |group: &&str| {
        group.contains(|c: char| c.is_ascii_digit())
            || group.len() == 4 && *group == group.to_uppercase()
    };
    let iban = candidate.split(' ').take_while(is_group).collect::<Vec<_>>().join(" ");
    (iban.bytes().filter(u8::is_ascii_digit).count() >= MIN_IBAN_DIGITS).then_some(iban.len())
}

/// Classifies a lowercase `token`, or returns `None` if it is not an address.
fn classify_token(token: &str) -> Option<Confidence> {
    let host = token.split(['/', '?', '#', ':', '\\']).next().unwrap_or_default();
    let suffix = host.rsplit_once('.').map_or("", |(_, suffix)| suffix);
    let is_dotted_name = suffix.len() >= 2 && suffix.starts_with(char::is_alphabetic);
    let is_definite = token.contains(":/")
        || token.starts_with("www.")
        || token.split_once('@').is_some_and(|(_, domain)| domain.contains('.'))
        || host.parse::<Ipv4Addr>().is_ok()
        || is_dotted_name && host.len() < token.len();
    if is_definite {
        Some(Confidence::Definite)
    } else if is_dotted_name && !FILE_EXTENSIONS.split(' ').any(|extension| extension == suffix) {
        Some(Confidence::Possible)
    } else {
        None
    }
}
