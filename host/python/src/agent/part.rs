//! The framework-neutral form of a message.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde_json::{Value, json};
use varco::gateway::decode_tool_result;

use crate::conversion::{Json, Text};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    System,
    /// A message for an auxiliary model, such as one that summarizes the history.
    Auxiliary,
    User,
    /// Input that the user did not write, such as another agent's request.
    Relayed,
    Assistant,
    Reasoning,
    ToolCall,
    ToolResult,
}

/// A text block. One from Python shares the buffer of its `str`, since a history is converted again
/// for each model call.
#[derive(Clone)]
pub struct SharedText(Arc<dyn AsRef<str> + Send + Sync>);

impl From<String> for SharedText {
    fn from(text: String) -> Self {
        Self(Arc::new(text))
    }
}

impl Deref for SharedText {
    type Target = str;

    fn deref(&self) -> &str {
        (*self.0).as_ref()
    }
}

impl PartialEq for SharedText {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq::<str>(&**self, &**other) || **self == **other
    }
}

impl Eq for SharedText {}

impl Hash for SharedText {
    fn hash<State: Hasher>(&self, state: &mut State) {
        (**self).hash(state);
    }
}

/// The content of one message, tool call or tool result.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Part {
    pub role: Role,
    /// The text blocks. A tool call has one, with its arguments as JSON.
    pub texts: Vec<SharedText>,
    /// The kinds of the blocks that are not text.
    pub unread_kinds: Vec<String>,
    pub call_id: String,
    /// The tool's name, in a tool call.
    pub tool: String,
}

impl Part {
    pub fn count_bytes(&self) -> usize {
        self.texts.iter().map(|text| text.len()).sum()
    }

    /// Returns the JSON arguments of a tool call.
    pub fn get_arguments(&self) -> &str {
        self.texts.first().map_or("", |text| text)
    }

    /// Returns the part as the framework holds it after its content is replaced with `text`.
    pub fn replace_content(&self, text: String, keeps_unread: bool) -> Self {
        let unread_kinds = if keeps_unread { self.unread_kinds.clone() } else { Vec::new() };
        Self {
            role: self.role,
            texts: vec![text.into()],
            unread_kinds,
            call_id: self.call_id.clone(),
            tool: self.tool.clone(),
        }
    }
}

impl FromPyObject<'_, '_> for Part {
    type Error = PyErr;

    /// Extracts a `varco.adapters._run.Part`.
    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (role, texts, unread_kinds, call_id, tool): (String, Vec<Text>, _, _, _) =
            object.extract()?;
        let role = match role.as_str() {
            "system" => Role::System,
            "auxiliary" => Role::Auxiliary,
            "user" => Role::User,
            "relayed" => Role::Relayed,
            "assistant" => Role::Assistant,
            "reasoning" => Role::Reasoning,
            "tool_call" => Role::ToolCall,
            "tool_result" => Role::ToolResult,
            _ => return Err(PyValueError::new_err(format!("unknown role `{role}`"))),
        };
        let texts = texts.into_iter().map(|text| SharedText(Arc::new(text.0))).collect();
        Ok(Self { role, texts, unread_kinds, call_id, tool })
    }
}

/// Joins `texts` with line feeds.
pub fn join_lines(texts: &[SharedText]) -> String {
    texts.iter().map(|text| &**text).collect::<Vec<_>>().join("\n")
}

/// A model may generate arguments that are not a JSON object.
pub fn parse_arguments(text: &str) -> Value {
    match decode_tool_result(text) {
        Value::Object(fields) => fields.into(),
        _ => json!({"input": text}),
    }
}

/// A `varco.adapters._run.ToolCall`.
#[derive(FromPyObject)]
pub struct ToolCall {
    pub call_id: String,
    pub tool: String,
    pub arguments: Json,
    /// The call goes to another agent of this run, which may receive placeholders.
    pub is_delegation: bool,
    /// The application approved the call through the framework.
    pub is_approved: bool,
    /// The framework pauses the run if the call is held.
    pub can_pause: bool,
}
