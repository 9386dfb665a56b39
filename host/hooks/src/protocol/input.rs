//! The event that an agent writes to a hook's stdin.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use varco::gateway::replace_lone_surrogates;
use varco::internal::limits::is_dense_json;

use super::agent::{CodingAgent, HookEvent};
use super::gemini;
use super::json::{InputError, deserialize_present_field, parse_field};
use super::media::remove_media;
use crate::request::{ContentKind, HookRequest};

/// The key under which policies see the arguments of a free-form tool, as in the proxy.
pub(super) const FREEFORM_KEY: &str = "input";

/// The content stays unparsed, so that an event with invalid content can be denied in its own way.
#[derive(Deserialize)]
pub(super) struct InputFields {
    pub hook_event_name: String,
    session_id: Option<String>,
    agent_id: Option<String>,
    transcript_path: Option<String>,
    pub cwd: Option<String>,
    prompt: Option<String>,
    source: Option<String>,
    seconds_since_last_response: Option<f64>,
    pub tool_name: Option<String>,
    tool_input: Option<Box<RawValue>>,
    #[serde(default, deserialize_with = "deserialize_present_field")]
    tool_response: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
}

/// One event of one agent.
pub struct HookInput {
    pub(super) agent: CodingAgent,
    pub(super) event: HookEvent,
    pub(super) fields: InputFields,
}

impl HookInput {
    /// Parses the `json` that `agent` wrote. Half a surrogate pair becomes U+FFFD.
    ///
    /// # Errors
    ///
    /// Returns an error if `json` is not a JSON object that names an event of `agent`.
    pub fn parse(agent: CodingAgent, json: &str) -> Result<Self, InputError> {
        // Serde would accept an array, as the fields in declaration order.
        if !json.trim_start().starts_with('{') {
            return Err(InputError::NotAnObject);
        }
        let repaired_json = replace_lone_surrogates(json.as_bytes());
        let fields: InputFields =
            serde_json::from_slice(repaired_json.as_deref().unwrap_or(json.as_bytes()))
                .map_err(InputError::Syntax)?;
        let event = agent
            .find_event(&fields.hook_event_name)
            .ok_or(InputError::UnknownEvent { agent: agent.name() })?;
        Ok(Self { agent, event, fields })
    }

    /// The agent that sent the event.
    pub fn agent(&self) -> CodingAgent {
        self.agent
    }

    /// The kind of the event.
    pub fn event(&self) -> HookEvent {
        self.event
    }

    /// The session's id and the subagent's id, which together identify one history.
    pub fn history_id(&self) -> (Option<&str>, Option<&str>) {
        (self.fields.session_id.as_deref(), self.fields.agent_id.as_deref())
    }

    /// The file in which the agent stores the session.
    pub fn transcript_path(&self) -> Option<&str> {
        self.fields.transcript_path.as_deref()
    }

    /// Whether the event starts a session that has a copy of another one's history.
    pub fn is_fork_start(&self) -> bool {
        self.event == HookEvent::SessionStart && self.fields.source.as_deref() == Some("fork")
    }

    /// The age of the model's last response in the history with which a session starts.
    pub fn last_response_age(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.fields.seconds_since_last_response?).ok()
    }

    /// The prompt, if the user wrote it.
    pub fn user_prompt(&self) -> Option<&str> {
        let prompt = self.fields.prompt.as_deref()?;
        (self.classify_prompt(prompt) == ContentKind::Prompt).then_some(prompt)
    }

    fn classify_prompt(&self, prompt: &str) -> ContentKind {
        let is_generated = match self.fields.source.as_deref() {
            Some(source) => !matches!(source, "user" | "sdk"),
            None => prompt.starts_with("<task-notification>"),
        };
        if is_generated && self.agent == CodingAgent::Claude {
            ContentKind::Notification
        } else if self.fields.agent_id.is_some() {
            ContentKind::Delegation
        } else {
            ContentKind::Prompt
        }
    }

    /// Converts the event to a request. The caller sets `forked_from`, `project`, `default_user`
    /// and `max_wait_ms`.
    ///
    /// # Errors
    ///
    /// Returns an error if a field that the event requires is missing or invalid.
    pub fn build_request(&self) -> Result<HookRequest, InputError> {
        let mut request = HookRequest {
            kind: ContentKind::Result,
            content: Value::Null,
            is_editable: matches!(self.event, HookEvent::Call | HookEvent::Result),
            attached_text: None,
            tool: String::new(),
            arguments: Map::new(),
            media: BTreeSet::new(),
            conversation: require_text("session_id", &self.fields.session_id)?,
            forked_from: None,
            cwd: self.fields.cwd.clone(),
            project: None,
            default_user: None,
            max_wait_ms: 0,
        };
        if self.event == HookEvent::Prompt {
            let prompt = self.fields.prompt.as_deref().ok_or(InputError::MissingField("prompt"))?;
            let (message, attached_text) = match self.agent {
                CodingAgent::Gemini => gemini::split_prompt(prompt),
                CodingAgent::Claude | CodingAgent::Codex => (prompt, None),
            };
            request.content = message.into();
            request.attached_text = attached_text.map(String::from);
            request.kind = self.classify_prompt(prompt);
            return Ok(request);
        }
        request.tool = require_text("tool_name", &self.fields.tool_name)?;
        if self.event == HookEvent::Call {
            request.kind = ContentKind::Call;
            request.content = self.parse_arguments()?.into();
            return Ok(request);
        }
        if self.fields.tool_input.is_some() {
            request.arguments = self.parse_arguments()?;
        }
        if self.agent == CodingAgent::Gemini {
            (request.content, request.media) =
                gemini::parse_result(self.fields.tool_response.as_deref())?;
        } else {
            request.content = self.parse_result()?;
            request.media = remove_media(&mut request.content);
        }
        Ok(request)
    }

    pub(super) fn has_freeform_arguments(&self) -> bool {
        let json = self.fields.tool_input.as_deref().map_or("", RawValue::get);
        self.agent == CodingAgent::Codex && json.starts_with('"')
    }

    /// Whether `tool_response` is dense JSON, which is evaluated as a string.
    pub(super) fn has_dense_result(&self) -> bool {
        self.fields.tool_response.as_deref().is_some_and(|json| is_dense_json(json.get()))
    }

    pub(super) fn parse_arguments(&self) -> Result<Map<String, Value>, InputError> {
        match parse_field("tool_input", self.fields.tool_input.as_deref())? {
            Value::Object(arguments) => Ok(arguments),
            text if self.has_freeform_arguments() => {
                Ok(Map::from_iter([(FREEFORM_KEY.into(), text)]))
            }
            _ => {
                let expected = "an object that is not dense JSON";
                Err(InputError::from_unexpected_value("tool_input", expected))
            }
        }
    }

    pub(super) fn parse_result(&self) -> Result<Value, InputError> {
        match self.event {
            HookEvent::Error => parse_field("error", self.fields.error.as_deref()),
            _ => parse_field("tool_response", self.fields.tool_response.as_deref()),
        }
    }
}

fn require_text(field: &'static str, text: &Option<String>) -> Result<String, InputError> {
    text.clone().filter(|text| !text.is_empty()).ok_or(InputError::MissingField(field))
}
