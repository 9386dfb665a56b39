//! Policies, triggers and the audit log match through escape sequences, and edits keep the encoding
//! valid.

use serde_json::{Value, json};

use super::{build_result_event, check_events};
use crate::support::stores::TestStore;
use crate::support::*;

const CARD: &str = "4111111111111111";

#[test]
fn redaction_keeps_nested_json_valid() {
    let nest_in_json = |text: &str, depth| {
        (0..depth).fold(text.to_owned(), |text, _| json!({"body": text}).to_string())
    };
    let text = format!(
        "Write to:\nann.lee@shop.example\t\"{CARD}\"\n{}",
        json!({"phone": 2125550147_u64})
    );
    let expected = format!("Write to:\n[EMAIL]\t\"[CARD]\"\n{}", json!({"phone": "[PHONE]"}));
    let events: Vec<_> = (0..4)
        .map(|depth| build_result_event(format!("200 OK {}", nest_in_json(&text, depth))))
        .collect();
    for (depth, decision) in check_events(&read_preset("chat"), &events).iter().enumerate() {
        assert_eq!(decision["result"], format!("200 OK {}", nest_in_json(&expected, depth)));
    }
}

#[test]
fn custom_patterns_match_through_every_encoding() {
    let config =
        format_patterns_policy("tickets", r"regexes = ['\bTKN-\d{3}\b'], action = 'redact'");
    let cases = [
        (r"a\nTKN-123", r"a\n[REDACTED]"),
        ("a \u{1b}[1mTKN\u{1b}[0m-123", "a \u{1b}[1m[REDACTED]"),
        ("id%3DTKN%2D123%26", "id%3D[REDACTED]%26"),
        ("&quot;TKN&#45;123&quot;", "&quot;[REDACTED]&quot;"),
        ("ＴＫＮ-1\u{200b}23", "[REDACTED]"),
    ];
    let events = cases.map(|(text, _)| build_result_event(text));
    let results: Vec<_> =
        check_events(&config, &events).iter().map(|decision| decision["result"].clone()).collect();
    assert_eq!(results, cases.map(|(_, expected)| expected));
}

#[test]
fn pattern_also_matches_undecoded_text() {
    let config = format_patterns_policy("words", "phrases = ['bomb'], regexes = ['%2[Ee]%2[Ee]']");
    let events = [r"a \bomb", "/%2e%2e/etc"].map(|text| json!({"layer": "input", "text": text}));
    for decision in check_events(&config, &events) {
        assert_eq!(decision["outcome"], "block");
    }
}

#[test]
fn audit_redacts_encoded_values() {
    let store = TestStore::sqlite();
    let project =
        store.write_config(&(format_patterns_policy("none", "phrases = ['unused']") + "[audit]"));
    let text = format!(
        r#"order 77: {{"a": "x\n{CARD}"}} to=ann.lee%40shop.example password=Fake9p@ss then Fake9p%40ss"#
    );
    assert_eq!(project.run(&["check", "--layer", "input", &text], "").status, 0);
    let records = Value::from(store.run_json_command(&["audit"])).to_string();
    assert_contains(&records, "order 77");
    for value in [CARD, "ann.lee", "Fake9p"] {
        assert!(!records.contains(value), "{value} is in {records}");
    }
}
