use crate::{Edit, Span};

/// Sorts `edits` by position, and merges overlapping ones into one edit that spans their union.
pub fn merge(mut edits: Vec<Edit>) -> Vec<Edit> {
    edits.sort_by_key(|edit| {
        let Span { text, start, end } = edit.span;
        (text, start, start != end, std::cmp::Reverse(end))
    });
    edits.dedup_by(|later, first| {
        let overlaps = later.span.text == first.span.text && later.span.start < first.span.end;
        if overlaps {
            first.span.end = first.span.end.max(later.span.end);
        }
        overlaps
    });
    edits
}

/// Applies `edits`, which [`merge`] returned, to `text`. Calls `on_edit` with each edit's span in
/// `text` and its span in the result.
pub fn splice(text: &str, edits: &[Edit], mut on_edit: impl FnMut(Span, Span)) -> String {
    let mut edited = String::with_capacity(text.len());
    let mut copied_length = 0;
    for Edit { span, replacement } in edits {
        edited += text.get(copied_length..span.start).unwrap_or_default();
        let after = Span { start: edited.len(), end: edited.len() + replacement.len(), ..*span };
        on_edit(*span, after);
        edited += replacement;
        copied_length = span.end;
    }
    edited + text.get(copied_length..).unwrap_or_default()
}
