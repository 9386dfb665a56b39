//! The `[pseudonyms]` table.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

/// Matches every tool, or every kind.
const WILDCARD: &str = "*";

/// The `[pseudonyms]` table.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PseudonymsConfig {
    /// The kinds of value that are restored in each tool's arguments. `*` matches any tool or kind.
    pub tools: BTreeMap<String, Vec<String>>,
    /// The tools that may run with a placeholder in their arguments. `*` matches any tool.
    pub accept_placeholders: Vec<String>,
    /// The kinds that are redacted irreversibly, and never stored in the vault.
    pub redact: Vec<String>,
    /// Whether a single check with no `conversation` redacts, as no later event could restore it.
    pub redact_single_checks: bool,
}

impl PseudonymsConfig {
    pub(crate) fn is_granted(&self, tool: &str, kind: &str) -> bool {
        let mut grants = [tool, WILDCARD].into_iter().filter_map(|name| self.tools.get(name));
        grants.any(|kinds| contains_kind(kinds, kind))
    }

    pub(crate) fn accepts_placeholders(&self, tool: &str) -> bool {
        self.accept_placeholders.iter().any(|name| name == tool || name == WILDCARD)
    }

    pub(crate) fn redacts_kind(&self, kind: &str) -> bool {
        contains_kind(&self.redact, kind)
    }
}

fn contains_kind(kinds: &[String], kind: &str) -> bool {
    kinds.iter().any(|listed| listed == WILDCARD || listed.eq_ignore_ascii_case(kind))
}
