//! The result of evaluating one event.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use varco_contract::{Event, Outcome};
use varco_runtime::Report;

/// The result of evaluating one event with the policy chain.
#[derive(Clone, Debug)]
#[must_use = "the content may have been edited or blocked"]
pub struct Decision<T> {
    /// Whether the content passes, and the content itself.
    pub ruling: Ruling<T>,
    /// The outcome, reason and findings, for the operator.
    pub report: Report,
    /// The id of the approval that a hold waits for, or that decided the event.
    pub approval: Option<String>,
}

/// Whether content passes. The content is accessible only by matching on this value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "the content may have been edited or blocked"]
pub enum Ruling<T> {
    /// The outcome is `allow` or `flag`. Continue with this content, which has the policies' edits.
    Pass(T),
    /// The outcome is `hold` or `block`. Do not continue.
    Stop {
        /// The message for the end user. It names no rule and quotes no text.
        message: String,
        /// On a hold, the content that awaits approval.
        held: Option<T>,
    },
}

impl<T> Decision<T> {
    pub(crate) fn new(content: T, report: Report, approval: Option<String>) -> Self {
        let ruling = if report.outcome.passes() {
            Ruling::Pass(content)
        } else {
            let held = (report.outcome == Outcome::Hold).then_some(content);
            Ruling::Stop { message: report.message.clone().unwrap_or_default(), held }
        };
        Self { ruling, report, approval }
    }
}

impl<T> Ruling<T> {
    /// Returns the content if it passed.
    ///
    /// # Errors
    ///
    /// Returns the message for the end user if the ruling is [`Ruling::Stop`].
    pub fn into_result(self) -> Result<T, String> {
        match self {
            Self::Pass(content) => Ok(content),
            Self::Stop { message, .. } => Err(message),
        }
    }
}

/// An event's content. The variant name is its JSON key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Content {
    /// A message or a reply.
    Text(String),
    /// A tool call's arguments.
    Arguments(Value),
    /// A tool's result.
    Result(Value),
}

impl Content {
    /// Returns `None` for a perimeter event, which has no content.
    pub(crate) fn from_event(mut event: Event) -> Option<Self> {
        match event.tool {
            Some(tool) => Some(match tool.result {
                Some(result) => Self::Result(result.into_value()),
                None => Self::Arguments(tool.arguments.into_value()),
            }),
            None => event.texts.pop().map(|text| Self::Text(text.value)),
        }
    }

    /// Returns the text, or the serialised JSON.
    pub fn into_text(self) -> String {
        match self.into_value() {
            Value::String(text) => text,
            other => other.to_string(),
        }
    }

    /// Returns the JSON, or the text as a JSON string.
    pub fn into_value(self) -> Value {
        match self {
            Self::Text(text) => text.into(),
            Self::Arguments(value) | Self::Result(value) => value,
        }
    }
}
