//! The `[hooks]` table of `varco.toml`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use varco::gateway::MediaKind;
use varco::{ConfigExtension, LoadError, PolicySet, TimeSpan};

const DEFAULT_APPROVAL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HookTables {
    hooks: HooksConfig,
}

/// The settings of `varco hook`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HooksConfig {
    /// The kinds of media that may pass in a tool's result, although no policy can read them.
    pub(crate) allow_unread: Vec<MediaKind>,
    /// How long a hook waits for an approval decision. The default is 30 seconds.
    wait_for_approval: Option<TimeSpan>,
}

impl HooksConfig {
    pub(crate) fn approval_timeout(&self) -> Duration {
        self.wait_for_approval.map_or(DEFAULT_APPROVAL_TIMEOUT, |span| span.0.unsigned_abs())
    }
}

/// Reads `[hooks]` on each load. Pass it to [`varco::GuardBuilder::extension`].
pub struct HooksExtension;

impl ConfigExtension for HooksExtension {
    type Tables = HookTables;
    type Value = HooksConfig;

    async fn build(
        &self,
        tables: HookTables,
        _policy_set: &PolicySet,
        _previous: Option<&HooksConfig>,
    ) -> Result<HooksConfig, LoadError> {
        Ok(tables.hooks)
    }
}
