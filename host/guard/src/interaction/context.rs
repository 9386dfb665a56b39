//! The state that the events of one interaction share, and the call to the policy chain.

use std::sync::{Arc, OnceLock};

use varco_contract::{Caller, Event, Facts, Labels, Layer, Outcome, head};
use varco_runtime::store::StoreError;
use varco_runtime::{EvaluationMode, EvaluationOptions, PolicyMemoryMap, Vault};

use super::audit_record_builder::{AuditRecordBuilder, capture_content};
use super::evaluated_event::EvaluatedEvent;
use super::observation::Observer;
use super::pseudonyms::PseudonymState;
use super::status_tracker::StatusTracker;
use crate::approvals::record::ResumableState;
use crate::audit::{DetectedValues, TruncatedContent};
use crate::budget::wallet::Wallet;
use crate::ids::generate_record_id;
use crate::loaded_config::LoadedConfig;
use crate::types::interaction_status::InteractionStatus;
use crate::types::record::Record;

const MAX_USER_MESSAGE_BYTES: usize = 1024;
const MAX_ERROR_BYTES: usize = 2048;

/// Returns the prefix of `message` that later events carry as their `user_message`.
pub(crate) fn truncate_user_message(message: &str) -> Arc<str> {
    head(message, MAX_USER_MESSAGE_BYTES).into()
}

/// Dropping the context submits its audit record.
pub(super) struct InteractionContext {
    pub config: Arc<LoadedConfig>,
    pub caller: Arc<Caller>,
    /// The caller before the first handoff, if there was one. Spend and the record belong to it.
    pub initial_caller: Option<Arc<Caller>>,
    pub labels: Labels,
    pub facts: Option<Arc<Facts>>,
    pub user_message: Option<Arc<str>>,
    /// The policy memory that is not stored under a conversation.
    pub memories: Option<Arc<PolicyMemoryMap>>,
    pub pseudonyms: PseudonymState,
    pub detected_values: DetectedValues,
    /// The size of the request, if it passed the perimeter layer.
    pub request_bytes: Option<usize>,
    /// Whether memory and the vault are derived from a client's history instead of the store.
    pub follows_history: bool,
    /// Whether the interaction has exactly one event, like a request to the check API.
    pub is_single_check: bool,
    pub status_tracker: StatusTracker,
    pub includes_explanations: bool,
    pub observer: Option<Observer>,
    pub record_builder: Option<Box<AuditRecordBuilder>>,
    /// The id of an interaction with no record, generated on first use.
    fallback_id: OnceLock<String>,
}

impl InteractionContext {
    pub fn new(config: Arc<LoadedConfig>, mut caller: Caller) -> Self {
        caller.agent = caller.agent.or_else(|| config.policy_set.default_agent.clone());
        caller.language = caller.language.or_else(|| config.policy_set.language.clone());
        Self {
            record_builder: AuditRecordBuilder::create_if_needed(&config),
            config,
            caller: Arc::new(caller),
            initial_caller: None,
            labels: Labels::new(),
            facts: None,
            user_message: None,
            memories: None,
            pseudonyms: PseudonymState::default(),
            detected_values: DetectedValues::default(),
            request_bytes: None,
            follows_history: false,
            is_single_check: false,
            status_tracker: StatusTracker::default(),
            includes_explanations: false,
            observer: None,
            fallback_id: OnceLock::new(),
        }
    }

    pub fn id(&self) -> &str {
        match &self.record_builder {
            Some(builder) => &builder.record.id,
            None => self.fallback_id.get_or_init(generate_record_id),
        }
    }

    pub fn is_recorded(&self) -> bool {
        self.record_builder.is_some() && self.config.services().audit.is_recording()
    }

    pub fn create_wallet(&self) -> Wallet {
        Wallet {
            service: self.config.services().budget.clone(),
            caller: self.initial_caller.as_ref().unwrap_or(&self.caller).clone(),
            call_log: self.record_builder.as_ref().map(|builder| builder.call_log.clone()),
        }
    }

    pub fn switch_agent(&mut self, agent: Option<&str>) {
        if self.caller.agent.as_deref() != agent {
            self.initial_caller.get_or_insert_with(|| self.caller.clone());
            Arc::make_mut(&mut self.caller).agent = agent.map(Into::into);
        }
    }

    pub fn export_resumable_state(&self) -> ResumableState {
        ResumableState {
            memories: self.memories.clone(),
            vault: self.pseudonyms.vault.clone(),
            detected_values: self.detected_values.clone(),
            request_bytes: self.request_bytes,
            initial_caller: self.initial_caller.clone(),
            follows_history: self.follows_history,
        }
    }

    /// Replaces the corresponding fields with `state`. Detected values are merged instead.
    pub fn restore_resumable_state(&mut self, state: ResumableState) {
        let newer_values = std::mem::replace(&mut self.detected_values, state.detected_values);
        self.detected_values.merge_values(newer_values);
        self.memories = state.memories;
        self.pseudonyms.vault = state.vault;
        self.request_bytes = state.request_bytes;
        self.initial_caller = state.initial_caller;
        self.follows_history = state.follows_history;
    }

    /// Merges the labels and facts of `event` into the context, and then sets the event's caller,
    /// labels, facts and default user message from the context.
    pub fn attach_context(&mut self, event: &mut Event) {
        if let Some(facts) = event.facts.take() {
            Arc::make_mut(self.facts.get_or_insert_default()).extend(Arc::unwrap_or_clone(facts));
        }
        self.labels.append(&mut event.labels);
        event.caller = self.caller.clone();
        event.labels = self.labels.clone();
        event.facts = self.facts.clone();
        if event.user_message.is_none() {
            event.user_message = self.user_message.clone();
        }
    }

    /// Returns the content of `event` as the audit record stores it, if there is a record.
    pub fn capture_original(&self, event: &Event) -> Option<TruncatedContent> {
        self.record_builder.as_ref()?;
        capture_content(&self.config, event)
    }

    pub fn update_audit_record(&mut self, update: impl FnOnce(&mut Record)) {
        if let Some(builder) = &mut self.record_builder {
            builder.is_written = false;
            update(&mut builder.record);
        }
    }

    pub fn set_status(&mut self, status: InteractionStatus, error: Option<&str>) {
        self.status_tracker.stated_status = Some(status);
        self.update_audit_record(|record| {
            record.error = error.map(|error| head(error, MAX_ERROR_BYTES).into());
        });
    }

    /// Evaluates `event` with the context's memory, vault and wallet added to `options`, and
    /// applies the resulting changes to the context.
    pub async fn run_chain(
        &mut self,
        event: Event,
        mut options: EvaluationOptions,
    ) -> EvaluatedEvent {
        // All conversations share a definition, so its values are redacted and get no pseudonym.
        if options.mode != EvaluationMode::ToolDefinition
            && self.needs_vault_load(event.layer)
            && let Err(error) = self.pseudonyms.load_vault(&self.config, &self.caller).await
        {
            return EvaluatedEvent::from_failure(event, error.into());
        }
        self.complete_options(&mut options);
        let (mut event, mut report, mut trace) =
            self.config.policy_set.evaluate_event(event, &options).await;
        if self.includes_explanations {
            report.explanation = self.config.policy_set.explain(&event, &report, &trace);
        }
        let mode = options.mode;
        // Releases the options' reference to `memories`, so that `make_mut` does not copy them.
        drop(options);
        if !trace.memories.is_empty() && mode.keeps_memory() {
            Arc::make_mut(self.memories.get_or_insert_default()).append(&mut trace.memories);
        }
        self.detected_values.add_values(std::mem::take(&mut trace.detected_values));
        if report.outcome == Outcome::Hold {
            event.labels.clone_from(&report.labels);
        }
        if let Some(vault) = trace.vault.take()
            && report.outcome.passes()
            && let Err(error) = self.commit_vault(vault, event.layer).await
        {
            report.block_with_failure(&event, error.into());
        }
        EvaluatedEvent { event, report, trace, approval_id: None, denial_status: None }
    }

    fn complete_options(&self, options: &mut EvaluationOptions) {
        let has_classifier = self.config.policy_set.classifier_names().next().is_some();
        let is_timing_used =
            self.includes_explanations || self.record_builder.is_some() || self.observer.is_some();
        options.model_client = has_classifier.then(|| self.create_wallet().into_model_client());
        options.follows_history = self.follows_history;
        options.records_edits = self.includes_explanations;
        options.records_timing |= options.mode.runs_all_policies();
        options.records_timing &= is_timing_used;
        options.memories = self.memories.clone();
        options.vault = self.pseudonyms.vault.clone();
    }

    /// The vault is loaded for the first event that uses it, and again for each input event.
    fn needs_vault_load(&self, layer: Layer) -> bool {
        let policy_set = &self.config.policy_set;
        let has_no_later_event = self.is_single_check && self.caller.conversation.is_none();
        let redacts_instead = has_no_later_event && policy_set.pseudonyms.redact_single_checks;
        if layer == Layer::Perimeter || !policy_set.uses_pseudonyms() || redacts_instead {
            return false;
        }
        self.pseudonyms.vault.is_none() || (layer == Layer::Input && !self.follows_history)
    }

    /// A vault that is derived from a client's history is never stored.
    async fn commit_vault(&mut self, vault: Arc<Vault>, layer: Layer) -> Result<(), StoreError> {
        if self.follows_history {
            self.pseudonyms.vault = Some(vault);
            return Ok(());
        }
        self.pseudonyms.save_vault(&self.config, &self.caller, vault, layer).await
    }
}

impl Drop for InteractionContext {
    fn drop(&mut self) {
        if let Some(status) = self.status_tracker.resolve_status() {
            self.config.services().statistics.status_counters.increment_count(status);
        }
        if let Some(mut builder) = self.record_builder.take()
            && !builder.is_written
        {
            builder.apply_status(&self.status_tracker, self.user_message.take());
            let caller = self.initial_caller.as_ref().unwrap_or(&self.caller);
            builder.submit_record(&self.config, caller, std::mem::take(&mut self.detected_values));
        }
    }
}
