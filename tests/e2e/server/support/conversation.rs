//! Conversation items that are independent of the wire format.

use serde_json::Value;

#[derive(Clone, Debug)]
pub enum Item {
    System(String),
    /// One user message, with one string for each content part.
    User(Vec<String>),
    /// A user message that contains only an image.
    Image,
    Assistant(String),
    Reasoning(String),
    /// The tool name and the serialized arguments. The tool name is also the call ID.
    ToolCall(String, String),
    /// The call ID and the result text.
    ToolResult(String, String),
}

impl Item {
    pub fn user(text: &str) -> Self {
        Self::User(vec![text.into()])
    }

    pub fn assistant(text: &str) -> Self {
        Self::Assistant(text.into())
    }

    pub fn reasoning(text: &str) -> Self {
        Self::Reasoning(text.into())
    }

    pub fn tool_call(tool_name: &str, arguments: Value) -> Self {
        Self::ToolCall(tool_name.into(), arguments.to_string())
    }

    pub fn tool_result(tool_name: &str, text: &str) -> Self {
        Self::ToolResult(tool_name.into(), text.into())
    }
}
