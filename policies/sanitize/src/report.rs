//! Converts marks to a verdict of bounded size.

use std::ops::Range;

use varco_sdk::{Action, Edit, Finding, Span, Verdict};

use crate::document::{Document, Mark};

/// After this many findings, only the first of each other kind is reported.
pub const MAX_FINDINGS: usize = 1000;
/// The maximum number of removals with one edit each. Above it, neighbouring removals are merged
/// into one edit, which makes the offsets of later policies' findings less precise.
pub const MAX_EXACT_EDITS: usize = 50_000;

/// Builds the verdict for `documents`, which holds each changed text with its index in the event.
pub fn build_verdict(action: Action, documents: &[(usize, Document)]) -> Verdict {
    let mut verdict = action.on(collect_findings(documents).into_iter().map(|found| (found, "")));
    if action == Action::Redact {
        verdict.edits = collect_edits(documents);
    }
    verdict
}

/// The maximal ranges of marked bytes in which `is_same_run` holds for all neighbours.
fn find_runs(
    marks: &[Mark],
    is_same_run: impl FnMut(&Mark, &Mark) -> bool,
) -> impl Iterator<Item = (Range<usize>, &'static str)> {
    let mut end = 0;
    marks.chunk_by(is_same_run).filter_map(move |run| {
        end += run.len();
        Some((end - run.len()..end, run.first()?.get_finding_kind()?))
    })
}

fn find_removals(document: &Document) -> impl Iterator<Item = Range<usize>> {
    let is_same_run = |left: &Mark, right: &Mark| (*left == Mark::Kept) == (*right == Mark::Kept);
    find_runs(document.get_marks(), is_same_run).map(|(range, _)| range)
}

fn collect_findings(documents: &[(usize, Document)]) -> Vec<Finding> {
    let is_same_kind = |left: &Mark, right: &Mark| {
        left == right || left.get_finding_kind() == right.get_finding_kind()
    };
    let mut findings = Vec::new();
    let mut reported_kinds = Vec::new();
    for (text_index, document) in documents {
        for (range, kind) in find_runs(document.get_marks(), is_same_kind) {
            if !reported_kinds.contains(&kind) {
                reported_kinds.push(kind);
            } else if findings.len() >= MAX_FINDINGS {
                continue;
            }
            let span = Span { text: *text_index, ..range.into() };
            findings.push(Finding::new(kind).at(span).quotable());
        }
    }
    findings
}

fn collect_edits(documents: &[(usize, Document)]) -> Vec<Edit> {
    let mut removals = documents.iter().flat_map(|(_, document)| find_removals(document));
    let max_merged_length = if removals.nth(MAX_EXACT_EDITS).is_some() {
        let byte_count: usize =
            documents.iter().map(|(_, document)| document.get_marks().len()).sum();
        2 * byte_count / MAX_EXACT_EDITS
    } else {
        0
    };
    let mut edits = Vec::new();
    for (text_index, document) in documents {
        let mut removals = find_removals(document).peekable();
        while let Some(mut range) = removals.next() {
            let limit = range.start + max_merged_length;
            while let Some(next) = removals.next_if(|next| next.end <= limit) {
                range.end = next.end;
            }
            let replacement = document.render_range(range.clone());
            edits.push(Edit { span: Span { text: *text_index, ..range.into() }, replacement });
        }
    }
    edits
}
