//! Checks that quoted text occurs in a source.

use std::num::NonZeroU8;

use varco_sdk::text::words;
use varco_sdk::{Event, Result, json, settings};

use crate::reply::{MatchKind, Reply, Violations};

/// `\B` excludes a straight quote after a digit, which means inches and does not open a quotation.
pub const QUOTATION_REGEX: &str = r#"\B"[^"]+"|“[^“”]+”|«[^«»]+»"#;

#[settings]
pub struct Settings {
    /// The name of the fact with the source: a string, or any JSON value that contains strings.
    fact: String,
    /// The minimum number of words in a quotation; shorter quoted text is treated as a name. The
    /// default is 4.
    min_words: Option<NonZeroU8>,
}

impl Settings {
    pub fn find_violations(&self, reply: &Reply) -> Result<Violations> {
        let min_words = self.min_words.map_or(4, |count| count.get().into());
        let quotations: Vec<_> = reply
            .iter_matches(MatchKind::Quotation)
            .filter(|range| words(reply.get_text(range.clone())).count() >= min_words)
            .collect();
        if quotations.is_empty() {
            return Ok(Violations::new());
        }
        // An event lists every key, string and number of the fact in `texts`.
        let source =
            Event::tool_result("", json!({}), reply.require_fact(&self.fact)?.into_value());
        let source: String = source.texts.iter().map(|text| normalize_words(&text.value)).collect();
        let mut violations = Violations::new();
        for range in quotations {
            let quotation = reply.get_text(range.clone());
            let mut parts = quotation.split('…').flat_map(|part| part.split("..."));
            if parts.any(|part| !source.contains(&normalize_words(part))) {
                violations.push(("unknown_quotation", range));
            }
        }
        Ok(violations)
    }
}

/// Returns the words of `text` in lowercase, with a space around each and no punctuation.
fn normalize_words(text: &str) -> String {
    let mut normalized = String::from(" ");
    for (_, word) in words(text) {
        normalized += &word.to_lowercase();
        normalized.push(' ');
    }
    normalized
}
