//! The operations of a gateway that relays tool calls, whose conversation state is in the store.

use std::sync::Arc;

use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use varco_contract::{Event, Layer};
use varco_runtime::store::StoreError;
use varco_runtime::{EvaluationMode, Report};

use super::evaluated_event::EvaluatedEvent;
use super::gateway::GatewaySession;
use super::handling::Handling;
use super::private_conversation::PrivateConversation;
use super::state::Interaction;
use crate::decision::{Content, Decision};
use crate::types::approval::ApprovalStatus;

impl GatewaySession {
    /// Declares that the caller's conversation is `conversation`. Every interaction of that
    /// conversation must declare it.
    pub fn set_private_conversation(&mut self, conversation: Arc<PrivateConversation>) {
        self.set_pseudonym_salt(conversation.salt.clone());
        self.context.pseudonyms.private_conversation = Some(conversation);
    }

    /// Evaluates `event` with the policies that scan content, and returns it with their edits. It
    /// changes no counter and no policy memory, a hold blocks, and a clean result is not recorded.
    pub async fn scan_content(&mut self, event: Event) -> Decision<Option<Content>> {
        self.evaluate_without_approval(event, EvaluationMode::ContentScan).await
    }

    /// Waits for the approval of `hold`. If it is decided before `deadline`, evaluates the event
    /// from `create_event` with that decision. Otherwise returns `hold`.
    pub async fn wait_for_approval(
        &mut self,
        hold: Decision<Option<Content>>,
        create_event: impl FnOnce() -> Event,
        handling: Handling<'_>,
        deadline: Instant,
    ) -> Decision<Option<Content>> {
        let Some(id) = hold.approval.as_deref() else { return hold };
        let approvals = self.control().approvals();
        // The user cannot confirm before receiving the confirmation prompt in the reply.
        if approvals.get(id).await.is_ok_and(|approval| approval.needs_user_confirmation()) {
            return hold;
        }
        let is_decided = matches!(
            timeout_at(deadline, approvals.wait(id)).await,
            Ok(Ok(approval))
                if matches!(approval.status, ApprovalStatus::Approved | ApprovalStatus::Rejected)
        );
        if !is_decided {
            return hold;
        }
        let handling = Handling { awaited_approval: Some(id), ..handling };
        self.handle(create_event(), handling).await
    }

    /// Applies the decided approval `approval_id`, which was created for `event` and this caller.
    /// Unlike a resent event, `event` cannot pass on its own if the chain no longer holds it: a
    /// rejection or an edit always applies, and a consumed approval blocks it.
    pub async fn apply_approval(
        &mut self,
        mut event: Event,
        approval_id: &str,
    ) -> Decision<Option<Content>> {
        let interaction: &mut Interaction = self;
        let handling = Handling::default();
        let original = interaction.start_check(&mut event);
        let report = Report::new(event.layer);
        let held = EvaluatedEvent::from_report(event, report);
        let Interaction { approval_flow, context, .. } = interaction;
        let evaluated =
            approval_flow.apply_decision_or_block(context, approval_id, held, &handling).await;
        interaction.finish_check(original, evaluated, &handling, |content| content).await
    }

    /// Like [`Self::patch_result`], and stores the pseudonyms that it creates, so that a later
    /// interaction of the conversation can restore them.
    ///
    /// # Errors
    ///
    /// Returns an error if the store fails.
    pub async fn patch_stored_result(
        &mut self,
        source: &str,
        original: &Value,
        edited: &Value,
    ) -> Result<Option<String>, StoreError> {
        let stored_vault = self.context.pseudonyms.vault.clone();
        let patched = self.patch_result(source, original, edited);
        let context = &mut self.context;
        if let Some(vault) = std::mem::replace(&mut context.pseudonyms.vault, stored_vault) {
            let layer = Layer::ToolResult;
            context.pseudonyms.save_vault(&context.config, &context.caller, vault, layer).await?;
        }
        Ok(patched)
    }
}
