//! The decoded view of a whole event.

use varco_contract::{DecodedTexts, list_folded_ranges};

use crate::text_utils::{around, class};
use crate::{Event, Match, Pattern, Patterns, Span};

/// An event's texts, [decoded](crate::text::Decoded) as the host decodes them for triggers and
/// streams. Read values and their context here, and map findings and edits back with
/// [`Self::original`].
///
/// ```
/// use varco_sdk::{Event, text::Plain};
///
/// let event = Event::input("to=ann%40shop.example");
/// let plain = Plain::of(&event);
/// assert_eq!(plain.text(0), "to=ann@shop.example");
/// assert_eq!(plain.source((3..7).into()), "ann%40");
/// ```
pub struct Plain<'a> {
    event: &'a Event,
    decoded: DecodedTexts,
}

impl<'a> Plain<'a> {
    /// Returns a pattern for a run of the characters that decoding folds to ASCII or removes.
    pub fn disguises() -> Pattern {
        Pattern::Regex(class(list_folded_ranges()) + "+")
    }

    /// Returns the characters of [`Self::disguises`] as inclusive ranges, for
    /// [`Streaming::stand_ins`](crate::Streaming::stand_ins).
    pub fn stand_ins() -> Vec<(char, char)> {
        list_folded_ranges().map(|range| (*range.start(), *range.end())).collect()
    }

    /// Decodes the texts of `event`.
    pub fn of(event: &'a Event) -> Self {
        Self { event, decoded: DecodedTexts::new(&event.texts) }
    }

    /// Returns the decoded text at `index`, or an empty string if `index` is out of range.
    pub fn text(&self, index: usize) -> &str {
        match self.decoded.get(index) {
            Some(decoded) => decoded.text(),
            None => self.event.texts.get(index).map_or("", |text| &text.value),
        }
    }

    /// Returns the decoded text before, in and after `span`.
    pub fn around(&self, span: Span) -> [&str; 3] {
        around(self.text(span.text), span)
    }

    /// Returns the matches of `patterns` in the decoded texts, with decoded offsets.
    pub fn find(&self, patterns: &Patterns) -> Vec<Match> {
        if self.decoded.is_empty() {
            return patterns.find(self.event);
        }
        let mut matches = Vec::new();
        for text in 0..self.event.texts.len() {
            for matched in patterns.find_in(self.text(text)) {
                matches.push(Match { span: Span { text, ..matched.span }, ..matched });
            }
        }
        matches
    }

    /// Maps a `span` of the decoded texts to the event's texts. The result never splits an escape.
    pub fn original(&self, span: Span) -> Span {
        match self.decoded.get(span.text) {
            Some(decoded) => {
                Span { text: span.text, ..decoded.source_range(span.start..span.end).into() }
            }
            None => span,
        }
    }

    /// Returns the source text of a decoded `span`, such as `%20` for a space.
    pub fn source(&self, span: Span) -> &'a str {
        self.event.at(self.original(span)).unwrap_or_default()
    }
}
