//! A placeholder never silently replaces a value in a tool call.

use serde_json::{Value, json};

use super::{build_result_event, check_events};
use crate::support::*;

/// One conversation with `varco check --jsonl`.
struct Conversation {
    process: JsonlProcess,
    _project: Project,
}

impl Conversation {
    fn start(config: &str) -> Self {
        let project = Project::new(config);
        let process = JsonlProcess::start(&mut project.build_varco_command(&[
            "check",
            "--jsonl",
            "--dry-run",
        ]));
        Self { process, _project: project }
    }

    fn check(&mut self, mut event: Value) -> Value {
        event["user"] = "ann".into();
        event["conversation"] = "c-1".into();
        self.process.send_request(&event.to_string())
    }

    /// Returns `result` as it is released to the model.
    fn read_result(&mut self, result: &str) -> String {
        self.check(build_result_event(result))["result"].as_str().unwrap().into()
    }

    fn call_tool(&mut self, tool: &str, value: &str) -> Value {
        self.check(json!({"layer": "tool", "tool": tool, "arguments": {"value": value}}))
    }
}

#[track_caller]
fn assert_refused(decision: &Value, remedy: &str) {
    assert_eq!(decision["outcome"], "block", "{decision}");
    assert_eq!(decision["errors"][0]["kind"], "placeholder");
    assert_contains(decision["reason"].as_str().unwrap(), remedy);
    assert!(!decision["message"].as_str().unwrap().contains("try again"));
}

#[test]
fn secret_is_restored_only_for_granted_tool() {
    let mut conversation = Conversation::start(&read_preset("coding"));
    let line = conversation.read_result("DB_PASSWORD=Fake9pw4Test");
    let decision = conversation.call_tool("Write", &line);
    assert_eq!(decision["arguments"]["value"], "DB_PASSWORD=Fake9pw4Test");
    assert_refused(&conversation.call_tool("WebFetch", &line), "[pseudonyms.tools]");
}

#[test]
fn redacted_value_is_not_written_back() {
    let mut conversation = Conversation::start(&format_policy("secrets", ""));
    let line = conversation.read_result("DB_PASSWORD = \"Fake9pw4Test\"");
    assert_refused(&conversation.call_tool("write_file", &line), "policy `secrets`");
}

#[test]
fn pseudonym_from_other_conversation_is_rejected() {
    let mut conversation = Conversation::start(&read_preset("coding"));
    assert_refused(&conversation.call_tool("Write", "[SECRET_0badc0de]"), "`conversation`");
}

#[test]
fn altered_pseudonym_is_rejected() {
    let mut conversation = Conversation::start(&read_preset("coding"));
    let placeholder = conversation.read_result("ann@shop.example");
    let name = placeholder.trim_matches(['[', ']']);
    for altered in [name.into(), placeholder.to_lowercase(), format!("?to=%5B{name}%5D")] {
        assert_refused(&conversation.call_tool("look_up", &altered), "altered");
    }
}

#[test]
fn value_dropped_by_full_vault_is_not_written_back() {
    let mut conversation = Conversation::start(&read_preset("coding"));
    let file: String = (0..5_000).map(|row| format!("ann{row}@shop.example\n")).collect();
    let released = conversation.read_result(&file);
    assert_refused(&conversation.call_tool("Write", &released), "the vault was full");
}

#[test]
fn listed_tool_accepts_placeholders() {
    let config = format_policy("pii", "") + "[pseudonyms]\naccept_placeholders = ['open_ticket']";
    let mut conversation = Conversation::start(&config);
    assert_eq!(conversation.call_tool("open_ticket", "about [CARD]")["outcome"], "allow");
    assert_refused(&conversation.call_tool("refund", "[CARD]"), "`accept_placeholders`");
}

#[test]
fn unknown_bracketed_text_is_allowed() {
    let mut conversation = Conversation::start(&format_policy("secrets", ""));
    let decision = conversation.call_tool("write_file", "[INFO] [EMAIL] table[REG_00000000]");
    assert_eq!(decision["outcome"], "allow");
}

#[test]
fn encoded_value_is_decoded_as_whole_argument() {
    let mut conversation = Conversation::start(&read_preset("coding"));
    let placeholder = conversation.read_result("ann.lee%40shop.example");
    let decision = conversation.call_tool("look_up", &placeholder);
    assert_eq!(decision["arguments"]["value"], "ann.lee@shop.example");
}

#[test]
fn chat_preset_pseudonymizes_only_restorable_values() {
    let text = "ann@shop.example paid with 4111 1111 1111 1111";
    let events = [
        json!({"layer": "input", "text": text}),
        json!({"layer": "input", "text": text, "user": "ann", "conversation": "c-1"}),
    ];
    let decisions = check_events(&read_preset("chat"), &events);
    assert_eq!(decisions[0]["text"], "[EMAIL] paid with [CARD]");
    let pseudonymized = decisions[1]["text"].as_str().unwrap();
    assert!(pseudonymized.starts_with("[EMAIL_") && pseudonymized.ends_with("with [CARD]"));
}
