//! The top-level keys of `varco.toml` that belong to the runtime.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;

use super::agents::AgentScope;
use super::bundle_limits::BundleConfig;
use super::conversations::ConversationsConfig;
use super::facts::FactConfig;
use super::local_models::LocalModelConfig;
use super::models::ModelConfig;
use super::policy::PolicyConfig;
use super::pseudonyms::PseudonymsConfig;
use super::signatures::Trust;
use super::values::deserialize_language_tag;

/// The top-level keys of `varco.toml` that the runtime reads. Other crates use only its key names
/// and its schema.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RuntimeTables {
    /// The policies, in evaluation order.
    pub(crate) policy: Vec<PolicyConfig>,
    pub(crate) trust: Option<Trust>,
    pub(crate) bundle: BundleConfig,
    /// The models, in failover order.
    pub(crate) model: Vec<ModelConfig>,
    /// The models that policies run on this machine, by name.
    pub(crate) local_models: BTreeMap<String, LocalModelConfig>,
    #[schemars(skip)]
    pub(crate) agent: AgentScope,
    #[schemars(skip)]
    pub(crate) agents: BTreeMap<String, AgentScope>,
    pub(crate) pseudonyms: PseudonymsConfig,
    pub(crate) conversations: ConversationsConfig,
    pub(crate) facts: BTreeMap<String, FactConfig>,
    /// The default language, for callers that specify none.
    #[serde(deserialize_with = "deserialize_language_tag")]
    pub(crate) language: Option<String>,
    /// The IANA time zone of dates, calendar windows and budgets. Defaults to UTC.
    #[serde(with = "jiff::fmt::serde::tz::optional")]
    #[schemars(with = "Option<String>")]
    pub(crate) time_zone: Option<TimeZone>,
}
