//! Layer names in `varco.toml` and on the command line.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use varco_contract::Layer;

/// The name of a layer. `tool` means both `tool.call` and `tool.result`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names are those of `Layer`")]
pub enum LayerName {
    Perimeter,
    Input,
    Tool,
    #[serde(rename = "tool.call")]
    ToolCall,
    #[serde(rename = "tool.result")]
    ToolResult,
    Output,
}

impl LayerName {
    pub(crate) fn layers(self) -> &'static [Layer] {
        match self {
            Self::Perimeter => &[Layer::Perimeter],
            Self::Input => &[Layer::Input],
            Self::Tool => &[Layer::ToolCall, Layer::ToolResult],
            Self::ToolCall => &[Layer::ToolCall],
            Self::ToolResult => &[Layer::ToolResult],
            Self::Output => &[Layer::Output],
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self.layers() {
            [layer] => layer.name(),
            _ => "tool",
        }
    }
}

impl FromStr for LayerName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::deserialize(StrDeserializer::new(name))
    }
}
