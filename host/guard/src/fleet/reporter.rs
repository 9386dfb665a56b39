//! Writes the reports of one node, and determines when its policies were rolled out.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use varco_contract::head;
use varco_runtime::store::{EntryMetadata, Key, Store, StoreError, add_saturating, derive_key};
use varco_runtime::{LoadError, PolicySet, StatusReceiver};

use super::report::{INDEX_NAME, NodeReport, REPORT_INTERVAL, REPORT_TTL, list_reports};
use crate::ids::generate_record_id;

const MAX_ERROR_BYTES: usize = 2048;
/// How long the store keeps the last [`Rollout`] of a node that has stopped.
const ROLLOUT_TTL: SignedDuration = SignedDuration::from_hours(30 * 24);
/// How long a shutdown waits for the deletion of the report, which otherwise expires.
const DELETE_TIMEOUT: Duration = Duration::from_secs(2);

/// A node's set of policies. It is stored under the node's name, so that a restart with the same set
/// is not taken for a rollout.
#[derive(Clone, Serialize, Deserialize)]
struct Rollout {
    policy_digest: String,
    rolled_out_at: Timestamp,
}

pub(crate) struct StatusReporter {
    store: Store,
    name: String,
    report_key: Key,
    rollout_key: Key,
    started_at: Timestamp,
    /// `None` until the store has been read.
    rollout: Option<Rollout>,
}

impl StatusReporter {
    pub fn new(store: Store, name: &str) -> Self {
        Self {
            name: name.into(),
            report_key: derive_key(("node report", generate_record_id())),
            rollout_key: derive_key(("node rollout", name)),
            started_at: store.now(),
            rollout: None,
            store,
        }
    }

    /// Reports after each change of `status`, and at an interval, until it is cancelled.
    pub async fn run_loop(
        &mut self,
        mut status: StatusReceiver,
        get_policy_set: impl Fn() -> Arc<PolicySet>,
    ) {
        loop {
            // A reload swaps the set while it holds the status's lock, so this pair matches.
            let (policy_set, error) = {
                let status = status.borrow_and_update();
                (get_policy_set(), status.error.clone())
            };
            // The guard's maintenance loop logs a store failure.
            let _ = self.write_report(&policy_set, error).await;
            drop(policy_set);
            let _ = timeout(REPORT_INTERVAL, status.changed()).await;
        }
    }

    pub async fn delete_report(self) {
        let key = self.report_key;
        let deletion = self.store.update(vec![key], move |transaction| {
            transaction.delete(key);
            Ok(())
        });
        let _ = timeout(DELETE_TIMEOUT, deletion).await;
    }

    async fn write_report(
        &mut self,
        policy_set: &PolicySet,
        error: Option<LoadError>,
    ) -> Result<(), StoreError> {
        let policy_digest = policy_set.compute_policy_digest();
        let rolled_out_at = match &policy_set.bundle {
            Some(bundle) => bundle.published_at,
            None => self.resolve_rollout_time(&policy_digest).await?,
        };
        let rollout = Rollout { policy_digest: policy_digest.clone(), rolled_out_at };
        self.rollout = Some(rollout.clone());
        let now = self.store.now();
        let report = NodeReport {
            name: self.name.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            policy_digest,
            digest: policy_set.digest.clone(),
            rolled_out_at,
            reload_error: error.map(|error| head(&error.to_string(), MAX_ERROR_BYTES).into()),
            started_at: self.started_at,
            reported_at: now,
        };
        let Self { report_key, rollout_key, .. } = *self;
        let create_metadata = move |ttl| EntryMetadata::new(add_saturating(now, ttl));
        let write = self.store.update(vec![report_key, rollout_key], move |transaction| {
            let metadata = create_metadata(REPORT_TTL).with_index(INDEX_NAME, now);
            transaction.put(report_key, &report, metadata)?;
            transaction.put(rollout_key, &rollout, create_metadata(ROLLOUT_TTL))
        });
        write.await
    }

    /// A node that changes its set rolls that set out now, even if it is an earlier one. A node that
    /// restarts with its previous set, or joins with the set of a running node, rolls nothing out.
    async fn resolve_rollout_time(&self, policy_digest: &str) -> Result<Timestamp, StoreError> {
        let previous = match &self.rollout {
            Some(rollout) => Some(rollout.clone()),
            None => self.store.get::<Rollout>(self.rollout_key).await?,
        };
        let now = self.store.now();
        let inherited_time = match previous {
            Some(rollout) => {
                (rollout.policy_digest == policy_digest).then_some(rollout.rolled_out_at)
            }
            None => {
                let mut peers = list_reports(&self.store).await?;
                peers.retain(|peer| peer.policy_digest == policy_digest && peer.is_responsive(now));
                peers.iter().map(|peer| peer.rolled_out_at).max()
            }
        };
        Ok(inherited_time.unwrap_or(now))
    }
}
