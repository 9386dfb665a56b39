//! The `[facts.NAME]` tables.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::deserialize_http_url;

/// A `[facts.NAME]` table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FactConfig {
    /// A URL template that returns JSON, with placeholders such as `{user}`.
    #[serde(deserialize_with = "deserialize_http_url")]
    pub http: Option<String>,
    /// The environment variable that holds the bearer token for `http`.
    pub token_env: Option<String>,
    /// A SQL query, with parameters `$1`, `$2` and so on.
    pub sql: Option<String>,
    /// The event fields to bind to the parameters of `sql`, such as `user`.
    pub params: Vec<String>,
    /// The database URL.
    pub database: Option<String>,
    /// The environment variable that holds the database URL.
    pub database_env: Option<String>,
    /// Whether the fact is the first row instead of the list of rows.
    pub single: bool,
    /// The timeout of one fetch, in milliseconds.
    pub timeout_ms: Option<NonZeroU32>,
}
