//! The input and output of the exact pass.

use std::ops::Range;

use varco_contract::{Match, Span};

use crate::error::FindError;
use crate::yield_budget::YieldBudget;

/// An exact search of `range`. The rest of `text` is context for word boundaries and anchors.
pub struct RangeSearch<'a> {
    pub text: &'a str,
    pub range: Range<usize>,
    pub budget: &'a mut YieldBudget,
    pub collector: &'a mut MatchCollector,
}

/// Collects up to `limit` matches.
pub struct MatchCollector {
    /// The index of the text that is being searched.
    pub text_index: usize,
    pub matches: Vec<Match>,
    limit: usize,
}

impl MatchCollector {
    pub fn with_limit(limit: usize) -> Self {
        Self { text_index: 0, matches: Vec::new(), limit }
    }

    pub fn add_match(&mut self, pattern: usize, range: Range<usize>) -> Result<(), FindError> {
        if self.matches.len() == self.limit {
            return Err(FindError::TooManyMatches);
        }
        let span = Span { text: self.text_index, start: range.start, end: range.end };
        self.matches.push(Match { span, pattern });
        Ok(())
    }
}
