//! Creates an approval for a held event, and evaluates the event again once it is decided.

use std::sync::Arc;

use tokio::sync::watch;
use varco_contract::{Event, Layer, Outcome};
use varco_runtime::store::{Key, derive_key};
use varco_runtime::{
    BoxFuture, EvaluationOptions, Failure, FailureKind, Report, compute_fingerprint,
    resolve_language,
};

use super::confirmation::describe_tool_call;
use super::context::InteractionContext;
use super::evaluated_event::EvaluatedEvent;
use super::handling::Handling;
use crate::approvals::record::{ApprovalRecord, derive_caller_key};
use crate::approvals::{ApprovalService, CreateApprovalResult};
use crate::audit::TruncatedContent;
use crate::config::Purpose;
use crate::messages;
use crate::types::approval::{Approval, ApprovalError, ApprovalStatus};
use crate::types::interaction_status::InteractionStatus;
use crate::types::record::ApprovalNote;

/// A block with a `retry_after` of at most this value, as from a rate limit, consumes no approval.
const MAX_TRANSIENT_RETRY_AFTER_SECONDS: u64 = 60;

/// What an interaction does with an event that the chain holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HoldAction {
    /// Creates an approval, or consumes one that is already decided.
    RequestApproval,
    /// Returns the hold and stores nothing, for [`Purpose::DryRun`].
    Report,
    /// Evaluates the event again with its holds waived, to replay an event that was approved.
    Waive,
}

/// The approval state of one interaction.
pub(super) struct ApprovalFlow {
    pub hold_action: HoldAction,
    /// Orders concurrent single checks. See [`Check::approval_barrier`](crate::json_api::Check).
    pub barrier: Option<watch::Receiver<()>>,
    /// The approval that the user's message confirmed.
    pub confirmed_approval_id: Option<String>,
    /// The approved tool calls that have no result yet, by [`derive_call_key`].
    running_calls: Vec<(Key, ApprovalRecord)>,
}

/// The result of [`ApprovalFlow::resume_event`].
pub(super) struct ResumedEvent {
    /// The approval before it was consumed.
    pub approval: Approval,
    pub original: Option<TruncatedContent>,
    pub evaluated: EvaluatedEvent,
}

impl ApprovalFlow {
    pub fn new(purpose: Purpose) -> Self {
        let hold_action = match purpose {
            Purpose::Service | Purpose::OneOff => HoldAction::RequestApproval,
            Purpose::DryRun => HoldAction::Report,
        };
        Self { hold_action, barrier: None, confirmed_approval_id: None, running_calls: Vec::new() }
    }

    pub fn has_running_calls(&self) -> bool {
        !self.running_calls.is_empty()
    }

    /// Approves the approval that has the confirmation `code`, if any. Only a store error fails.
    pub fn apply_confirmation<'a>(
        &'a mut self,
        context: &'a InteractionContext,
        code: &'a str,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async move {
            self.wait_for_earlier_checks().await;
            self.confirmed_approval_id =
                match get_service(context).confirm_approval(&context.caller, code).await {
                    Ok(approval_id) => approval_id,
                    Err(ApprovalError::Store(error)) => return Err(error.into()),
                    Err(_) => None,
                };
            Ok(())
        })
    }

    /// Applies `hold_action` to the event `held`.
    pub fn resolve_hold<'a>(
        &'a mut self,
        context: &'a mut InteractionContext,
        held: EvaluatedEvent,
        handling: &'a Handling<'a>,
    ) -> BoxFuture<'a, EvaluatedEvent> {
        Box::pin(async move {
            match self.hold_action {
                HoldAction::RequestApproval => {
                    self.wait_for_earlier_checks().await;
                    self.request_approval(context, held, handling).await
                }
                HoldAction::Report => held,
                HoldAction::Waive => {
                    let waived_holds = held.trace.holds;
                    let options =
                        EvaluationOptions { waived_holds, ..EvaluationOptions::default() };
                    context.run_chain(held.event, options).await
                }
            }
        })
    }

    /// Restores `context` from the approval `id`, and applies the decision to its held event.
    pub fn resume_event<'a>(
        &'a mut self,
        context: &'a mut InteractionContext,
        id: &'a str,
    ) -> BoxFuture<'a, Result<ResumedEvent, ApprovalError>> {
        Box::pin(async move {
            let record = get_service(context).load_record(id).await?;
            if derive_caller_key(&record.approval.caller) != derive_caller_key(&context.caller) {
                return Err(ApprovalError::NotFound);
            }
            if record.approval.status == ApprovalStatus::Pending {
                return Err(ApprovalError::Undecided);
            }
            let has_passed_perimeter = context.request_bytes.is_some();
            context.switch_agent(record.approval.caller.agent.as_deref());
            context.restore_resumable_state(record.interaction_state.clone());
            let mut event = record.to_event();
            // `attach_context` prefers the event's facts, so the swap lets current facts override
            // stored ones.
            std::mem::swap(&mut context.facts, &mut event.facts);
            context.attach_context(&mut event);
            context.user_message.clone_from(&event.user_message);
            let original = context.capture_original(&event);
            let evaluated = if record.approval.status == ApprovalStatus::Approved {
                let request_bytes = if has_passed_perimeter { None } else { context.request_bytes };
                self.consume_approval(context, &record, event, request_bytes, &Handling::default())
                    .await?
            } else {
                let approval = claim_denied_run(get_service(context), &record).await?;
                block_denied_event(context, event, &approval)
            };
            if let Some(builder) = &mut context.record_builder {
                builder.record.continues = Some(record.approval.interaction.clone());
            }
            Ok(ResumedEvent { approval: record.approval, original, evaluated })
        })
    }

    /// Closes the approval of the call that `result` belongs to, if that call had one.
    pub fn complete_call<'a>(
        &'a mut self,
        context: &'a mut InteractionContext,
        result: &'a Event,
        handling: &'a Handling<'a>,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let call_key = derive_call_key(result);
            let Some(index) = self.running_calls.iter().position(|(key, _)| *key == call_key)
            else {
                return;
            };
            let (_, record) = self.running_calls.remove(index);
            let status = if handling.is_uncertain {
                ApprovalStatus::Unknown
            } else if result.failed {
                ApprovalStatus::Failed
            } else {
                ApprovalStatus::Done
            };
            record_status(context, &record.approval, status);
            get_service(context).complete_approval(record, status).await;
        })
    }

    /// Waits until the sender of `barrier`, if there is one, is dropped.
    async fn wait_for_earlier_checks(&mut self) {
        if let Some(barrier) = &mut self.barrier {
            while barrier.changed().await.is_ok() {}
        }
    }

    /// Creates an approval for `held`. If the same event is already decided, that decision applies.
    async fn request_approval(
        &mut self,
        context: &mut InteractionContext,
        mut held: EvaluatedEvent,
        handling: &Handling<'_>,
    ) -> EvaluatedEvent {
        let loop_state = handling.export_loop_state.map(|export| export());
        let holds = held.trace.holds.clone();
        let Some(record) = ApprovalRecord::new(&held.event, holds, context.id(), loop_state) else {
            return held;
        };
        let decided_id = match handling.awaited_approval {
            Some(id) => id.to_owned(),
            None => match store_approval(context, &mut held, record, None).await {
                Ok(CreateApprovalResult::AlreadyDecided { id }) => id,
                Ok(_) => return held,
                Err(failure) => return held.with_failure(failure),
            },
        };
        self.apply_decision_or_block(context, &decided_id, held, handling).await
    }

    /// Applies the decided approval `id` to `held`, or blocks it if that approval cannot be used.
    pub fn apply_decision_or_block<'a>(
        &'a mut self,
        context: &'a mut InteractionContext,
        id: &'a str,
        held: EvaluatedEvent,
        handling: &'a Handling<'a>,
    ) -> BoxFuture<'a, EvaluatedEvent> {
        Box::pin(async move {
            match self.apply_decision(context, id, &held.event, handling).await {
                Ok(evaluated) => evaluated,
                Err(error) => {
                    let cause = format!("the event's approval cannot be used: {error}");
                    held.with_failure(FailureKind::Approval.with_detail(cause))
                }
            }
        })
    }

    /// Applies the decided approval `id` to `retried_event`.
    async fn apply_decision(
        &mut self,
        context: &mut InteractionContext,
        id: &str,
        retried_event: &Event,
        handling: &Handling<'_>,
    ) -> Result<EvaluatedEvent, ApprovalError> {
        let record = get_service(context).load_record(id).await?;
        if record.approval.status == ApprovalStatus::Rejected {
            return Ok(block_denied_event(context, retried_event.clone(), &record.approval));
        }
        // The approved content is evaluated with the facts and labels of the retry.
        let mut event = Event { facts: None, labels: Default::default(), ..record.to_event() };
        context.attach_context(&mut event);
        self.consume_approval(context, &record, event, None, handling).await
    }

    /// Runs the chain with the approved holds waived, and consumes the approval if `event` passes.
    /// With `request_bytes`, the perimeter layer is evaluated again first.
    async fn consume_approval(
        &mut self,
        context: &mut InteractionContext,
        record: &ApprovalRecord,
        event: Event,
        request_bytes: Option<usize>,
        handling: &Handling<'_>,
    ) -> Result<EvaluatedEvent, ApprovalError> {
        let service = get_service(context).clone();
        let id = &record.approval.id;
        let awaits_result = event.layer == Layer::ToolCall && !handling.is_last_event;
        let mut status = if awaits_result { ApprovalStatus::Running } else { ApprovalStatus::Done };
        let mut evaluated = match find_perimeter_block(context, request_bytes).await {
            Some(report) => EvaluatedEvent::from_report(event, report),
            None => {
                let options = EvaluationOptions {
                    waived_holds: record.list_waived_holds(),
                    commit_hook: Some(service.create_consume_hook(record, status)),
                    ..EvaluationOptions::default()
                };
                context.run_chain(event, options).await
            }
        };
        evaluated.approval_id = Some(id.clone());
        if evaluated.report.outcome == Outcome::Hold {
            let successor = build_successor(record, &evaluated, context.id())?;
            match store_approval(context, &mut evaluated, successor, Some(id.clone())).await {
                Ok(CreateApprovalResult::Conflict) => {
                    return Err(load_closed_error(&service, id).await);
                }
                Ok(CreateApprovalResult::Waiting { .. }) => status = ApprovalStatus::Superseded,
                Ok(_) => {
                    let cause = "an approval for the same event is already decided";
                    return Ok(evaluated.with_failure(FailureKind::Approval.with_detail(cause)));
                }
                Err(failure) => evaluated = evaluated.with_failure(failure),
            }
        }
        if evaluated.report.outcome == Outcome::Block {
            close_blocked_approval(&service, record, &evaluated.report).await?;
            status = ApprovalStatus::Blocked;
        } else if evaluated.report.outcome.passes() && awaits_result {
            self.running_calls.push((derive_call_key(&evaluated.event), record.clone()));
        }
        record_status(context, &record.approval, status);
        Ok(evaluated)
    }
}

fn get_service(context: &InteractionContext) -> &Arc<ApprovalService> {
    &context.config.services().approvals
}

/// Derives a key that is equal for a tool call and its result.
fn derive_call_key(event: &Event) -> Key {
    let tool = event.tool.as_ref();
    derive_key(tool.map(|tool| (&tool.name, compute_fingerprint(tool.arguments.value()))))
}

/// Adds `approval` to the audit record, with `status`.
fn record_status(context: &mut InteractionContext, approval: &Approval, status: ApprovalStatus) {
    if let Some(builder) = &mut context.record_builder {
        let note = ApprovalNote { status, ..ApprovalNote::from_approval(approval) };
        builder.record.set_approval_note(note);
    }
}

/// Stores `record`. If the event must wait, this sets the approval id and the message of `held`.
async fn store_approval(
    context: &mut InteractionContext,
    held: &mut EvaluatedEvent,
    mut record: ApprovalRecord,
    superseded_id: Option<String>,
) -> Result<CreateApprovalResult, Failure> {
    let call_description = match record.confirmation_code {
        Some(_) => Some(describe_tool_call(context, &record.approval).await?),
        None => None,
    };
    record.interaction_state = context.export_resumable_state();
    let new_id = record.approval.id.clone();
    let result = get_service(context).create_approval(record, superseded_id).await?;
    match &result {
        CreateApprovalResult::LimitExceeded { pending_count } => {
            let max_pending = get_service(context).config.max_pending;
            return Err(FailureKind::Approval.with_detail(format!(
                "the caller has too many approvals pending ({pending_count}); \
                 `approvals.max_pending` is {max_pending}"
            )));
        }
        CreateApprovalResult::Waiting { id, confirmation_code } => {
            set_hold_message(held, call_description.as_deref(), confirmation_code.as_deref());
            held.approval_id = Some(id.clone());
            if let Some(builder) = &mut context.record_builder {
                builder.record.set_approval_note(ApprovalNote::new_pending(id));
                builder.is_retry |= *id != new_id;
            }
        }
        CreateApprovalResult::AlreadyDecided { .. } | CreateApprovalResult::Conflict => {}
    }
    Ok(result)
}

/// A policy's custom message replaces the default one, or precedes the request for confirmation.
fn set_hold_message(held: &mut EvaluatedEvent, call_description: Option<&str>, code: Option<&str>) {
    let language = resolve_language(&held.event);
    let report = &mut held.report;
    let custom_message = if report.has_own_message { report.message.take() } else { None };
    report.message = Some(if let (Some(call), Some(code)) = (call_description, code) {
        let prefix = custom_message.map(|message| message + " ").unwrap_or_default();
        let prompt = messages::CONFIRMATION_PROMPT.localize(&language);
        let instruction = messages::CONFIRMATION_INSTRUCTION.localize(&language);
        format!("{prefix}{prompt} {call}. {instruction} {code}")
    } else {
        custom_message.unwrap_or_else(|| messages::APPROVAL_PENDING.localize(&language).into())
    });
}

/// Builds the approval that supersedes `record` when its event is held for a new reason.
fn build_successor(
    record: &ApprovalRecord,
    held: &EvaluatedEvent,
    interaction_id: &str,
) -> Result<ApprovalRecord, ApprovalError> {
    let holds = held.trace.holds.clone();
    let mut successor =
        ApprovalRecord::new(&held.event, holds, interaction_id, record.loop_state.clone())
            .ok_or(ApprovalError::NotFound)?;
    successor.approval.earlier_edits = record.approval.list_edits();
    successor.inherited_waivers = record.list_waived_holds();
    // A retry of the original event finds the successor, unless it would then receive a
    // confirmation code for different content.
    if successor.confirmation_code.is_none() {
        successor.fingerprint = record.fingerprint;
    }
    Ok(successor)
}

/// Evaluates a perimeter event of `request_bytes`, and returns a blocking report if it does not
/// pass.
async fn find_perimeter_block(
    context: &mut InteractionContext,
    request_bytes: Option<usize>,
) -> Option<Report> {
    let mut event = Event::perimeter(request_bytes?);
    context.attach_context(&mut event);
    let mut report = context.run_chain(event, EvaluationOptions::default()).await.report;
    if report.outcome.passes() {
        return None;
    }
    report.outcome = Outcome::Block;
    Some(report)
}

/// Closes `record` as blocked. After a transient block, it stays approved and this returns an
/// error.
async fn close_blocked_approval(
    service: &Arc<ApprovalService>,
    record: &ApprovalRecord,
    report: &Report,
) -> Result<(), ApprovalError> {
    let id = &record.approval.id;
    let reason = report.reason.as_deref().unwrap_or_default();
    if is_transient_block(report) {
        let approval = service.load_record(id).await?.approval;
        return Err(match approval.status {
            ApprovalStatus::Approved => ApprovalError::NoVerdict(reason.into()),
            _ => ApprovalError::Closed(approval.into()),
        });
    }
    let policy = report.policy.as_deref().unwrap_or("varco");
    if !service.block_approval(record, format!("{policy}: {reason}")).await? {
        return Err(load_closed_error(service, id).await);
    }
    Ok(())
}

fn is_transient_block(report: &Report) -> bool {
    report.has_transient_failure()
        || report.retry_after.is_some_and(|seconds| seconds <= MAX_TRANSIENT_RETRY_AFTER_SECONDS)
}

/// Builds the error for the approval `id`, which a concurrent request has closed.
async fn load_closed_error(service: &ApprovalService, id: &str) -> ApprovalError {
    match service.load_record(id).await {
        Ok(record) => ApprovalError::Closed(record.approval.into()),
        Err(error) => error,
    }
}

/// Removes the paused run from a rejected or expired `record`. Exactly one caller succeeds.
async fn claim_denied_run(
    service: &Arc<ApprovalService>,
    record: &ApprovalRecord,
) -> Result<Approval, ApprovalError> {
    let take_loop_state = |record: &mut ApprovalRecord, _| {
        matches!(record.approval.status, ApprovalStatus::Rejected | ApprovalStatus::Expired)
            && record.loop_state.take().is_some()
    };
    let (record, is_claimed) = service.update_record(record, take_loop_state).await?;
    if !is_claimed {
        return Err(ApprovalError::Closed(record.approval.into()));
    }
    Ok(record.approval)
}

/// Blocks `event` because `approval` was rejected or has expired.
fn block_denied_event(
    context: &mut InteractionContext,
    event: Event,
    approval: &Approval,
) -> EvaluatedEvent {
    let (message, reason) = match (&approval.decided, approval.status) {
        (Some(decision), ApprovalStatus::Rejected) => {
            (messages::APPROVAL_REJECTED, format!("{} rejected the approval", decision.by))
        }
        _ => (messages::APPROVAL_EXPIRED, "the approval expired".into()),
    };
    let mut report = Report::new(event.layer);
    report.outcome = Outcome::Block;
    report.policy = approval.holds.first().map(|hold| Arc::from(hold.policy.as_str()));
    report.reason = Some(reason);
    report.labels = event.labels.clone();
    report.message = Some(message.localize(&resolve_language(&event)).into());
    report.has_own_message = true;
    record_status(context, approval, approval.status);
    let mut evaluated = EvaluatedEvent::from_report(event, report);
    evaluated.approval_id = Some(approval.id.clone());
    evaluated.denial_status = Some(match approval.status {
        ApprovalStatus::Rejected => InteractionStatus::ApprovalRejected,
        _ => InteractionStatus::ApprovalExpired,
    });
    evaluated
}
