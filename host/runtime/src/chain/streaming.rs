//! Releases a reply incrementally, while the model is generating it.
//!
//! A prefix is stable once no policy's pattern can match across its end. The chain evaluates each
//! new stable window with its preceding context, so streamed and complete replies use the same
//! code. Text that cannot be decided early is buffered until the verdict on the complete reply.

use std::sync::Arc;

use varco_contract::{Event, splice};

use super::evaluation::ChainEvaluation;
use super::options::EvaluationOptions;
use super::policy::Policy;
use super::policy_set::PolicySet;
use super::stream_scanner::{PolicyScanState, StreamScanner};
use crate::box_future::BoxFuture;
use crate::limits::MAX_EVENT_BYTES;
use crate::vault::{Destination, Vault};

/// The context before a match that `wit/policy.wit` guarantees to a policy.
const CONTEXT_BYTES: usize = 512;
/// A longer match is excluded from the context, so that it is not scanned again for each later
/// chunk.
const MAX_CONTEXT_MATCH_BYTES: usize = 4096;

/// Evaluates one streamed reply.
pub struct StreamEvaluator {
    set: Arc<PolicySet>,
    /// Supplies all fields of each window's event except its text.
    template: Event,
    options: EvaluationOptions,
    /// `None` once the rest of the reply must be buffered.
    scanner: Option<StreamScanner>,
    /// A suffix of the input that may be the prefix of a placeholder.
    pending_placeholder: String,
    text: String,
    released_length: usize,
    /// After a window that could not be released, the offset that the next window must exceed.
    retry_offset: usize,
}

impl StreamEvaluator {
    /// Creates an evaluator for a reply with the caller and labels of `template`, whose text is
    /// ignored.
    pub async fn new(set: Arc<PolicySet>, template: Event, vault: Option<Arc<Vault>>) -> Self {
        Self {
            scanner: Self::build_scanner(&set, &template).await,
            set,
            template,
            options: EvaluationOptions { vault, ..EvaluationOptions::default() },
            pending_placeholder: String::new(),
            text: String::new(),
            released_length: 0,
            retry_offset: 0,
        }
    }

    /// Returns `None` if a policy needs the complete reply.
    async fn build_scanner(set: &PolicySet, event: &Event) -> Option<StreamScanner> {
        let mut states = Vec::new();
        for policy in &set.policies {
            if policy.is_enforced() && policy.applies_to_event(event) {
                let streaming = policy.get_streaming()?;
                if !streaming.reach.is_empty() {
                    states.push(PolicyScanState::new(
                        policy.as_sandboxed()?.get_stream_matcher().await?,
                        &streaming.replacements,
                    ));
                }
            }
        }
        Some(StreamScanner::new(states))
    }

    /// Appends `chunk` to the reply, and returns the text that can be released now, which may be
    /// empty.
    pub async fn push(&mut self, chunk: &str) -> String {
        // Restored at the end, so that nothing more is released if this future is cancelled.
        let Some(mut scanner) =
            self.scanner.take().filter(|_| self.text.len() + chunk.len() <= MAX_EVENT_BYTES)
        else {
            return String::new();
        };
        let chunk = self.restore_values(chunk);
        self.text += &chunk;
        scanner.push(&chunk).await;
        let stable_length = scanner.find_stable_length();
        let output = if stable_length > self.released_length.max(self.retry_offset) {
            self.release_window(stable_length, &scanner).await
        } else {
            Some(String::new())
        };
        self.scanner = output.is_some().then_some(scanner);
        output.unwrap_or_default()
    }

    fn restore_values(&mut self, chunk: &str) -> String {
        let Some(vault) = &self.options.vault else { return chunk.into() };
        let mut text = std::mem::take(&mut self.pending_placeholder) + chunk;
        if let Some(start) = text.rfind('[')
            && text.get(start..).is_some_and(|rest| vault.is_placeholder_prefix(rest))
        {
            self.pending_placeholder = text.split_off(start);
        }
        let edits = vault.build_restoring_edits(&text, Destination::Reader, |_| true);
        splice(&text, &edits, |_, _| {})
    }

    /// Returns the text to release, which may be empty, or `None` if the rest must be buffered.
    fn release_window<'a>(
        &'a mut self,
        stable_length: usize,
        scanner: &'a StreamScanner,
    ) -> BoxFuture<'a, Option<String>> {
        Box::pin(async move {
            if !scanner.has_match_in(self.released_length..stable_length) {
                let start = std::mem::replace(&mut self.released_length, stable_length);
                return self.text.get(start..stable_length).map(Into::into);
            }
            let start =
                self.text.floor_char_boundary(self.released_length.saturating_sub(CONTEXT_BYTES));
            let start = match scanner.find_match_around(start) {
                Some(found) if found.len() > MAX_CONTEXT_MATCH_BYTES => found.end,
                Some(found) => found.start,
                None => start,
            };
            let Event { texts, bytes, .. } = Event::output(self.text.get(start..stable_length)?);
            let event = Event { texts, bytes, ..self.template.clone() };
            let mut evaluation = ChainEvaluation::new(&self.set, event, &self.options);
            evaluation.text_versions = Some(Vec::new());
            evaluation.run_until_stable(Policy::buffers_streams).await;

            // An edit may have created a partial match, which later text could complete or break.
            let suffix_length = evaluation.history.measure_unedited_suffix(stable_length - start);
            for version in evaluation.text_versions.iter().flatten() {
                if scanner.has_partial_match_before(version, suffix_length).await {
                    self.retry_offset = stable_length + (stable_length - self.released_length) / 4;
                    return Some(String::new());
                }
            }
            if !evaluation.report.outcome.passes() || !evaluation.report.errors.is_empty() {
                return None;
            }
            let output_start =
                evaluation.history.map_offset_to_current(self.released_length - start)?;
            self.released_length = stable_length;
            evaluation.event.text().get(output_start..).map(Into::into)
        })
    }
}
