//! Hook events, from an agent's input to the hook's output, in each agent's protocol.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use serde_json::{Value, json};
use varco::{Caller, Guard};
use varco_fuzz::{block_on, has_marker, load_marker_guard, mutate_json_lines};
use varco_hooks::{
    CodingAgent, HookEvent, HookInput, HookOutput, HookRequest, HookVerdict, evaluate_request,
};

static GUARD: LazyLock<Guard> = LazyLock::new(load_marker_guard);

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate_json_lines(data, size, max_size, seed)
});

fuzz_target!(init: LazyLock::force(&GUARD), |data: &[u8]| {
    let Ok(json) = str::from_utf8(data) else { return };
    for agent in CodingAgent::ALL {
        if let Ok(input) = HookInput::parse(agent, json) {
            check_event(&input, json.parse().unwrap_or_default());
        }
    }
});

/// Returns the part of `event` that a model or a tool receives.
fn select_content(input: &HookInput, event: &Value) -> Option<Value> {
    let response = &event["tool_response"];
    Some(match input.event() {
        HookEvent::Prompt => event["prompt"].clone(),
        HookEvent::Call => event["tool_input"].clone(),
        HookEvent::Result if input.agent() == CodingAgent::Gemini => {
            json!([response["llmContent"], response["error"]["message"]])
        }
        HookEvent::Result => response.clone(),
        HookEvent::Error => event["error"].clone(),
        HookEvent::HistoryRequest | HookEvent::SessionStart | HookEvent::Ignored => return None,
    })
}

/// A request for a server has the same meaning after its serialization.
fn assert_round_trip(request: &HookRequest) {
    let json = serde_json::to_string(request).unwrap();
    // A server refuses JSON that nests too deeply.
    if let Ok(parsed) = serde_json::from_str::<HookRequest>(&json) {
        assert_eq!(serde_json::to_string(&parsed).unwrap(), json);
    }
}

fn check_event(input: &HookInput, event: Value) {
    let Some(content) = select_content(input, &event) else { return };
    let mut request = match input.build_request() {
        Ok(request) => request,
        Err(error) => return assert!(!has_marker(&error.to_string().into()), "{error}"),
    };
    // The hook would read the file that the patch names.
    if request.content.to_string().contains("Update File") {
        return;
    }
    assert_round_trip(&request);
    // The store keeps an entry for each conversation.
    request.conversation = "fuzz".into();
    let verdict =
        block_on(evaluate_request(&GUARD.snapshot(), Caller::user("u-1"), &request, None));
    let verdict = verdict.unwrap();
    let has_passed = matches!(verdict, HookVerdict::Pass);
    assert!(!has_passed || !has_marker(&content), "a marker passed in {content}");

    let output = HookOutput::from_verdict(input, verdict).serialize();
    assert_eq!(output.is_none(), has_passed);
    let Some(output) = output else { return };
    assert!(output.is_ascii());
    let mut output: Value = output.parse().unwrap();
    // Gemini CLI merges the edit into the arguments, so a renamed argument stays as `null`.
    if let Some(Value::Object(arguments)) = output.pointer_mut("/hookSpecificOutput/tool_input") {
        arguments.retain(|_, value| !value.is_null());
    }
    // A withheld result repeats the path of its call, which has been checked.
    if input.event() == HookEvent::Call || !has_marker(&event["tool_input"]["file_path"]) {
        assert!(!has_marker(&output), "{output}");
    }
}
