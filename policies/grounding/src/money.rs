//! Finds monetary amounts: numbers next to a currency symbol, code or name.

use std::cmp::Reverse;
use std::ops::Range;

use varco_sdk::text::any_of;

use crate::numbers::{parse_number_prefix, parse_number_suffix};
use crate::reply::{MatchKind, Reply};

pub const DEFAULT_CURRENCIES: &str = "€, $, £, ¥, ₹, us$, eur, usd, gbp, chf, cad, aud, jpy, \
    us dollars, euro, euros, dollar, dollars, dollaro, dollari, bucks, pounds, sterline, franchi";
/// The number of bytes on each side of a currency that are searched for a number.
const CONTEXT_BYTES: usize = 160;

#[derive(Clone)]
pub struct Amount {
    pub value: f64,
    pub range: Range<usize>,
}

pub fn build_currency_regex(currencies: &[String]) -> String {
    let mut longest_first = currencies.to_vec();
    longest_first.sort_by_key(|currency| Reverse(currency.len()));
    format!("(?i){}", any_of(longest_first))
}

/// Returns the amounts in `reply`, sorted by position.
pub fn find_amounts(reply: &Reply) -> Vec<Amount> {
    let mut amounts = Vec::<Amount>::new();
    for range in reply.iter_matches(MatchKind::Currency) {
        let context_start =
            reply.text.ceil_char_boundary(range.start.saturating_sub(CONTEXT_BYTES));
        let context_end = reply.text.floor_char_boundary(range.end + CONTEXT_BYTES);
        let before = reply.get_text(context_start..range.start);
        let after = reply.get_text(range.end..context_end);
        let currency = reply.get_text(range.clone());
        let is_inside_word = currency.starts_with(char::is_alphabetic)
            && (before.ends_with(char::is_alphabetic) || after.starts_with(char::is_alphabetic));
        if is_inside_word {
            continue;
        }
        let previous_end = amounts.last().map_or(0, |previous| previous.range.end);
        let leading = parse_number_suffix(trim_trailing_markup(before))
            .map(|(value, start)| Amount { value, range: context_start + start..range.end })
            .filter(|amount| previous_end <= amount.range.start);
        // Italian invoices write "€. 500".
        let rest = after.strip_prefix(". ").filter(|_| leading.is_none()).unwrap_or(after);
        let rest = rest.trim_start_matches("&nbsp;").trim_start_matches([' ', '*', ':']);
        let gap = after.len() - rest.len();
        let trailing = parse_number_prefix(rest)
            .map(|(value, length)| Amount { value, range: range.start..range.end + gap + length });
        // With a number on each side, use the one without a gap. If both have a gap, use both.
        match (leading, trailing) {
            (Some(_), Some(amount)) if gap == 0 => amounts.push(amount),
            (Some(amount), Some(_)) if !before.ends_with(' ') || currency.len() > 3 => {
                amounts.push(amount)
            }
            (leading, trailing) => {
                amounts.extend(leading);
                amounts.extend(trailing);
            }
        }
    }
    amounts
}

/// Removes the spacing, Markdown and closing HTML tag that may separate a number from its currency.
fn trim_trailing_markup(text: &str) -> &str {
    let text = text.trim_end_matches("&nbsp;").trim_end_matches([' ', '*', '-', '(']);
    match text.rsplit_once("</") {
        Some((before_tag, tag)) if tag.len() < 8 && tag.ends_with('>') => before_tag,
        _ => text,
    }
}
