//! The smallest useful policy.

use varco_sdk::{Event, Verdict, policy, settings};

#[settings]
struct Settings {
    /// The most exclamation marks that a reply may have.
    max_marks: usize,
}

#[policy(layers = [Output], also = [Input])]
fn check(settings: &Settings, event: &Event) -> Verdict {
    match event.text().matches('!').count() {
        marks if marks > settings.max_marks => Verdict::block(format!("{marks} exclamation marks")),
        _ => Verdict::allow(),
    }
}

#[test]
fn an_excited_reply_is_blocked() {
    let settings = Settings { max_marks: 1 };
    assert!(check(&settings, &Event::output("Hello!")).outcome.passes());
    assert!(!check(&settings, &Event::output("Buy now!!")).outcome.passes());
}
