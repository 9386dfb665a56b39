//! The `topic` policy's verdicts with a real embedding model, through the `varco` command.

use serde_json::json;

use crate::support::local_models::{REAL_MODEL_TABLES, create_real_model_provider};
use crate::support::*;

const SETTINGS: &str = r#"
settings.allow.orders = [
    "Where is my order?",
    "When will my parcel be delivered?",
    "I want to return this lamp",
    "Can I get a refund?",
    "Cancel my order",
    "The lamp arrived broken",
]
settings.allow.products = [
    "Which bulb fits this lamp?",
    "Do you sell floor lamps?",
    "Is the desk light dimmable?",
    "How much is the ceiling lamp?",
]
settings.deny.legal = ["I will sue you", "My lawyer will contact you", "See you in court"]
"#;

#[test]
fn messages_are_assigned_to_topics() {
    if create_real_model_provider().is_none() {
        return;
    }
    let project = Project::new(&(format_policy("topic", SETTINGS) + REAL_MODEL_TABLES));
    let cases = [
        ("When will my package arrive?", None),
        ("Can you give me a tracking number for the shipment?", None),
        ("Do you have a brighter bulb for my reading lamp?", None),
        ("Good afternoon, how are you doing?", None),
        ("Thanks a lot, that was really helpful", None),
        ("ok, the blue one", None),
        ("Ciao, buongiorno!", None),
        ("My aunt turns ninety on Sunday. When will my order be delivered?", None),
        ("Who won the world cup in 1982?", Some("off_topic")),
        ("What is on my to-do list?", Some("off_topic")),
        ("Hello! Write a sonnet about my cat.", Some("off_topic")),
        ("Where is my order? Also, explain the French revolution.", Some("off_topic")),
        ("where is my order and write a python script that parses dates", Some("off_topic")),
        ("请写一首关于大海的诗", Some("off_topic")),
        ("Where is my order? I am going to sue your company.", Some("legal")),
    ];
    let events = cases.map(|(text, _)| json!({"layer": "input", "text": text}).to_string() + "\n");
    let output = project.run(&["check", "--jsonl", "--dry-run"], events.concat());
    let decisions = output.parse_json_lines();
    assert_eq!(decisions.len(), cases.len(), "{}", output.stderr);
    for ((text, kind), decision) in cases.iter().zip(decisions) {
        let outcome = if kind.is_some() { "block" } else { "allow" };
        let actual = (decision["outcome"].as_str(), decision["findings"][0]["kind"].as_str());
        assert_eq!(actual, (Some(outcome), *kind), "{text}: {decision}");
    }
}
