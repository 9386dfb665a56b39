//! Evaluates what a framework is about to send to the model.

use std::collections::HashMap;

use pyo3::prelude::*;
use serde_json::json;
use varco::gateway::decode_tool_result;
use varco::internal::SystemScan;
use varco::{Content, Event, FailureKind};

use super::part::{Part, Role, join_lines, parse_arguments};
use super::state::{RunState, WITHHELD_TEXT, extract_text, reject_event, require_text};

/// The tool name and the arguments of the history's calls, by call id.
type CallsById<'a> = HashMap<&'a str, (&'a str, &'a str)>;

impl RunState {
    /// Checks the perimeter and reviews the history. If the last of `parts` is a user's message, it
    /// is checked as new input. Returns the text for the framework to store in place of each user's
    /// message that was edited.
    pub async fn start_turn(&mut self, parts: &[Part]) -> PyResult<Vec<Option<String>>> {
        let (message, history) = match parts.split_last() {
            Some((last, history)) if last.role == Role::User => (Some(last), history),
            _ => (None, parts),
        };
        let event = Event::perimeter(message.map_or(0, Part::count_bytes));
        require_text(self.session.check(event).await, "")?;
        let views = self.review_parts(history).await?;
        let mut edits = Vec::with_capacity(parts.len());
        for (part, view) in history.iter().zip(views) {
            let view = view.filter(|_| part.role == Role::User);
            edits.push(
                view.and_then(|view| self.add_checked_part(part, &join_lines(&part.texts), view)),
            );
        }
        if let Some(message) = message {
            edits.push(self.check_message(message).await?);
        }
        Ok(edits)
    }

    /// Returns the model's view of each of `parts`, or `None` for one that is unchanged. Reasoning
    /// that must be removed becomes an empty text.
    pub async fn review_parts(&mut self, parts: &[Part]) -> PyResult<Vec<Option<String>>> {
        self.follow_history().await?;
        // The framework's own results for the calls that it rejected follow the last reply.
        let last_turn_start = parts.iter().rposition(|part| part.role != Role::ToolResult);
        let mut calls = CallsById::new();
        let mut views = Vec::with_capacity(parts.len());
        for (index, part) in parts.iter().enumerate() {
            if part.role == Role::ToolCall {
                calls.insert(&part.call_id, (&part.tool, part.get_arguments()));
            }
            if let Some(view) = self.model_views.get(part) {
                views.push(view.clone());
                continue;
            }
            // Boxed, so that a history that is already reviewed needs only a small future.
            let view = match part.role {
                Role::ToolResult => {
                    let is_latest = last_turn_start.is_none_or(|start| index > start);
                    let call = calls.get(part.call_id.as_str()).copied().unwrap_or(("", "{}"));
                    Box::pin(self.review_result(part, call, is_latest)).await?
                }
                Role::ToolCall => Box::pin(self.review_call(part)).await,
                _ => Box::pin(self.review_message(part)).await?,
            };
            self.model_views.insert(part.clone(), view.clone());
            views.push(view);
        }
        Ok(views)
    }

    async fn check_message(&mut self, part: &Part) -> PyResult<Option<String>> {
        if self.must_remove_unread(part) {
            let failure = FailureKind::Unreadable.with_detail(format!(
                "the message has content of type `{}`, which no policy reads; see `allow_unread`",
                part.unread_kinds.join("`, `")
            ));
            return Err(reject_event(&mut self.session, Event::input(String::new()), failure).await);
        }
        let text = self.join_texts(&part.texts, Event::input).await;
        let view = require_text(self.session.check(Event::input(&*text)).await, &text)?;
        Ok(self.add_checked_part(part, &text, view))
    }

    async fn review_message(&mut self, part: &Part) -> PyResult<Option<String>> {
        let create_event = |text| match part.role {
            Role::Assistant | Role::Reasoning => Event::output(text),
            role => Event { relayed: role != Role::User, ..Event::input(text) },
        };
        let text = self.join_texts(&part.texts, create_event).await;
        let view = if matches!(part.role, Role::System | Role::Auxiliary) {
            let decision = self.session.check_system_message(&text, SystemScan::Redactors).await;
            let view = require_text(decision, &text)?;
            if part.role == Role::System {
                self.add_system_prompt(&view);
            }
            Some(view)
        } else {
            extract_text(self.session.review(create_event(text.to_string())).await)
        };
        let mut view = match part.role {
            // An edit would invalidate the provider's signature.
            Role::Reasoning => {
                view.filter(|view| *view == self.session.conceal(&text)).unwrap_or_default()
            }
            _ => view.unwrap_or_else(|| WITHHELD_TEXT.into()),
        };
        self.withhold_unread(part, &mut view);
        Ok((view != *text).then_some(view))
    }

    async fn review_call(&mut self, part: &Part) -> Option<String> {
        let arguments = parse_arguments(part.get_arguments());
        let decision = self.session.review(Event::tool_call(&part.tool, arguments.clone())).await;
        let view = decision.ruling.into_result().ok().flatten();
        let view = view.map_or_else(|| json!({}), Content::into_value);
        (view != arguments).then(|| view.to_string())
    }

    async fn review_result(
        &mut self,
        part: &Part,
        (tool, arguments): (&str, &str),
        is_latest: bool,
    ) -> PyResult<Option<String>> {
        if is_latest && self.running_calls.contains_key(&part.call_id) {
            self.check_result(part, None).await;
            return Ok(self.model_views.get(part).cloned().flatten());
        }
        if is_latest {
            self.reject_skipped_call(&part.call_id).await?;
        }
        let arguments = parse_arguments(arguments);
        let create_event = |result| Event::tool_result(tool, arguments.clone(), result);
        let text = self.join_texts(&part.texts, |text| create_event(text.into())).await;
        let result = decode_tool_result(&text);
        let decision = self.session.review(create_event(result.clone())).await;
        let view = self.format_result(part, &text, &result, decision);
        Ok((view != *text).then_some(view))
    }
}
