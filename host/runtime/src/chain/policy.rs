//! One entry of the chain, and the rules for which events it checks.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_lite::FutureExt;
use futures_lite::future::Boxed;
use schemars::JsonSchema;
use serde::Serialize;
use tracing::Instrument;
use tracing::field::{Empty, debug};
use varco_contract::{Event, Layer, Message, Outcome, Streaming, Verdict};

use super::options::{EvaluationMode, EvaluationOptions, SystemScan};
use crate::capabilities::{CapabilityContext, Grant};
use crate::config::{Mode, OnError, PolicyFingerprint};
use crate::failure::{Failure, FailureKind};
use crate::sandbox::{CacheMode, DecodeCache, SandboxedPolicy};

/// The size up to which the verdicts on scanned JSON are cached outside a history.
const MAX_METADATA_BYTES: usize = 1024;

/// The metadata of a loaded policy.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PolicyInfo {
    /// The name in decisions, which is unique in the set.
    pub name: Arc<str>,
    /// The layers that the policy runs at.
    pub layers: Vec<Layer>,
    /// Whether the policy's verdicts are enforced.
    pub mode: Mode,
    /// Whether the policy applies to every agent, whatever its `policies` list.
    pub required: bool,
    /// The version that the policy declares. This and the later fields are empty for a closure.
    pub version: Option<String>,
    /// The summary that the policy declares.
    pub summary: Option<String>,
    /// The JSON Schema of the policy's settings.
    pub settings_schema: Option<String>,
    /// The SHA-256 of the policy file, in hex.
    pub sha256: Option<String>,
    /// The trusted public key that signed the policy file.
    pub signer: Option<String>,
    /// The imported capabilities that need a grant.
    pub capabilities: Vec<&'static str>,
}

pub type PolicyClosure = Arc<dyn Fn(Arc<Event>) -> Boxed<anyhow::Result<Verdict>> + Send + Sync>;

#[derive(Clone)]
pub enum PolicyImplementation {
    Wasm(Arc<SandboxedPolicy>),
    Closure(PolicyClosure),
}

impl PolicyImplementation {
    /// Iterates over the fingerprints of the local models that the policy opened.
    pub fn iter_model_fingerprints(&self) -> impl Iterator<Item = &[u8]> {
        let models = match self {
            Self::Wasm(sandboxed) => sandboxed.local_models(),
            Self::Closure(_) => &[],
        };
        models.iter().map(|opened| opened.model.fingerprint().as_bytes())
    }
}

#[derive(Clone)]
pub struct Policy {
    pub info: PolicyInfo,
    pub implementation: PolicyImplementation,
    /// The name that the component declares, or the closure's name.
    pub kind: Arc<str>,
    pub is_stock: bool,
    /// Whether this is a `patterns` policy with an anchor in one of its `regexes`.
    pub has_anchored_regex: bool,
    /// Identifies a policy that has no `name` across versions. `None` if it has one.
    pub fingerprint: Option<PolicyFingerprint>,
    /// The capabilities that the policy imports. `Inference` is listed only if it opened a model.
    pub grants: Vec<Grant>,
    pub on_error: OnError,
    pub message: Message,
    /// A digest of the policy's code, settings and local models.
    pub revision: String,
    /// Whether the model may receive a message before this policy has checked it.
    pub beside_model: bool,
    /// If set, overrides the default of [`EvaluationMode::SystemMessage`].
    pub scan_system: Option<bool>,
    /// If set, overrides the default of [`EvaluationMode::EmbeddingInput`].
    pub scan_embeddings: Option<bool>,
    /// The agents whose `policies` list omits this policy.
    pub exempt_agents: Vec<Option<String>>,
    /// The agents whose tool results it checks even if they are exempt, because a handoff can
    /// expose those results to an agent that is not.
    pub handoff_agents: Vec<Option<String>>,
}

impl Policy {
    pub fn applies_to_event(&self, event: &Event) -> bool {
        let agent = &event.caller.agent;
        self.info.layers.contains(&event.layer)
            && (!self.exempt_agents.contains(agent)
                || (event.layer == Layer::ToolResult && self.handoff_agents.contains(agent)))
    }

    pub fn runs_in_mode(&self, mode: EvaluationMode, layer: Layer) -> bool {
        match mode {
            EvaluationMode::Live | EvaluationMode::Preview => true,
            EvaluationMode::HistoryReview => !self.grants.contains(&Grant::Counters),
            EvaluationMode::ContentScan | EvaluationMode::MemoryUpdate => {
                self.is_content_scanner(layer)
            }
            EvaluationMode::SystemMessage(scan) => self.scan_system.unwrap_or_else(|| match scan {
                SystemScan::Disabled => false,
                SystemScan::Redactors => self.is_redactor(),
                SystemScan::ContentScanners => self.is_redactor() || self.is_content_scanner(layer),
            }),
            EvaluationMode::EmbeddingInput => {
                self.scan_embeddings.unwrap_or_else(|| self.protects_data())
            }
            EvaluationMode::ToolDefinition => {
                !self.grants.iter().any(|grant| matches!(grant, Grant::Counters | Grant::Facts))
                    && !self.get_supported_layers().contains(&Layer::Perimeter)
            }
        }
    }

    /// Whether the policy declares that it replaces values, with markers or with pseudonyms.
    fn is_redactor(&self) -> bool {
        let Some(manifest) = self.as_sandboxed().map(SandboxedPolicy::manifest) else {
            return false;
        };
        let streaming = manifest.streaming.as_ref();
        manifest.pseudonymizes
            || streaming.is_some_and(|streaming| !streaming.replacements.is_empty())
    }

    /// Whether the policy may redact a value in a reply that it has not read in the model's input.
    /// No policy redacts a restored pseudonym, so a pseudonym of that value would bypass this one.
    pub fn can_be_bypassed_by_pseudonyms(&self) -> bool {
        let layers = &self.info.layers;
        layers.contains(&Layer::Output)
            && !(layers.contains(&Layer::Input) && layers.contains(&Layer::ToolResult))
            && (self.is_redactor() || self.get_streaming().is_none())
    }

    /// Whether the policy may exist to keep data from the provider. That excludes one that may run
    /// beside the model, and one that limits requests, by counters or at the perimeter.
    fn protects_data(&self) -> bool {
        !self.as_sandboxed().is_some_and(|sandboxed| sandboxed.manifest().may_run_beside_model)
            && !self.grants.contains(&Grant::Counters)
            && !self.get_supported_layers().contains(&Layer::Perimeter)
    }

    fn get_supported_layers(&self) -> &[Layer] {
        match self.as_sandboxed() {
            Some(sandboxed) => &sandboxed.manifest().layers,
            None => &self.info.layers,
        }
    }

    /// Whether the policy inspects content, as opposed to authorizing a request. The WIT has no
    /// such declaration, so a policy is classified as an authorizer if any of these holds:
    ///
    /// - It imports counters, facts or a model, so its verdict depends on more than the content.
    /// - It supports `Layer::Perimeter`, where an event has no content.
    /// - `layer` is not `Layer::Input`, and it does not support `Layer::Output`, so it is specific
    ///   to tool calls or to the user's messages.
    /// - It is the stock `topic` policy, for which any text other than a request is off topic.
    fn is_content_scanner(&self, layer: Layer) -> bool {
        let supported_layers = self.get_supported_layers();
        self.grants.iter().all(|grant| matches!(grant, Grant::Memory | Grant::Inference))
            && !self.is_stock_kind("topic")
            && !supported_layers.contains(&Layer::Perimeter)
            && (layer == Layer::Input || supported_layers.contains(&Layer::Output))
    }

    pub fn as_sandboxed(&self) -> Option<&SandboxedPolicy> {
        match &self.implementation {
            PolicyImplementation::Wasm(sandboxed) => Some(sandboxed),
            PolicyImplementation::Closure(_) => None,
        }
    }

    pub fn is_enforced(&self) -> bool {
        self.info.mode == Mode::Enforce
    }

    /// Whether the policy has counters or memory, which are keyed by its name.
    pub fn has_state(&self) -> bool {
        self.grants.iter().any(|grant| matches!(grant, Grant::Counters | Grant::Memory))
    }

    pub fn creates_pseudonyms(&self) -> bool {
        self.is_enforced()
            && self.as_sandboxed().is_some_and(|sandboxed| sandboxed.manifest().pseudonymizes)
    }

    /// Returns `None` for a policy with a grant other than `inference`, which cannot be run once
    /// for each window of a reply.
    pub fn get_streaming(&self) -> Option<&Streaming> {
        if self.grants.iter().any(|grant| *grant != Grant::Inference) {
            return None;
        }
        self.as_sandboxed()?.manifest().streaming.as_ref()
    }

    /// Whether a stream is buffered while one of this policy's patterns may match.
    pub fn buffers_streams(&self) -> bool {
        self.is_enforced()
            && self.get_streaming().is_some_and(|streaming| !streaming.reach.is_empty())
    }

    /// Whether this is the stock policy that is named `kind`.
    pub fn is_stock_kind(&self, kind: &str) -> bool {
        self.is_stock && &*self.kind == kind
    }

    fn select_cache_mode<'a>(
        &self,
        event: &Event,
        options: &'a EvaluationOptions,
    ) -> CacheMode<'a> {
        let is_cacheable =
            |grant: &Grant| matches!(grant, Grant::Model | Grant::Memory | Grant::Inference);
        // A protocol's metadata, such as an MCP server's name, recurs in every message.
        let is_metadata = options.mode == EvaluationMode::ContentScan
            && event.tool.is_some()
            && event.bytes <= MAX_METADATA_BYTES;
        if !(options.follows_history || is_metadata) || !self.grants.iter().all(is_cacheable) {
            return CacheMode::Disabled;
        }
        if !options.follows_history {
            return CacheMode::Stateless;
        }
        let memories = options.memories.as_ref();
        CacheMode::Enabled(memories.and_then(|memories| memories.get(&self.info.name)))
    }

    /// Returns the verdict, or `None` if no trigger fired. The tracing span omits reasons and
    /// details, because the policy writes those and may quote the event.
    pub async fn check_event(
        &self,
        event: &Arc<Event>,
        decode_cache: &DecodeCache,
        options: &EvaluationOptions,
        activate_context: impl FnMut() -> Arc<CapabilityContext>,
    ) -> Result<Option<Verdict>, Failure> {
        let span = tracing::info_span!(
            "policy",
            name = &*self.info.name,
            layer = event.layer.name(),
            shadow = !self.is_enforced(),
            skipped = Empty,
            outcome = Empty,
            error = Empty,
        );
        let result = match &self.implementation {
            PolicyImplementation::Wasm(sandboxed) => {
                sandboxed
                    .check_event(
                        event,
                        decode_cache,
                        self.select_cache_mode(event, options),
                        activate_context,
                    )
                    .instrument(span.clone())
                    .await
            }
            PolicyImplementation::Closure(closure) => {
                call_closure(closure, event).instrument(span.clone()).await.map(Some)
            }
        };
        match &result {
            Ok(verdict) => {
                let outcome = verdict.as_ref().map_or(Outcome::Allow, |verdict| verdict.outcome);
                span.record("skipped", verdict.is_none()).record("outcome", outcome.name())
            }
            Err(failure) => span.record("error", debug(failure.kind)),
        };
        result
    }
}

async fn call_closure(closure: &PolicyClosure, event: &Arc<Event>) -> Result<Verdict, Failure> {
    AssertUnwindSafe(async { closure(event.clone()).await })
        .catch_unwind()
        .await
        .map_err(|_| FailureKind::Trap.with_detail("the policy panicked"))?
        .map_err(|error| FailureKind::Reported.with_detail(format!("{error:#}")))
}
