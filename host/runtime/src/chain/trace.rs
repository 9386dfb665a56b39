//! The results of an evaluation that are for the guard, and not part of the report.

use std::sync::Arc;
use std::time::Duration;

use varco_contract::{Edit, Event, Finding, Outcome, merge};

use super::holds::Hold;
use crate::capabilities::PolicyMemoryMap;
use crate::vault::Vault;

/// The internal results of one evaluation. It may contain sensitive values.
#[derive(Default)]
pub struct Trace {
    /// The holds that were not waived.
    pub holds: Vec<Hold>,
    /// Each detected value with its kind, both in the original content and as the policy read it.
    pub detected_values: Vec<(String, String)>,
    /// The memory that each policy wrote, if the caller has no conversation.
    pub memories: PolicyMemoryMap,
    /// The vault, including the values that this event added.
    pub vault: Option<Arc<Vault>>,
    /// Whether a policy edited the content.
    pub is_redacted: bool,
    /// One entry for each policy that was reached, if `records_timing` was set.
    pub executions: Vec<PolicyExecution>,
    /// Each edit with the index of its policy, if `records_edits` was set.
    pub(super) edits: Vec<(usize, Edit)>,
}

/// The combined result of all checks of one event by one policy.
pub struct PolicyExecution {
    /// The policy's index in the chain.
    pub policy_index: usize,
    /// The strongest outcome, or `None` if a check failed.
    pub outcome: Option<Outcome>,
    /// Whether the policy ran. It is `false` if no trigger fired.
    pub was_started: bool,
    /// The wall-clock time, including waits for facts, models and the store.
    pub duration: Duration,
}

impl Trace {
    pub(super) fn record_detected_values(&mut self, event: &Event, findings: &[Finding]) {
        let mut detections = Vec::new();
        for finding in findings {
            if !finding.quotable
                && let Some(span) = finding.span
            {
                detections.push(Edit { span, replacement: finding.kind.clone() });
            }
        }
        // Overlapping spans are merged, so that a policy cannot make the host copy a text
        // repeatedly.
        for Edit { span, replacement: kind } in merge(detections) {
            if let Some(value) = event.at(span) {
                self.detected_values.push((value.into(), kind));
            }
        }
    }

    pub(super) fn record_execution(&mut self, execution: PolicyExecution) {
        let index = execution.policy_index;
        let Some(total) = self.executions.iter_mut().find(|total| total.policy_index == index)
        else {
            self.executions.push(execution);
            return;
        };
        total.outcome = total.outcome.zip(execution.outcome).map(|(left, right)| left.max(right));
        total.duration += execution.duration;
        total.was_started |= execution.was_started;
    }
}
