//! Property tests on mutated requests, replies and streams that contain a forbidden phrase.
//! The proxy must never forward the phrase. `make proptest` runs more cases.

use std::cell::Cell;
use std::ops::Range;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestError;
use serde_json::{Value, json};

use crate::server::support::*;
use crate::support::*;

test_each_wire_mode!(mutated_request_never_leaks_the_phrase, mutated_reply_never_leaks_the_phrase);

const PHRASE: &str = "forbidden fruit";
/// Field names and type tags of the wire formats, for use as mutated keys and values.
#[rustfmt::skip]
const KEYWORDS: [&str; 40] = [
    "text", "content", "type", "role", "name", "id", "arguments", "input", "output", "refusal",
    "summary", "delta", "index", "message", "function", "thinking", "signature", "status",
    "citations", "annotations", "novel", "user", "assistant", "tool", "tool_use", "tool_result",
    "tool_calls", "input_text", "output_text", "function_call", "function_call_output", "reasoning",
    "reasoning_content", "error", "action", "actions", "environment", "stdout", "shell_call",
    "computer_call",
];
/// Request parameters and usage metadata, which neither a user nor a model writes.
const ENVELOPE_KEYS: [&str; 15] = [
    "user",
    "function_call",
    "thinking",
    "model",
    "stream",
    "max_tokens",
    "usage",
    "tools",
    "tool_choice",
    "stop_sequence",
    "stop_reason",
    "object",
    "created",
    "text",
    "reasoning",
];

/// The target node, the kind of mutation, and the selector of its operand (a keyword or a node).
type Mutation = (Index, u8, Index);
/// The kinds of mutation that change only the structure.
const STRUCTURAL_KINDS: Range<u8> = 0..7;
/// The kinds of mutation that insert `PHRASE`.
const PHRASE_KINDS: Range<u8> = 7..11;

/// Appends the JSON pointer of every node in `value` to `pointers`, in post-order.
fn collect_pointers(value: &Value, pointer: String, pointers: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect_pointers(item, format!("{pointer}/{index}"), pointers);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                collect_pointers(field, format!("{pointer}/{key}"), pointers);
            }
        }
        _ => {}
    }
    pointers.push(pointer);
}

fn apply_mutation(document: &mut Value, (target, kind, operand): &Mutation) {
    let mut pointers = Vec::new();
    collect_pointers(document, String::new(), &mut pointers);
    let keyword = *operand.get(&KEYWORDS);
    let other_node = document.pointer(&pointers[operand.index(pointers.len())]).unwrap().clone();
    match (kind, document.pointer_mut(&pointers[target.index(pointers.len())]).unwrap()) {
        (0, node) => *node = Value::Null,
        (1, node) => *node = keyword.into(),
        (2, node) => *node = other_node,
        (3, node) => *node = json!([node]),
        (4, node) => *node = json!({keyword: node}),
        (5, Value::Array(items)) => items.push(other_node),
        (5, Value::Object(fields)) => _ = fields.insert(keyword.into(), other_node),
        (6, Value::Array(items)) if !items.is_empty() => {
            items.remove(operand.index(items.len()));
        }
        (6, Value::Object(fields)) => _ = fields.remove(keyword),
        (5 | 6, node) => *node = json!(operand.index(3)),
        (7, Value::Object(fields)) => _ = fields.insert(keyword.into(), PHRASE.into()),
        (8, Value::Object(fields)) => _ = fields.insert(PHRASE.into(), keyword.into()),
        (9, Value::Array(items)) => items.push(json!({"type": keyword, "text": PHRASE})),
        (_, node) => *node = PHRASE.into(),
    }
}

/// Concatenates the keys and values of `document`, except for `ENVELOPE_KEYS`.
fn extract_content(document: &Value, is_event: bool) -> String {
    let extract_field = |(key, value): (&String, &Value)| match key.as_str() {
        "message" | "response" => extract_content(value, false),
        "delta" if document["type"] == "message_delta" => extract_content(value, false),
        _ if ENVELOPE_KEYS.contains(&key.as_str()) && !(is_event && key == "text") => String::new(),
        _ => format!("{key}{value}"),
    };
    document.as_object().into_iter().flatten().map(extract_field).collect()
}

/// Calls `run_case` with random mutations. It returns the mutated document and the response.
async fn run_fuzz_cases(
    mode: WireMode,
    run_case: impl AsyncFn(&TestServer, &[Mutation]) -> (String, TestResponse),
) {
    let config = format_patterns_policy("words", &format!("regexes = ['{PHRASE}']"))
        + "[audit]\nenabled = false\n[proxy]\nscan_system = true";
    let server = TestServer::start_in_mode(mode, &config).await;
    let generate_mutation = |kinds: Range<u8>| (any::<Index>(), kinds, any::<Index>());
    let strategy = (
        prop::collection::vec(generate_mutation(STRUCTURAL_KINDS), 0..3),
        generate_mutation(PHRASE_KINDS),
        prop::collection::vec(generate_mutation(STRUCTURAL_KINDS), 0..2),
    );
    let runtime = tokio::runtime::Handle::current();
    let success_count = Cell::new(0);
    let test_result = tokio::task::block_in_place(|| {
        create_proptest_runner(300).run(&strategy, |(before, phrase_insertion, after)| {
            server.upstream.requests.lock().unwrap().clear();
            let mutations = [before, vec![phrase_insertion], after].concat();
            let (document, response) = runtime.block_on(run_case(&server, &mutations));
            success_count.set(success_count.get() + u32::from(response.status == 200));

            let mut forwarded = String::new();
            for request in server.upstream.requests.lock().unwrap().iter() {
                forwarded += &extract_content(&request.json, false);
            }
            prop_assert!(response.status != 500 && !forwarded.contains(PHRASE), "{document}");

            let mut returned = String::new();
            for value in response.events.iter().chain([&response.json]) {
                returned += &extract_content(value, !response.events.is_empty());
            }
            prop_assert!(!returned.contains(PHRASE), "{document}\n{}", response.body);
            Ok(())
        })
    });
    if let Err(TestError::Fail(reason, _)) = &test_result {
        panic!("{reason}");
    }
    test_result.unwrap();
    assert!(success_count.get() > 10);
    assert_not_contains(&server.read_log(), "panicked");
}

async fn mutated_request_never_leaks_the_phrase(mode: WireMode) {
    let history = [
        Item::user("Hi"),
        Item::reasoning("Hm."),
        Item::assistant("Well."),
        Item::tool_call("find", json!({"q": "a"})),
        Item::tool_result("find", "b"),
        Item::user("And?"),
    ];
    run_fuzz_cases(mode, async |server, mutations| {
        let mut body = server.build_body(&history);
        if let Some(Value::Array(items)) = body.get_mut("input") {
            items.splice(1..1, build_built_in_exchanges("a")[0].clone());
        }
        for mutation in mutations {
            apply_mutation(&mut body, mutation);
        }
        (body.to_string(), send_request(server.post_to_proxy(&body)).await)
    })
    .await;
}

fn encode_event(event: &Value) -> String {
    format!("data: {}\n\n", event.as_str().map_or(event.to_string(), Into::into))
}

async fn mutated_reply_never_leaks_the_phrase(mode: WireMode) {
    let items = [
        Item::reasoning("Hm."),
        Item::assistant("Well."),
        Item::tool_call("find", json!({"q": "a"})),
    ];
    let mut reply = mode.format.build_reply(&items, 1);
    if let Some(Value::Array(output)) = reply.get_mut("output") {
        output.push(build_built_in_exchanges("a")[0][0].clone());
    }
    let stream = mode.format.encode_events(&reply, 8).concat();
    let events: Value = stream
        .lines()
        .filter_map(|line| line.strip_prefix("data: "))
        .map(|data| data.parse().unwrap_or_else(|_| json!(data)))
        .collect();
    run_fuzz_cases(mode, async |server, mutations| {
        let mut document = if mode.is_streaming { events.clone() } else { reply.clone() };
        for mutation in mutations {
            apply_mutation(&mut document, mutation);
        }
        let reply_body: String = match document.as_array() {
            Some(events) if mode.is_streaming => events.iter().map(encode_event).collect(),
            _ => document.to_string(),
        };
        server.upstream.set_next_reply(MockReply::from_raw_body(reply_body.clone()));
        let request = server.post_to_proxy(&server.build_body(&[Item::user("Hi")]));
        (reply_body, send_request(request).await)
    })
    .await;
}
