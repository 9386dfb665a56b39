//! Tool results up to the event size limit are checked, regardless of the number of findings.

use serde_json::{Value, json};

use super::{build_result_event, check_events};
use crate::support::*;

/// Checks `result`, asserts that it is allowed without errors, and returns the released text.
fn check_tool_result(config: &str, result: impl Into<Value>) -> String {
    let decision = check_events(config, &[build_result_event(result)]).remove(0);
    assert_eq!((&decision["outcome"], &decision["errors"]), (&json!("allow"), &Value::Null));
    decision["result"].as_str().map_or_else(|| decision["result"].to_string(), Into::into)
}

fn build_html_table() -> String {
    format!("<table>{}</table>", "<tr><td>a</td><td>1</td></tr>".repeat(20_000))
}

#[test]
fn large_html_table_passes_unchanged() {
    assert!(check_tool_result(&read_preset("chat"), build_html_table()) == build_html_table());
}

#[test]
fn large_html_table_is_stripped_if_configured() {
    let stripped = check_tool_result(
        &format_policy("sanitize", "settings.kinds = ['html']"),
        build_html_table(),
    );
    assert!(!stripped.contains('<'));
    assert_eq!(stripped.split_whitespace().count(), 40_000);
}

#[test]
fn large_colored_log_loses_only_ansi_escapes() {
    let log = "\u{1b}[32mok\u{1b}[0m test\n".repeat(90_000);
    assert!(check_tool_result(&read_preset("chat"), log) == "ok test\n".repeat(90_000));
}

#[test]
fn large_contact_list_leaks_no_value() {
    let rows =
        (0..60_000).map(|row| format!("Ann,ann{row}@shop.example,{}\n", 2_125_500_000 + row));
    let csv = format!("name,email,phone\n{}", String::from_iter(rows));
    for preset in ["chat", "coding"] {
        let released = check_tool_result(&read_preset(preset), csv.as_str());
        assert_eq!(released.matches("[EMAIL").count(), 60_000);
        assert_eq!(released.matches("[PHONE").count(), 60_000);
    }
}

#[test]
fn spaced_digits_pass_unchanged() {
    let digits = "1 2 3 4 5 6 7 8 9 0 ".repeat(5_000);
    assert!(check_tool_result(&read_preset("chat"), digits.as_str()) == digits);
}

#[test]
fn oversized_result_reports_size_limit() {
    let event = build_result_event("a".repeat(varco::internal::limits::MAX_EVENT_BYTES + 1));
    let decision = check_events(&read_preset("chat"), &[event]).remove(0);
    assert_eq!(decision["errors"][0]["kind"], "too_large");
    let message = decision["message"].as_str().unwrap();
    assert!(message.contains("16 MiB") && !message.contains("try again"), "{message}");
}
