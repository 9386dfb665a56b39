//! `varco check --explain`.

use serde_json::json;

use crate::support::*;

#[test]
fn explain_reports_each_policy_result() {
    let toml = format_policy("sanitize", "settings.kinds = ['invisible', 'html', 'template']")
        + &format_policy("pii", "")
        + &format_policy("secrets", "")
        + &format_patterns_policy("words", "phrases = ['stop']")
        + &format_policy("injection", "");
    let project = Project::new(&toml);
    let text = "<b>È</b> a@b.it, stop";
    let decision = project
        .run(&["check", "--layer", "input", "--explain", "--json", text], "")
        .parse_json_lines()
        .remove(0);
    let entries = decision["explanation"].as_array().unwrap();
    let summaries: Vec<_> = entries
        .iter()
        .map(|entry| json!([entry["policy"], entry["part"], entry["outcome"]]))
        .collect();
    assert_eq!(
        json!(summaries),
        json!([
            ["sanitize", "judged", "allow"],
            ["pii", "judged", "allow"],
            ["secrets", "skipped", "allow"],
            ["words", "judged", "block"],
            ["injection", "not_reached", null],
        ])
    );
    assert_eq!(
        entries[1]["edits"],
        json!([{"text": 0, "start": 10, "end": 16, "replacement": "[EMAIL]"}])
    );
    assert!(entries[1]["microseconds"].as_f64().unwrap() > 0.0);
    assert_contains(
        &project.run(&["check", "--layer", "input", "--explain", text], "").stdout,
        "10..16 \"a@b.it\" → \"[EMAIL]\"",
    );
    assert_eq!(
        project.run(&["check", "--layer", "input", "--json", text], "").parse_json_lines()[0]
            .get("explanation"),
        None
    );
}
