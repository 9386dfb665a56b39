//! The `[bundle]` table, with which a node limits the bundles that it follows.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::Deserialize;

use super::duration::TimeSpan;
use super::policy::PolicyConfig;
use crate::capabilities::Grant;

/// The `[bundle]` table, for `varco serve --bundle`.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a [bundle] table")]
pub(crate) struct BundleConfig {
    /// The capabilities that a bundle's policies may have.
    grants: Vec<Grant>,
    /// The highest `timeout_ms` that a bundle's policy may set.
    max_timeout_ms: u32,
    /// The highest `memory_mb` that a bundle's policy may set.
    max_memory_mb: u16,
    /// The time between two requests for the bundle's tag.
    pub poll_interval: TimeSpan,
    /// The directory in which the last accepted bundle is saved.
    pub directory: PathBuf,
}

impl Default for BundleConfig {
    /// The limits are the lowest values of a policy's default limits.
    fn default() -> Self {
        Self {
            grants: Vec::new(),
            max_timeout_ms: 100,
            max_memory_mb: 64,
            poll_interval: TimeSpan(SignedDuration::from_secs(5)),
            directory: "varco.bundles".into(),
        }
    }
}

impl BundleConfig {
    /// Checks the grants and the limits that `entry` sets.
    pub fn validate_entry(&self, entry: &PolicyConfig) -> Result<()> {
        for grant in &entry.grants {
            self.validate_grant(*grant)?;
        }
        let timeout_ms = entry.timeout_ms.map_or(0, u32::from);
        ensure!(
            timeout_ms <= self.max_timeout_ms,
            "`timeout_ms` is {timeout_ms}, and `max_timeout_ms` in the node's [bundle] table is {}",
            self.max_timeout_ms
        );
        let memory_mb = entry.memory_mb.map_or(0, u16::from);
        ensure!(
            memory_mb <= self.max_memory_mb,
            "`memory_mb` is {memory_mb}, and `max_memory_mb` in the node's [bundle] table is {}",
            self.max_memory_mb
        );
        Ok(())
    }

    pub fn validate_grant(&self, grant: Grant) -> Result<()> {
        ensure!(
            self.grants.contains(&grant),
            "the policy needs the grant `{}`, which is not in `grants` of the node's [bundle] table",
            grant.name()
        );
        Ok(())
    }
}
