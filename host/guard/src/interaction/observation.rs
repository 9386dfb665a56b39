//! A callback for each decision, for metrics.

use std::sync::Arc;
use std::time::Duration;

use varco_contract::Outcome;
use varco_runtime::{PolicyInfo, PolicySet, Report};

use super::evaluated_event::EvaluatedEvent;

/// A callback for each decision. It runs on the request path, so it must return quickly.
pub type Observer = Arc<dyn Fn(&Observation) + Send + Sync>;

/// One decision, as an [`Observer`] receives it.
pub struct Observation<'a> {
    pub(super) policy_set: &'a PolicySet,
    pub(super) evaluated: &'a EvaluatedEvent,
}

impl Observation<'_> {
    /// The decision's report.
    pub fn report(&self) -> &Report {
        &self.evaluated.report
    }

    /// Each policy that ran, with its outcome (`None` if it failed) and its duration.
    pub fn policies(&self) -> impl Iterator<Item = (&PolicyInfo, Option<Outcome>, Duration)> {
        self.evaluated.trace.executions.iter().filter_map(|execution| {
            let policy = self.policy_set.policies().nth(execution.policy_index)?;
            Some((policy, execution.outcome, execution.duration))
        })
    }
}
