//! The tool layer of a run.

use pyo3::prelude::*;
use serde_json::Value;
use varco::approvals::ApprovalStatus;
use varco::gateway::decode_tool_result;
use varco::tools::ToolCatalog;
use varco::{Content, Decision, Event, Handling, Outcome, Ruling};

use super::part::{Part, ToolCall, parse_arguments};
use super::state::{RunState, RunningCall};
use crate::decision::{DecisionFields, convert_decision};
use crate::errors::convert_store_error;

/// Replaces a blocked result. It states that the tool ran, so that the model does not retry.
const WITHHELD_RESULT: &str = "The tool ran, but its result is withheld.";

impl RunState {
    /// Checks `call`. If it was held before, its approval decides it.
    pub async fn check_call(&mut self, call: ToolCall) -> PyResult<DecisionFields> {
        self.follow_history().await?;
        let event = Event::tool_call(&call.tool, call.arguments.0.clone());
        let event = Event { reason: self.call_reason.clone(), ..event };
        let earlier_hold = self.resolve_earlier_hold(&call).await?;
        let mut decision = match &earlier_hold {
            Some((hold, ApprovalStatus::Pending)) => hold.create_decision(),
            Some((hold, _)) => {
                Box::pin(self.session.apply_approval(event, &hold.approval_id)).await
            }
            None => {
                let accepts_placeholders = call.is_delegation;
                let handling = Handling { accepts_placeholders, ..Handling::default() };
                self.session.handle(event, handling).await
            }
        };
        self.paused_call_ids.remove(&call.call_id);
        let generated_call = self.generated_calls.remove(&call.call_id);
        if let Ruling::Pass(Some(Content::Arguments(arguments))) = &mut decision.ruling {
            // The model may read its own call again, if that passed with no edit.
            if let Some(part) = generated_call
                && parse_arguments(part.get_arguments()) == *arguments
            {
                self.model_views.insert(part, None);
            }
            let running_call = RunningCall {
                tool: call.tool.clone(),
                arguments: arguments.clone(),
                failed: false,
            };
            self.running_calls.insert(call.call_id.clone(), running_call);
            // The other agent's input is the application's content, and so has the real values.
            if call.is_delegation {
                *arguments = self.session.reveal_json(arguments.take());
            }
        } else if decision.report.outcome == Outcome::Hold && call.can_pause {
            let pause_count = earlier_hold.map_or(0, |(hold, _)| hold.pause_count);
            self.save_hold(&call, &decision, pause_count + 1).await?;
        } else {
            // The result that the adapter writes is not the framework's rejection.
            self.new_call_ids.insert(call.call_id.clone());
        }
        convert_decision(decision, call.arguments.0)
    }

    /// Ends a call that has no result. If it did not run, its counters are refunded.
    pub async fn end_call(&mut self, call_id: &str, has_run: bool) {
        if let Some(call) = self.running_calls.remove(call_id) {
            self.settle_counters(&call, !has_run).await;
            self.session.complete_tool_call(&call.tool, call.arguments).await;
        }
    }

    /// Checks the result of a running call. Returns the text for the framework to store, unless
    /// that is unchanged. `failed` is `None` if the framework wrote the result, as after a timeout.
    pub async fn check_result(&mut self, part: &Part, failed: Option<bool>) -> Option<String> {
        let call = self.running_calls.remove(&part.call_id)?;
        let is_uncertain = failed.is_none() && !call.failed;
        let failed = failed.unwrap_or(call.failed);
        self.settle_counters(&call, failed).await;
        let create_event = |result| Event {
            failed,
            ..Event::tool_result(&call.tool, call.arguments.clone(), result)
        };
        let text = self.join_texts(&part.texts, |text| create_event(text.into())).await;
        let result = decode_tool_result(&text);
        // No framework can pause after a tool has run, so a held result is withheld.
        let handling = Handling { is_optional: true, is_uncertain, ..Handling::default() };
        let decision = self.session.handle(create_event(result.clone()), handling).await;
        let view = self.format_result(part, &text, &result, decision);
        self.add_checked_part(part, &text, view)
    }

    /// Returns the model's view of `part`. `result` was decoded from its joined `text`.
    pub fn format_result(
        &mut self,
        part: &Part,
        text: &str,
        result: &Value,
        decision: Decision<Option<Content>>,
    ) -> String {
        let mut view = match decision.ruling.into_result().ok().flatten().map(Content::into_value) {
            Some(edited) if edited == *result => text.into(),
            Some(Value::String(edited)) => edited,
            Some(edited) => self
                .session
                .patch_result(text, result, &edited)
                .unwrap_or_else(|| edited.to_string()),
            None => WITHHELD_RESULT.into(),
        };
        self.withhold_unread(part, &mut view);
        view
    }

    /// An interaction that follows a history does not settle calls, because a proxy's client could
    /// forge a failure.
    async fn settle_counters(&mut self, call: &RunningCall, failed: bool) {
        let event = Event::tool_call(&call.tool, call.arguments.clone());
        let event = Event { caller: self.session.caller().clone(), ..event };
        self.session.policy_set().settle_tool_call(&event, failed).await;
    }

    /// Pins and checks the tool `definitions` of the MCP server `server_name`. Returns those that
    /// the model may see, with the policies' edits.
    pub async fn review_tools(
        &mut self,
        server_name: String,
        definitions: Vec<Value>,
    ) -> PyResult<Vec<Value>> {
        let create_catalog = |name: &String| ToolCatalog::new(name).into();
        let catalog =
            self.catalogs.lock().entry(server_name).or_insert_with_key(create_catalog).clone();
        catalog.review_tools(&self.session, definitions).await.map_err(convert_store_error)
    }
}
