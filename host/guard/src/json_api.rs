//! Events and decisions as JSON.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use varco_contract::{Caller, Event, Facts, Labels, Layer};
use varco_runtime::{LayerName, Report};

use crate::decision::{Content, Decision, Ruling};
use crate::interaction::{Handling, Interaction, truncate_user_message};
use crate::json::{RequestError, ValueDeserializer, parse_document};

/// An event as JSON. Other keys, such as a case file's `expect`, are ignored.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(expecting = "an event, as a JSON object")]
#[schemars(rename = "Event")]
#[non_exhaustive]
#[expect(missing_docs, reason = "docs/commands.md describes the keys")]
pub struct Request {
    pub id: Option<Value>,
    pub layer: Option<LayerName>,
    pub bytes: Option<usize>,
    pub text: Option<String>,
    pub tool: Option<String>,
    pub arguments: Option<Map<String, Value>>,
    #[serde(default, deserialize_with = "deserialize_present_value")]
    pub result: Option<Value>,
    pub failed: Option<bool>,
    pub user_message: Option<String>,
    pub reason: Option<String>,
    pub confidence: Option<f64>,
    pub tenant: Option<String>,
    pub user: Option<String>,
    pub key: Option<String>,
    pub language: Option<String>,
    pub roles: Option<Vec<String>>,
    pub agent: Option<String>,
    pub conversation: Option<String>,
    pub attributes: Option<Map<String, Value>>,
    pub labels: Option<Labels>,
    pub facts: Option<Facts>,
    pub return_interaction: Option<bool>,
    pub callback: Option<String>,
    pub explain: Option<bool>,
}

/// Deserializes an explicit `null` as `Some(Value::Null)`, to distinguish it from a missing key.
fn deserialize_present_value<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl Request {
    /// Parses one event.
    ///
    /// # Errors
    ///
    /// Returns an error if `json` is not a JSON object, repeats a key, or has a value of the wrong
    /// type.
    pub fn from_json(json: &[u8]) -> Result<Self, RequestError> {
        // Serde would accept an array, as the fields in declaration order.
        if !json.trim_ascii_start().starts_with(b"{") {
            return Err(RequestError::NotAnObject);
        }
        let request: Self = serde_json::from_slice(json).map_err(|error| {
            // serde_json's data errors quote the value, so the slower path is run to describe them.
            if error.is_data() { Self::find_data_error(json) } else { error.into() }
        })?;
        if request.tool.is_some() {
            return Self::from_value(parse_document(json, usize::MAX)?);
        }
        Ok(request)
    }

    /// Converts the result of [`parse_document`].
    ///
    /// # Errors
    ///
    /// Returns an error if `json` is not an object, or has a value of the wrong type.
    pub fn from_value(json: Value) -> Result<Self, RequestError> {
        if !json.is_object() {
            return Err(RequestError::NotAnObject);
        }
        serde_path_to_error::deserialize(ValueDeserializer(json)).map_err(|error| {
            match error.path().iter().next().map(ToString::to_string) {
                Some(key) => {
                    RequestError::InvalidField { key, cause: Box::new(error.into_inner()) }
                }
                None => error.into_inner(),
            }
        })
    }

    fn find_data_error(json: &[u8]) -> RequestError {
        match parse_document(json, usize::MAX).and_then(Self::from_value) {
            Err(error) => error,
            Ok(_) => {
                RequestError::Invalid { reason: "the event has a value of the wrong type".into() }
            }
        }
    }

    /// Returns the event's layer.
    ///
    /// # Errors
    ///
    /// Returns an error of [`Self::prepare`].
    pub fn resolve_layer(&self) -> Result<Layer, RequestError> {
        Ok(self.clone().take_event().map_err(create_invalid_error)?.layer)
    }

    /// Splits the request into its caller and its check, so that a service can authorise the
    /// caller.
    ///
    /// # Errors
    ///
    /// Returns [`RequestError::Invalid`] if a key that the layer requires is missing, or if the
    /// request has content that the layer does not evaluate.
    pub fn prepare(mut self) -> Result<(Caller, Check), RequestError> {
        let content = self.take_event().map_err(create_invalid_error)?;
        let event = Event {
            failed: self.failed == Some(true),
            user_message: self.user_message.as_deref().map(truncate_user_message),
            reason: self.reason,
            confidence: self.confidence,
            labels: self.labels.unwrap_or_default(),
            facts: self.facts.map(Arc::new),
            ..content
        };
        let caller = Caller {
            tenant: self.tenant,
            user: self.user,
            key: self.key,
            language: self.language,
            roles: self.roles.unwrap_or_default(),
            agent: self.agent,
            conversation: self.conversation,
            attributes: self.attributes.map(|attributes| Value::Object(attributes).into()),
        };
        let check = Check {
            event,
            approval_barrier: None,
            id: self.id,
            includes_interaction_id: self.return_interaction == Some(true),
            includes_explanation: self.explain == Some(true),
        };
        Ok((caller, check))
    }

    /// Content that the layer would ignore is an error, because the sender would assume that it was
    /// checked.
    fn take_event(&mut self) -> Result<Event, &'static str> {
        use LayerName::{Input, Output, Perimeter, Tool, ToolCall, ToolResult};
        let layer = self.layer.ok_or("the event has no `layer`")?;
        let has_call = self.tool.is_some() || self.arguments.is_some() || self.result.is_some();
        let has_arguments = self.arguments.is_some();
        let arguments = Value::Object(self.arguments.take().unwrap_or_default());
        match (layer, self.text.take(), self.tool.take(), self.result.take()) {
            (Perimeter | Input | Output, ..) if has_call => {
                Err("`tool`, `arguments` and `result` are valid only at the tool layers")
            }
            (Perimeter, None, ..) => {
                Ok(Event::perimeter(self.bytes.ok_or("the event has no `bytes`")?))
            }
            (Input, Some(text), ..) => Ok(Event::input(text)),
            (Output, Some(text), ..) => Ok(Event::output(text)),
            (Input | Output, None, ..) => Err("the event has no `text`"),
            (_, Some(_), ..) => Err("`text` is valid only when `layer` is `input` or `output`"),
            (_, _, None, _) => Err("the event has no `tool`"),
            (Tool | ToolCall, .., None) if !has_arguments => Err("the event has no `arguments`"),
            (Tool | ToolCall, _, Some(tool), None) => Ok(Event::tool_call(tool, arguments)),
            (Tool | ToolResult, _, Some(tool), Some(result)) => {
                Ok(Event::tool_result(tool, arguments, result))
            }
            (ToolCall, ..) => {
                Err("`result` is not valid in a `tool.call` event; use `tool.result`")
            }
            (ToolResult, ..) => Err("the event has no `result`"),
        }
    }
}

fn create_invalid_error(reason: &str) -> RequestError {
    RequestError::Invalid { reason: reason.into() }
}

/// A validated request.
pub struct Check {
    /// The event to evaluate.
    pub event: Event,
    /// Ordering barrier for concurrent checks. The check waits until the sender is dropped before
    /// it creates or consumes an approval.
    pub approval_barrier: Option<tokio::sync::watch::Receiver<()>>,
    id: Option<Value>,
    includes_interaction_id: bool,
    includes_explanation: bool,
}

impl Check {
    /// Evaluates the event as the only event of `interaction`.
    pub async fn run(self, mut interaction: Interaction) -> Response {
        interaction.set_single_check(self.approval_barrier);
        if self.includes_explanation {
            interaction.enable_explanations();
        }
        let handling = Handling { is_last_event: true, ..Handling::default() };
        let Decision { ruling, report, approval } = interaction.handle(self.event, handling).await;
        let has_interaction_id = self.includes_interaction_id && interaction.is_recorded();
        let interaction = has_interaction_id.then(|| interaction.id().into());
        let content = match ruling {
            Ruling::Pass(content) => content,
            Ruling::Stop { held, .. } => held.flatten(),
        };
        Response { id: self.id, report, content, approval, interaction }
    }
}

/// A decision as JSON.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Decision")]
#[non_exhaustive]
pub struct Response {
    /// The request's `id`, if it had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Value>,
    /// The outcome and its reasons.
    #[serde(flatten)]
    pub report: Report,
    /// The content after edits, unless it was blocked.
    #[serde(flatten)]
    pub content: Option<Content>,
    /// The id of the approval that a hold waits for, or that decided the event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    /// The id of the audit record, if the request set `return_interaction`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interaction: Option<String>,
}
