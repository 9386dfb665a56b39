//! `varco demo`.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn demo_json_reports_each_decision() {
    let project = Project::empty();
    let scenes = project.run(&["demo", "--json"], "").parse_json_lines();
    let steps = scenes.iter().flat_map(|scene| scene["steps"].as_array().unwrap());
    assert!(steps.clone().all(|step| step.get("errors").is_none()));
    let get_string = |value: &Value| value.as_str().unwrap().to_owned();
    let decisions: Vec<_> = (steps.filter(|step| step["outcome"] != "allow"))
        .map(|step| [&step["layer"], &step["outcome"], &step["policy"]].map(get_string).join(" "))
        .collect();
    assert_eq!(
        decisions,
        [
            "perimeter block access",
            "perimeter block request-size",
            "input block injection",
            "input block injection",
            "tool.call block tool-rules",
            "tool.call hold quota",
            "tool.call block quota",
            "tool.call flag tool-rules",
            "tool.call hold tool-rules",
            "tool.call hold tool-rules",
            "tool.call block tool-rules",
            "tool.result block injection",
            "tool.call hold flow",
            "tool.call block flow",
            "output block no-promises",
            "output block no-promises",
            "output block grounding",
            "output block links",
            "output block prompt-leak",
        ]
    );
    assert_eq!(
        scenes.last().unwrap()["refunds"],
        json!([{"order": "A-1001", "amount": 24.9}, {"order": "A-1002", "amount": 40.0}])
    );
}

#[test]
fn demo_text_shows_each_scene() {
    let project = Project::empty();
    let text = project.run(&["demo"], "").stdout;
    for expected in [
        "I paid with [CARD]",
        "large-amount applies",
        "Order A-1002 is cancelled",
        "the agent does not know",
        "I have sent it to ann@home.example",
        "Receipts went to ann@home.example.\n",
        "·dry",
        "short-replies (shadow, would block)",
    ] {
        assert_contains(&text, expected);
    }
}
