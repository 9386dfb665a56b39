//! Imports the `facts` capability, which needs a grant, and reports every event field as JSON.

use varco_sdk::{Event, Verdict, json, policy, settings};

#[settings]
struct Settings {}

#[policy(layers = [Perimeter, Input, ToolCall, ToolResult, Output])]
fn check(_: &Settings, event: &Event) -> Verdict {
    let caller = &event.caller;
    let texts: Vec<_> =
        event.texts.iter().map(|text| format!("{:?} {}", text.kind, text.value)).collect();
    let tool = event.tool.as_ref().map(|tool| {
        (&tool.name, tool.arguments.value(), tool.result.as_ref().map(|json| json.value()))
    });
    let report = json!({
        "layer": event.layer,
        "ids": [caller.tenant, caller.user, caller.agent, caller.conversation],
        "roles": caller.roles,
        "attributes": caller.attributes.as_ref().map(|json| json.value()),
        "labels": event.labels,
        "texts": texts,
        "bytes": event.bytes,
        "tool": tool,
        "claims": (&event.reason, event.confidence),
        "orders": varco_sdk::fact(event, "orders").map(|json| json.into_value()),
    });
    Verdict::flag(report.to_string())
}
