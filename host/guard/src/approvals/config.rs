//! The `[approvals]` table.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;
use varco_runtime::TimeSpan;

const DEFAULT_MAX_PENDING: NonZeroUsize = NonZeroUsize::new(100).unwrap();

/// The `[approvals]` table.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ApprovalsConfig {
    #[serde(rename = "expire_after")]
    pub approval_timeout: TimeSpan,
    #[serde(rename = "confirm_within")]
    pub confirmation_timeout: TimeSpan,
    #[serde(rename = "run_within")]
    pub tool_timeout: TimeSpan,
    #[serde(rename = "keep")]
    pub retention: TimeSpan,
    pub max_pending: NonZeroUsize,
}

impl Default for ApprovalsConfig {
    fn default() -> Self {
        Self {
            approval_timeout: TimeSpan::days(1),
            confirmation_timeout: TimeSpan::minutes(10),
            tool_timeout: TimeSpan::minutes(5),
            retention: TimeSpan::days(7),
            max_pending: DEFAULT_MAX_PENDING,
        }
    }
}
