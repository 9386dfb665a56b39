//! The supported agents, and the names of their hook events.

/// Events that carry no content to check. A denial of some of them makes the agent continue its
/// turn, so they get no objection.
const IGNORED_EVENTS: [&str; 8] = [
    "AfterAgent",
    "Notification",
    "PreCompress",
    "SessionEnd",
    "SessionStart",
    "Stop",
    "SubagentStart",
    "SubagentStop",
];

/// A coding agent that runs command hooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodingAgent {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// Gemini CLI.
    Gemini,
}

/// The point at which an agent runs a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    /// Before the model reads a prompt.
    Prompt,
    /// Before a tool runs.
    Call,
    /// Before the model reads a tool's result.
    Result,
    /// Before the model reads a tool's error, which the hook can neither replace nor withhold.
    Error,
    /// Before the agent sends its history to the model, with no new content to check.
    HistoryRequest,
    /// When a session is created, resumed or forked. It needs no answer.
    SessionStart,
    /// A lifecycle event that needs no answer.
    Ignored,
}

impl CodingAgent {
    /// All agents.
    pub const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::Gemini];

    /// The name in `varco hook NAME`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    /// Returns the events that need a hook, with their names in the agent's protocol.
    pub fn list_events(self) -> &'static [(&'static str, HookEvent)] {
        match self {
            Self::Claude => &[
                ("UserPromptSubmit", HookEvent::Prompt),
                ("PreToolUse", HookEvent::Call),
                ("PostToolUse", HookEvent::Result),
                ("PostToolUseFailure", HookEvent::Error),
                ("PostToolBatch", HookEvent::HistoryRequest),
                ("PreCompact", HookEvent::HistoryRequest),
                ("SessionStart", HookEvent::SessionStart),
            ],
            Self::Codex => &[
                ("UserPromptSubmit", HookEvent::Prompt),
                ("PreToolUse", HookEvent::Call),
                ("PostToolUse", HookEvent::Result),
            ],
            Self::Gemini => &[
                ("BeforeAgent", HookEvent::Prompt),
                ("BeforeTool", HookEvent::Call),
                ("AfterTool", HookEvent::Result),
            ],
        }
    }

    pub(super) fn find_event(self, event_name: &str) -> Option<HookEvent> {
        match self.list_events().iter().find(|(name, _)| *name == event_name) {
            Some((_, event)) => Some(*event),
            None => IGNORED_EVENTS.contains(&event_name).then_some(HookEvent::Ignored),
        }
    }

    /// The environment variable in which the agent passes the project's root directory.
    pub fn project_variable(self) -> Option<&'static str> {
        match self {
            Self::Claude => Some("CLAUDE_PROJECT_DIR"),
            Self::Codex => None,
            Self::Gemini => Some("GEMINI_PROJECT_DIR"),
        }
    }
}
