//! The [`Interaction`] type and its accessors.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::watch;
use varco_contract::{Caller, Event, Labels};
use varco_runtime::PolicySet;

use super::approval_flow::ApprovalFlow;
use super::context::InteractionContext;
use super::observation::Observer;
use crate::budget::wallet::Wallet;
use crate::control::Control;
use crate::loaded_config::LoadedConfig;
use crate::types::interaction_status::InteractionStatus;

/// The evaluation of one request at the four layers, under one configuration version. Labels that a
/// policy sets are visible to later events. Dropping the interaction submits its audit record.
///
/// # Examples
///
/// ```no_run
/// use serde_json::{Value, json};
/// use varco::{Caller, Guard};
///
/// # async fn run_refund(arguments: &Value) -> Value { Value::Null }
/// # async fn call_refund_tool(guard: &Guard) -> Result<Value, String> {
/// let mut interaction = guard.begin(Caller::user("u-1"));
/// let decision = interaction.tool_call("refund", json!({"amount": 80})).await;
/// let arguments = decision.ruling.into_result()?;
/// let result = run_refund(&arguments).await;
/// interaction.tool_result("refund", arguments, result).await.ruling.into_result()
/// # }
/// ```
pub struct Interaction {
    pub(super) context: InteractionContext,
    pub(super) approval_flow: ApprovalFlow,
    pub(super) blocked_reply: Option<Box<BlockedReply>>,
}

/// The latest reply that the output layer blocked, for a handover ticket.
pub(super) struct BlockedReply {
    pub text: String,
    pub reason: String,
}

impl Interaction {
    pub(crate) fn new(config: Arc<LoadedConfig>, caller: Caller) -> Self {
        Self {
            approval_flow: ApprovalFlow::new(config.services().purpose),
            context: InteractionContext::new(config, caller),
            blocked_reply: None,
        }
    }

    /// Declares that the interaction has exactly one event, ordered by `approval_barrier`.
    pub(crate) fn set_single_check(&mut self, approval_barrier: Option<watch::Receiver<()>>) {
        self.context.is_single_check = true;
        self.context.status_tracker.is_check = true;
        self.approval_flow.barrier = approval_barrier;
    }

    /// Sets the fact `name`, which policies trust, for all later events.
    pub fn set_fact(&mut self, name: impl Into<String>, value: Value) {
        Arc::make_mut(self.context.facts.get_or_insert_default()).insert(name.into(), value.into());
    }

    /// Evaluates later events with the policies of `agent`. Spend is still charged to the first
    /// agent.
    pub fn set_active_agent(&mut self, agent: Option<&str>) {
        self.context.switch_agent(agent);
    }

    /// Calls `observer` for each later decision.
    pub fn set_observer(&mut self, observer: Observer) {
        self.context.observer = Some(observer);
    }

    /// Populates the `explanation` of each later report.
    pub fn enable_explanations(&mut self) {
        self.context.includes_explanations = true;
    }

    /// Returns the ISO 639-1 code of the language of messages to the user.
    pub fn resolve_language(&self) -> String {
        varco_runtime::resolve_language(&Event {
            caller: self.context.caller.clone(),
            user_message: self.context.user_message.clone(),
            ..Event::output("")
        })
    }

    /// The labels that have been set so far.
    pub fn labels(&self) -> &Labels {
        &self.context.labels
    }

    /// The caller, with the active agent.
    pub fn caller(&self) -> &Arc<Caller> {
        &self.context.caller
    }

    /// The policies of this interaction's configuration version.
    pub fn policy_set(&self) -> &Arc<PolicySet> {
        &self.context.config.policy_set
    }

    /// The operator API of this interaction's configuration version.
    pub fn control(&self) -> &Control {
        &self.context.config.control
    }

    /// The wallet that this interaction's model calls are charged to.
    pub fn wallet(&self) -> Wallet {
        self.context.create_wallet()
    }

    /// The id of the interaction's audit record.
    pub fn id(&self) -> &str {
        self.context.id()
    }

    /// Returns whether the audit log stores a record of this interaction.
    pub fn is_recorded(&self) -> bool {
        self.context.is_recorded()
    }

    /// The id of the approval that the user's message confirmed, regardless of the input layer's
    /// outcome.
    pub fn confirmed_approval(&self) -> Option<&str> {
        self.approval_flow.confirmed_approval_id.as_deref()
    }

    /// Replaces the real values in `text` with their placeholders, for a loop that stores a
    /// history.
    pub fn conceal(&self, text: &str) -> String {
        self.context.pseudonyms.conceal_text(text)
    }

    /// Applies [`Self::conceal`] to each text in a tool call's `arguments`.
    pub fn conceal_json(&self, arguments: Value) -> Value {
        self.context.pseudonyms.conceal_arguments(arguments)
    }

    /// Adds `version` to the audit record's list of system prompt versions, unless it is listed.
    pub fn add_prompt_version(&mut self, version: &str) {
        let Some(builder) = &mut self.context.record_builder else { return };
        match &mut builder.record.prompt_version {
            Some(versions) if versions.split(", ").any(|listed| listed == version) => {}
            Some(versions) => *versions = format!("{versions}, {version}"),
            None => builder.record.prompt_version = Some(version.into()),
        }
    }

    /// States how the interaction ends, for the audit record and the statistics. `error` is the
    /// cause, for the operator. The latest call applies.
    ///
    /// Without a call, the status follows from the last event. It is
    /// [`InteractionStatus::Incomplete`] if a message passed and no reply did.
    pub fn set_status(&mut self, status: InteractionStatus, error: Option<&str>) {
        self.context.set_status(status, error);
    }

    /// Records in the audit log that a reply which passed did not reach the user.
    pub fn set_undelivered(&mut self) {
        self.context.status_tracker.is_undelivered = true;
        self.context.update_audit_record(|record| record.delivered = false);
    }
}
