//! Bundles: signed policy sets that a node adds to its own `varco.toml`.

use std::collections::BTreeMap;
use std::path::{Component, Path};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

/// The prefix of a reference to an artifact in an OCI registry.
pub const REFERENCE_PREFIX: &str = "oci://";
/// The name of the file that has a bundle's `[[policy]]` tables and `cases`.
pub const BUNDLE_CONFIG_FILE: &str = "bundle.toml";

/// The identity of a published bundle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct BundleInfo {
    /// The reference that the node follows.
    pub reference: String,
    /// The digest of the bundle's manifest.
    pub digest: String,
    /// The signed time of publication. A rollback has a new one.
    #[schemars(with = "String")]
    pub published_at: Timestamp,
}

/// A bundle in memory. `varco-registry` creates it, and guarantees that `signed_bytes` lists the
/// digests of `files`. Each load verifies `signature` against that version's `[trust]` table.
pub struct Bundle {
    /// The bundle's identity.
    pub info: BundleInfo,
    /// The bytes that `signature` covers.
    pub signed_bytes: Arc<[u8]>,
    /// A signature in minisign's format.
    pub signature: String,
    /// The contents of each file, by its [normalized path](normalize_bundle_path).
    pub files: BTreeMap<String, Arc<[u8]>>,
}

impl Bundle {
    /// Returns the file that the bundle's configuration calls `name`. It never reads the disk.
    pub(crate) fn get_file(&self, name: &str, max_bytes: usize) -> Result<&[u8]> {
        let bytes = self.files.get(&normalize_bundle_path(name)?);
        let bytes = bytes.with_context(|| format!("the bundle has no file `{name}`"))?;
        ensure!(bytes.len() <= max_bytes, "`{name}` has {} bytes (limit {max_bytes})", bytes.len());
        Ok(bytes)
    }
}

/// Returns the name in a bundle of `source`, which is a relative path or an `oci://` reference.
///
/// # Errors
///
/// Returns an error if `source` is empty or absolute, or has a `..` segment.
pub fn normalize_bundle_path(source: &str) -> Result<String> {
    let path = match source.strip_prefix(REFERENCE_PREFIX) {
        Some(reference) => format!("oci/{reference}.wasm"),
        None => source.into(),
    };
    let mut segments = Vec::new();
    for component in Path::new(&path).components() {
        match component {
            Component::Normal(segment) => segments.push(segment.to_string_lossy()),
            Component::CurDir => {}
            _ => bail!("`{source}` is not a relative path inside the bundle's directory"),
        }
    }
    ensure!(!segments.is_empty(), "a file of the bundle has no name");
    Ok(segments.join("/"))
}
