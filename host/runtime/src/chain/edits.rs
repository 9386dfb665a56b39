//! Applies edits to an event, and maps offsets between the edited and the original content.

use std::collections::BTreeSet;

use varco_contract::{Edit, Event, Json, Span, TextKind, Verdict, merge, replace_texts, splice};

use crate::failure::{Failure, FailureKind};
use crate::limits::{MAX_EDITED_BYTES, MIB};

/// The rounds of edits that an event has had.
#[derive(Default)]
pub struct EditHistory {
    rounds: Vec<Round>,
    /// The tool's JSON as it was before the first edit of an object key. Without serde_json's
    /// `preserve_order`, such an edit reorders the keys, while the event's texts keep their
    /// indices.
    json_template: Option<Json>,
}

struct Round {
    policy_index: usize,
    /// Sorted by position, and disjoint.
    changes: Vec<Change>,
}

struct Change {
    before: Span,
    after: Span,
}

impl EditHistory {
    pub fn version(&self) -> usize {
        self.rounds.len()
    }

    pub fn count_rounds(&self, policy_index: usize) -> usize {
        self.rounds.iter().filter(|round| round.policy_index == policy_index).count()
    }

    /// Applies `edits` atomically, as one round. Their spans must be valid.
    pub fn apply_edits(
        &mut self,
        policy_index: usize,
        event: &mut Event,
        edits: Vec<Edit>,
    ) -> Result<(), Failure> {
        let edits = merge(edits);
        let added: usize = edits.iter().map(|edit| edit.replacement.len()).sum();
        let removed: usize = edits.iter().map(|edit| edit.span.end - edit.span.start).sum();
        let bytes = (event.bytes + added).saturating_sub(removed);
        if bytes > MAX_EDITED_BYTES {
            let detail = format!("the edited text exceeds {} MiB", MAX_EDITED_BYTES / MIB);
            return Err(FailureKind::TooLarge.with_detail(detail));
        }
        let mut changes = Vec::with_capacity(edits.len());
        let mut has_key_edit = false;
        for edits in edits.chunk_by(|left, right| left.span.text == right.span.text) {
            if let Some(text) = edits.first().and_then(|edit| event.texts.get_mut(edit.span.text)) {
                has_key_edit |= text.kind == TextKind::Key;
                text.value = splice(&text.value, edits, |before, after| {
                    changes.push(Change { before, after })
                });
            }
        }
        if let Some(tool) = &mut event.tool {
            let content = tool.result.as_mut().unwrap_or(&mut tool.arguments);
            let template = self.json_template.as_ref().unwrap_or(content);
            let edited = replace_texts(template.value(), &mut event.texts.iter_mut());
            let previous = std::mem::replace(content, edited.into());
            if has_key_edit {
                self.json_template.get_or_insert(previous);
            }
        }
        event.bytes = bytes;
        self.rounds.push(Round { policy_index, changes });
        Ok(())
    }

    /// If an object key was edited, a document whose order matches the indices of the event's
    /// texts.
    pub fn json_template(&self) -> Option<&Json> {
        self.json_template.as_ref()
    }

    /// Restores the document order of the event's texts. Call it after the last edit.
    pub fn reorder_texts(&self, event: &mut Event) {
        if let Some(tool) = event.tool.as_ref().filter(|_| self.json_template.is_some()) {
            let content = tool.result.as_ref().unwrap_or(&tool.arguments);
            event.texts = Event::tool_call("", content.value().clone()).texts;
        }
    }

    /// Maps an `offset` in the original message to the edited one. Returns `None` if an edit spans
    /// it.
    pub fn map_offset_to_current(&self, mut offset: usize) -> Option<usize> {
        for round in &self.rounds {
            if let Some(change) = round.changes.iter().rfind(|change| change.before.start < offset)
            {
                offset = change.after.end + offset.checked_sub(change.before.end)?;
            }
        }
        Some(offset)
    }

    /// Returns the length of the suffix that no edit changed, in a message that had `length` bytes.
    /// Returns `usize::MAX` if there was no edit.
    pub fn measure_unedited_suffix(&self, mut length: usize) -> usize {
        let mut shortest_suffix = usize::MAX;
        for change in self.rounds.iter().filter_map(|round| round.changes.last()) {
            let suffix_length = length - change.before.end;
            length = change.after.end + suffix_length;
            shortest_suffix = shortest_suffix.min(suffix_length);
        }
        shortest_suffix
    }

    /// Maps a `span` of the edited content to the original. A span that overlaps a replacement is
    /// extended over all of the replaced text.
    pub fn map_span_to_original(&self, mut span: Span) -> Span {
        for round in self.rounds.iter().rev() {
            span = round.map_span_back(span);
        }
        span
    }
}

impl Round {
    fn map_span_back(&self, span: Span) -> Span {
        let start = match self.find_change_before(span.text, span.start + 1) {
            Some(change) if span.start < change.after.end => change.before.start,
            Some(change) => change.map_later_offset_back(span.start),
            None => span.start,
        };
        let end = match self.find_change_before(span.text, span.end) {
            Some(change) => change.map_later_offset_back(span.end),
            None => span.end,
        };
        Span { text: span.text, start, end: end.max(start) }
    }

    /// Returns the last change of the text at `text_index` whose replacement starts before
    /// `offset`.
    fn find_change_before(&self, text_index: usize, offset: usize) -> Option<&Change> {
        let starts_before =
            |change: &Change| (change.after.text, change.after.start) < (text_index, offset);
        let index = self.changes.partition_point(starts_before).checked_sub(1)?;
        self.changes.get(index).filter(|change| change.after.text == text_index)
    }
}

impl Change {
    fn map_later_offset_back(&self, offset: usize) -> usize {
        self.before.end + offset.saturating_sub(self.after.end)
    }
}

/// Removes the edits of `verdict` that are already applied, with their findings. Otherwise a
/// pattern for capital letters would match its own `[REDACTED]` in every round.
pub fn remove_redundant_edits(event: &Event, verdict: &mut Verdict) {
    let mut redundant_spans = BTreeSet::new();
    verdict.edits.retain(|edit| {
        let is_redundant = is_already_applied(event, edit);
        if is_redundant && !edit.replacement.is_empty() {
            redundant_spans.insert(edit.span);
        }
        !is_redundant
    });
    verdict
        .findings
        .retain(|finding| finding.span.is_none_or(|span| !redundant_spans.contains(&span)));
}

/// Whether the span of `edit` lies within a copy of its replacement.
fn is_already_applied(event: &Event, edit: &Edit) -> bool {
    let Edit { span, replacement } = edit;
    let is_insertion = span.start == span.end && !replacement.is_empty();
    if is_insertion {
        return false;
    }
    let text = event.texts.get(span.text).map_or("", |text| &text.value);
    // Any copy of `replacement` within this window contains the span.
    let window_start = text.ceil_char_boundary(span.end.saturating_sub(replacement.len()));
    let window_end = text.floor_char_boundary(span.start + replacement.len());
    if text.get(window_start..window_end).is_some_and(|window| window.contains(replacement)) {
        return true;
    }
    // A truncation may have left only a prefix of the copy at the end of the text.
    let starts_truncated_copy =
        |offset| text.get(offset..).is_some_and(|rest| replacement.starts_with(rest));
    (text.len().saturating_sub(replacement.len())..span.start).any(starts_truncated_copy)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// All characters are distinct, so each identifies its offset in the original.
    const ORIGINAL: &str = "aébç😀defghiìjklmnòp";

    fn create_edit(text: &str, (first, second, replacement): &(usize, usize, String)) -> Edit {
        let mut offsets =
            [first, second].map(|offset| text.floor_char_boundary(offset % (text.len() + 1)));
        offsets.sort_unstable();
        let [start, end] = offsets;
        Edit { span: (start..end).into(), replacement: replacement.clone() }
    }

    /// `cargo test -p varco-runtime` runs this with sorted maps, and a workspace build with ordered
    /// ones.
    #[test]
    fn an_edited_key_keeps_its_value_through_later_edits() {
        let replace_text = |text, end, replacement: &str| {
            vec![Edit { span: Span { text, start: 0, end }, replacement: replacement.into() }]
        };
        let mut event =
            Event::tool_call("tool", serde_json::json!({"a": "one", "b": {"c": "two"}}));
        let mut history = EditHistory::default();
        history.apply_edits(0, &mut event, replace_text(0, 1, "z")).unwrap();
        history.apply_edits(1, &mut event, replace_text(4, 3, "[REDACTED]")).unwrap();
        history.reorder_texts(&mut event);

        let arguments = event.tool.unwrap().arguments.into_value();
        assert_eq!(arguments, serde_json::json!({"z": "one", "b": {"c": "[REDACTED]"}}));
        assert_eq!(event.texts, Event::tool_call("tool", arguments).texts);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn unedited_characters_map_back_to_the_original(
            rounds in prop::collection::vec(
                prop::collection::vec((0..99_usize, 0..99_usize, "[#É]{0,3}"), 1..4), 1..4),
        ) {
            let mut event = Event::input(ORIGINAL);
            let mut history = EditHistory::default();
            let mut expected = ORIGINAL.to_owned();
            for round in rounds {
                let edits: Vec<_> =
                    round.iter().map(|spec| create_edit(event.text(), spec)).collect();
                for edit in &edits {
                    expected.retain(|character| !event.at(edit.span).unwrap().contains(character));
                }
                history.apply_edits(0, &mut event, edits).unwrap();
            }
            prop_assert_eq!(event.text().replace(['#', 'É'], ""), expected);
            for (offset, character) in event.text().char_indices() {
                let span = (offset..offset + character.len_utf8()).into();
                let span = history.map_span_to_original(span);
                let source = ORIGINAL.get(span.start..span.end).unwrap();
                let is_inserted = "#É".contains(character);
                let is_unchanged = source == character.to_string();
                prop_assert!(is_inserted || is_unchanged, "{character}: {source}");
            }
        }
    }
}
