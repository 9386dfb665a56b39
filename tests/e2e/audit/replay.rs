//! Evaluating a candidate configuration against the audit log: replay, shadow statistics and
//! exported cases.

use serde_json::{Value, json};

use crate::support::refund_agent::{HOLD_LARGE_REFUNDS, format_tool_rules};
use crate::support::*;

fn format_quota(max: u32) -> String {
    format_policy("quota", &format!("settings = {{ tool = 'refund', max = {max}, per = 'month' }}"))
}

/// Checks `events` as the user `ann`, and returns the ids of their audit records.
fn record_events(project: &Project, events: &[Value]) -> Vec<String> {
    let format_line = |event: &Value| {
        let mut event = event.clone();
        event["user"] = json!("ann");
        event["return_interaction"] = json!(true);
        format!("{event}\n")
    };
    let decisions = project
        .run(&["check", "--jsonl"], events.iter().map(format_line).collect::<String>())
        .parse_json_lines();
    decisions.iter().map(|decision| decision["interaction"].as_str().unwrap().into()).collect()
}

fn build_input_event(text: &str) -> Value {
    json!({"layer": "input", "text": text})
}

#[test]
fn replay_reports_changes_without_side_effects() {
    let project = Project::new(
        &(format_patterns_policy("words", "phrases = ['apple']")
            + &format_quota(3)
            + "[audit]\nmax_text_bytes = 100"),
    );
    let refund = json!({"layer": "tool", "tool": "refund", "arguments": {"amount": 5}});
    let ids = record_events(
        &project,
        &[
            build_input_event("An apple"),
            build_input_event("A pear"),
            build_input_event("A plum"),
            build_input_event("A fig"),
            build_input_event("Mail a@b.it"),
            build_input_event(&"long ".repeat(400)),
            refund.clone(),
            refund.clone(),
            json!({"layer": "input", "text": "Hi", "attributes": {"plan": "gold"}}),
        ],
    );
    let candidate = format_patterns_policy("pears", "phrases = ['pear']")
        + &format_patterns_policy("plums", "phrases = ['plum'], action = 'redact'")
        + &format_quota(1);
    project.write("candidate.toml", candidate);
    let mut lines =
        project.run(&["replay", "--config", "candidate.toml", "--json"], "").parse_json_lines();
    let totals = lines.pop().unwrap();
    let summarize_line = |line: &Value| {
        json!([
            ids.iter().position(|id| line["record"] == **id),
            line["was"],
            line["would_be"],
            line["policy"],
            line["doubt"]
        ])
    };
    assert_eq!(
        json!(lines.iter().map(summarize_line).collect::<Vec<_>>()),
        json!([
            [0, "block", "allow", "words", null],
            [1, "allow", "block", "pears", null],
            [2, "allow", "allow", "plums", null],
            [4, "allow", "allow", null, "redacted"],
            [5, "allow", "allow", null, "cut"],
            [7, "allow", "block", "quota", null],
            [8, "allow", "allow", null, "incomplete"],
        ])
    );
    assert_eq!(
        totals["totals"],
        json!({
            "records": 9,
            "judged": 6,
            "changed": 4,
            "doubtful": {"redacted": 1, "cut": 1, "incomplete": 1},
        })
    );
    let stdout = project.run(&["replay", "--config", "candidate.toml"], "").stdout;
    for expected in ["allow → block (pears)  A pear", "the text was redacted"] {
        assert_contains(&stdout, expected);
    }
    assert_eq!(
        project.run(&["replay", "--json"], "").parse_json_lines().pop().unwrap()["totals"]["changed"],
        0
    );

    assert_eq!(project.run(&["audit", "--json"], "").parse_json_lines().len(), ids.len());
    record_events(&project, &[refund.clone(), refund]);
    let last_records: Vec<_> = project.run(&["audit", "--json", "-n", "2"], "").parse_json_lines();
    assert_eq!([&last_records[0]["outcome"], &last_records[1]["outcome"]], ["allow", "block"]);
}

#[test]
fn replay_skips_record_without_text() {
    let project = Project::new(
        &(format_patterns_policy("words", "phrases = ['apple']") + "[audit]\ntext = 'none'"),
    );
    record_events(&project, &[build_input_event("An apple")]);
    let lines = project.run(&["replay", "--json"], "").parse_json_lines();
    assert_eq!(
        json!([lines[0]["doubt"], lines[0]["would_be"], lines[1]["totals"]["judged"]]),
        json!(["not_kept", null, 0])
    );
}

#[test]
fn report_compares_shadow_with_enforced_verdicts() {
    let shadow = format_policy(
        "patterns",
        "name = 'next'\nmode = 'shadow'\nsettings.phrases = ['pear', 'plum']",
    );
    let project =
        Project::new(&(shadow + &format_patterns_policy("now", "phrases = ['apple', 'pear']")));
    record_events(&project, &["pear", "plum", "plum", "apple"].map(build_input_event));
    record_events(&project, &["apple", "apple", "fig"].map(build_input_event));
    let expected = json!([{"policy": "next", "judged": 7, "both_stop": 1, "only_shadow_stops": 2, "only_enforced_stops": 3}]);
    assert_eq!(project.run(&["report", "--json"], "").parse_json_lines()[0]["shadow"], expected);
    assert_contains(&project.run(&["report"], "").stdout, "Shadow policy");
    assert_eq!(
        project.run(&["report", "--json", "--tenant", "other"], "").parse_json_lines()[0]
            .get("shadow"),
        None
    );
}

#[test]
fn unredacted_wrong_verdicts_export_as_cases() {
    let project = Project::new(&format_patterns_policy("words", "phrases = ['apple']"));
    let ids = record_events(
        &project,
        &["An apple pie", "A rude pear", "An apple for a@b.it", "A bad apple", "Unmarked"]
            .map(build_input_event),
    );
    for (index, mark) in [(0, "wrong"), (1, "wrong"), (2, "wrong"), (3, "wrong"), (3, "right")] {
        assert_eq!(project.run(&["audit", "mark", &ids[index], mark], "").status, 0);
    }
    assert_contains(
        &project.run(&["audit", "mark", &ids[0], "wrong", "--reply"], "").stderr,
        "no such step or reply",
    );
    assert_eq!(project.run(&["audit", "--marked-wrong", "--json"], "").parse_json_lines().len(), 3);
    let exported = project.run(&["audit", "--export", "cases"], "");
    let cases: Vec<_> = exported
        .parse_json_lines()
        .iter()
        .map(|case| json!([case["text"], case["expect"]]))
        .collect();
    assert_eq!(cases, [json!(["An apple pie", "allow"]), json!(["A rude pear", "block"])]);
    assert_contains(&exported.stderr, &format!("{} is left out: the text was redacted", ids[2]));
    project.write("cases.jsonl", exported.stdout);
    assert_eq!(
        project.run(&["eval", "cases.jsonl", "--json"], "").parse_json_lines()[0]["overall"]["wrong"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn replay_counts_approved_call_once() {
    let project = Project::new(&(format_tool_rules(&[HOLD_LARGE_REFUNDS]) + &format_quota(2)));
    let build_refund_event =
        |amount| json!({"layer": "tool", "tool": "refund", "arguments": {"amount": amount}});
    record_events(&project, &[build_refund_event(80), build_refund_event(80)]);
    let approval = project.run(&["approvals", "--json"], "").parse_json_lines().remove(0);
    project.run(&["approvals", "approve", approval["id"].as_str().unwrap()], "");
    record_events(
        &project,
        &[build_refund_event(80), build_refund_event(10), build_refund_event(11)],
    );
    assert_eq!(
        project.run(&["replay", "--json"], "").parse_json_lines()[0]["totals"]["changed"],
        0
    );
    project.write("candidate.toml", format_quota(2));
    let lines =
        project.run(&["replay", "--json", "--config", "candidate.toml"], "").parse_json_lines();
    assert_eq!(
        json!([lines[0]["was"], lines[0]["would_be"], lines[1]["totals"]["changed"]]),
        json!(["hold", "allow", 1])
    );
}

#[test]
fn replay_reports_candidate_policy_failure() {
    let project = Project::new(&format_policy("pii", ""));
    project.run(&["check", "--jsonl"], r#"{"layer": "tool", "tool": "refund", "arguments": {}}"#);
    project.write("candidate.toml", format_quota(1) + "on_error = 'allow'");
    let stdout = project.run(&["replay", "--config", "candidate.toml"], "").stdout;
    for expected in
        ["(quota)", "the counter's scope is `user`", "faithfully: 0", "since a policy failed: 1"]
    {
        assert_contains(&stdout, expected);
    }
}
