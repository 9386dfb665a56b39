//! Pattern matching by the host.

use crate::{Event, Match, Pattern, Result, host};

/// A set of regexes and phrases that the host compiles and matches. This keeps the component small,
/// and is faster than matching inside the sandbox.
///
/// ```
/// use varco_sdk::{Event, Pattern, Patterns};
///
/// let sources = [Pattern::Phrase("refund".into()), Pattern::Regex(r"\d+".into())];
/// let patterns = Patterns::new(sources)?;
/// let event = Event::input("Order 42");
/// let matches = patterns.find(&event);
/// assert_eq!(matches[0].pattern, 1);
/// assert_eq!(event.at(matches[0].span), Some("42"));
/// # Ok::<(), varco_sdk::Error>(())
/// ```
#[derive(Clone)]
pub struct Patterns(pub(crate) host::PatternSet);

impl Patterns {
    /// Compiles `patterns`. Call it from [`Configure::configure`](crate::Configure::configure).
    ///
    /// # Errors
    ///
    /// Fails if a regex is invalid or matches the empty string, if a phrase is blank or longer than
    /// 200 characters, or if the set exceeds the host's size limits.
    pub fn new(patterns: impl IntoIterator<Item = Pattern>) -> Result<Self> {
        host::PatternSet::compile(patterns.into_iter().collect()).map(Self)
    }

    /// Returns all matches in `event.texts`, sorted by position. Both the source text and its
    /// [decoded](crate::text::Decoded) view are searched; spans refer to the source text.
    pub fn find(&self, event: &Event) -> Vec<Match> {
        self.0.find_in_event(event)
    }

    /// Returns all matches in `text`, without decoding it.
    pub fn find_in(&self, text: &str) -> Vec<Match> {
        self.0.find_in_text(text)
    }
}
