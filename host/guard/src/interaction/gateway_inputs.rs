//! A gateway's checks of text that a model receives and that is not a user's message.

use std::sync::Arc;

use serde_json::Value;
use varco_contract::{Event, Outcome};
use varco_runtime::store::StoreError;
use varco_runtime::{
    EvaluationMode, EvaluationOptions, FailureKind, PolicyMemoryMap, SystemScan, Vault,
};

use super::context::truncate_user_message;
use super::gateway::GatewaySession;
use super::handling::Handling;
use super::pseudonyms::map_texts;
use super::state::Interaction;
use crate::decision::{Content, Decision};
use crate::types::record::InputSource;

/// Changing this changes every pseudonym in embedded text, and so invalidates users' indexes.
const EMBEDDING_SALT_PURPOSE: &str = "embedding";

/// The policy memory at one point of an interaction.
pub struct MemoryCheckpoint(Option<Arc<PolicyMemoryMap>>);

impl GatewaySession {
    /// Evaluates the perimeter layer without updating any counter.
    pub async fn preview_perimeter(&mut self, byte_count: usize) -> Decision<Option<Content>> {
        self.evaluate_without_approval(Event::perimeter(byte_count), EvaluationMode::Preview).await
    }

    /// Evaluates a system or developer message. `scan` selects the policies. If it selects none,
    /// the audit record lists the message as unread.
    pub async fn check_system_message(
        &mut self,
        text: &str,
        scan: SystemScan,
    ) -> Decision<Option<Content>> {
        let mode = EvaluationMode::SystemMessage(scan);
        let event = Event { relayed: true, caller: self.caller().clone(), ..Event::input(text) };
        if !self.policy_set().has_policy_for_event(&event, mode) {
            self.record_unread_content("system");
        }
        self.evaluate_without_approval(event, mode).await
    }

    /// Evaluates one input of an embedding request. A value's pseudonym depends only on the value,
    /// the tenant and the store, so that a query matches the documents that have the same value.
    ///
    /// # Errors
    ///
    /// Returns an error if a policy uses pseudonyms and the store fails.
    pub async fn check_embedding_input(
        &mut self,
        text: &str,
    ) -> Result<Decision<Option<Content>>, StoreError> {
        let context = &mut self.context;
        context.follows_history = true;
        if context.config.policy_set.uses_pseudonyms() {
            // Each input gets an empty vault, so that its edits do not depend on its batch.
            let purpose = (EMBEDDING_SALT_PURPOSE, &context.caller.tenant);
            let salt = context.config.services().secret.derive_subkey(purpose).await?;
            context.pseudonyms.vault = Some(Vault::new(hex::encode(salt)).into());
        }
        let event = Event { relayed: true, ..Event::input(text) };
        Ok(self.evaluate_without_approval(event, EvaluationMode::EmbeddingInput).await)
    }

    /// Replaces the vault's placeholders in `text` with the bytes that they replaced.
    pub fn reveal(&self, text: &str) -> String {
        match &self.context.pseudonyms.vault {
            Some(vault) => vault.reveal(text),
            None => text.into(),
        }
    }

    /// Applies [`Self::reveal`] to each text in a tool call's `arguments`.
    pub fn reveal_json(&self, arguments: Value) -> Value {
        map_texts(arguments, |text| self.reveal(text))
    }

    /// Returns the current policy memory, for [`Self::replace_user_message`].
    pub fn create_memory_checkpoint(&self) -> MemoryCheckpoint {
        MemoryCheckpoint(self.context.memories.clone())
    }

    /// Reverts policy memory to `checkpoint`, and adds `text` to it as the user's message. Use it
    /// after evaluating a message of which the user wrote only `text`.
    pub async fn replace_user_message(&mut self, checkpoint: MemoryCheckpoint, text: String) {
        let context = &mut self.context;
        context.memories = checkpoint.0;
        let mut event = Event::input(text);
        context.attach_context(&mut event);
        let mode = EvaluationMode::MemoryUpdate;
        let options = EvaluationOptions { mode, ..EvaluationOptions::default() };
        let evaluated = context.run_chain(event, options).await;
        if evaluated.report.outcome.passes() {
            context.user_message = Some(truncate_user_message(evaluated.event.text()));
        }
    }
}

impl Interaction {
    /// Evaluates `event` in `mode`, and blocks it if a policy holds it.
    pub(super) async fn evaluate_without_approval(
        &mut self,
        mut event: Event,
        mode: EvaluationMode,
    ) -> Decision<Option<Content>> {
        let original = self.start_check(&mut event);
        let options = EvaluationOptions { mode, records_timing: true, ..Default::default() };
        let mut evaluated = self.context.run_chain(event, options).await;
        if evaluated.report.outcome == Outcome::Hold {
            let detail = "a policy held content that cannot wait for an approval";
            evaluated = evaluated.with_failure(FailureKind::Approval.with_detail(detail));
        }
        // System messages, definitions and lists recur, so only a notable result is recorded.
        let report = &evaluated.report;
        let is_clean = report.outcome == Outcome::Allow
            && report.findings.is_empty()
            && report.errors.is_empty()
            && report.shadow.is_empty()
            && !report.edited;
        let is_recurring = matches!(
            mode,
            EvaluationMode::SystemMessage(_)
                | EvaluationMode::ToolDefinition
                | EvaluationMode::ContentScan
        );
        if is_clean && is_recurring {
            return evaluated.into_decision(|content| content);
        }
        let decision =
            self.finish_check(original, evaluated, &Handling::default(), |content| content).await;
        self.context.update_audit_record(|record| {
            if let Some(step) = record.steps.last_mut() {
                step.source = get_input_source(mode);
            }
        });
        decision
    }
}

fn get_input_source(mode: EvaluationMode) -> Option<InputSource> {
    match mode {
        EvaluationMode::SystemMessage(SystemScan::ContentScanners) => {
            Some(InputSource::UntrustedSystem)
        }
        EvaluationMode::SystemMessage(_) => Some(InputSource::System),
        EvaluationMode::EmbeddingInput => Some(InputSource::Embedding),
        EvaluationMode::ToolDefinition => Some(InputSource::ToolDefinition),
        EvaluationMode::ContentScan => Some(InputSource::ProtocolMessage),
        _ => None,
    }
}

pub(super) fn get_evaluation_mode(source: InputSource) -> EvaluationMode {
    match source {
        InputSource::System => EvaluationMode::SystemMessage(SystemScan::Redactors),
        InputSource::UntrustedSystem => EvaluationMode::SystemMessage(SystemScan::ContentScanners),
        InputSource::Embedding => EvaluationMode::EmbeddingInput,
        InputSource::ToolDefinition => EvaluationMode::ToolDefinition,
        InputSource::ProtocolMessage => EvaluationMode::ContentScan,
        InputSource::WithheldTool => EvaluationMode::Preview,
    }
}
