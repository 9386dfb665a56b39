//! Compares the reports of the nodes.

use jiff::Timestamp;
use serde::Serialize;

use super::report::NodeReport;

/// The nodes on one store.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FleetStatus {
    /// The policy digest that the nodes should have, or `None` if no node is responsive.
    pub target_digest: Option<String>,
    /// The nodes, by name.
    pub nodes: Vec<NodeStatus>,
}

/// A node's report, and how it compares with the fleet's target.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NodeStatus {
    /// The result of the comparison.
    pub state: NodeState,
    /// The node's latest report.
    #[serde(flatten)]
    pub report: NodeReport,
}

/// How a node compares with the fleet's target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NodeState {
    /// The node has the target's policies, and its last reload succeeded.
    Current,
    /// The node has the target's policies, but refused a later change.
    ReloadFailed,
    /// The node has other policies.
    Behind,
    /// The node has not reported for 35 s: it crashed, or cannot reach the store.
    Unresponsive,
}

impl NodeState {
    /// Returns the state's name for display.
    pub fn label(self) -> &'static str {
        match self {
            Self::Current => "current",
            Self::ReloadFailed => "reload failed",
            Self::Behind => "behind",
            Self::Unresponsive => "unresponsive",
        }
    }
}

impl FleetStatus {
    pub(crate) fn new(
        reports: Vec<NodeReport>,
        expected_digest: Option<&str>,
        now: Timestamp,
    ) -> Self {
        let responsive_reports = reports.iter().filter(|report| report.is_responsive(now));
        let latest_report = responsive_reports.max_by_key(|report| report.rolled_out_at);
        let latest_digest = latest_report.map(|report| report.policy_digest.clone());
        let target_digest = expected_digest.map(String::from).or(latest_digest);
        let mut nodes = Vec::new();
        for report in reports {
            let has_target = target_digest
                .as_ref()
                .is_some_and(|target| report.policy_digest.starts_with(target));
            let state = if !report.is_responsive(now) {
                NodeState::Unresponsive
            } else if !has_target {
                NodeState::Behind
            } else if report.reload_error.is_some() {
                NodeState::ReloadFailed
            } else {
                NodeState::Current
            };
            nodes.push(NodeStatus { state, report });
        }
        Self { target_digest, nodes }
    }

    /// Returns the number of nodes that are [`NodeState::Current`].
    pub fn count_current_nodes(&self) -> usize {
        self.nodes.iter().filter(|node| node.state == NodeState::Current).count()
    }
}
