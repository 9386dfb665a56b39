//! The per-policy breakdown of a decision, for operators who tune the chain.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use varco_contract::{Edit, Outcome, Span};

use super::policy::PolicyInfo;
use super::trace::Trace;
use crate::config::Mode;

/// One policy's contribution to a decision.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Explanation {
    /// The policy's name.
    pub policy: Arc<str>,
    /// Whether the policy's verdicts are enforced.
    pub mode: Mode,
    /// Whether the policy ran, was skipped, failed or was not reached.
    pub part: ExecutionStatus,
    /// The policy's strongest outcome, unless it failed or was not reached.
    pub outcome: Option<Outcome>,
    /// The verdict's reason, or the failure's detail.
    pub reason: Option<String>,
    /// The edits that the policy requested.
    pub edits: Vec<ReportedEdit>,
    /// The wall-clock time of the policy's checks.
    pub microseconds: f64,
}

/// The execution status of a policy for one event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Part")]
pub enum ExecutionStatus {
    /// The policy returned a verdict.
    Judged,
    /// No trigger fired, so the policy was not instantiated.
    Skipped,
    /// The check failed.
    Failed,
    /// An earlier policy blocked the event.
    NotReached,
}

/// An edit, with its offsets in the original content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
#[schemars(rename = "Change")]
pub struct ReportedEdit {
    /// The index of the edited text in the event, which is 0 for a message.
    pub text: usize,
    /// The start offset in UTF-8 bytes, inclusive.
    pub start: usize,
    /// The end offset in UTF-8 bytes, exclusive.
    pub end: usize,
    /// The new text.
    pub replacement: String,
}

impl Explanation {
    pub(super) fn new(
        info: &PolicyInfo,
        policy_index: usize,
        reason: Option<String>,
        trace: &Trace,
    ) -> Self {
        let execution =
            trace.executions.iter().find(|execution| execution.policy_index == policy_index);
        let status = match execution {
            None => ExecutionStatus::NotReached,
            Some(execution) if execution.outcome.is_none() => ExecutionStatus::Failed,
            Some(execution) if execution.was_started => ExecutionStatus::Judged,
            Some(_) => ExecutionStatus::Skipped,
        };
        let mut edits = Vec::new();
        for (index, Edit { span, replacement }) in &trace.edits {
            if *index == policy_index {
                let Span { text, start, end } = *span;
                edits.push(ReportedEdit { text, start, end, replacement: replacement.clone() });
            }
        }
        Self {
            policy: info.name.clone(),
            mode: info.mode,
            part: status,
            outcome: execution.and_then(|execution| execution.outcome),
            reason,
            edits,
            microseconds: execution
                .map_or(0.0, |execution| execution.duration.as_nanos() as f64 / 1e3),
        }
    }
}
