//! A reply with its sentence boundaries and pattern matches.

use std::ops::Range;

use varco_sdk::{Event, Json, Result};

/// The kind of text that a pattern matches.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MatchKind {
    /// A match of the entry of `references` at this index.
    Reference(usize),
    Currency,
    AmountWord,
    NonPriceWord,
    Date,
    PastWord,
    FutureWord,
    Quotation,
}

/// The finding kind and byte range of each violation.
pub type Violations = Vec<(&'static str, Range<usize>)>;

pub struct Reply<'a> {
    event: &'a Event,
    /// The decoded text, to which all ranges refer.
    pub text: &'a str,
    /// Sorted by position.
    pub matches: Vec<(MatchKind, Range<usize>)>,
    sentence_ends: Vec<usize>,
}

impl<'a> Reply<'a> {
    pub fn new(event: &'a Event, text: &'a str, matches: Vec<(MatchKind, Range<usize>)>) -> Self {
        let mut sentence_ends = Vec::new();
        for (offset, terminator) in text.match_indices(['.', '!', '?', '\n']) {
            let next = text.get(offset + 1..).and_then(|rest| rest.strip_prefix(' '));
            if terminator == "\n" || next.is_some_and(|next| next.starts_with(char::is_uppercase)) {
                sentence_ends.push(offset);
            }
        }
        Self { event, text, matches, sentence_ends }
    }

    pub fn iter_matches(&self, kind: MatchKind) -> impl Iterator<Item = Range<usize>> {
        self.matches.iter().filter(move |(other, _)| *other == kind).map(|(_, range)| range.clone())
    }

    /// Returns the text in `range`, or an empty string if `range` is invalid.
    pub fn get_text(&self, range: Range<usize>) -> &'a str {
        self.text.get(range).unwrap_or_default()
    }

    /// Returns the index of the sentence that contains `offset`.
    pub fn find_sentence(&self, offset: usize) -> usize {
        self.sentence_ends.partition_point(|&end| end < offset)
    }

    /// Returns the fact `name`. A missing fact is an error, so an unverified claim fails closed.
    pub fn require_fact(&self, name: &str) -> Result<Json> {
        varco_sdk::fact(self.event, name).ok_or_else(|| format!("fact `{name}` is missing").into())
    }
}
