//! The `[[policy]]` tables.

use std::collections::BTreeSet;
use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml::Spanned;
use varco_contract::Message;

use super::layer_name::LayerName;
use super::signatures::Sha256;
use super::values::convert_toml_to_json;
use crate::capabilities::Grant;
use crate::limits::{MIB, PolicyLimits};
use crate::store::derive_key;

/// One digest for each key that distinguishes a policy from others of its kind.
pub(crate) type PolicyFingerprint = BTreeSet<String>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[policy]] table")]
pub(crate) struct PolicyConfig {
    /// The name of a stock policy, a path ending in `.wasm`, or an `oci://` reference.
    #[serde(rename = "use")]
    #[schemars(with = "String")]
    pub source: Spanned<String>,
    /// The name in decisions. Defaults to the name that the policy declares.
    #[schemars(with = "Option<String>")]
    pub name: Option<Spanned<String>>,
    /// The required SHA-256 of the policy file.
    pub sha256: Option<Sha256>,
    /// The layers to run at. Defaults to the layers that the policy declares.
    pub layers: Option<Vec<LayerName>>,
    #[serde(default)]
    pub mode: Mode,
    /// Whether the policy also applies to an agent whose `policies` list omits it.
    #[serde(default)]
    pub required: bool,
    /// The outcome of an event whose check fails.
    #[serde(default)]
    pub on_error: OnError,
    /// Whether the check of a message may run concurrently with the model call.
    #[serde(default)]
    pub beside_model: bool,
    /// Whether the policy reads system and developer messages. By default it does if it redacts.
    pub scan_system: Option<bool>,
    /// Whether the policy reads the input of embedding requests. By default it does if it protects
    /// data.
    pub scan_embeddings: Option<bool>,
    /// The CPU time limit of one check, in milliseconds. The default scales with the event's size.
    pub timeout_ms: Option<NonZeroU32>,
    /// The memory limit of one check, in MiB. The default scales with the event's size.
    pub memory_mb: Option<NonZeroU16>,
    /// The end user's message on a hold or block.
    #[serde(default)]
    pub message: Message,
    /// The capabilities that a `.wasm` file may import.
    #[serde(default)]
    pub grants: Vec<Grant>,
    /// The settings that are passed to the policy.
    #[serde(default)]
    #[schemars(with = "serde_json::Map<String, Value>")]
    settings: toml::Table,
}

impl PolicyConfig {
    /// Creates an entry with `use` set to `source`, and defaults for all other keys.
    pub fn from_source(source: &str) -> Self {
        Self {
            source: Spanned::new(0..0, source.into()),
            name: None,
            sha256: None,
            layers: None,
            mode: Mode::default(),
            required: false,
            on_error: OnError::default(),
            beside_model: false,
            scan_system: None,
            scan_embeddings: None,
            timeout_ms: None,
            memory_mb: None,
            message: Message::default(),
            grants: Vec::new(),
            settings: toml::Table::new(),
        }
    }

    /// Whether the entry sets a key that applies only to WebAssembly policies.
    pub fn has_sandbox_keys(&self) -> bool {
        self.sha256.is_some()
            || self.timeout_ms.is_some()
            || self.memory_mb.is_some()
            || !self.grants.is_empty()
            || !self.settings.is_empty()
    }

    /// Fingerprints are stored, so the inputs of the digests must not change.
    pub fn compute_fingerprint(&self) -> Result<PolicyFingerprint> {
        let layers = self.layers.iter().flatten().map(|layer| layer.name());
        let mut digests = vec![
            derive_key(("use", self.source.get_ref())),
            derive_key(("layers", Vec::from_iter(layers))),
            derive_key(("mode", self.mode)),
        ];
        for (key, value) in &self.settings {
            let mut value = convert_toml_to_json(value)?;
            value.sort_all_objects();
            digests.push(derive_key(("settings", key, value)));
        }
        Ok(digests.into_iter().map(hex::encode).collect())
    }

    pub fn get_limits(&self) -> PolicyLimits {
        PolicyLimits {
            cpu_time: self.timeout_ms.map(|timeout| Duration::from_millis(timeout.get().into())),
            memory_bytes: self.memory_mb.map(|size| usize::from(size.get()) * MIB),
        }
    }

    /// Sets the setting at the dotted `path` to `value`, creating missing tables.
    pub fn override_setting(&mut self, path: &str, value: &Value) -> Result<()> {
        let mut keys = path.split('.');
        let last_key = keys.next_back().unwrap_or_default();
        let mut table = &mut self.settings;
        for key in keys {
            let child = table.entry(key).or_insert(toml::Table::new().into()).as_table_mut();
            table = child
                .with_context(|| format!("`{path}` is not a setting: `{key}` is not a table"))?;
        }
        table.insert(last_key.into(), toml::Value::deserialize(value)?);
        Ok(())
    }

    pub fn convert_settings_to_json(&self) -> Result<Value> {
        convert_toml_to_json(&self.settings.clone().into())
    }
}

/// Whether a policy's verdicts are enforced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Verdicts are enforced.
    #[default]
    Enforce,
    /// Verdicts are only reported.
    Shadow,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    #[default]
    Block,
    Allow,
}
