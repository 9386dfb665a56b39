//! The loaded policies of one version of a configuration. `evaluation.rs` runs them.

use std::sync::Arc;

use varco_contract::{Event, Layer};

use super::explanation::Explanation;
use super::name_registry::NameRegistry;
use super::options::{EvaluationMode, EvaluationOptions};
use super::policy::{Policy, PolicyImplementation, PolicyInfo};
use super::report::Report;
use super::trace::Trace;
use crate::box_future::BoxFuture;
use crate::capabilities::{self, CapabilityContext, ContextOptions, Grant, Services};
use crate::config::{
    BundleInfo, ConfigDocument, ConversationsConfig, LoadError, ModelConfig, PseudonymsConfig,
    RuntimeTables, list_top_level_keys,
};
use crate::store::{Key, Store, derive_key};

/// One loaded and validated version of a configuration. It is immutable.
#[derive(Clone)]
pub struct PolicySet {
    pub(crate) policies: Vec<Policy>,
    /// The SHA-256 of the configuration and of all its policy files, in hex.
    pub digest: String,
    /// The bundle whose policies follow those of `varco.toml`.
    pub bundle: Option<BundleInfo>,
    /// The index after the policies of `varco.toml`, if one of them is `required`. The bundle's
    /// policies, which start there, cannot change the labels that a required policy may read.
    pub(crate) first_restricted_index: Option<usize>,
    /// The `[[model]]` tables, in failover order.
    pub models: Vec<ModelConfig>,
    /// The `name` of `[agent]`, which is the default for callers that specify no agent.
    pub default_agent: Option<String>,
    /// The `[pseudonyms]` table.
    pub pseudonyms: PseudonymsConfig,
    /// The default language, for callers that specify none.
    pub language: Option<String>,
    /// The `[conversations]` table.
    pub conversations: ConversationsConfig,
    pub(crate) services: Arc<Services>,
    pub(crate) document: Arc<ConfigDocument>,
    pub(crate) name_registry: NameRegistry,
    /// Whether the store has an older revision of `name_registry`.
    pub(crate) has_unsaved_names: bool,
}

impl PolicySet {
    /// The `varco.toml` that this set was loaded from, for crates that own other tables in it.
    pub fn config_document(&self) -> &ConfigDocument {
        &self.document
    }

    /// Returns a set with the same compiled policies, whose counters and memory are in `store`.
    #[doc(hidden)]
    pub fn clone_with_store(&self, store: Store) -> Self {
        let services = Services { store, ..Services::clone(&self.services) };
        Self { services: Arc::new(services), ..self.clone() }
    }

    /// Returns a digest of the inputs of this set's verdicts: the runtime's tables, the policies'
    /// code and the local models. Comments and other crates' tables do not affect it.
    ///
    /// # Errors
    ///
    /// Returns an error if one of the tables has an infinite number or NaN.
    #[doc(hidden)]
    pub fn compute_behavior_digest(&self) -> Result<Key, LoadError> {
        let tables = self.document.convert_to_json(list_top_level_keys::<RuntimeTables>())?;
        let revisions: Vec<_> = self.policies.iter().map(|policy| &policy.revision).collect();
        let bundle_text = self.document.bundle_document().map(ConfigDocument::text);
        Ok(derive_key((tables, revisions, bundle_text)))
    }

    /// Returns a digest, in hex, that is equal on nodes with the same policies. It covers the
    /// `[[policy]]` and `[pseudonyms]` tables, the `.wasm` files, and the agents that each policy
    /// skips. Unlike `digest`, it ignores comments, other tables and Varco's version.
    ///
    /// With a bundle it is the digest of the bundle's manifest, so a node may add its own policies.
    pub fn compute_policy_digest(&self) -> String {
        if let Some(bundle) = &self.bundle {
            return bundle.digest.trim_start_matches("sha256:").into();
        }
        // The load has converted these tables, so this cannot fail.
        let tables = self.document.convert_to_json(&["policy", "pseudonyms"]).ok();
        let mut policies = Vec::new();
        for policy in &self.policies {
            let file_digest = policy.info.sha256.as_ref().filter(|_| !policy.is_stock);
            policies.push((file_digest, &policy.exempt_agents));
        }
        hex::encode(derive_key((tables, policies)))
    }

    /// The policies, in evaluation order.
    pub fn policies(&self) -> impl Iterator<Item = &PolicyInfo> {
        self.policies.iter().map(|policy| &policy.info)
    }

    /// Splits the policies into those that apply to `agent`, and those that its `policies` list
    /// omits. Both are in evaluation order.
    pub fn partition_policies(&self, agent: Option<&str>) -> (Vec<&PolicyInfo>, Vec<&PolicyInfo>) {
        let mut applied = Vec::new();
        let mut skipped = Vec::new();
        for policy in &self.policies {
            if policy.exempt_agents.iter().any(|name| name.as_deref() == agent) {
                skipped.push(&policy.info);
            } else {
                applied.push(&policy.info);
            }
        }
        (applied, skipped)
    }

    /// The names of the models that the policies query.
    pub fn classifier_names(&self) -> impl Iterator<Item = &str> {
        self.services.classifiers.values().map(|classifier| classifier.name.as_str())
    }

    /// Whether any policy creates pseudonyms.
    pub fn uses_pseudonyms(&self) -> bool {
        self.policies.iter().any(Policy::creates_pseudonyms)
    }

    /// Whether any policy imports `capability`, which is a name from `grants`.
    pub fn uses_capability(&self, capability: &str) -> bool {
        self.policies().any(|policy| policy.capabilities.contains(&capability))
    }

    /// Whether the configuration or the program has a source for the fact `name`.
    pub fn has_fact(&self, name: &str) -> bool {
        self.services.facts.contains_key(name)
    }

    /// Whether any policy sets `beside_model`.
    pub fn runs_beside_model(&self) -> bool {
        self.policies.iter().any(|policy| policy.beside_model)
    }

    /// Whether any policy checks `event` in `mode`.
    #[doc(hidden)]
    pub fn has_policy_for_event(&self, event: &Event, mode: EvaluationMode) -> bool {
        let mut policies = self.policies.iter();
        policies
            .any(|policy| policy.applies_to_event(event) && policy.runs_in_mode(mode, event.layer))
    }

    /// Records that the tool `call` has ended. If it `failed`, refunds its counter reservations.
    #[doc(hidden)]
    pub fn settle_tool_call<'a>(&'a self, call: &'a Event, failed: bool) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            if self.policies.iter().any(|policy| policy.grants.contains(&Grant::Counters))
                && let Err(error) =
                    capabilities::settle_tool_call(&self.services.store, call, failed).await
            {
                tracing::warn!(
                    "cannot settle a tool call, so its counters are not refunded: {error}"
                );
            }
        })
    }

    /// Returns one explanation for each policy that applies to `event`. `trace` must come from an
    /// evaluation with `records_timing` and `records_edits`.
    #[doc(hidden)]
    pub fn explain(&self, event: &Event, report: &Report, trace: &Trace) -> Vec<Explanation> {
        let mut explanations = Vec::new();
        for (policy_index, policy) in self.policies.iter().enumerate() {
            if !policy.applies_to_event(event) {
                continue;
            }
            let name = &policy.info.name;
            let reason =
                match report.errors.iter().find(|error| error.policy.as_ref() == Some(name)) {
                    Some(error) => Some(error.failure.to_string()),
                    None => report.find_reason(name),
                };
            explanations.push(Explanation::new(&policy.info, policy_index, reason, trace));
        }
        explanations
    }

    /// Starts loading the policies of `layer` on other threads. Otherwise the first check loads them
    /// one after another.
    #[doc(hidden)]
    pub fn preload_layer(&self, layer: Layer) {
        for policy in self.policies.iter().filter(|policy| policy.info.layers.contains(&layer)) {
            if let PolicyImplementation::Wasm(sandboxed) = &policy.implementation {
                let sandboxed = sandboxed.clone();
                let runtime = tokio::runtime::Handle::current();
                tokio::task::spawn_blocking(move || runtime.block_on(sandboxed.preload_program()));
            }
        }
    }

    pub(super) fn create_context(&self, options: &EvaluationOptions) -> Arc<CapabilityContext> {
        let context_options = ContextOptions {
            model_client: options.model_client.clone(),
            interaction_memories: options.memories.clone(),
            follows_history: options.follows_history,
            is_read_only: options.mode == EvaluationMode::Preview,
        };
        Arc::new(CapabilityContext::new(self.services.clone(), context_options))
    }
}
