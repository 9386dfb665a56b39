//! The `[conversations]` table.

use schemars::JsonSchema;
use serde::Deserialize;

use super::duration::TimeSpan;

/// The `[conversations]` table.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ConversationsConfig {
    /// The retention period of a conversation's state, from its last change.
    pub keep: TimeSpan,
    /// The maximum size of a stored conversation. Above it, the oldest turns are dropped.
    pub max_bytes: usize,
}

impl Default for ConversationsConfig {
    fn default() -> Self {
        Self { keep: TimeSpan::days(7), max_bytes: 200_000 }
    }
}
