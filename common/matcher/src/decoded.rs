//! Searches both the source texts and their decoded views. Searching the source keeps patterns for
//! encoded forms working, and prevents a stray backslash from hiding a word.

use varco_contract::{Decoded, DecodedTexts, Match, Span};

use crate::error::FindError;
use crate::matcher::Matcher;

impl Matcher {
    /// Returns every match in `texts` or in their `decoded` views, sorted by position, with spans
    /// in `texts`. Overlapping source and decoded matches of one pattern are merged.
    ///
    /// # Errors
    ///
    /// The same as [`Self::find`].
    pub async fn find_with_decoded(
        &self,
        texts: &[impl AsRef<str>],
        decoded: &DecodedTexts,
    ) -> Result<Vec<Match>, FindError> {
        let mut matches = self.find(texts).await?;
        if decoded.is_empty() {
            return Ok(matches);
        }
        let views: Vec<_> = decoded.iter().collect();
        for matched in self.find(&list_texts(decoded)).await? {
            if let Some(&(text, view)) = views.get(matched.span.text) {
                let range = view.source_range(matched.span.start..matched.span.end);
                matches.push(Match { span: Span { text, ..range.into() }, ..matched });
            }
        }
        matches.sort_unstable_by_key(|matched| (matched.pattern, matched.span));
        matches.dedup_by(|later, earlier| {
            let overlaps = later.pattern == earlier.pattern
                && later.span.text == earlier.span.text
                && later.span.start < earlier.span.end;
            match decoded.get(earlier.span.text) {
                Some(view) if overlaps => {
                    earlier.span = join_spans(earlier.span, later.span, view);
                    true
                }
                _ => false,
            }
        });
        matches.sort_unstable();
        Ok(matches)
    }

    /// Returns whether [`Self::find_with_decoded`] would return any match.
    ///
    /// # Errors
    ///
    /// The same as [`Self::has_match`].
    pub async fn has_match_with_decoded(
        &self,
        texts: &[impl AsRef<str> + Sync],
        decoded: &DecodedTexts,
    ) -> Result<bool, FindError> {
        Ok(self.has_match(&list_texts(decoded)).await? || self.has_match(texts).await?)
    }
}

fn list_texts(decoded: &DecodedTexts) -> Vec<&str> {
    decoded.iter().map(|(_, view)| view.text()).collect()
}

/// Returns the union of two overlapping spans. A bound inside an escape sequence is replaced by the
/// other span's bound: the `n` of `\nann@shop.example` is not part of the address.
fn join_spans(earlier: Span, later: Span, view: &Decoded) -> Span {
    let start = if view.is_inside_escape(earlier.start) { later.start } else { earlier.start };
    let outer_end = earlier.end.max(later.end);
    let end = if view.is_inside_escape(outer_end) { earlier.end.min(later.end) } else { outer_end };
    Span { start, end, ..earlier }
}
