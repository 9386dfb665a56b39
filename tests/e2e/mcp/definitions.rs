//! Only tools whose definitions pass and are pinned can be listed or called.

use std::time::{Duration, Instant};

use serde_json::json;

use super::support::*;
use crate::support::stores::TestStore;

test_in_modes!([stdio_handshake, http_stateless]:
    blocked_definitions_are_withheld,
    announced_change_refuses_calls_until_it_is_accepted,
);
test_in_modes!([stdio_stateless]: unlisted_tools_cannot_be_called, change_during_a_listing_is_detected);
test_in_modes!([stdio_handshake]: reload_announces_the_new_tool_list, changed_pins_are_announced_with_a_delay);

async fn blocked_definitions_are_withheld(mode: Mode) {
    let mut fixture =
        Fixture::prepare(TestStore::sqlite(), mode, &build_content_policies(), "").await;
    fixture.server.set_instructions(BLOCKED_PHRASE);
    fixture.server.set_description("refund", BLOCKED_PHRASE);
    let result = &fixture.client.connect().await["result"];
    assert_eq!((result.get("capabilities").is_some(), result.get("instructions")), (true, None));
    // The client has not listed the tools, and this one is on the second page.
    let response =
        fixture.send_refused_request("tools/call", build_call("refund", json!({}))).await;
    assert_tool_error(&response, "refused");
    assert_eq!(fixture.client.list_tool_names().await, ["read", "write", "query"]);
}

async fn announced_change_refuses_calls_until_it_is_accepted(mode: Mode) {
    let mut fixture = Fixture::start(mode, "").await;
    let call = build_call("read", json!({}));
    fixture.client.start_request("tools/call", call.clone()).await;
    let request = fixture.server.receive_message().await;
    fixture.server.set_description("read", "Another tool.");
    request.send_message(json!({"method": "notifications/tools/list_changed"}));
    request.respond(json!({"result": {}}));
    fixture.client.receive_response().await;
    assert_tool_error(&fixture.send_refused_request("tools/call", call.clone()).await, "refused");

    let pins = fixture.run_varco(&["tools", "list"]);
    let pin = pins.iter().find(|pin| pin["status"] == "changed").unwrap();
    let version = pin["change"]["version"].as_str().unwrap();
    fixture.run_varco(&["tools", "accept", pin["id"].as_str().unwrap(), version]);
    wait_until(async || {
        fixture.client.list_tool_names().await.contains(&"read".into()).then_some(())
    })
    .await;
    assert_eq!(get_result_text(&fixture.call_tool(call, build_text_result("a")).await), "a");
}

async fn change_during_a_listing_is_detected(mode: Mode) {
    let mut fixture = Fixture::start(mode, "").await;
    fixture.server.change_during_listing();
    assert_eq!(fixture.client.list_tool_names().await[0], "read");
    let response = fixture.send_refused_request("tools/call", build_call("read", json!({}))).await;
    assert_tool_error(&response, "refused");
}

async fn unlisted_tools_cannot_be_called(mode: Mode) {
    let mut fixture = Fixture::start_with_keys(mode, "", "tools = ['read', 'hidden']").await;
    assert_eq!(fixture.client.list_tool_names().await, ["read"]);
    for tool in ["write", "hidden"] {
        let response =
            fixture.send_refused_request("tools/call", build_call(tool, json!({}))).await;
        assert_tool_error(&response, "There is no such tool.");
    }
}

async fn reload_announces_the_new_tool_list(mode: Mode) {
    let mut fixture = Fixture::start(mode, "").await;
    fixture.rewrite_config("", "tools = ['write']").await;
    assert_eq!(
        fixture.client.receive_message().await["method"],
        "notifications/tools/list_changed"
    );
    assert_eq!(fixture.client.list_tool_names().await, ["write"]);
}

async fn changed_pins_are_announced_with_a_delay(mode: Mode) {
    let mut fixture = Fixture::start(mode, "").await;
    fixture.client.list_tool_names().await;
    let start_time = Instant::now();
    for tool in ["read", "write"] {
        fixture.server.set_description(tool, "Another tool.");
        fixture.client.list_tool_names().await;
        let notification = match fixture.client.notifications.pop() {
            Some(notification) => notification,
            None => fixture.client.receive_message().await,
        };
        assert_eq!(notification["method"], "notifications/tools/list_changed");
    }
    // This is a lower bound, so a slow machine cannot fail it.
    assert!(start_time.elapsed() >= Duration::from_secs(2));
}
