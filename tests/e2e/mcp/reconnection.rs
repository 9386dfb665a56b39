//! The gateway reopens the HTTP streams that a handshake server closes.

use reqwest::StatusCode;
use serde_json::json;

use super::support::*;
use crate::support::stores::TestStore;

const PROMPTS_CHANGED: &str = "notifications/prompts/list_changed";

/// Connects to a server that answers the GET after the session's first one with `statuses`. Returns
/// the first GET too.
async fn start_with_stream(statuses: &[StatusCode]) -> (Fixture, ReceivedMessage) {
    let mode = Mode { server_transport: Transport::Http, ..Mode::stdio_handshake() };
    let mut fixture = Fixture::prepare(TestStore::sqlite(), mode, "", "").await;
    fixture.server.set_stream_statuses(&[&[StatusCode::OK], statuses].concat());
    fixture.client.connect().await;
    let stream = fixture.server.receive_message().await;
    (fixture, stream)
}

/// Receives a GET, and asserts that it resumes after the event `expected_id`.
async fn receive_get(fixture: &mut Fixture, expected_id: Option<&str>) -> ReceivedMessage {
    let request = fixture.server.receive_message().await;
    assert_eq!(request.json, json!(null));
    assert_eq!(request.headers["mcp-session-id"], "upstream");
    assert_eq!(request.headers.get("last-event-id").map(|id| id.to_str().unwrap()), expected_id);
    request
}

async fn assert_stream_is_relayed(fixture: &mut Fixture, stream: &ReceivedMessage) {
    stream.send_message(json!({"method": PROMPTS_CHANGED}));
    assert_eq!(fixture.client.receive_message().await["method"], PROMPTS_CHANGED);
}

/// Starts a call, whose stream the server closes after the event `e1`.
async fn start_interrupted_call(fixture: &mut Fixture) -> ReceivedMessage {
    fixture.client.start_request("tools/call", build_call("read", json!({}))).await;
    let request = fixture.server.receive_message().await;
    request.send_event_id("e1");
    request.disconnect();
    request
}

#[tokio::test(flavor = "multi_thread")]
async fn change_while_the_get_stream_is_closed_is_detected() {
    let (mut fixture, stream) = start_with_stream(&[StatusCode::BAD_GATEWAY, StatusCode::OK]).await;
    fixture.client.list_tool_names().await;
    stream.send_event_id("e1");
    stream.disconnect();
    fixture.server.set_description("read", "Another tool.");
    receive_get(&mut fixture, Some("e1")).await;
    let stream = receive_get(&mut fixture, Some("e1")).await;
    assert_stream_is_relayed(&mut fixture, &stream).await;
    let response = fixture.send_refused_request("tools/call", build_call("read", json!({}))).await;
    assert_tool_error(&response, "refused");
}

#[tokio::test(flavor = "multi_thread")]
async fn get_stream_restarts_if_the_server_rejects_its_event_id() {
    let (mut fixture, stream) = start_with_stream(&[StatusCode::BAD_REQUEST, StatusCode::OK]).await;
    stream.send_event_id("e1");
    stream.disconnect();
    receive_get(&mut fixture, Some("e1")).await;
    let stream = receive_get(&mut fixture, None).await;
    assert_stream_is_relayed(&mut fixture, &stream).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn result_on_a_resumed_stream_is_checked() {
    let statuses = [StatusCode::OK, StatusCode::SERVICE_UNAVAILABLE, StatusCode::OK];
    let (mut fixture, _stream) = start_with_stream(&statuses).await;
    let request = start_interrupted_call(&mut fixture).await;
    let stream = receive_get(&mut fixture, Some("e1")).await;
    stream.send_event_id("e2");
    stream.disconnect();
    receive_get(&mut fixture, Some("e2")).await;
    let stream = receive_get(&mut fixture, Some("e2")).await;
    let result = build_text_result(BLOCKED_PHRASE);
    stream.send_message(json!({"id": request.json["id"], "result": result}));
    let response = fixture.client.receive_response().await;
    assert_tool_error(&response, "ran");
    assert_not_contains(&response.to_string(), BLOCKED_PHRASE);
    fixture.server.assert_idle();
}

#[tokio::test(flavor = "multi_thread")]
async fn call_fails_if_its_stream_cannot_be_resumed() {
    for statuses in [&[StatusCode::NOT_FOUND][..], &[StatusCode::BAD_GATEWAY; 3]] {
        let (mut fixture, _stream) =
            start_with_stream(&[statuses, &[StatusCode::OK]].concat()).await;
        start_interrupted_call(&mut fixture).await;
        assert_tool_error(&fixture.client.receive_response().await, "may have run");
    }
}
