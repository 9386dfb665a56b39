//! Stored conversations, vaults, policy memory and proxy state.

use serde_json::{Value, json};

use super::fixture::{Fixture, assert_contains, get_reference};
use super::mock_upstream::{CHAT_PATH, RESPONSES_PATH};
use super::node::{Node, TENANT, fetch_json};

test_on_each_database!(
    agent_continues_stored_conversation,
    erasure_deletes_stored_conversation,
    vault_restores_placeholder,
    vault_reuses_placeholder,
    node_secret_yields_same_proxy_placeholder,
    flow_holds_value_from_stored_untrusted_result,
    flow_allows_value_from_stored_user_message,
    previous_response_id_resolves_to_stored_turns,
    item_reference_resolves_to_stored_item,
);

/// Runs the agent for `returning-user`, and returns the contents of the messages that the model
/// receives after the system prompt.
async fn continue_conversation(fixture: &Fixture, node: &Node) -> Vec<Value> {
    fixture.upstream.enqueue_reply("It costs 30 euros.");
    node.run_agent("returning-user", "What does it cost?").await;
    let request = &fixture.upstream.get_requests(CHAT_PATH)[0];
    let messages = request["messages"].as_array().unwrap();
    messages.iter().skip(1).map(|message| message["content"].clone()).collect()
}

/// Sends `body` to the Responses proxy, and returns the `input` that the model receives, as JSON.
async fn forward_responses_request(fixture: &Fixture, body: Value) -> String {
    let node = fixture.start_node().await;
    fixture.upstream.enqueue_response(3, "You are welcome.");
    fetch_json(node.post_as_user("responses-user", RESPONSES_PATH).json(&body)).await;
    fixture.upstream.get_requests(RESPONSES_PATH)[0]["input"].to_string()
}

async fn agent_continues_stored_conversation(fixture: Fixture) {
    assert_eq!(
        continue_conversation(&fixture, &fixture.start_node().await).await,
        ["Do you have the blue lamp?", "The blue lamp is in stock.", "What does it cost?"]
    );
}

async fn erasure_deletes_stored_conversation(fixture: Fixture) {
    let node = fixture.start_node().await;
    node.guard.control().erase(Some(TENANT), "returning-user").await.unwrap();
    assert_eq!(continue_conversation(&fixture, &node).await, ["What does it cost?"]);
}

async fn vault_restores_placeholder(fixture: Fixture) {
    let node = fixture.start_node().await;
    let reply = format!("I wrote to {} today.", get_reference("vault_placeholder"));
    let decision = node.check_event("vault-user", json!({"layer": "output", "text": reply})).await;
    assert_eq!(decision["text"], "I wrote to ann@shop.example today.", "{decision}");
}

async fn vault_reuses_placeholder(fixture: Fixture) {
    let node = fixture.start_node().await;
    let event = json!({"layer": "input", "text": "ann@shop.example"});
    let decision = node.check_event("vault-user", event).await;
    assert_eq!(decision["text"], get_reference("vault_placeholder"), "{decision}");
}

async fn node_secret_yields_same_proxy_placeholder(fixture: Fixture) {
    let node = fixture.start_node().await;
    fixture.upstream.enqueue_reply("Noted.");
    node.send_chat("proxy-user", json!([{"role": "user", "content": "bob@shop.example"}])).await;
    let request = &fixture.upstream.get_requests(CHAT_PATH)[0];
    assert_eq!(request["messages"][0]["content"], get_reference("proxy_placeholder"));
}

async fn flow_holds_value_from_stored_untrusted_result(fixture: Fixture) {
    let node = fixture.start_node().await;
    let decision = node.check_tool_call("flow-user", "ship", json!({"city": "Atlantis"})).await;
    assert_eq!(decision["outcome"], "hold", "{decision}");
    assert_eq!(decision["policy"], "flow");
}

async fn flow_allows_value_from_stored_user_message(fixture: Fixture) {
    let node = fixture.start_node().await;
    let decision = node.check_tool_call("flow-user", "ship", json!({"city": "Torino"})).await;
    assert_eq!(decision["outcome"], "allow", "{decision}");
}

async fn previous_response_id_resolves_to_stored_turns(fixture: Fixture) {
    let body = json!({"model": "gpt", "previous_response_id": "resp_2", "input": "Thank you."});
    let input = forward_responses_request(&fixture, body).await;
    assert_contains(&input, "Is there a discount?");
}

async fn item_reference_resolves_to_stored_item(fixture: Fixture) {
    let items = json!([
        {"type": "item_reference", "id": "msg_1"},
        {"role": "user", "content": "Thank you."},
    ]);
    let input = forward_responses_request(&fixture, json!({"model": "gpt", "input": items})).await;
    assert_contains(&input, "The oak desk is sold out.");
}
