mod convergence;
mod defaults;
mod markup;

use varco_sdk::testing::load;
use varco_sdk::{Event, Value, json};

use crate::POLICY;

fn build_settings_for_all_kinds() -> Value {
    json!({"kinds": ["html", "template", "invisible"]})
}

/// Asserts the result of one check on each `(text, expected)` pair.
fn assert_edits(settings: Value, cases: &[(&str, &str)]) {
    let policy = load(POLICY, settings).unwrap();
    for (text, expected) in cases {
        assert_eq!(policy.edit(text).unwrap(), *expected, "{text:?}");
    }
}

fn assert_unchanged(settings: Value, texts: &[&str]) {
    let cases: Vec<_> = texts.iter().map(|text| (*text, *text)).collect();
    assert_edits(settings, &cases);
}

#[test]
fn a_marker_is_reported_as_the_kind_that_selected_it() {
    for kind in ["marker", "template"] {
        let policy = load(POLICY, json!({"kinds": [kind]})).unwrap();
        let verdict = policy.check(&Event::input("a [INST] b")).unwrap();
        assert_eq!(verdict.findings[0].kind, kind);
        assert_eq!(verdict.findings[0].span, Some((2..8).into()));
    }
}

#[test]
fn a_block_makes_no_edits() {
    let policy = load(POLICY, json!({"action": "block"})).unwrap();
    let verdict = policy.check(&Event::input("a\u{200B}b")).unwrap();
    assert!(!verdict.outcome.passes());
    assert_eq!(verdict.edits, []);
}

#[test]
fn an_edit_names_its_text_in_a_tool_result() {
    let event = Event::tool_result("read", json!({}), json!(["clean", "a\0b"]));
    let verdict = load(POLICY, json!({})).unwrap().check(&event).unwrap();
    assert_eq!(verdict.edits.len(), 1);
    assert_eq!(event.at(verdict.edits[0].span), Some("\0"));
}

#[test]
fn settings_that_cannot_match_are_refused() {
    for (settings, expected) in [
        (json!({"kinds": []}), "kinds:"),
        (json!({"markers": ["[A]", ""]}), "markers[1]:"),
        (json!({"tags": ["<div>"]}), "`<div>`"),
    ] {
        let error = load(POLICY, settings).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
