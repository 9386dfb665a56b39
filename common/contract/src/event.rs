use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Json, Layer, Span, Text, TextKind, walk};

/// Names and values that policies attach to an interaction, for later policies to read.
pub type Labels = BTreeMap<String, String>;

/// Trusted values from the operator, by name.
pub type Facts = BTreeMap<String, Json>;

/// The caller's identity, as stated by the trusted service that calls Varco.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Caller {
    /// The customer of the service that the user belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// The end user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The id of the API key that the request came with, and not the key itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The user's roles.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
    /// The agent that the user is talking to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The conversation that the request continues.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    /// The user's language, as a tag such as `it` or `en-GB`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<String>,
    /// A JSON object of service-defined attributes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attributes: Option<Json>,
}

impl Caller {
    /// A caller known only by the user's id.
    pub fn user(id: impl Into<String>) -> Self {
        Self { user: Some(id.into()), ..Self::default() }
    }
}

/// The call that a tool event is about.
#[derive(Clone, Debug)]
pub struct Tool {
    /// The tool's name.
    pub name: String,
    /// The call's arguments.
    pub arguments: Json,
    /// Present at [`Layer::ToolResult`].
    pub result: Option<Json>,
}

impl Tool {
    /// Returns whether the tool is called `name`, in any namespace or in none. `files.read` has the
    /// names `files.read` and `read`.
    pub fn has_name(&self, name: &str) -> bool {
        let prefix = self.name.strip_suffix(name);
        prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
    }

    /// Returns the longest of `names` that the tool [has](Self::has_name).
    pub fn select_name<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
        names.into_iter().filter(|name| self.has_name(name)).max_by_key(|name| name.len())
    }
}

/// The input of one policy check.
#[derive(Clone, Debug)]
pub struct Event {
    /// Where the event occurs.
    pub layer: Layer,
    /// The caller's identity.
    pub caller: Arc<Caller>,
    /// The labels set so far.
    pub labels: Labels,
    /// The content: none at the perimeter, one text for a message, and every key, string and
    /// number, in document order, for a call's arguments or a tool's result.
    pub texts: Vec<Text>,
    /// The size of the request at the perimeter, and elsewhere that of all the texts, with one byte
    /// for each JSON value that has no text.
    pub bytes: usize,
    /// The call, at the tool layer.
    pub tool: Option<Tool>,
    /// Whether a tool's result reports a call that had no effect.
    pub failed: bool,
    /// Whether a message comes from another agent and not from the user, or a reply goes to one.
    pub relayed: bool,
    /// The first KiB of what the user said in this interaction, once the input layer passed it.
    pub user_message: Option<Arc<str>>,
    /// The reason that the model gave for its call. It is untrusted.
    pub reason: Option<String>,
    /// The confidence that the model reported. It is untrusted.
    pub confidence: Option<f64>,
    /// The facts that the caller supplied. They stay on the host, and a guest requests each by name.
    #[cfg(not(target_arch = "wasm32"))]
    pub facts: Option<Arc<Facts>>,
}

impl Event {
    /// Creates a perimeter event for a request of `bytes` bytes.
    pub fn perimeter(bytes: usize) -> Self {
        Self { bytes, ..Self::new(Layer::Perimeter, Vec::new()) }
    }

    /// A user's message.
    pub fn input(text: impl Into<String>) -> Self {
        Self::new(Layer::Input, vec![Text { kind: TextKind::Prose, value: text.into() }])
    }

    /// A call that the model asks for.
    pub fn tool_call(name: impl Into<String>, arguments: Value) -> Self {
        let event = Self::from_document(Layer::ToolCall, &arguments);
        let tool = Tool { name: name.into(), arguments: arguments.into(), result: None };
        Self { tool: Some(tool), ..event }
    }

    /// What a tool returned.
    pub fn tool_result(name: impl Into<String>, arguments: Value, result: Value) -> Self {
        let event = Self::from_document(Layer::ToolResult, &result);
        let result = Some(result.into());
        let tool = Tool { name: name.into(), arguments: arguments.into(), result };
        Self { tool: Some(tool), ..event }
    }

    /// The model's reply.
    pub fn output(text: impl Into<String>) -> Self {
        Self { layer: Layer::Output, ..Self::input(text) }
    }

    fn from_document(layer: Layer, document: &Value) -> Self {
        let mut texts = Vec::new();
        walk(document, |_, _, kind, value| texts.push(Text { kind, value: value.into_owned() }));
        let event = Self::new(layer, texts);
        Self { bytes: event.bytes + count_textless_values(document), ..event }
    }

    fn new(layer: Layer, texts: Vec<Text>) -> Self {
        Self {
            layer,
            caller: Arc::default(),
            labels: Labels::new(),
            bytes: texts.iter().map(|text| text.value.len()).sum(),
            texts,
            tool: None,
            failed: false,
            relayed: false,
            user_message: None,
            reason: None,
            confidence: None,
            #[cfg(not(target_arch = "wasm32"))]
            facts: None,
        }
    }

    /// Sets the caller.
    #[must_use]
    pub fn by(self, caller: Caller) -> Self {
        Self { caller: Arc::new(caller), ..self }
    }

    /// Adds the fact `name`.
    #[cfg(not(target_arch = "wasm32"))]
    #[must_use]
    pub fn with_fact(mut self, name: impl Into<String>, value: Value) -> Self {
        Arc::make_mut(self.facts.get_or_insert_default()).insert(name.into(), value.into());
        self
    }

    /// The fact of that name, if the caller supplied it.
    #[cfg(not(target_arch = "wasm32"))]
    pub fn fact(&self, name: &str) -> Option<&Json> {
        self.facts.as_ref()?.get(name)
    }

    /// The message at the input and output layers. Elsewhere, read all of [`Self::texts`].
    pub fn text(&self) -> &str {
        match self.texts.as_slice() {
            [only] => &only.value,
            _ => "",
        }
    }

    /// The text that a span covers, if the span is valid.
    pub fn at(&self, span: Span) -> Option<&str> {
        self.texts.get(span.text)?.value.get(span.start..span.end)
    }
}

fn count_textless_values(value: &Value) -> usize {
    match value {
        Value::Number(_) => 0,
        Value::String(text) => text.is_empty().into(),
        Value::Null | Value::Bool(_) => 1,
        Value::Array(items) => 1 + items.iter().map(count_textless_values).sum::<usize>(),
        Value::Object(fields) => 1 + fields.values().map(count_textless_values).sum::<usize>(),
    }
}
