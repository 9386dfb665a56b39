//! The native side of `varco.adapters._run.AgentRun`.

use std::sync::Arc;

use pyo3::prelude::*;
use varco::approvals::ApprovalStatus;
use varco::{Control, Interaction};

use super::budget::RequestBounds;
use super::part::{Part, ToolCall};
use super::state::{RunOptions, RunState, ToolCatalogs};
use crate::conversion::{Json, Text};
use crate::decision::{DecisionObject, convert_decision};
use crate::operation::Operation;
use crate::process::ProcessLocal;
use crate::session::{SessionHandle, SessionRegistry, parse_ending};

#[pyclass(frozen, module = "varco._native")]
pub struct AgentRun {
    session: SessionHandle<RunState>,
    control: ProcessLocal<Control>,
}

impl AgentRun {
    pub fn new(
        interaction: Interaction,
        options: RunOptions,
        catalogs: Arc<ToolCatalogs>,
        registry: &SessionRegistry,
    ) -> Self {
        Self {
            control: ProcessLocal::new(interaction.control().clone()),
            session: SessionHandle::new(RunState::new(interaction, options, catalogs), registry),
        }
    }
}

#[pymethods]
impl AgentRun {
    fn start_turn(&self, parts: Vec<Part>) -> PyResult<Operation> {
        self.session
            .create_operation(|mut session| async move { session.owner.start_turn(&parts).await })
    }

    fn review_parts(&self, parts: Vec<Part>) -> PyResult<Operation> {
        self.session
            .create_operation(|mut session| async move { session.owner.review_parts(&parts).await })
    }

    /// Returns whether the calls of `model` count towards a cap or a spend report.
    fn is_metered(&self, model: &str) -> PyResult<bool> {
        let control = self.control.get()?;
        Ok(control.has_budget() || control.has_price(model))
    }

    fn reserve_budget(&self, request: RequestBounds) -> PyResult<Operation> {
        self.session.create_operation(|mut session| async move {
            session.owner.reserve_budget(request).await
        })
    }

    fn review_tools(&self, server_name: String, definitions: Vec<Json>) -> PyResult<Operation> {
        let definitions = definitions.into_iter().map(|definition| definition.0).collect();
        self.session.create_operation(move |mut session| async move {
            Ok(Json(session.owner.review_tools(server_name, definitions).await?.into()))
        })
    }

    fn push_reply(&self, reply_id: u64, chunk: Text) -> PyResult<Operation> {
        self.session.push_reply(reply_id, chunk)
    }

    /// Checks one response of the model. The stream `reply_id` has received the start of its first
    /// message. The result has the edited text of each of `parts`, or `None` if that is unchanged.
    fn check_response(
        &self,
        parts: Vec<Part>,
        reply_id: Option<u64>,
        expects_json: bool,
        is_relayed: bool,
    ) -> PyResult<Operation> {
        self.session.create_operation(move |mut session| async move {
            let reply = reply_id.and_then(|id| session.take_reply(id));
            let streamed_text = reply.as_ref().map_or("", |reply| reply.released());
            session.owner.check_response(parts, streamed_text, expects_json, is_relayed).await
        })
    }

    /// The result is `None`, or the fields of a `varco.adapters._run.Hold`.
    fn find_hold(&self, call: ToolCall) -> PyResult<Operation> {
        self.session.create_operation(move |mut session| async move {
            let Some((hold, status)) = session.owner.resolve_earlier_hold(&call).await? else {
                return Ok(None);
            };
            let decision = convert_decision(hold.create_decision(), call.arguments.0)?;
            Ok(Some((
                DecisionObject(decision),
                hold.pause_count,
                status == ApprovalStatus::Pending,
            )))
        })
    }

    fn check_call(&self, call: ToolCall) -> PyResult<Operation> {
        self.session.create_operation(move |mut session| async move {
            session.owner.check_call(call).await.map(DecisionObject)
        })
    }

    /// With `is_final`, the result is also the run's reply, and so passes the output layer.
    fn check_result(&self, part: Part, failed: bool, is_final: bool) -> PyResult<Operation> {
        self.session.create_operation(move |mut session| async move {
            let run = &mut session.owner;
            let edit = run.check_result(&part, Some(failed)).await;
            if !is_final {
                return Ok(edit);
            }
            let texts = edit.clone().map_or(part.texts, |text| vec![text.into()]);
            let texts: Vec<_> = texts.iter().map(|text| run.session.conceal(text).into()).collect();
            Ok(run.check_reply(&texts, "", true, false).await?.or(edit))
        })
    }

    /// Notes that the result which the framework will write for a running call is its error.
    fn set_call_failed(&self, call_id: String) -> PyResult<Operation> {
        self.session.create_operation(move |mut session| async move {
            if let Some(call) = session.owner.running_calls.get_mut(&call_id) {
                call.failed = true;
            }
            Ok(())
        })
    }

    fn end_call(&self, call_id: String, has_run: bool) -> PyResult<Operation> {
        self.session.create_operation(move |mut session| async move {
            session.owner.end_call(&call_id, has_run).await;
            Ok(())
        })
    }

    #[pyo3(signature = (status=None, error=None))]
    fn close(&self, py: Python<'_>, status: Option<&str>, error: Option<String>) {
        self.session.close(py, parse_ending(status, error));
    }
}
