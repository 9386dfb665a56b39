//! The `varco` command runs `policy_1_0_0.wat`, a component for version 1.0.0 of the WIT.

use std::fs::File;
use std::process::Output;

use serde_json::{Value, json};

use super::command::{build_command, parse_output};
use super::fixture::{assert_contains, read_file};

const SETTINGS: &str = "settings.level = 3";

/// Runs `varco ARGUMENTS --json` with the policy, its `settings` and `events` as standard input.
fn run_with_policy(arguments: &[&str], settings: &str, events: &[Value]) -> Output {
    let directory = tempfile::tempdir().unwrap();
    let component = wat::parse_str(read_file("policy_1_0_0.wat")).unwrap();
    std::fs::write(directory.path().join("policy.wasm"), component).unwrap();
    let config = format!(
        "[[policy]]
         use = 'policy.wasm'
         grants = ['counters', 'memory', 'facts', 'model']
         {settings}"
    );
    std::fs::write(directory.path().join("varco.toml"), config).unwrap();
    let input_path = directory.path().join("events.jsonl");
    let input: String = events.iter().map(|event| format!("{event}\n")).collect();
    std::fs::write(&input_path, input).unwrap();
    let mut command = build_command(directory.path(), arguments);
    command.stdin(File::open(input_path).unwrap()).output().unwrap()
}

/// Returns the decision for each of `texts`, which are messages of one conversation.
#[track_caller]
fn check_messages(texts: &[&str]) -> Vec<Value> {
    let build_event = |text| {
        json!({
            "layer": "input",
            "text": text,
            "user": "u-1",
            "conversation": "c",
            "reason": "Test",
        })
    };
    let events: Vec<Value> = texts.iter().map(build_event).collect();
    parse_output(run_with_policy(&["check", "--jsonl"], SETTINGS, &events))
}

#[test]
fn describe_returns_metadata() {
    let output = run_with_policy(&["policy", "inspect", "policy.wasm"], SETTINGS, &[]);
    let description = &parse_output(output)[0];
    assert_eq!(description["name"], "codename", "{description}");
    assert_eq!(description["version"], "1.2.3");
    assert_eq!(description["summary"], "Hides a codename.");
    assert_eq!(description["layers"], json!(["input", "output"]));
}

#[test]
fn configure_error_rejects_configuration() {
    let output = run_with_policy(&["validate"], "", &[]);
    assert_eq!(output.status.code(), Some(2));
    assert_contains(&String::from_utf8_lossy(&output.stderr), "`settings` is empty");
}

#[test]
fn check_reads_settings_from_snapshot() {
    let decision = &check_messages(&["Hello"])[0];
    assert_eq!(decision["labels"]["settings"], r#"{"level":3}"#, "{decision}");
}

#[test]
fn check_reads_event_fields() {
    let decision = &check_messages(&["Hello"])[0];
    assert_eq!(decision["outcome"], "allow", "{decision}");
    assert_eq!(decision["labels"]["user"], "u-1");
    assert_eq!(decision["labels"]["reason"], "Test");
}

#[test]
fn patterns_import_finds_span_to_edit() {
    let decision = &check_messages(&["Is Blue Heron ready?"])[0];
    assert_eq!(decision["outcome"], "flag", "{decision}");
    assert_eq!(decision["text"], "Is [HIDDEN] ready?");
    assert_eq!(
        decision["findings"],
        json!([{"policy": "codename", "kind": "codename", "start": 3, "end": 13, "score": 0.5}])
    );
}

#[test]
fn memory_import_keeps_note_between_checks() {
    let decision = &check_messages(&["First", "Second"])[1];
    assert_eq!(decision["labels"]["previous_text"], "First", "{decision}");
}

#[test]
fn counters_import_enforces_limit() {
    let decisions = check_messages(&["First", "Second", "Third"]);
    assert_eq!(decisions[1]["outcome"], "allow", "{decisions:?}");
    assert_eq!(decisions[2]["outcome"], "block", "{decisions:?}");
    assert_eq!(decisions[2]["reason"], "limit exceeded");
    assert!((1..=3600).contains(&decisions[2]["retry_after"].as_u64().unwrap()), "{decisions:?}");
}
