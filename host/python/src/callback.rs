//! Calls the Python functions that serve as policies and fact sources.
//!
//! `varco/_callbacks.py` decides where each function runs, and reports to a [`Completion`].

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use varco::{Decider, Edit, Event, Finding, Labels, Message, Outcome, Span, TextKind, Verdict};

use crate::conversion::Json;
use crate::operation::{interrupt_operation, is_in_asyncio_task};

/// A `varco._callbacks.Callback`.
#[derive(Clone)]
pub struct Callback(Arc<Py<PyAny>>);

impl Callback {
    pub fn new(function: Py<PyAny>) -> Self {
        Self(Arc::new(function))
    }

    /// Returns the function's result for `event`. Dropping the future cancels the call.
    pub async fn call_function(self, event: Arc<Event>) -> Result<Value> {
        let (sender, receiver) = oneshot::channel();
        let completion = Completion(Mutex::new(Some(sender)));
        let arguments = (serialize_event(&event), completion, is_in_asyncio_task());
        let result = Python::try_attach(|py| self.0.call1(py, arguments))
            .context("the Python interpreter is shutting down")?;
        let _cancellation = match result {
            Ok(cancel) => CancelOnDrop(cancel),
            // The callback handles each `Exception`, so this is one such as `KeyboardInterrupt`.
            Err(error) => {
                interrupt_operation(error);
                return Err(anyhow!("the function was interrupted"));
            }
        };
        let result = receiver.await.map_err(|_| anyhow!("the function ended with no result"))?;
        result.map_err(|detail| anyhow!(detail))
    }

    /// Calls the function as a policy.
    pub async fn check_event(self, event: Arc<Event>) -> Result<Verdict> {
        let verdict = self.call_function(event).await?;
        // The source error is dropped, because it quotes the value.
        let fields: VerdictFields = serde_json::from_value(verdict)
            .map_err(|_| anyhow!("a field of the function's `Verdict` has an invalid value"))?;
        Ok(fields.into_verdict())
    }
}

/// Holds the function that cancels a call, or `None`.
struct CancelOnDrop(Py<PyAny>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        Python::try_attach(|py| {
            if !self.0.is_none(py)
                && let Err(error) = self.0.call0(py)
            {
                error.write_unraisable(py, None);
            }
        });
    }
}

/// Receives the result of one call. Only the first result counts.
#[pyclass(frozen, module = "varco._native")]
struct Completion(Mutex<Option<oneshot::Sender<Result<Value, String>>>>);

impl Completion {
    fn send_result(&self, result: Result<Value, String>) {
        if let Some(sender) = self.0.lock().take() {
            // The receiver is dropped if the check was cancelled or timed out.
            _ = sender.send(result);
        }
    }
}

#[pymethods]
impl Completion {
    fn resolve(&self, value: Json) {
        self.send_result(Ok(value.0));
    }

    fn reject(&self, detail: String) {
        self.send_result(Err(detail));
    }
}

/// Returns the fields of `varco.Event`.
fn serialize_event(event: &Event) -> Json {
    let texts: Vec<_> = event.texts.iter().map(|text| &text.value).collect();
    let kinds = event.texts.iter().map(|text| match text.kind {
        TextKind::Prose => "prose",
        TextKind::Key => "key",
        TextKind::Number => "number",
    });
    let tool = event.tool.as_ref().map(|tool| {
        json!({
            "name": tool.name,
            "arguments": tool.arguments,
            "result": tool.result,
            "failed": event.failed,
        })
    });
    Json(json!({
        "layer": event.layer,
        "texts": texts,
        "kinds": kinds.collect::<Vec<_>>(),
        "bytes": event.bytes,
        "caller": *event.caller,
        "labels": event.labels,
        "tool": tool,
        "relayed": event.relayed,
        "user_message": event.user_message.as_deref(),
        "reason": event.reason,
        "confidence": event.confidence,
    }))
}

/// The fields of `varco.Verdict`, with offsets in bytes.
#[derive(Deserialize)]
struct VerdictFields {
    outcome: Outcome,
    #[serde(with = "DeciderName")]
    decider: Decider,
    reason: Option<String>,
    retry_after_ms: Option<u64>,
    messages: BTreeMap<String, String>,
    findings: Vec<FindingFields>,
    edits: Vec<(SpanFields, String)>,
    labels: Labels,
}

#[derive(Deserialize)]
#[serde(remote = "Decider", rename_all = "lowercase")]
enum DeciderName {
    Operator,
    User,
    Both,
}

#[derive(Deserialize)]
struct FindingFields(String, Option<SpanFields>, Option<f64>, Option<String>, bool);

#[derive(Deserialize)]
struct SpanFields(usize, usize, usize);

impl From<SpanFields> for Span {
    fn from(SpanFields(start, end, text): SpanFields) -> Self {
        Self { text, start, end }
    }
}

impl VerdictFields {
    fn into_verdict(self) -> Verdict {
        let convert_finding = |FindingFields(kind, span, score, detail, quotable)| Finding {
            kind,
            span: span.map(Span::from),
            score,
            detail,
            quotable,
        };
        let convert_edit = |(span, replacement)| Edit { span: Span::from(span), replacement };
        Verdict {
            outcome: self.outcome,
            decider: self.decider,
            reason: self.reason,
            message: Message(self.messages),
            retry_after: self.retry_after_ms.map(Duration::from_millis),
            findings: self.findings.into_iter().map(convert_finding).collect(),
            edits: self.edits.into_iter().map(convert_edit).collect(),
            labels: self.labels,
        }
    }
}
