//! Source code, logs, JSON, HTML and tables under the presets, through the binary.

mod cases;
mod decoding;
mod large;
mod placeholders;

use serde_json::{Value, json};

use crate::support::*;

/// Returns the decision of `varco check --jsonl` for each of `events`.
fn check_events(config: &str, events: &[Value]) -> Vec<Value> {
    let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
    let output = Project::new(config).run(&["check", "--jsonl", "--dry-run"], lines);
    assert_eq!(output.status, 0, "{}", output.stderr);
    let decisions = output.parse_json_lines();
    assert_eq!(decisions.len(), events.len());
    decisions
}

fn build_result_event(result: impl Into<Value>) -> Value {
    json!({"layer": "tool", "tool": "read_file", "arguments": {}, "result": result.into()})
}
