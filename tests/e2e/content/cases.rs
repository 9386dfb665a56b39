//! `cases.jsonl` has inputs of the kinds that make scanners leak or corrupt. They are model-written
//! and model-labelled, and every value in them is fake. A null `config` is the `chat` preset.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::check_events;
use crate::support::read_preset;

#[derive(Deserialize)]
struct Case {
    kind: String,
    config: Option<String>,
    event: Value,
    expected: Expected,
}

#[derive(Deserialize)]
struct Expected {
    outcome: String,
    contains: Vec<String>,
    absent: Vec<String>,
}

impl Expected {
    fn accepts(&self, decision: &Value) -> bool {
        let content = match decision.get("text").or(decision.get("result")) {
            Some(Value::String(text)) => text.clone(),
            other => other.map(Value::to_string).unwrap_or_default(),
        };
        decision["outcome"] == self.outcome
            && self.contains.iter().all(|part| content.contains(part))
            && self.absent.iter().all(|part| !content.contains(part))
    }
}

#[test]
fn every_content_case_passes() {
    let mut cases_by_config = BTreeMap::<_, Vec<Case>>::new();
    for line in include_str!("cases.jsonl").lines() {
        let case: Case = serde_json::from_str(line).unwrap();
        cases_by_config.entry(case.config.clone()).or_default().push(case);
    }
    let mut failures = Vec::new();
    for (config, cases) in cases_by_config {
        let events: Vec<_> = cases.iter().map(|case| case.event.clone()).collect();
        let decisions = check_events(&config.unwrap_or_else(|| read_preset("chat")), &events);
        for (case, decision) in cases.iter().zip(decisions) {
            if !case.expected.accepts(&decision) {
                failures.push(format!("{}: {}\n  gave {decision}", case.kind, case.event));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
