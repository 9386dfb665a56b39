//! MCP messages: parsing, and the extraction and editing of their content.
#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use serde_json::{Value, json};
use varco::Caller;
use varco_fuzz::{block_on, has_marker, load_marker_guard, mutate_json_lines};
use varco_mcp::fuzzing::{Call, CallOutcome, Direction, Enforcer, Message, MessageKind, Responder};
use varco_mcp::{McpServer, RequestContext};

/// No session is opened, so the server's command never runs.
static CONTEXT: LazyLock<RequestContext> = LazyLock::new(|| {
    let table = json!({"command": ["true"], "allow_unread": ["audio"]});
    let server = McpServer::from_table("x", &serde_json::from_value(table).unwrap(), Path::new(""));
    RequestContext::new(load_marker_guard().snapshot(), server.unwrap().into(), Caller::user("u-1"))
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate_json_lines(data, size, max_size, seed)
});

fuzz_target!(init: LazyLock::force(&CONTEXT), |data: &[u8]| {
    match Message::parse(data) {
        Ok(message) => {
            assert_round_trip(&message);
            block_on(check_message(&message));
        }
        Err(invalid) => {
            assert!(!has_marker(&invalid.error.message.as_str().into()));
            assert_round_trip(&invalid.error.into_response(invalid.id));
        }
    }
});

/// A message is sent as one line, which parses to the same message.
fn assert_round_trip(message: &Message) {
    let bytes = message.to_bytes();
    assert!(!bytes.contains(&b'\n'));
    let parsed = Message::parse(&bytes).map_err(|invalid| invalid.error.message);
    assert_eq!(parsed.unwrap().json, message.json);
}

/// Evaluates a response as the result of a call, and any other message as content.
async fn check_message(original: &Message) {
    let mut message = original.clone();
    let mut enforcer = Enforcer::new(&CONTEXT);
    let direction = Direction::ToClient;
    let result = if message.kind() == MessageKind::Response {
        enforcer.scan_envelope(direction, "read", &mut message).await;
        let call = Call::from_method("read");
        let body = message.body_mut().unwrap();
        enforcer.check_result(&call, CallOutcome::Succeeded, body, &mut Responder::default()).await
    } else {
        enforcer.scan_message(direction, "read", &mut message, &[]).await
    };
    if result.is_err() {
        return;
    }
    assert_round_trip(&message);
    assert_eq!((message.id(), message.method()), (original.id(), original.method()));
    let output = message.json.to_string();
    if !enforcer.has_edited_response {
        assert_eq!(output, original.json.to_string());
    }
    // The gateway replaces ids, and relays only the methods that it knows.
    message.json["id"].take();
    message.json["method"].take();
    remove_audio_payloads(&mut message.json);
    assert!(!has_marker(&message.json), "{output}");
}

/// `allow_unread` lets them pass unchecked.
fn remove_audio_payloads(value: &mut Value) {
    let is_audio = |key| value[key].as_str().is_some_and(|name| name.starts_with("audio"));
    let payload_keys = [(is_audio("type"), "data"), (is_audio("mimeType"), "blob")];
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_audio_payloads),
        Value::Object(fields) => {
            fields.retain(|key, _| !payload_keys.contains(&(true, key)));
            fields.values_mut().for_each(remove_audio_payloads);
        }
        _ => {}
    }
}
