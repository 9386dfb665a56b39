//! Checks monetary amounts against `max_amount`.

use std::collections::BTreeSet;

use varco_sdk::{Result, settings};

use crate::money::Amount;
use crate::numbers::parse_number_prefix;
use crate::reply::{MatchKind, Reply, Violations};

#[settings]
#[serde(untagged, expecting = "expected a number, or { fact = \"name\" }")]
pub enum MaxAmount {
    Number(f64),
    Fact { fact: String },
}

impl MaxAmount {
    /// Returns the amounts that exceed the limit. If `requires_amount_word` is set, only those
    /// that one of `amount_words` refers to are checked.
    pub fn find_violations(
        &self,
        reply: &Reply,
        amounts: &[Amount],
        requires_amount_word: bool,
    ) -> Result<Violations> {
        let sentences = find_sentences_for_amount_words(reply, amounts);
        let mut checked_amounts = Vec::new();
        for amount in amounts {
            if !requires_amount_word || sentences.contains(&reply.find_sentence(amount.range.start))
            {
                checked_amounts.push(amount.clone());
            }
        }
        for word in reply.iter_matches(MatchKind::AmountWord) {
            if let Some(amount) = parse_amount_without_currency(reply, word.end) {
                checked_amounts.push(amount);
            }
        }
        if checked_amounts.is_empty() {
            return Ok(Violations::new());
        }
        let limit = self.resolve_limit(reply)?;
        Ok(checked_amounts
            .into_iter()
            .filter(|amount| amount.value > limit)
            .map(|amount| ("amount_over_cap", amount.range))
            .collect())
    }

    fn resolve_limit(&self, reply: &Reply) -> Result<f64> {
        match self {
            Self::Number(limit) => Ok(*limit),
            Self::Fact { fact } => {
                let limit = reply.require_fact(fact)?.value().as_f64();
                limit.ok_or_else(|| format!("fact `{fact}` must be a single number").into())
            }
        }
    }
}

/// For each amount word, finds the first sentence with an amount among its own and the next two.
/// In "Refund approved. Amount: €500", the amount is in the sentence after the word.
fn find_sentences_for_amount_words(reply: &Reply, amounts: &[Amount]) -> BTreeSet<usize> {
    let sentences_with_amounts: BTreeSet<_> =
        amounts.iter().map(|amount| reply.find_sentence(amount.range.start)).collect();
    let mut sentences = BTreeSet::new();
    for word in reply.iter_matches(MatchKind::AmountWord) {
        let word_sentence = reply.find_sentence(word.start);
        if let Some(&index) = sentences_with_amounts.range(word_sentence..=word_sentence + 2).next()
        {
            sentences.insert(index);
        }
    }
    sentences
}

/// Parses a number after the amount word that ends at `word_end`, as in "a refund of 80.". A number
/// that is followed by a possible unit, such as days or items, is not an amount.
fn parse_amount_without_currency(reply: &Reply, word_end: usize) -> Option<Amount> {
    let rest = reply.get_text(word_end..reply.text.floor_char_boundary(word_end + 64));
    let number_text = [" of ", " is ", " è di ", " di ", " you ", ": ", " "]
        .iter()
        .find_map(|connector| rest.strip_prefix(connector))?;
    let (value, length) = parse_number_prefix(number_text)?;
    let start = word_end + rest.len() - number_text.len();
    let after = number_text.get(length..)?;
    let has_no_unit = after.is_empty()
        || after.starts_with(['.', ',', ';', '!', '?', ')', '\n'])
        || after.starts_with(" to ");
    has_no_unit.then_some(Amount { value, range: start..start + length })
}
