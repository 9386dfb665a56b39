//! The operations of an interaction that only a gateway, such as the proxy, needs.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use varco_contract::{Event, Layer};
use varco_runtime::{EvaluationMode, EvaluationOptions, Failure, PolicyMemoryMap, Report, Vault};

use super::evaluated_event::EvaluatedEvent;
use super::handling::Handling;
use super::state::Interaction;
use crate::decision::Decision;
use crate::json::patch_source;

/// The state that an interaction derived from a history, for a later request that omits the
/// history.
#[derive(Clone, Serialize, Deserialize)]
pub struct HistoryState {
    #[serde(rename = "notes")]
    memories: Option<Arc<PolicyMemoryMap>>,
    vault: Option<Arc<Vault>>,
    user_message: Option<Arc<str>>,
}

/// The result of [`GatewaySession::scan_event`].
#[non_exhaustive]
pub struct ScanResult {
    /// The outcome and the findings.
    pub report: Report,
    /// Whether the content passed with no edit.
    pub is_clean: bool,
}

/// An [`Interaction`] of a gateway, whose client owns the conversation and runs the tools.
pub struct GatewaySession {
    interaction: Interaction,
}

impl GatewaySession {
    /// Wraps `interaction`, whose methods stay available through `Deref`.
    pub fn new(mut interaction: Interaction) -> Self {
        interaction.context.status_tracker.is_gateway = true;
        Self { interaction }
    }

    /// Makes the statistics count the interaction as a check instead of a user's request, because
    /// it produces no reply for the user.
    pub fn count_as_check(&mut self) {
        self.interaction.context.status_tracker.is_check = true;
    }

    /// Declares that the interaction has one event. The record of a call that passes unedited is
    /// then complete before the call is released, and is written once.
    pub fn declare_single_event(&mut self) {
        self.interaction.context.is_single_check = true;
    }

    /// Sets the secret `salt` of the conversation's vault, unless one is stored. Concurrent sessions
    /// with the same salt give a value the same placeholder.
    pub fn set_pseudonym_salt(&mut self, salt: String) {
        self.interaction.context.pseudonyms.salt = Some(salt);
    }

    /// Returns the policy memory, the vault and the latest user message.
    pub fn export_history_state(&self) -> HistoryState {
        HistoryState {
            memories: self.interaction.context.memories.clone(),
            vault: self.interaction.context.pseudonyms.vault.clone(),
            user_message: self.interaction.context.user_message.clone(),
        }
    }

    /// Continues from `state`, which an earlier session of the same caller exported.
    pub fn restore_history_state(&mut self, state: HistoryState) {
        let context = &mut self.interaction.context;
        context.follows_history = true;
        context.memories = state.memories;
        context.user_message = state.user_message;
        if state.vault.is_some() {
            context.pseudonyms.vault = state.vault;
        }
    }

    /// Evaluates `event` with the policies that scan content. It changes neither the audit record
    /// nor policy memory.
    pub async fn scan_event(&mut self, mut event: Event) -> ScanResult {
        let context = &mut self.interaction.context;
        context.attach_context(&mut event);
        let original_texts = event.texts.clone();
        let vault = context.pseudonyms.vault.clone();
        let options =
            EvaluationOptions { mode: EvaluationMode::ContentScan, ..EvaluationOptions::default() };
        let EvaluatedEvent { event, report, trace, .. } = context.run_chain(event, options).await;
        context.pseudonyms.vault = vault;
        let is_unchanged = match event.layer {
            // Restoring a placeholder's value does not count as an edit.
            Layer::Output | Layer::ToolCall => !trace.is_redacted,
            _ => {
                let original_values = original_texts.iter().map(|text| &text.value);
                event.texts.iter().map(|text| &text.value).eq(original_values)
            }
        };
        ScanResult { is_clean: is_unchanged && report.outcome.passes(), report }
    }

    /// Returns the separator between each pair of adjacent `texts`, which are the parts of one
    /// message. It is a newline, unless a policy's finding spans that boundary when the texts are
    /// concatenated.
    pub async fn select_separators(
        &mut self,
        texts: &[&str],
        create_event: impl FnOnce(String) -> Event,
    ) -> Vec<&'static str> {
        let [leading_texts @ .., _] = texts else { return Vec::new() };
        if leading_texts.is_empty() {
            return Vec::new();
        }
        let scan = self.scan_event(create_event(texts.concat())).await;
        let findings = scan.report.findings.iter();
        let mut spans: Vec<_> =
            findings.filter_map(|finding| finding.start.zip(finding.end)).collect();
        spans.sort_unstable();
        let mut spans = spans.into_iter().peekable();
        let mut separators = Vec::with_capacity(leading_texts.len());
        let mut boundary = 0;
        let mut max_span_end = 0;
        for text in leading_texts {
            boundary += text.len();
            while let Some((_, end)) = spans.next_if(|(start, _)| *start < boundary) {
                max_span_end = max_span_end.max(end);
            }
            separators.push(if max_span_end > boundary { "" } else { "\n" });
        }
        separators
    }

    /// Blocks `event` without evaluating it, and records `failure` as the reason.
    pub async fn reject_event(&mut self, mut event: Event, failure: Failure) -> Decision<()> {
        self.interaction.context.attach_context(&mut event);
        let rejected = EvaluatedEvent::from_failure(event, failure);
        self.interaction.finish_check(None, rejected, &Handling::default(), drop).await
    }

    /// Records in the audit that content of this `kind` was forwarded with no verdict.
    pub fn record_unread_content(&mut self, kind: &str) {
        self.interaction.context.update_audit_record(|record| {
            record.unread.insert(kind.into());
        });
    }

    /// Refunds, in the background, the counters of a call that passed but never reached the client.
    pub fn refund_tool_call(&mut self, tool: &str, arguments: Value) {
        let mut call = Event::tool_call(tool, arguments);
        self.interaction.context.attach_context(&mut call);
        let policy_set = self.interaction.policy_set().clone();
        self.interaction.control().services().background_writes.spawn_task(async move {
            policy_set.settle_tool_call(&call, true).await;
        });
    }

    /// Writes the `edited` form of a tool's `original` result into `source`, the JSON text that it
    /// was parsed from. Unedited text keeps its bytes, as does a value that is restored into a
    /// later call. Returns `None` if an approver changed the document's structure.
    ///
    /// The calling crate must enable serde_json's `preserve_order` feature, because the keys of
    /// `original` must be in the order of `source`.
    pub fn patch_result(
        &mut self,
        source: &str,
        original: &Value,
        edited: &Value,
    ) -> Option<String> {
        patch_source(source, original, edited, |token, edited| {
            Arc::make_mut(self.interaction.context.pseudonyms.vault.as_mut()?)
                .conceal_json_token(token, edited)
        })
    }
}

impl Deref for GatewaySession {
    type Target = Interaction;

    fn deref(&self) -> &Interaction {
        &self.interaction
    }
}

impl DerefMut for GatewaySession {
    fn deref_mut(&mut self) -> &mut Interaction {
        &mut self.interaction
    }
}
