//! Checks the prices of products against a catalogue.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use varco_sdk::text::words;
use varco_sdk::{Result, Value, settings};

use crate::money::Amount;
use crate::numbers::parse_number_suffix;
use crate::reply::{MatchKind, Reply, Violations};
use crate::word_lists::{build_prefix_regex, resolve_word_list};

const DEFAULT_EXCEPT_NEAR: &str = "refund, discount, shipping, deliver, total, save, less than, \
    budget, rimbors, scont, spedizion, consegna, risparm";
/// A word of `except_near` applies to an amount that starts fewer than this many bytes after it.
const EXCEPT_NEAR_BYTES: usize = 40;
const PRICE_TOLERANCE: f64 = 0.005;

#[settings]
pub struct Settings {
    /// The name of the fact with the catalogue: a map from names to prices, or a list of objects
    /// with `name` and `price`.
    fact: String,
    /// Word prefixes, such as "refund". An amount next to such a word is not checked as a price.
    except_near: Option<Vec<String>>,
}

/// Maps the stemmed words of a product name to its prices.
type Catalogue = BTreeMap<Vec<String>, Vec<f64>>;

/// An occurrence of a product name in the reply.
struct Mention<'a> {
    offset: usize,
    prices: &'a [f64],
    quantity: f64,
}

impl Mention<'_> {
    /// Returns whether `amount` is the price of one item or of `quantity` items.
    fn matches_price(&self, amount: f64) -> bool {
        self.prices.iter().any(|&price| {
            is_same_price(price, amount) || is_same_price(price * self.quantity, amount)
        })
    }
}

impl Settings {
    pub fn build_pattern(&self) -> (MatchKind, String) {
        let prefixes = resolve_word_list(&self.except_near, DEFAULT_EXCEPT_NEAR);
        (MatchKind::NonPriceWord, build_prefix_regex(&prefixes))
    }

    pub fn find_violations(&self, reply: &Reply, amounts: &[Amount]) -> Result<Violations> {
        let non_price_words: Vec<_> = reply.iter_matches(MatchKind::NonPriceWord).collect();
        let amounts: Vec<_> =
            amounts.iter().filter(|amount| !is_exempt(reply, &non_price_words, amount)).collect();
        if amounts.is_empty() {
            return Ok(Violations::new());
        }
        let fact = &self.fact;
        let catalogue = parse_catalogue(reply.require_fact(fact)?.value())
            .ok_or_else(|| format!("fact `{fact}` is not a catalogue of names and prices"))?;
        let mentions = find_mentions(reply, &catalogue);

        let find_sentence = |amount: &Amount| reply.find_sentence(amount.range.start);
        let mut violations = Violations::new();
        for amounts in amounts.chunk_by(|left, right| find_sentence(left) == find_sentence(right)) {
            if let Some(first) = amounts.first()
                && let Some(products) = mentions.get(&find_sentence(first))
            {
                check_sentence(amounts, products, &mut violations);
            }
        }
        Ok(violations)
    }
}

/// Returns whether `amount` closely follows one of `non_price_words` in the same sentence, or
/// directly precedes one.
fn is_exempt(reply: &Reply, non_price_words: &[Range<usize>], amount: &Amount) -> bool {
    let Range { start, end } = amount.range;
    let next_index = non_price_words.partition_point(|word| word.start < start);
    let previous_word = next_index.checked_sub(1).and_then(|index| non_price_words.get(index));
    let follows_word = previous_word.is_some_and(|word| {
        word.end + EXCEPT_NEAR_BYTES > start
            && reply.find_sentence(word.start) == reply.find_sentence(start)
    });
    follows_word
        || non_price_words.get(next_index).is_some_and(|word| word.start <= end + " for ".len())
}

/// Assigns each of one sentence's `amounts` to one of its `products`. Adds a violation for a
/// product if none of its amounts is its price or the total of the sentence.
fn check_sentence(amounts: &[&Amount], products: &[Mention], violations: &mut Violations) {
    let Some(first_amount) = amounts.first() else { return };
    let Some(first_product) = products.first() else { return };
    // "The lamp is €20 and the bag €90", or "€20 for the lamp and €90 for the bag".
    let is_price_first = first_product.offset > first_amount.range.start;
    let total: f64 = products
        .iter()
        .filter_map(|product| Some(product.prices.first()? * product.quantity))
        .sum();
    let find_product = |amount: &Amount| {
        let next = products.partition_point(|product| product.offset < amount.range.start);
        if is_price_first { next.min(products.len() - 1) } else { next.saturating_sub(1) }
    };
    for group in amounts.chunk_by(|left, right| find_product(left) == find_product(right)) {
        let Some(first) = group.first() else { continue };
        let product = products.get(find_product(first));
        let has_correct_amount = group.iter().any(|amount| {
            product.is_some_and(|product| product.matches_price(amount.value))
                || is_same_price(total, amount.value)
        });
        if !has_correct_amount {
            violations.push(("wrong_price", first.range.clone()));
        }
    }
}

fn is_same_price(left: f64, right: f64) -> bool {
    (left - right).abs() < PRICE_TOLERANCE
}

/// Lowercases `word`, and removes an English plural suffix.
fn stem_word(word: &str) -> String {
    word.to_lowercase().trim_end_matches('s').into()
}

fn parse_catalogue(fact: &Value) -> Option<Catalogue> {
    let entries: Vec<_> = match fact {
        Value::Object(prices) => {
            prices.iter().map(|(name, price)| (name.as_str(), price)).collect()
        }
        Value::Array(rows) => rows
            .iter()
            .map(|row| Some((row.get("name")?.as_str()?, row.get("price")?)))
            .collect::<Option<_>>()?,
        _ => return None,
    };
    let mut catalogue = Catalogue::new();
    for (name, price) in entries {
        let price = price.as_f64().or_else(|| price.as_str()?.parse().ok())?;
        let stems = words(name).map(|(_, word)| stem_word(word)).collect();
        catalogue.entry(stems).or_default().push(price);
    }
    Some(catalogue)
}

/// Returns the product mentions by sentence index. Of overlapping names, the longest matches.
fn find_mentions<'a>(reply: &Reply, catalogue: &'a Catalogue) -> BTreeMap<usize, Vec<Mention<'a>>> {
    let (offsets, stems): (Vec<_>, Vec<_>) =
        words(reply.text).map(|(range, word)| (range.start, stem_word(word))).unzip();
    let first_words: BTreeSet<_> = catalogue.keys().filter_map(|name| name.first()).collect();
    let max_name_words = catalogue.keys().map(Vec::len).max().unwrap_or(0);
    let mut mentions = BTreeMap::<usize, Vec<Mention>>::new();
    let mut next_index = 0;
    for (index, (&offset, stem)) in offsets.iter().zip(&stems).enumerate() {
        if index < next_index || !first_words.contains(stem) {
            continue;
        }
        for word_count in (1..=max_name_words).rev() {
            if let Some(name) = stems.get(index..index + word_count)
                && let Some(prices) = catalogue.get(name)
            {
                let quantity = stems.get(..index).and_then(parse_quantity).unwrap_or(1.0);
                let mention = Mention { offset, prices, quantity };
                mentions.entry(reply.find_sentence(offset)).or_default().push(mention);
                next_index = index + word_count;
                break;
            }
        }
    }
    mentions
}

/// Parses the quantity at the end of `preceding_words`, such as "2", "two" or "2 x".
fn parse_quantity(preceding_words: &[String]) -> Option<f64> {
    let word = preceding_words.iter().rev().take(2).find(|word| *word != "x")?;
    parse_number_suffix(word).map(|(value, _)| value)
}
