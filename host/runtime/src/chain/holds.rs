//! Holds, and the rule for when an approval waives one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use varco_contract::{Decider, Event, Finding, Verdict, head};

const MAX_QUOTED_BYTES: usize = 200;

/// One policy's request for an approval, by either the end user or an operator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Hold {
    /// The policy's name.
    pub policy: String,
    /// The reason in the policy's verdict.
    pub reason: Option<String>,
    /// Each finding's kind, matched text and detail, in sorted order.
    pub findings: Vec<String>,
    /// Whether the end user must approve, instead of an operator.
    pub asks_user: bool,
    /// A digest of the policy's code and settings.
    revision: String,
}

impl Hold {
    /// Creates one hold for each approver that `verdict` requires.
    pub(super) fn list_for_verdict(
        policy_name: &str,
        revision: &str,
        verdict: &Verdict,
        event: &Event,
    ) -> Vec<Self> {
        let mut findings: Vec<_> =
            verdict.findings.iter().map(|finding| format_finding(event, finding)).collect();
        findings.sort();
        findings.dedup();
        let operator_hold = Self {
            policy: policy_name.into(),
            reason: verdict.reason.clone(),
            findings,
            asks_user: false,
            revision: revision.into(),
        };
        match verdict.decider {
            Decider::Operator => vec![operator_hold],
            Decider::User => vec![Self { asks_user: true, ..operator_hold }],
            Decider::Both => vec![Self { asks_user: true, ..operator_hold.clone() }, operator_hold],
        }
    }

    /// Whether an approval of this hold also waives `other`. A reason may vary between runs, as
    /// when it includes a score, so the same findings from the same revision are sufficient.
    pub(super) fn covers_hold(&self, other: &Self) -> bool {
        let may_ignore_reason = !other.findings.is_empty() && self.revision == other.revision;
        self.policy == other.policy
            && self.asks_user == other.asks_user
            && other.findings.iter().all(|finding| self.findings.binary_search(finding).is_ok())
            && (may_ignore_reason || self.reason == other.reason)
    }
}

/// Stored approvals are compared with this format, so it must not change.
fn format_finding(event: &Event, finding: &Finding) -> String {
    let mut formatted = finding.kind.clone();
    if let Some(text) = finding.span.and_then(|span| event.at(span)) {
        formatted += &format!(": {:?}", head(text, MAX_QUOTED_BYTES));
    }
    if let Some(detail) = &finding.detail {
        formatted += &format!(": {detail}");
    }
    formatted
}
