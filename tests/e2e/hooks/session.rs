//! Sends events to `varco hook` as an agent would, and interprets the answers by that agent's rules.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

pub const AGENTS: [&str; 3] = ["claude", "codex", "gemini"];
pub const PASSWORD: &str = "Fake9pw4Test";
pub const SETTINGS_TEXT: &str = "DB_PASSWORD = \"Fake9pw4Test\"\n";
pub const FORBIDDEN_COMMAND: &str = "echo forbidden fruit";

/// Builds the `coding` preset, with a policy that blocks "forbidden fruit" at every layer.
pub fn build_coding_config() -> String {
    read_preset("coding") + &format_patterns_policy("words", "phrases = ['forbidden fruit']")
}

/// Returns the first pseudonym of a secret in `text`.
pub fn find_placeholder(text: &str) -> &str {
    let start = text.find("[SECRET_").unwrap_or_else(|| panic!("no placeholder in {text:?}"));
    text.get(start..start + "[SECRET_01234567]".len()).unwrap()
}

/// What the agent does after a hook.
#[derive(Debug, PartialEq)]
pub enum Effect {
    /// It continues with the original content, and applies its own permission rules.
    Unchanged,
    /// It drops the prompt or the call, and shows this reason.
    Denied(String),
    /// It runs the call with these arguments, and applies its own permission rules.
    EditedCall(Value),
    /// The model reads this text instead of the result.
    ReplacedResult(String),
    /// It ends the turn, and keeps the result in its history.
    Stopped,
}

impl Effect {
    #[track_caller]
    pub fn expect_denied(self) -> String {
        let Self::Denied(reason) = self else { panic!("expected a denial, got {self:?}") };
        reason
    }

    #[track_caller]
    pub fn expect_replaced(self) -> String {
        let Self::ReplacedResult(text) = self else {
            panic!("expected a new result, got {self:?}")
        };
        text
    }
}

/// One session of one agent.
pub struct Session<'a> {
    pub project: &'a Project,
    pub agent: &'static str,
    pub id: String,
    /// The arguments after `varco hook AGENT`.
    pub arguments: Vec<String>,
}

impl<'a> Session<'a> {
    pub fn new(project: &'a Project, agent: &'static str) -> Self {
        Self { project, agent, id: format!("session-{agent}"), arguments: Vec::new() }
    }

    pub fn with_arguments(self, arguments: &[&str]) -> Self {
        Self { arguments: arguments.iter().map(|argument| argument.to_string()).collect(), ..self }
    }

    /// Builds the event that Claude Code and Codex call `event_name`.
    pub fn build_event(&self, event_name: &str, mut fields: Value) -> Value {
        fields["hook_event_name"] = match (self.agent, event_name) {
            ("gemini", "UserPromptSubmit") => "BeforeAgent",
            ("gemini", "PreToolUse") => "BeforeTool",
            ("gemini", "PostToolUse") => "AfterTool",
            _ => event_name,
        }
        .into();
        fields["session_id"] = self.id.as_str().into();
        fields["cwd"] = json!(self.project.path(""));
        fields["transcript_path"] = json!(self.project.path(&format!("{}.jsonl", self.id)));
        fields
    }

    pub fn build_prompt(&self, prompt: &str) -> Value {
        self.build_event("UserPromptSubmit", json!({"prompt": prompt}))
    }

    pub fn build_call(&self, tool: &str, arguments: Value) -> Value {
        self.build_event("PreToolUse", json!({"tool_name": tool, "tool_input": arguments}))
    }

    pub fn build_shell_call(&self, command: &str) -> Value {
        self.build_call(self.get_shell_tool(), json!({"command": command}))
    }

    pub fn build_result(&self, tool: &str, response: Value) -> Value {
        let fields = json!({"tool_name": tool, "tool_input": {}, "tool_response": response});
        self.build_event("PostToolUse", fields)
    }

    pub fn build_shell_result(&self, output: &str) -> Value {
        let response = match self.agent {
            "claude" => json!({"stdout": output, "stderr": "", "interrupted": false}),
            "codex" => json!(output),
            _ => json!({"llmContent": output, "returnDisplay": output}),
        };
        self.build_result(self.get_shell_tool(), response)
    }

    fn get_shell_tool(&self) -> &'static str {
        if self.agent == "gemini" { "run_shell_command" } else { "Bash" }
    }

    pub fn build_command(&self) -> Command {
        let mut command = self.project.build_varco_command(&["hook", self.agent]);
        command.args(&self.arguments).env("TMPDIR", self.project.path(""));
        command
    }

    pub fn run_hook(&self, event: &Value) -> ProcessOutput {
        run_command(&mut self.build_command(), event.to_string())
    }

    pub fn send_event(&self, event: &Value) -> Effect {
        self.interpret_output(event, &self.run_hook(event))
    }

    pub fn send_prompt(&self, prompt: &str) -> Effect {
        self.send_event(&self.build_prompt(prompt))
    }

    pub fn send_call(&self, tool: &str, arguments: Value) -> Effect {
        self.send_event(&self.build_call(tool, arguments))
    }

    pub fn send_shell_call(&self, command: &str) -> Effect {
        self.send_event(&self.build_shell_call(command))
    }

    pub fn send_shell_result(&self, output: &str) -> Effect {
        self.send_event(&self.build_shell_result(output))
    }

    /// Asserts that a harmless prompt, call and result are each stopped, and that the user is told
    /// `cause`.
    #[track_caller]
    pub fn assert_denies_every_event(&self, cause: &str) {
        for event in [self.build_prompt("Hello"), self.build_shell_call("ls")] {
            let output = self.run_hook(&event);
            self.interpret_output(&event, &output).expect_denied();
            assert_contains(&output.stdout, cause);
        }
        let text = self.send_shell_result("original output").expect_replaced();
        assert!(text.starts_with("[withheld]") && !text.contains("original output"), "{text}");
    }

    pub fn interpret_output(&self, event: &Value, output: &ProcessOutput) -> Effect {
        let event_name = event["hook_event_name"].as_str().unwrap();
        let is_result = event_name.starts_with("PostToolUse") || event_name == "AfterTool";
        let answer: Value = match output.stdout.trim() {
            "" => Value::Null,
            json => json.parse().unwrap(),
        };
        let specific = &answer["hookSpecificOutput"];
        assert!(specific.is_null() || specific["hookEventName"] == event_name, "{answer}");
        let permission = specific["permissionDecision"].as_str();
        let reason = match (output.status, self.agent, answer["decision"].as_str(), permission) {
            (2, ..) => Some(output.stderr.as_str()),
            (0, "claude" | "codex", None, Some("deny")) => {
                specific["permissionDecisionReason"].as_str()
            }
            (0, "claude" | "codex", Some("block"), None) | (0, "gemini", Some("deny"), None) => {
                answer["reason"].as_str()
            }
            (0, "codex", None, Some("allow")) if !specific["updatedInput"].is_null() => {
                return Effect::EditedCall(specific["updatedInput"].clone());
            }
            (0, _, None, None) => None,
            _ => panic!("unexpected answer with status {}: {answer}", output.status),
        };
        let reason = reason.filter(|reason| !reason.trim().is_empty()).map(String::from);
        match (self.agent, reason) {
            ("claude", _) if is_result => interpret_claude_result(&answer),
            (_, Some(reason)) if is_result => Effect::ReplacedResult(reason),
            (_, Some(reason)) => Effect::Denied(reason),
            ("claude", None) if specific["updatedInput"].is_object() => {
                Effect::EditedCall(specific["updatedInput"].clone())
            }
            ("gemini", None) if specific["tool_input"].is_object() => {
                Effect::EditedCall(specific["tool_input"].clone())
            }
            _ => {
                assert_eq!(output.stdout, "", "the agent would ignore this answer");
                Effect::Unchanged
            }
        }
    }
}

fn interpret_claude_result(answer: &Value) -> Effect {
    match &answer["hookSpecificOutput"]["updatedToolOutput"] {
        Value::Null if answer["continue"] == false => Effect::Stopped,
        Value::Null => Effect::Unchanged,
        result => Effect::ReplacedResult(
            result["stdout"].as_str().map_or_else(|| result.to_string(), String::from),
        ),
    }
}
