//! The native side of `varco.Interaction`.

use pyo3::prelude::*;
use serde_json::Value;
use varco::{Content, Decision, Event, Handling, Ruling};

use crate::conversion::{Json, Text, require_object};
use crate::decision::{DecisionFields, convert_decision, convert_text_decision};
use crate::operation::Operation;
use crate::session::{SessionGuard, SessionHandle, parse_ending};

#[pyclass(frozen, module = "varco._native")]
pub struct Interaction(pub SessionHandle<varco::Interaction>);

async fn check_text(
    mut session: SessionGuard<varco::Interaction>,
    text: Text,
    create_event: fn(String) -> Event,
) -> PyResult<DecisionFields> {
    let decision = session.owner.check(create_event(text.0.as_str().into())).await;
    convert_text_decision(decision, text.0)
}

#[pymethods]
impl Interaction {
    fn perimeter(&self, byte_count: usize) -> PyResult<Operation> {
        self.0.create_operation(move |mut session| async move {
            convert_decision(session.owner.check(Event::perimeter(byte_count)).await, Value::Null)
        })
    }

    fn input(&self, text: Text) -> PyResult<Operation> {
        self.0.create_operation(|session| check_text(session, text, Event::input))
    }

    fn check_input_blocking(&self, py: Python<'_>, text: Text) -> PyResult<DecisionFields> {
        self.0.run_blocking(py, |session| check_text(session, text, Event::input))
    }

    fn output(&self, text: Text) -> PyResult<Operation> {
        self.0.create_operation(|session| check_text(session, text, Event::output))
    }

    fn check_output_blocking(&self, py: Python<'_>, text: Text) -> PyResult<DecisionFields> {
        self.0.run_blocking(py, |session| check_text(session, text, Event::output))
    }

    fn tool_call(
        &self,
        tool: String,
        arguments: Json,
        reason: Option<Text>,
    ) -> PyResult<Operation> {
        let arguments = require_object("arguments", arguments)?;
        self.0.create_operation(move |mut session| async move {
            let reason = reason.map(|reason| reason.0.to_string());
            let event = Event { reason, ..Event::tool_call(tool, arguments.clone()) };
            convert_decision(session.owner.check(event).await, arguments)
        })
    }

    fn tool_result(
        &self,
        tool: String,
        arguments: Json,
        result: Json,
        failed: bool,
    ) -> PyResult<Operation> {
        let arguments = require_object("arguments", arguments)?;
        self.0.create_operation(move |mut session| async move {
            let event = Event { failed, ..Event::tool_result(tool, arguments, result.0.clone()) };
            convert_decision(session.owner.check(event).await, result.0)
        })
    }

    fn push_reply(&self, reply_id: u64, chunk: Text) -> PyResult<Operation> {
        self.0.push_reply(reply_id, chunk)
    }

    /// Evaluates `text`, the concatenated chunks of the stream `reply_id`. The decision's content
    /// is the part that is not yet released.
    fn end_reply(&self, reply_id: u64, text: Text) -> PyResult<Operation> {
        self.0.create_operation(move |mut session| async move {
            let reply = session.take_reply(reply_id);
            let streamed_text = reply.as_ref().map_or("", |reply| reply.released());
            let handling = Handling { streamed_text, ..Handling::default() };
            let mut decision = session.owner.handle(Event::output(&*text.0), handling).await;
            remove_released_prefix(&mut decision, streamed_text);
            convert_text_decision(decision, text.0)
        })
    }

    fn set_fact(&self, name: String, value: Json) -> PyResult<Operation> {
        self.0.create_operation(move |mut session| async move {
            session.owner.set_fact(name, value.0);
            Ok(())
        })
    }

    fn conceal(&self, content: Json) -> PyResult<Operation> {
        self.0.create_operation(move |session| async move {
            Ok(Json(match content.0 {
                Value::String(text) => session.owner.conceal(&text).into(),
                json => session.owner.conceal_json(json),
            }))
        })
    }

    fn get_id(&self) -> Option<&str> {
        self.0.record_id.as_deref()
    }

    #[pyo3(signature = (status=None, error=None))]
    fn close(&self, py: Python<'_>, status: Option<&str>, error: Option<String>) {
        self.0.close(py, parse_ending(status, error));
    }
}

fn remove_released_prefix(decision: &mut Decision<Option<Content>>, released_text: &str) {
    if let Ruling::Pass(Some(Content::Text(text))) = &mut decision.ruling
        && let Some(suffix) = text.strip_prefix(released_text)
    {
        *text = suffix.into();
    }
}
