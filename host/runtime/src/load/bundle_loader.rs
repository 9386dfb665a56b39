//! Adds a bundle's policies to those of the node's own file.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use super::entries::{collect_explicit_names, locate_policy_error};
use super::policy_loader::{PolicyLoader, is_wasm_path};
use crate::capabilities::Grant;
use crate::chain::Policy;
use crate::config::{
    BUNDLE_CONFIG_FILE, Bundle, ConfigDocument, LoadError, PolicyConfig, REFERENCE_PREFIX,
    RuntimeTables, Source, SourceReader, Trust, list_top_level_keys,
};
use crate::digest::compute_digest;
use crate::limits::{MAX_CONFIG_BYTES, MAX_WASM_BYTES};

/// All the top-level keys that a bundle may set.
#[derive(Default, Deserialize)]
#[serde(default)]
struct BundleTables {
    policy: Vec<PolicyConfig>,
    cases: Vec<String>,
}

/// A file that a bundle's configuration names.
pub struct BundleInput {
    /// A path, or an `oci://` reference.
    pub source: String,
    /// Whether its `[[policy]]` table pins it with `sha256`.
    pub has_sha256: bool,
}

/// The parts of a node's `varco.toml` that are needed to pull and save a bundle.
pub struct NodeSettings {
    /// The keys that may sign a bundle.
    pub trust: Trust,
    /// The time between two requests for the bundle's tag.
    pub poll_interval: Duration,
    /// The directory of saved bundles.
    pub directory: PathBuf,
    /// Changes with the text of `varco.toml`.
    pub config_digest: String,
}

impl NodeSettings {
    /// Reads `source`, and loads no policy. Blocks the thread.
    ///
    /// # Errors
    ///
    /// Returns an error if `source` is unreadable or invalid, or has no `[trust]` table.
    pub fn read(source: Source) -> Result<Self, LoadError> {
        let document = ConfigDocument::read(&mut SourceReader::new(source))?;
        let tables: RuntimeTables = document.deserialize()?;
        Ok(Self {
            trust: get_trust(&document, &tables)?.clone(),
            poll_interval: tables.bundle.poll_interval.0.unsigned_abs(),
            directory: document.directory().unwrap_or("".as_ref()).join(tables.bundle.directory),
            config_digest: hex::encode(compute_digest(&[document.text().as_bytes()])),
        })
    }
}

/// Lists the files that the bundle configuration `bytes` names. `name` appears in errors.
///
/// # Errors
///
/// Returns an error if `bytes` is not a valid configuration of a bundle.
pub fn list_bundle_inputs(name: &str, bytes: &[u8]) -> Result<Vec<BundleInput>, LoadError> {
    let tables: BundleTables = parse_document(name, bytes)?.deserialize()?;
    let mut inputs = Vec::new();
    for entry in tables.policy {
        let source = entry.source.into_inner();
        if is_external_source(&source) {
            inputs.push(BundleInput { source, has_sha256: entry.sha256.is_some() });
        }
    }
    inputs.extend(tables.cases.into_iter().map(|source| BundleInput { source, has_sha256: false }));
    Ok(inputs)
}

pub fn parse_bundle_document(bundle: &Bundle) -> Result<ConfigDocument, LoadError> {
    let name = &bundle.info.reference;
    let bytes = bundle.get_file(BUNDLE_CONFIG_FILE, MAX_CONFIG_BYTES);
    parse_document(name, bytes.map_err(|error| LoadError::from_cause(name, error))?)
}

fn parse_document(name: &str, bytes: &[u8]) -> Result<ConfigDocument, LoadError> {
    let text = String::from_utf8(bytes.into())
        .map_err(|_| LoadError::from_cause(name, "the file is not UTF-8 text; save it as UTF-8"))?;
    let document = ConfigDocument::parse(name.into(), None, text)?;
    document.reject_unknown_keys(list_top_level_keys::<BundleTables>()).map_err(|mut error| {
        error.message.insert_str(0, "a bundle sets policies only: ");
        error
    })?;
    if document.deserialize::<BundleTables>()?.policy.is_empty() {
        return Err(document.create_error("the bundle has no policies; add a [[policy]] table"));
    }
    Ok(document)
}

fn get_trust<'a>(
    document: &ConfigDocument,
    tables: &'a RuntimeTables,
) -> Result<&'a Trust, LoadError> {
    tables.trust.as_ref().ok_or_else(|| {
        document.create_error(
            "a bundle must be signed, and there is no [trust] table; see `varco policy keygen`",
        )
    })
}

fn is_external_source(source: &str) -> bool {
    source.starts_with(REFERENCE_PREFIX) || is_wasm_path(source)
}

/// Loads the policies of the source's bundle, if it has one. `loader` must have loaded
/// `node_policies`, so that the bundle cannot take their names.
pub fn load_bundle_policies(
    loader: &mut PolicyLoader,
    node_document: &ConfigDocument,
    node_policies: &[Policy],
) -> Result<Vec<Policy>, LoadError> {
    let bundle = loader.reader.source.bundle.clone();
    let Some((bundle, document)) = bundle.zip(node_document.bundle_document()) else {
        return Ok(Vec::new());
    };
    let signer = get_trust(node_document, loader.tables)?
        .verify_signature(&bundle.signed_bytes, bundle.signature.as_bytes())
        .map_err(|error| {
            document.create_error(error.context("the bundle's signature is invalid"))
        })?;
    let tables: BundleTables = document.deserialize()?;
    collect_explicit_names(document, &tables.policy)?;
    for name in tables.policy.iter().filter_map(|entry| entry.name.as_ref()) {
        if !loader.used_names.insert(name.get_ref().as_str().into()) {
            let message = format!("the node's own file has a policy named `{name}`");
            return Err(document.create_error_at(name.span(), message));
        }
    }
    let mut policies = Vec::new();
    for entry in &tables.policy {
        let policy = load_entry(loader, &bundle, signer, entry)
            .and_then(|policy| reject_pseudonym_bypass(&policy, node_policies).map(|()| policy));
        policies.push(policy.map_err(|error| locate_policy_error(document, entry, &error))?);
    }
    Ok(policies)
}

fn load_entry(
    loader: &mut PolicyLoader,
    bundle: &Bundle,
    signer: &str,
    entry: &PolicyConfig,
) -> Result<Policy> {
    let limits = &loader.tables.bundle;
    limits.validate_entry(entry)?;
    let source = entry.source.get_ref();
    let policy = if is_external_source(source) {
        let bytes = bundle.get_file(source, MAX_WASM_BYTES)?.to_vec();
        loader.load_external_policy(entry, bytes, Some(signer.into()))?
    } else {
        loader.load_policy(entry)?
    };
    ensure!(policy.as_sandboxed().is_some(), "a bundle cannot use a closure of the program");
    // A stock policy has no `grants`. Of its capabilities, only this one spends the node's budget.
    if policy.grants.contains(&Grant::Model) {
        limits.validate_grant(Grant::Model)?;
    }
    Ok(policy)
}

fn reject_pseudonym_bypass(policy: &Policy, node_policies: &[Policy]) -> Result<()> {
    let mut required_policies = node_policies.iter().filter(|policy| policy.info.required);
    if policy.creates_pseudonyms()
        && let Some(required) =
            required_policies.find(|policy| policy.can_be_bypassed_by_pseudonyms())
    {
        bail!(
            "the node's required policy `{}` could not redact this policy's pseudonyms in a reply; \
             run that one at `input` and `tool.result` too, or move this one to the node's file",
            required.info.name
        );
    }
    Ok(())
}
