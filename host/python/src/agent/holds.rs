//! Ties a framework's paused tool call to the approval that it waits for.
//!
//! A framework's decision applies only to that approval. So neither a standing approval nor a
//! second resumption of the same saved run can approve a hold that nobody was shown.

use std::sync::Arc;

use jiff::SignedDuration;
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};
use varco::approvals::{Answer, Approval, ApprovalError, ApprovalStatus};
use varco::internal::ControlExt;
use varco::internal::store::{Transaction, add_saturating, derive_key, derive_owner_key};
use varco::store::{EntryMetadata, Key};
use varco::{Content, Decision, Layer, Outcome, Report, Ruling};

use super::part::ToolCall;
use super::state::RunState;
use crate::errors::{convert_approval_error, convert_store_error};

const KEY_PREFIX: &str = "framework-hold";
/// A run that is resumed later than this is held again.
const RETENTION: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Serialize, Deserialize)]
pub struct HeldCall {
    pub approval_id: String,
    /// How often the framework has paused for the call.
    pub pause_count: u32,
    call_digest: Key,
    policy: Option<Arc<str>>,
    reason: Option<String>,
    message: String,
}

impl HeldCall {
    /// Repeats the decision that held the call.
    pub fn create_decision(&self) -> Decision<Option<Content>> {
        let mut report = Report::new(Layer::ToolCall);
        report.outcome = Outcome::Hold;
        report.policy.clone_from(&self.policy);
        report.reason.clone_from(&self.reason);
        report.message = Some(self.message.clone());
        let ruling = Ruling::Stop { message: self.message.clone(), held: None };
        Decision { ruling, report, approval: Some(self.approval_id.clone()) }
    }
}

impl RunState {
    pub async fn save_hold(
        &mut self,
        call: &ToolCall,
        decision: &Decision<Option<Content>>,
        pause_count: u32,
    ) -> PyResult<()> {
        let Some(approval_id) = decision.approval.clone() else { return Ok(()) };
        self.paused_call_ids.insert(call.call_id.clone());
        self.new_call_ids.remove(&call.call_id);
        let key = self.derive_hold_key(&call.call_id);
        let caller = self.session.caller();
        let owner = derive_owner_key(caller.tenant.as_deref(), caller.user.as_deref());
        let held = HeldCall {
            approval_id,
            pause_count,
            call_digest: compute_digest(call),
            policy: decision.report.policy.clone(),
            reason: decision.report.reason.clone(),
            message: decision.report.message.clone().unwrap_or_default(),
        };
        let write = move |transaction: &mut Transaction| {
            let expires_at = add_saturating(transaction.now, RETENTION);
            transaction.put(key, &held, EntryMetadata::new(expires_at).with_owner(owner))
        };
        self.session.control().store().update(vec![key], write).await.map_err(convert_store_error)
    }

    /// Returns the hold of `call` and the status of its approval, if it was held before.
    ///
    /// The framework's approval is applied first. Arguments that differ from the held ones are then
    /// the approver's edit.
    pub async fn resolve_earlier_hold(
        &mut self,
        call: &ToolCall,
    ) -> PyResult<Option<(HeldCall, ApprovalStatus)>> {
        let Some((held, mut approval)) = self.load_hold(&call.call_id).await? else {
            return Ok(None);
        };
        let is_edited = held.call_digest != compute_digest(call);
        if approval.tool.as_ref() != Some(&call.tool) || (is_edited && !call.is_approved) {
            return Ok(None);
        }
        if call.is_approved {
            let answer =
                if is_edited { Answer::Edit(call.arguments.0.clone()) } else { Answer::Approve };
            approval = self.decide_approval(approval, answer).await?;
        }
        Ok(Some((held, approval.status)))
    }

    /// Rejects the pending approval of a call that the framework answered without running it.
    pub async fn reject_skipped_call(&mut self, call_id: &str) -> PyResult<()> {
        self.paused_call_ids.remove(call_id);
        if let Some((_, approval)) = self.load_hold(call_id).await? {
            self.decide_approval(approval, Answer::Reject).await?;
        }
        Ok(())
    }

    /// Returns `approval` in its new state. An earlier decision takes precedence over `answer`.
    async fn decide_approval(&self, approval: Approval, answer: Answer) -> PyResult<Approval> {
        let Some(approver) = &self.approver else { return Ok(approval) };
        match self.session.control().approvals().decide(&approval.id, answer, approver, None).await
        {
            Ok(approval) => Ok(approval),
            Err(ApprovalError::Closed(approval)) => Ok(*approval),
            Err(ApprovalError::UserConfirmationRequired) => Ok(approval),
            Err(error) => Err(convert_approval_error(error)),
        }
    }

    async fn load_hold(&self, call_id: &str) -> PyResult<Option<(HeldCall, Approval)>> {
        if self.new_call_ids.contains(call_id) {
            return Ok(None);
        }
        let control = self.session.control();
        let held = control.store().get::<HeldCall>(self.derive_hold_key(call_id)).await;
        let Some(held) = held.map_err(convert_store_error)? else { return Ok(None) };
        match control.approvals().get(&held.approval_id).await {
            Ok(approval) => Ok(Some((held, approval))),
            Err(ApprovalError::NotFound) => Ok(None),
            Err(error) => Err(convert_approval_error(error)),
        }
    }

    fn derive_hold_key(&self, call_id: &str) -> Key {
        derive_key((KEY_PREFIX, &**self.session.caller(), call_id))
    }
}

/// A framework's storage may reorder the keys of the arguments.
fn compute_digest(call: &ToolCall) -> Key {
    let mut arguments = call.arguments.0.clone();
    arguments.sort_all_objects();
    derive_key(arguments)
}
