//! Builds one policy from its `[[policy]]` table.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use varco_contract::Layer;

use super::catalog::{Catalog, CatalogEntry};
use super::connections::connect_classifier;
use super::registry::{PolicyArtifact, PullError};
use crate::capabilities::{Classifier, Grant, ModelOpener};
use crate::chain::{Policy, PolicyImplementation, PolicyInfo, allocate_name, has_anchored_regex};
use crate::config::{
    PolicyConfig, REFERENCE_PREFIX, RuntimeTables, SIGNATURE_SUFFIX, SourceReader, Trust,
};
use crate::digest::compute_digest;
use crate::sandbox::{Engine, PolicyFile, SandboxedPolicy};

pub struct PolicyLoader<'a> {
    pub engine: &'a Engine,
    pub catalog: &'a Catalog,
    pub tables: &'a RuntimeTables,
    pub reader: &'a mut SourceReader,
    pub used_names: HashSet<Arc<str>>,
    /// The models that the policies loaded so far have declared.
    pub classifiers: HashMap<Option<String>, Classifier>,
    pub open_model: ModelOpener,
}

impl PolicyLoader<'_> {
    pub fn load_policy(&mut self, entry: &PolicyConfig) -> Result<Policy> {
        let source = entry.source.get_ref();
        let policy = match self.catalog.find_policy(source) {
            Some(CatalogEntry::Stock(stock)) => {
                Policy { is_stock: true, ..self.load_component(entry, stock.get_file()?)? }
            }
            Some(CatalogEntry::Closure(layers, closure)) => {
                ensure!(!entry.has_sandbox_keys(), "a closure takes no settings, grants or limits");
                let info = self.create_info(entry, source, layers, layers)?;
                create_policy(entry, info, PolicyImplementation::Closure(closure.clone()))?
            }
            None if source.starts_with(REFERENCE_PREFIX) => {
                let (bytes, signer) = pull_policy(self.catalog, self.tables.trust.as_ref(), entry)?;
                self.load_external_policy(entry, bytes, signer)?
            }
            None if is_wasm_path(source) => {
                let bytes = self.reader.read_policy_file(source)?;
                let signer = self.verify_signature(source, &bytes)?;
                self.load_external_policy(entry, bytes, signer)?
            }
            None => return Err(self.catalog.create_unknown_policy_error(source)),
        };
        Ok(policy)
    }

    /// Loads a component that is not built in, and whose signature the caller has verified.
    pub fn load_external_policy(
        &mut self,
        entry: &PolicyConfig,
        bytes: Vec<u8>,
        signer: Option<String>,
    ) -> Result<Policy> {
        let file = PolicyFile::parse(entry.source.get_ref(), bytes.into())?;
        let missing = file.required_grants.iter().filter(|grant| !entry.grants.contains(grant));
        let missing: Vec<_> = missing.map(|grant| grant.name()).collect();
        ensure!(
            missing.is_empty(),
            "the policy imports `{}`, which it was not granted; add grants = {missing:?}",
            missing.join("` and `")
        );
        let mut policy = self.load_component(entry, &Arc::new(file))?;
        policy.info.signer = signer;
        Ok(policy)
    }

    /// Returns the public key that signed `bytes`, or `None` if there is no `[trust]` table.
    fn verify_signature(&mut self, path: &str, bytes: &[u8]) -> Result<Option<String>> {
        let Some(trust) = &self.tables.trust else { return Ok(None) };
        let signature = self
            .reader
            .read_policy_file(&format!("{path}{SIGNATURE_SUFFIX}"))
            .context("[trust] requires a signature, from `varco policy sign`")?;
        Ok(Some(trust.verify_signature(bytes, &signature)?.into()))
    }

    fn load_component(&mut self, entry: &PolicyConfig, file: &Arc<PolicyFile>) -> Result<Policy> {
        validate_pin(entry, file)?;
        let settings = entry.convert_settings_to_json()?.to_string();
        let mut sandboxed = SandboxedPolicy::load(
            self.engine,
            file,
            &settings,
            entry.get_limits(),
            &self.open_model,
        )?;
        if let Some(mock) = &self.catalog.mock_capabilities {
            sandboxed.ignores_triggers = mock.ignores_triggers;
        }
        let manifest = sandboxed.manifest();
        for name in &manifest.models {
            let classifier = connect_classifier(self.catalog, self.tables, name.as_deref())?;
            self.classifiers.insert(name.clone(), classifier);
        }
        let mut grants = file.required_grants.clone();
        // A policy that opened no model cannot run inference.
        grants.retain(|grant| *grant != Grant::Inference || !sandboxed.local_models().is_empty());
        let info = PolicyInfo {
            version: Some(manifest.version.clone()),
            summary: Some(manifest.summary.clone()),
            settings_schema: Some(manifest.settings_schema.clone()),
            sha256: Some(hex::encode(file.sha256)),
            capabilities: grants.iter().map(|grant| grant.name()).collect(),
            ..self.create_info(entry, &manifest.name, &manifest.layers, &manifest.default_layers)?
        };
        let mut policy = create_policy(entry, info, PolicyImplementation::Wasm(sandboxed.into()))?;
        policy.grants = grants;
        Ok(policy)
    }

    fn create_info(
        &mut self,
        entry: &PolicyConfig,
        declared_name: &str,
        supported_layers: &[Layer],
        default_layers: &[Layer],
    ) -> Result<PolicyInfo> {
        let layers = resolve_layers(entry, supported_layers, default_layers)?;
        ensure!(!layers.is_empty(), "the policy has no layers, so it would never run");
        let name = match &entry.name {
            Some(name) => name.get_ref().as_str().into(),
            None => allocate_name(declared_name, &mut self.used_names),
        };
        Ok(PolicyInfo {
            name,
            layers,
            mode: entry.mode,
            required: entry.required,
            version: None,
            summary: None,
            settings_schema: None,
            sha256: None,
            signer: None,
            capabilities: Vec::new(),
        })
    }
}

/// Returns the component at the `oci://` reference of `entry`, and the key of `trust` that signed it.
pub fn pull_policy(
    catalog: &Catalog,
    trust: Option<&Trust>,
    entry: &PolicyConfig,
) -> Result<(Vec<u8>, Option<String>)> {
    let Some(registry) = &catalog.registry else {
        bail!("this program has no registry client; see `GuardBuilder::registry`");
    };
    let reference = entry.source.get_ref();
    let find_signer =
        |artifact: &PolicyArtifact| trust.map(|trust| artifact.verify_signature(trust)).transpose();
    let verify = |artifact: &PolicyArtifact| {
        find_signer(artifact)?;
        validate_pin(entry, &PolicyFile::parse(reference, artifact.wasm.clone().into())?)
    };
    let artifact = registry.pull_policy(reference, &verify).context(PullError)?;
    let signer = find_signer(&artifact)?.map(String::from);
    Ok((artifact.wasm, signer))
}

fn validate_pin(entry: &PolicyConfig, file: &PolicyFile) -> Result<()> {
    ensure!(
        entry.sha256.is_none_or(|pinned| pinned.0 == file.sha256),
        "the file's `sha256` is {}, which does not match the pinned digest",
        hex::encode(file.sha256)
    );
    Ok(())
}

pub fn is_wasm_path(source: &str) -> bool {
    source.to_ascii_lowercase().ends_with(".wasm")
}

fn resolve_layers(
    entry: &PolicyConfig,
    supported_layers: &[Layer],
    default_layers: &[Layer],
) -> Result<Vec<Layer>> {
    let Some(layer_names) = &entry.layers else { return Ok(default_layers.to_vec()) };
    let mut layers = Vec::new();
    for layer_name in layer_names {
        let previous_count = layers.len();
        layers.extend(layer_name.layers().iter().filter(|layer| supported_layers.contains(layer)));
        ensure!(
            layers.len() > previous_count,
            "the policy does not support the {} layer, only {}",
            layer_name.name(),
            supported_layers.iter().map(|layer| layer.name()).collect::<Vec<_>>().join(", ")
        );
    }
    Ok(layers)
}

fn create_policy(
    entry: &PolicyConfig,
    info: PolicyInfo,
    implementation: PolicyImplementation,
) -> Result<Policy> {
    for (key, value) in
        [("scan_system", entry.scan_system), ("scan_embeddings", entry.scan_embeddings)]
    {
        ensure!(
            value != Some(true) || info.layers.contains(&Layer::Input),
            "`{key}` is true, but the policy does not run at the input layer"
        );
    }
    let may_run_beside_model = matches!(
        &implementation,
        PolicyImplementation::Wasm(sandboxed) if sandboxed.manifest().may_run_beside_model
    );
    ensure!(
        may_run_beside_model || !entry.beside_model,
        "`beside_model` is set, but the policy cannot run beside the model, because it may edit a \
         message or withhold data from the provider"
    );
    let file_digest = info.sha256.as_deref().unwrap_or_default();
    let settings = entry.convert_settings_to_json()?.to_string();
    let mut revision_parts = vec![file_digest.as_bytes(), settings.as_bytes()];
    revision_parts.extend(implementation.iter_model_fingerprints());
    let revision = hex::encode(compute_digest(&revision_parts));
    let kind = match &implementation {
        PolicyImplementation::Wasm(sandboxed) => &sandboxed.manifest().name,
        PolicyImplementation::Closure(_) => entry.source.get_ref(),
    };
    Ok(Policy {
        kind: kind.as_str().into(),
        is_stock: false,
        has_anchored_regex: kind.as_str() == "patterns"
            && has_anchored_regex(&entry.convert_settings_to_json()?),
        fingerprint: entry.name.is_none().then(|| entry.compute_fingerprint()).transpose()?,
        info,
        implementation,
        grants: Vec::new(),
        on_error: entry.on_error,
        message: entry.message.clone(),
        revision,
        beside_model: entry.beside_model,
        scan_system: entry.scan_system,
        scan_embeddings: entry.scan_embeddings,
        exempt_agents: Vec::new(),
        handoff_agents: Vec::new(),
    })
}
