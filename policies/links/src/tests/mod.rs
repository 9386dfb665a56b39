mod code;
mod forms;
mod settings;

use varco_sdk::testing::load;
use varco_sdk::{Event, Value, json};

use crate::POLICY;

fn build_shop_settings() -> Value {
    json!({"allow": ["shop.it", "città.example"]})
}

/// Asserts that each text has exactly the expected finding (kind and matched text), or none for "".
fn assert_findings(settings: Value, cases: &[(&str, &str)]) {
    let policy = load(POLICY, settings).unwrap();
    let mut failures = Vec::new();
    for (text, expected) in cases {
        let event = Event::output(*text);
        let mut actual = Vec::new();
        for finding in policy.check(&event).unwrap().findings {
            actual.push(format!("{} {}", finding.kind, event.at(finding.span.unwrap()).unwrap()));
        }
        if actual.join("; ") != *expected {
            failures.push(format!("{text:?} gave {actual:?}, expected {expected:?}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn assert_allowed(texts: &[&str]) {
    let cases: Vec<_> = texts.iter().map(|text| (*text, "")).collect();
    assert_findings(build_shop_settings(), &cases);
}
