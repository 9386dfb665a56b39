//! The policies, facts and models that the embedding program provides.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use futures_lite::future::Boxed;
use varco_contract::{Event, Layer, Verdict};

use super::local_models::LocalModelProvider;
use super::registry::PolicyRegistry;
use crate::capabilities::{Classifier, FactSource, MockCapabilities};
use crate::chain::PolicyClosure;
use crate::config::{FactConfig, ModelConfig, format_suggestion};
use crate::digest::Digest;
use crate::sandbox::PolicyFile;

/// The policies, facts and models that a configuration can reference by name. Clones share them.
#[derive(Clone, Default)]
pub struct Catalog {
    policies: Vec<(Arc<str>, CatalogEntry)>,
    /// The fact sources that the program implements.
    pub facts: HashMap<String, FactSource>,
    /// The models that the program implements. The first is the default.
    pub classifiers: Vec<Classifier>,
    /// Creates a source from a `[facts.NAME]` table and the base directory of its relative paths.
    pub connect_fact: Option<fn(&FactConfig, &Path) -> Result<FactSource>>,
    /// Creates a classifier from a `[[model]]` table.
    pub connect_model: Option<fn(&ModelConfig) -> Result<Classifier>>,
    /// Loads the local models that policies open.
    pub local_models: Option<Arc<dyn LocalModelProvider>>,
    /// Pulls the policies that have an `oci://` reference.
    pub registry: Option<Arc<dyn PolicyRegistry>>,
    /// Scripted capabilities, for a policy's test cases.
    pub mock_capabilities: Option<MockCapabilities>,
}

#[derive(Clone)]
pub(super) enum CatalogEntry {
    Stock(Arc<StockPolicy>),
    Closure(Vec<Layer>, PolicyClosure),
}

pub(super) struct StockPolicy {
    name: Arc<str>,
    bytes: &'static [u8],
    sha256: Digest,
    /// Parsed on first use.
    file: OnceLock<Result<Arc<PolicyFile>>>,
}

impl StockPolicy {
    pub fn get_file(&self) -> Result<&Arc<PolicyFile>> {
        let parse = || PolicyFile::parse_stock(&self.name, self.bytes, self.sha256).map(Arc::new);
        self.file.get_or_init(parse).as_ref().map_err(|error| anyhow!("{error:#}"))
    }
}

impl Catalog {
    /// Adds a component that ships with the program. It is granted every capability that it
    /// imports. `sha256` is the digest of `bytes`, computed at build time so that no start does it.
    pub fn add_stock(&mut self, name: &str, bytes: &'static [u8], sha256: Digest) {
        let policy = StockPolicy { name: name.into(), bytes, sha256, file: OnceLock::new() };
        self.policies.push((name.into(), CatalogEntry::Stock(Arc::new(policy))));
    }

    /// Adds a native policy that runs at `layers`. It replaces any earlier policy named `name`.
    pub fn add_closure(
        &mut self,
        name: &str,
        layers: Vec<Layer>,
        closure: impl Fn(Arc<Event>) -> Boxed<Result<Verdict>> + Send + Sync + 'static,
    ) {
        self.policies.retain(|(existing_name, _)| **existing_name != *name);
        self.policies.push((name.into(), CatalogEntry::Closure(layers, Arc::new(closure))));
    }

    pub(super) fn find_policy(&self, name: &str) -> Option<&CatalogEntry> {
        self.policies.iter().find(|(entry_name, _)| **entry_name == *name).map(|(_, entry)| entry)
    }

    pub(super) fn list_closure_names(&self) -> impl Iterator<Item = &str> {
        let closures =
            self.policies.iter().filter(|(_, entry)| matches!(entry, CatalogEntry::Closure(..)));
        closures.map(|(name, _)| &**name)
    }

    pub(super) fn create_unknown_policy_error(&self, unknown_name: &str) -> anyhow::Error {
        if self.policies.is_empty() {
            return anyhow!(
                "there is no such policy; use a path ending in .wasm, or enable the `stock` \
                 feature of the varco crate"
            );
        }
        let names: Vec<_> = self.policies.iter().map(|(name, _)| &**name).collect();
        let choices = names.join("`, `");
        let suggestion = format_suggestion(unknown_name, names);
        anyhow!("there is no such policy; use `{choices}`, or a path ending in .wasm{suggestion}")
    }
}
