use std::fmt;

use serde::{Deserialize, Serialize};

/// Where an event occurs. The tool layer has two sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Layer {
    /// A request, before any of its text is read.
    Perimeter,
    /// The user's message, before the model reads it.
    Input,
    /// A tool call, before it runs.
    #[serde(rename = "tool.call")]
    ToolCall,
    /// A tool's result, before the model reads it.
    #[serde(rename = "tool.result")]
    ToolResult,
    /// The reply, before the user reads it.
    Output,
}

impl Layer {
    /// Every layer, in evaluation order.
    pub const ALL: [Self; 5] =
        [Self::Perimeter, Self::Input, Self::ToolCall, Self::ToolResult, Self::Output];

    /// The layer's name in `varco.toml`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Perimeter => "perimeter",
            Self::Input => "input",
            Self::ToolCall => "tool.call",
            Self::ToolResult => "tool.result",
            Self::Output => "output",
        }
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
