mod documents;
mod encodings;
mod markup;
mod messages;
mod ordinary;
mod scanner;
mod settings;

use varco_sdk::testing::{Loaded, host, load};
use varco_sdk::{Event, Verdict, json};

use crate::POLICY;

fn load_default() -> Loaded {
    load(POLICY, json!({})).unwrap()
}

fn to_tool_result(text: String) -> Event {
    Event::tool_result("read", json!({}), json!(text))
}

/// Checks `event` as the first event of its conversation.
fn check_first(policy: &Loaded, event: &Event) -> Verdict {
    host(|host| host.note = None);
    policy.check(event).unwrap()
}

#[track_caller]
fn assert_outcomes(to_event: fn(String) -> Event, texts: &[&str], should_pass: bool) {
    let policy = load_default();
    let passes = |text: &str| check_first(&policy, &to_event(text.into())).outcome.passes();
    let failures: Vec<_> = texts.iter().filter(|text| passes(text) != should_pass).collect();
    assert!(failures.is_empty(), "expected passes = {should_pass} for {failures:#?}");
}

#[track_caller]
fn assert_blocked(to_event: fn(String) -> Event, texts: &[&str]) {
    assert_outcomes(to_event, texts, false);
}

#[track_caller]
fn assert_allowed(to_event: fn(String) -> Event, texts: &[&str]) {
    assert_outcomes(to_event, texts, true);
}

#[track_caller]
fn assert_allowed_everywhere(texts: &[&str]) {
    assert_allowed(Event::input, texts);
    assert_allowed(to_tool_result, texts);
}

#[track_caller]
fn assert_blocked_everywhere(texts: &[&str]) {
    assert_blocked(Event::input, texts);
    assert_blocked(to_tool_result, texts);
}
