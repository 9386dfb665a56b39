//! The messages of a conversation. They are stored as JSON, under their field and variant names.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An upper bound on a provider's framing of one tool call and its result, in bytes.
const EXCHANGE_OVERHEAD_BYTES: usize = 64;

/// One entry of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Message {
    /// The user's message, with the edits of the input layer.
    User(String),
    /// The reply that was sent to the user.
    Assistant(String),
    /// The tool calls of one model turn, with their results.
    Tools(Vec<Exchange>),
    /// An instruction from the agent loop, sent in the user role. It lasts for one run.
    Note(String),
}

impl Message {
    /// Returns an upper bound on the message's size in a request, in bytes.
    pub(crate) fn estimate_byte_count(&self) -> usize {
        match self {
            Self::User(text) | Self::Assistant(text) | Self::Note(text) => text.len(),
            Self::Tools(exchanges) => exchanges.iter().map(Exchange::estimate_byte_count).sum(),
        }
    }
}

/// A tool call and its result. A refused call has a result too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exchange {
    /// The call, with the edits of the tool layer. A refused call is stored without its arguments.
    pub call: ToolCall,
    /// The result that the model receives.
    pub result: String,
    /// Whether the tool layer refused the call.
    pub refused: bool,
}

impl Exchange {
    fn estimate_byte_count(&self) -> usize {
        let ToolCall { id, tool, arguments, reasoning } = &self.call;
        // The id and the name are sent with both the call and the result.
        let name_bytes = 2 * (id.len() + tool.len());
        let argument_bytes = arguments.to_string().len();
        let reasoning_bytes = reasoning.as_ref().map_or(0, |value| value.to_string().len());
        name_bytes + argument_bytes + reasoning_bytes + self.result.len() + EXCHANGE_OVERHEAD_BYTES
    }
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// The id that pairs the call with its result.
    pub id: String,
    /// The tool's name.
    pub tool: String,
    /// The arguments, as a JSON object.
    pub arguments: Value,
    /// Provider data, such as signed reasoning, that is sent back with the call until the run ends.
    pub reasoning: Option<Value>,
}
