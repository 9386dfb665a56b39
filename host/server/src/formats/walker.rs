//! The index of a payload's content, which a format builds by walking the payload.

use std::borrow::Cow;

use serde_json::Value;

use super::argument_encoding::{ArgumentEncoding, classify_call};
use super::node::{FormatError, Node, TextField};

/// The `turn` of an item that is outside every message or choice.
pub const NO_TURN: usize = usize::MAX;
/// The keys that name the group of a called tool, at OpenAI and at Anthropic.
const NAMESPACE_KEYS: [&str; 2] = ["namespace", "toolset_name"];
/// OpenAI's namespace for the tools that are not declared in one.
const DEFAULT_NAMESPACE: &str = "functions";

#[derive(Clone, PartialEq)]
pub enum ContentKind {
    System,
    User,
    Assistant,
    Reasoning {
        signature_pointer: Option<String>,
    },
    /// The item's only field holds the arguments, as an object or as serialized JSON.
    ToolCall {
        id: String,
        name: String,
        encoding: ArgumentEncoding,
    },
    ToolResult {
        id: String,
        name: String,
        failed: bool,
    },
    /// Content that no policy can evaluate, such as an image.
    Unreadable {
        /// The name to list in `allow_unread`.
        kind: String,
        /// The `type` of a text part that can replace the content.
        placeholder_type: Option<&'static str>,
    },
}

/// Content that is evaluated as one event.
#[derive(Clone)]
pub struct ContentItem {
    pub kind: ContentKind,
    pub pointer: String,
    pub fields: Vec<TextField>,
    /// The index of the message in a request, or of the choice in a reply, or [`NO_TURN`].
    pub turn: usize,
    pub is_model_output: bool,
}

pub struct FieldLocation {
    pub pointer: String,
    pub turn: Option<usize>,
}

/// A key or a number in a tool definition.
pub struct DefinitionLiteral {
    /// The value to remove if `text` is refused.
    pub pointer: String,
    pub text: String,
    pub is_search_result: bool,
}

#[derive(Default)]
pub struct ContentIndex {
    pub items: Vec<ContentItem>,
    /// Fields that the format does not define and that contain text.
    pub unknown_fields: Vec<FieldLocation>,
    /// Fields that are derived from a choice's text, such as `logprobs`. An edit invalidates them.
    pub derived_fields: Vec<FieldLocation>,
    /// Pointers to values that Varco put in an earlier reply and that the provider would reject.
    pub marker_pointers: Vec<String>,
    pub definition_literals: Vec<DefinitionLiteral>,
    /// Whether an agent's message has a part that the provider encrypted.
    pub has_encrypted_message: bool,
    /// Whether the request asks for a JSON reply.
    pub expects_json: bool,
    /// The total size of the request's images, which are not priced by the byte.
    pub image_bytes: usize,
    /// The turn being walked. `None` outside every message or choice.
    pub(super) turn: Option<usize>,
    pub(super) is_model_output: bool,
    pub(super) is_reply: bool,
}

impl ContentIndex {
    /// Creates an empty index for a provider's reply.
    pub fn for_reply() -> Self {
        Self { is_reply: true, ..Self::default() }
    }

    /// Iterates over the text fields of the items of `kind`.
    pub fn iter_fields(&self, kind: ContentKind) -> impl Iterator<Item = &TextField> {
        self.items.iter().filter(move |item| item.kind == kind).flat_map(|item| &item.fields)
    }

    /// Returns the number of text fields, plus that of the items that have none.
    pub fn count_parts(&self) -> usize {
        self.items.iter().map(|item| item.fields.len().max(1)).sum()
    }

    pub(super) fn add_item(&mut self, kind: ContentKind, node: &Node, fields: Vec<TextField>) {
        self.items.push(ContentItem {
            kind,
            pointer: node.pointer.clone(),
            fields,
            turn: self.turn.unwrap_or(NO_TURN),
            is_model_output: self.is_model_output,
        });
    }

    pub(super) fn add_unreadable(
        &mut self,
        kind: &str,
        node: &Node,
        placeholder_type: Option<&'static str>,
    ) {
        // The sender controls `kind`, and it appears in error messages and audit records.
        let is_identifier = (1..=64).contains(&kind.len())
            && kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && kind.bytes().filter(u8::is_ascii_digit).count() <= 10;
        if kind == "image" {
            self.image_bytes += count_string_bytes(node.value);
        }
        let kind = if is_identifier { kind } else { "unknown" }.into();
        self.add_item(ContentKind::Unreadable { kind, placeholder_type }, node, Vec::new());
    }

    /// Adds the tool call `call`, whose arguments are at `pointer`.
    pub(super) fn add_tool_call(
        &mut self,
        call: &Node,
        name: &str,
        id: &str,
        pointer: String,
        encoding: ArgumentEncoding,
    ) {
        let kind = ContentKind::ToolCall { id: id.into(), name: name.into(), encoding };
        self.add_item(kind, call, vec![TextField { pointer, is_in_part: false }]);
    }

    /// Adds the tool call `call`. `function` is the object that has `name` and `arguments_key`.
    pub(super) fn add_function_call(
        &mut self,
        call: &Node,
        function: &Node,
        id: &str,
        arguments_key: &str,
        is_freeform: bool,
    ) -> Result<(), FormatError> {
        let pointer = format!("{}/{arguments_key}", function.pointer);
        let qualified_name = get_qualified_name(function)?;
        let arguments = function.value.get(arguments_key).unwrap_or(&Value::Null);
        let (name, encoding) = classify_call(&qualified_name, arguments, is_freeform);
        self.add_tool_call(call, name, id, pointer, encoding);
        Ok(())
    }

    /// Returns the kind for the `role` of `message`, and updates `is_model_output`.
    pub(super) fn parse_role(&mut self, message: &Node) -> Result<ContentKind, FormatError> {
        let kind = match message.get_str("role") {
            "system" | "developer" => ContentKind::System,
            "user" => ContentKind::User,
            "assistant" => ContentKind::Assistant,
            _ => return Err(message.create_error("has no `role` that is known in this format")),
        };
        self.is_model_output = kind == ContentKind::Assistant;
        Ok(kind)
    }

    /// Sets `expects_json` if the output format at `pointer` is a JSON format.
    pub(super) fn detect_json_output(&mut self, request: &Node, pointer: &str) {
        let format = request.value.pointer(pointer).and_then(Value::as_str);
        self.expects_json |= format.is_some_and(|format| format.starts_with("json"));
    }
}

/// Returns the tool name that policies see for a call or a result: `NAMESPACE.NAME`, or `NAME` for
/// a tool in the default namespace.
pub(super) fn get_qualified_name<'a>(node: &Node<'a>) -> Result<Cow<'a, str>, FormatError> {
    let mut name = Cow::Borrowed(node.get_str("name"));
    for key in NAMESPACE_KEYS {
        let namespace = node.get_str(key);
        if node.find_text_field(key)?.is_some()
            && namespace != DEFAULT_NAMESPACE
            && !name.is_empty()
        {
            name = format!("{namespace}.{name}").into();
        }
    }
    Ok(name)
}

fn count_string_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Object(fields) => fields.values().map(count_string_bytes).sum(),
        _ => 0,
    }
}
