//! The steps of one check: audit backpressure, confirmation, the chain, approval and recording.

use serde_json::Value;
use varco_contract::{Caller, Event, Layer, Outcome};
use varco_runtime::{BoxFuture, EvaluationMode, EvaluationOptions, Failure, FailureKind};

use super::approval_flow::ResumedEvent;
use super::confirmation::parse_confirmation_code;
use super::context::truncate_user_message;
use super::evaluated_event::EvaluatedEvent;
use super::handling::Handling;
use super::observation::Observation;
use super::state::{BlockedReply, Interaction};
use crate::audit::TruncatedContent;
use crate::decision::{Content, Decision};
use crate::types::approval::{Approval, ApprovalError};

/// A resumed event. After running an approved tool, pass its result to the interaction.
#[derive(Debug)]
#[non_exhaustive]
pub struct ResumeResult {
    /// The approval before it was consumed.
    pub approval: Approval,
    /// The decision on the resumed event.
    pub decision: Decision<Option<Content>>,
}

impl Interaction {
    /// Evaluates the caller and the request size, `byte_count`, before any content is read.
    pub async fn perimeter(&mut self, byte_count: usize) -> Decision<()> {
        self.evaluate_event(Event::perimeter(byte_count), &Handling::default(), drop).await
    }

    /// Evaluates the user's message, before the model reads it.
    pub async fn input(&mut self, text: impl Into<String>) -> Decision<String> {
        self.evaluate_event(Event::input(text), &Handling::default(), extract_text).await
    }

    /// Evaluates a tool call, before it runs. Run the tool with the returned arguments.
    pub async fn tool_call(&mut self, tool: &str, arguments: Value) -> Decision<Value> {
        let event = Event::tool_call(tool, arguments);
        self.evaluate_event(event, &Handling::default(), extract_value).await
    }

    /// Evaluates a tool's `result`, before the model reads it.
    pub async fn tool_result(
        &mut self,
        tool: &str,
        arguments: Value,
        result: Value,
    ) -> Decision<Value> {
        let event = Event::tool_result(tool, arguments, result);
        self.evaluate_event(event, &Handling::default(), extract_value).await
    }

    /// Evaluates the `error` of a tool call that had no effect, and refunds the call's counters.
    pub async fn tool_failure(
        &mut self,
        tool: &str,
        arguments: Value,
        error: Value,
    ) -> Decision<Value> {
        let event = Event { failed: true, ..Event::tool_result(tool, arguments, error) };
        self.evaluate_event(event, &Handling::default(), extract_value).await
    }

    /// Evaluates the reply, before the user reads it.
    pub async fn output(&mut self, text: impl Into<String>) -> Decision<String> {
        self.evaluate_event(Event::output(text), &Handling::default(), extract_text).await
    }

    /// Evaluates an `event` of any layer, such as one with the model's reason. The interaction's
    /// caller replaces the event's, and the event's labels and facts are merged into the
    /// interaction.
    pub async fn check(&mut self, event: Event) -> Decision<Option<Content>> {
        self.evaluate_event(event, &Handling::default(), |content| content).await
    }

    /// Like [`Self::check`], with options for an agent loop or a gateway.
    pub async fn handle(
        &mut self,
        event: Event,
        handling: Handling<'_>,
    ) -> Decision<Option<Content>> {
        self.evaluate_event(event, &handling, |content| content).await
    }

    /// Resumes the held event of one of this caller's approvals. See
    /// [`Guard::resume`](crate::Guard::resume).
    ///
    /// # Errors
    ///
    /// - [`ApprovalError::NotFound`] if `approval_id` is unknown or belongs to another caller.
    /// - [`ApprovalError::Undecided`] if the approval is pending.
    /// - [`ApprovalError::Closed`] if it was already resumed, or is denied and has no paused run.
    /// - [`ApprovalError::NoVerdict`] if the event is blocked by a transient cause.
    /// - [`ApprovalError::Store`] if the store fails.
    pub async fn resume(&mut self, approval_id: &str) -> Result<ResumeResult, ApprovalError> {
        let ResumedEvent { approval, original, evaluated } =
            self.approval_flow.resume_event(&mut self.context, approval_id).await?;
        let decision =
            self.finish_check(original, evaluated, &Handling::default(), |content| content).await;
        Ok(ResumeResult { approval, decision })
    }

    /// Closes the approval of a tool call that has no result, such as a handoff.
    pub async fn complete_tool_call(&mut self, tool: &str, arguments: Value) {
        let call = Event::tool_call(tool, arguments);
        self.approval_flow.complete_call(&mut self.context, &call, &Handling::default()).await;
    }

    pub(crate) async fn preview_event(mut self, mut event: Event) -> Decision<Option<Content>> {
        let context = &mut self.context;
        context.record_builder = None;
        context.includes_explanations = true;
        // A preview must not consume the budget of the user that it names.
        let charged_caller = Caller {
            tenant: context.caller.tenant.clone(),
            agent: context.caller.agent.clone(),
            ..Caller::user("(playground)")
        };
        context.initial_caller = Some(charged_caller.into());
        context.attach_context(&mut event);
        let options =
            EvaluationOptions { mode: EvaluationMode::Preview, ..EvaluationOptions::default() };
        context.run_chain(event, options).await.into_decision(|content| content)
    }

    /// Runs one check. `convert` maps the event's content to the type of the decision.
    pub(super) async fn evaluate_event<T>(
        &mut self,
        mut event: Event,
        handling: &Handling<'_>,
        convert: impl FnOnce(Option<Content>) -> T,
    ) -> Decision<T> {
        let original = self.start_check(&mut event);
        if event.layer == Layer::ToolResult && self.approval_flow.has_running_calls() {
            self.approval_flow.complete_call(&mut self.context, &event, handling).await;
        }
        if self.context.is_recorded()
            && let Err(error) =
                Box::pin(self.context.config.services().audit.writer.wait_for_capacity()).await
        {
            // The queue cannot take another step, so the block changes only the status.
            let evaluated = EvaluatedEvent::from_failure(event, error.into());
            self.context.status_tracker.observe_check(&evaluated, handling.is_last_event);
            return Decision::new(convert(None), evaluated.report, None);
        }
        let precondition = if event.layer == Layer::Input
            && !event.relayed
            && let Some(code) = parse_confirmation_code(event.text())
        {
            self.approval_flow.apply_confirmation(&self.context, code).await
        } else {
            self.check_write_ahead_possible(&event, handling)
        };
        let mut evaluated = match precondition {
            Ok(()) => {
                let options = EvaluationOptions {
                    speculative_start: handling.speculative_start.cloned(),
                    accepts_placeholders: handling.accepts_placeholders,
                    ..EvaluationOptions::default()
                };
                self.context.run_chain(event, options).await
            }
            Err(failure) => EvaluatedEvent::from_failure(event, failure),
        };
        // An empty string has a dangling pointer, at which `memcmp` is slow even for zero bytes.
        if evaluated.report.outcome.passes()
            && !handling.streamed_text.is_empty()
            && !evaluated.event.text().starts_with(handling.streamed_text)
        {
            let cause = "a policy edited text that had already been streamed";
            evaluated = evaluated.with_failure(FailureKind::Unsettled.with_detail(cause));
        }
        if evaluated.report.outcome == Outcome::Hold && !handling.is_optional {
            evaluated =
                self.approval_flow.resolve_hold(&mut self.context, evaluated, handling).await;
        }
        self.finish_check(original, evaluated, handling, convert).await
    }

    /// Attaches the context to `event`, and returns its unedited content for the audit record.
    pub(super) fn start_check(&mut self, event: &mut Event) -> Option<TruncatedContent> {
        let context = &mut self.context;
        let has_external_context = !event.labels.is_empty() || event.user_message.is_some();
        context.attach_context(event);
        let builder = context.record_builder.as_mut()?;
        builder.has_external_context |= has_external_context;
        let caller = context.initial_caller.as_ref().unwrap_or(&context.caller);
        builder.rotate_if_full(&context.config, caller, &context.detected_values);
        context.capture_original(event)
    }

    /// Records `evaluated`, notifies the observer, and updates the state for later events.
    pub(super) async fn finish_check<T>(
        &mut self,
        original: Option<TruncatedContent>,
        mut evaluated: EvaluatedEvent,
        handling: &Handling<'_>,
        convert: impl FnOnce(Option<Content>) -> T,
    ) -> Decision<T> {
        self.context.status_tracker.observe_check(&evaluated, handling.is_last_event);
        if let Some(builder) = &mut self.context.record_builder {
            builder.add_step(&self.context.config, original, &evaluated);
            let releases_side_effects = evaluated.report.outcome.passes()
                && self.has_side_effects(&evaluated.event, handling);
            if self.context.is_recorded()
                && (releases_side_effects || evaluated.approval_id.is_some())
            {
                self.write_record_ahead(&mut evaluated, handling).await;
            }
        }
        if let Some(observer) = &self.context.observer {
            observer(&Observation { policy_set: self.policy_set(), evaluated: &evaluated });
        }
        self.update_state(&evaluated, handling);
        evaluated.into_decision(convert)
    }

    fn update_state(&mut self, evaluated: &EvaluatedEvent, handling: &Handling) {
        let EvaluatedEvent { event, report, .. } = evaluated;
        match (event.layer, report.outcome) {
            (Layer::Perimeter, Outcome::Allow | Outcome::Flag) => {
                self.context.request_bytes = Some(event.bytes);
            }
            (Layer::Input, Outcome::Allow | Outcome::Flag) if !event.relayed => {
                self.context.user_message = Some(truncate_user_message(event.text()));
            }
            (Layer::Output, Outcome::Block) if !handling.is_last_event => {
                let reason = match (report.policy.as_deref(), report.reason.as_deref()) {
                    (Some(policy), Some(reason)) => format!("{policy}: {reason}"),
                    (policy, reason) => policy.or(reason).unwrap_or_default().into(),
                };
                self.blocked_reply =
                    Some(Box::new(BlockedReply { text: event.text().into(), reason }));
            }
            _ => {}
        }
        self.context.labels.clone_from(&report.labels);
    }

    fn has_side_effects(&self, event: &Event, handling: &Handling) -> bool {
        let read_only_tools = &self.context.config.services().audit.config().read_only_tools;
        event.layer == Layer::ToolCall
            && !handling.read_only
            && !event.tool.as_ref().is_some_and(|tool| read_only_tools.contains(&tool.name))
    }

    /// While audit writes fail, a call with side effects is blocked before it updates any counter.
    fn check_write_ahead_possible(
        &self,
        event: &Event,
        handling: &Handling,
    ) -> Result<(), Failure> {
        if self.context.is_recorded() && self.has_side_effects(event, handling) {
            self.context.config.services().audit.writer.check_health()?;
        }
        Ok(())
    }

    /// Writes the record before the event is released, and blocks the event if that fails. An event
    /// with an approval is not blocked, because the stored approval already records it.
    fn write_record_ahead<'a>(
        &'a mut self,
        evaluated: &'a mut EvaluatedEvent,
        handling: &'a Handling<'a>,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let context = &mut self.context;
            let Some(builder) = &mut context.record_builder else { return };
            let caller = context.initial_caller.as_ref().unwrap_or(&context.caller);
            // A gateway may still refuse a call that is edited or held.
            let is_final_verdict = context.is_single_check
                && !evaluated.report.edited
                && evaluated.approval_id.is_none();
            let is_unfinished =
                !handling.is_last_event || context.status_tracker.is_gateway && !is_final_verdict;
            builder.apply_status(&context.status_tracker, context.user_message.clone());
            builder.submit_snapshot(
                &context.config,
                caller,
                &context.detected_values,
                is_unfinished,
            );
            match context.config.services().audit.writer.flush().await {
                Err(error) if evaluated.approval_id.is_none() => {
                    evaluated.report.block_with_failure(&evaluated.event, error.into());
                    builder.override_last_step(&evaluated.report);
                    context.status_tracker.observe_check(evaluated, handling.is_last_event);
                    context.config.policy_set.settle_tool_call(&evaluated.event, true).await;
                }
                _ => builder.is_written = !is_unfinished,
            }
        })
    }
}

pub(super) fn extract_text(content: Option<Content>) -> String {
    content.map(Content::into_text).unwrap_or_default()
}

fn extract_value(content: Option<Content>) -> Value {
    content.map(Content::into_value).unwrap_or_default()
}
