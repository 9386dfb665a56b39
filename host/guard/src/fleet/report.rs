//! The store entry that each running node renews.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use varco_runtime::store::{IndexQuery, Store, StoreError};

pub(super) const INDEX_NAME: &str = "nodes";
pub(super) const REPORT_INTERVAL: Duration = Duration::from_secs(10);
/// The age at which a report no longer shows that its node is running.
const UNRESPONSIVE_AGE: SignedDuration = SignedDuration::from_secs(35);
/// The age at which a report expires.
pub(super) const REPORT_TTL: SignedDuration = SignedDuration::from_mins(5);

/// The latest report of one process. Its field names are stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeReport {
    /// The node's name, which a restart keeps.
    pub name: String,
    /// The node's version of Varco.
    pub version: String,
    /// The result of [`PolicySet::compute_policy_digest`](crate::PolicySet::compute_policy_digest).
    pub policy_digest: String,
    /// The digest of the node's whole configuration.
    pub digest: String,
    /// When this set of policies was rolled out. The fleet's latest set is its target.
    pub rolled_out_at: Timestamp,
    /// The error of the node's last reload, if it failed.
    pub reload_error: Option<String>,
    /// The time of the process's first report.
    pub started_at: Timestamp,
    /// The time of this report.
    pub reported_at: Timestamp,
}

impl NodeReport {
    pub(super) fn is_responsive(&self, now: Timestamp) -> bool {
        now.duration_since(self.reported_at) < UNRESPONSIVE_AGE
    }
}

/// Lists the unexpired reports by name, without those of crashed processes that were restarted.
pub(crate) async fn list_reports(store: &Store) -> Result<Vec<NodeReport>, StoreError> {
    let entries = store.list::<NodeReport>(IndexQuery::new(INDEX_NAME)).await?;
    let mut reports: Vec<_> = entries.into_iter().map(|(_, report)| report).collect();
    reports.sort_by(|a, b| a.name.cmp(&b.name).then(b.started_at.cmp(&a.started_at)));
    // Processes of one name whose lifetimes overlap are different nodes.
    reports
        .dedup_by(|older, newer| older.name == newer.name && older.reported_at < newer.started_at);
    Ok(reports)
}
