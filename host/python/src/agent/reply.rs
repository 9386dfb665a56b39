//! The output layer of a run.

use pyo3::prelude::*;
use serde_json::Value;
use varco::gateway::JsonReply;
use varco::internal::json_api::parse_tool_result;
use varco::{Event, FailureKind, Handling};

use super::part::{Part, Role, SharedText, join_lines};
use super::state::{RunState, extract_text, reject_event, require_text};

impl RunState {
    /// Returns the edited text of each of `parts`. `streamed_text` is the released prefix of the
    /// first message. A tool call is only registered: it is checked when it is about to run.
    pub async fn check_response(
        &mut self,
        parts: Vec<Part>,
        mut streamed_text: &str,
        expects_json: bool,
        relayed: bool,
    ) -> PyResult<Vec<Option<String>>> {
        self.call_reason = None;
        let mut edits = Vec::with_capacity(parts.len());
        for part in parts {
            edits.push(match part.role {
                Role::Reasoning => Box::pin(self.check_reasoning(&part.texts)).await,
                Role::ToolCall => {
                    self.new_call_ids.insert(part.call_id.clone());
                    self.generated_calls.insert(part.call_id.clone(), part);
                    None
                }
                _ => {
                    self.call_reason = Some(join_lines(&part.texts));
                    let prefix = std::mem::take(&mut streamed_text);
                    Box::pin(self.check_reply(&part.texts, prefix, expects_json, relayed)).await?
                }
            });
        }
        Ok(edits)
    }

    /// Checks the text blocks of one reply. Returns their edited text, unless it is unchanged.
    pub async fn check_reply(
        &mut self,
        texts: &[SharedText],
        streamed_text: &str,
        expects_json: bool,
        relayed: bool,
    ) -> PyResult<Option<String>> {
        let create_event = |text| Event { relayed, ..Event::output(text) };
        let text = self.join_texts(texts, create_event).await;
        let detail = match expects_json.then(|| parse_tool_result(&text)) {
            Some(Ok(json @ (Value::Object(_) | Value::Array(_)))) => {
                let reply = JsonReply::new(json);
                let decision = self.session.check(create_event(reply.text().into())).await;
                let edited = require_text(decision, reply.text())?;
                if edited == reply.text() {
                    return Ok(None);
                }
                match reply.apply_edit(&edited) {
                    Ok(json) => return Ok(Some(json.to_string())),
                    Err(error) => error.to_string(),
                }
            }
            Some(Err(error)) => error.to_string(),
            _ => {
                let handling = Handling { streamed_text, ..Handling::default() };
                let decision = self.session.handle(create_event(text.to_string()), handling).await;
                let edited = require_text(decision, &text)?;
                return Ok((edited != *text).then_some(edited));
            }
        };
        let failure = FailureKind::Unreadable.with_detail(detail);
        Err(reject_event(&mut self.session, create_event(String::new()), failure).await)
    }

    /// Checks a model's reasoning. Returns it with its real values, unless it is unchanged. If a
    /// policy edits or stops it, the result is empty, since an edit invalidates its signature.
    async fn check_reasoning(&mut self, texts: &[SharedText]) -> Option<String> {
        let text = self.join_texts(texts, Event::output).await;
        let handling = Handling { is_optional: true, ..Handling::default() };
        let edited = extract_text(self.session.handle(Event::output(&*text), handling).await);
        let is_only_restored =
            |edited: &String| self.session.conceal(edited) == self.session.conceal(&text);
        let edited = edited.filter(is_only_restored).unwrap_or_default();
        (edited != *text).then_some(edited)
    }
}
