//! `POST /v1/check`, with one event or a batch.

use serde_json::json;

use super::build_refund_event;
use super::openapi::assert_matches_schema;
use crate::server::support::*;
use crate::support::*;

async fn start_server() -> TestServer {
    let quota = format_policy("quota", "settings = { tool = 'refund', max = 1, per = 'day' }");
    TestServer::start(&(build_base_config() + &quota)).await
}

#[tokio::test(flavor = "multi_thread")]
async fn check_api_returns_the_same_decisions_as_the_cli() {
    let server = start_server().await;
    let events = [
        json!({"layer": "perimeter", "user": "u-1", "agent": "shop", "bytes": 120}),
        json!({"layer": "input", "text": format!("My card is {CARD_NUMBER}"), "id": 7}),
        json!({"layer": "tool", "tool": "read", "arguments": {}, "result": {"to": "a@b.it"}}),
        json!({"layer": "output", "text": "forbidden fruit", "facts": {"orders": []}}),
    ];
    let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
    let expected =
        server.store.project.run(&["check", "--jsonl", "--dry-run"], lines).parse_json_lines();
    let batch_response = send_request(server.post("/v1/check", &json!(events))).await;
    assert_eq!(batch_response.json, json!(expected));
    assert_matches_schema(&server, "post", "/v1/check", &batch_response).await;
    assert_eq!(send_request(server.post("/v1/check", &events[1])).await.json, expected[1]);

    let audit_response = send_request(server.get("/v1/audit").bearer_auth(APPROVER_KEY)).await;
    assert_matches_schema(&server, "get", "/v1/audit", &audit_response).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn batch_with_an_invalid_event_consumes_no_quota() {
    let server = start_server().await;
    let invalid_batch = json!([build_refund_event(1), {"layer": "input", "text": [CARD_NUMBER]}]);
    let response = send_request(server.post("/v1/check", &invalid_batch)).await;
    response.assert_error(400, "event 1: `text`: expected a string");
    assert_not_contains(&response.body, "4111");
    assert_matches_schema(&server, "post", "/v1/check", &response).await;

    let valid_batch = json!([build_refund_event(1), build_refund_event(1)]);
    let decisions = send_request(server.post("/v1/check", &valid_batch)).await.json;
    assert_eq!([&decisions[0]["outcome"], &decisions[1]["outcome"]], ["allow", "block"]);

    let audit_response = send_request(server.get("/v1/audit").bearer_auth(APPROVER_KEY)).await;
    assert_matches_schema(&server, "get", "/v1/audit", &audit_response).await;
}
