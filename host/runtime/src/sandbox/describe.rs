//! Reads a policy file's metadata without configuring it.

use std::borrow::Cow;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use varco_contract::Layer;

use super::component::PolicyFile;
use super::configure::describe_file;
use super::engine::Engine;

/// The metadata of a policy file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Description {
    /// The name that the policy declares.
    pub name: String,
    /// The version that the policy declares.
    pub version: String,
    /// The summary that the policy declares.
    pub summary: String,
    /// The layers that the policy supports.
    pub layers: Vec<Layer>,
    /// The imported capabilities that need a grant.
    pub capabilities: Vec<&'static str>,
    /// The version of the WIT package that the policy is built for.
    pub interface: String,
    /// The JSON Schema of the settings, or null if the policy returned invalid JSON.
    pub settings: Value,
    /// The SHA-256 of the file, in hex.
    pub sha256: String,
}

impl Engine {
    /// Calls `describe` of the component `bytes` in the sandbox. Blocks the thread while it
    /// compiles.
    ///
    /// # Errors
    ///
    /// Returns an error if `bytes` is not a valid policy, or `describe` traps or exceeds a limit.
    pub fn describe(&self, bytes: impl Into<Cow<'static, [u8]>>) -> Result<Description> {
        let file = PolicyFile::parse("the policy", bytes.into())?;
        let declared = describe_file(&self.0.compilers, &file)?;
        Ok(Description {
            name: declared.name,
            version: declared.version,
            summary: declared.summary,
            layers: declared.layers.into_iter().map(Into::into).collect(),
            capabilities: file.required_grants.iter().map(|grant| grant.name()).collect(),
            settings: declared.settings_schema.parse().unwrap_or_default(),
            sha256: hex::encode(file.sha256),
            interface: file.interface_version,
        })
    }
}
