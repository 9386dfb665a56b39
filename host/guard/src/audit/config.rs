//! The `[audit]` table.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;
use varco_runtime::TimeSpan;

use crate::types::record::StoredText;

const DEFAULT_MAX_TEXT_BYTES: NonZeroUsize = NonZeroUsize::new(8192).unwrap();

/// The `[audit]` table.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AuditConfig {
    pub enabled: bool,
    pub text: StoredText,
    #[serde(rename = "keep")]
    pub retention: TimeSpan,
    pub max_text_bytes: NonZeroUsize,
    pub read_only_tools: Vec<String>,
}

impl Default for AuditConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            text: StoredText::default(),
            retention: TimeSpan::days(90),
            max_text_bytes: DEFAULT_MAX_TEXT_BYTES,
            read_only_tools: Vec::new(),
        }
    }
}
