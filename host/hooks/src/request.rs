//! A hook's event and verdict, independent of the agent. They are the bodies of `POST /v1/hooks`.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use varco::Layer;
use varco::gateway::MediaKind;

/// One event of a coding agent.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HookRequest {
    /// What `content` is.
    pub kind: ContentKind,
    /// A prompt's text, a call's arguments or a tool's result.
    pub content: Value,
    /// Whether the agent lets the hook replace `content`. If not, an edit becomes a denial.
    pub is_editable: bool,
    /// The text of the files that the agent appended to a prompt.
    pub attached_text: Option<String>,
    /// The tool's name, for a call or a result.
    pub tool: String,
    /// The arguments of the call that returned a result.
    pub arguments: Map<String, Value>,
    /// The kinds of media in a result.
    pub media: BTreeSet<MediaKind>,
    /// The agent's session id.
    pub conversation: String,
    /// The id of the original session, if this one is a fork. It is then the caller's conversation.
    pub forked_from: Option<String>,
    /// The agent's working directory. It becomes the caller's attribute `cwd`.
    pub cwd: Option<String>,
    /// The project's root directory. It becomes the caller's attribute `project`.
    pub project: Option<String>,
    /// The user, if the credential names none and may set one.
    pub default_user: Option<String>,
    /// The maximum time to wait for an approval decision, in milliseconds.
    pub max_wait_ms: u64,
}

/// The kinds of a [`HookRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ContentKind {
    /// A message that the user wrote.
    Prompt,
    /// A prompt that the agent generated, such as the report of a background task.
    Notification,
    /// A subagent's prompt, which another agent wrote.
    Delegation,
    /// A tool call, before it runs.
    Call,
    /// A tool's result, before the model reads it.
    Result,
}

impl ContentKind {
    /// The layer that evaluates content of this kind first.
    pub fn layer(self) -> Layer {
        match self {
            Self::Prompt | Self::Notification | Self::Delegation => Layer::Input,
            Self::Call => Layer::ToolCall,
            Self::Result => Layer::ToolResult,
        }
    }
}

/// The decision on a [`HookRequest`]. It names no rule and no reason.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum HookVerdict {
    /// The content passes unchanged.
    Pass,
    /// The content passes in an edited form.
    Edit {
        /// The replacement for the request's `content`.
        content: Value,
    },
    /// The content does not pass.
    Deny(Denial),
}

/// The explanation of a denial.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Denial {
    /// Text that the model may read.
    pub message: String,
    /// Text for the user only, such as a confirmation code.
    pub user_notice: Option<String>,
}

impl Denial {
    /// Creates a denial that has no notice for the user.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), user_notice: None }
    }

    /// Sets the text that only the user reads.
    #[must_use]
    pub fn with_user_notice(self, notice: impl Into<String>) -> Self {
        Self { user_notice: Some(notice.into()), ..self }
    }
}
