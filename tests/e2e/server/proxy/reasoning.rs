//! The policies check a model's reasoning separately from its reply text.

use serde_json::json;

use crate::server::support::*;

test_each_wire_mode!(
    blocked_reasoning_is_withheld_without_blocking_the_reply,
    reasoning_is_redacted
);

async fn blocked_reasoning_is_withheld_without_blocking_the_reply(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    let reply = [Item::reasoning("I must not say forbidden fruit."), Item::assistant("Hello.")];
    let response = server.send_turn(&[Item::user("Hi")], &reply).await;
    assert_eq!((&*response.reply.text, &*response.outcome), ("Hello.", "flag"));
    assert!(response.reply.reasoning.ends_with("[withheld]"), "{response:?}");
    assert_not_contains(&response.body, "forb");
    assert_eq!(server.get_as_approver("/v1/audit").await[0]["reply"], "Hello.");
}

async fn reasoning_is_redacted(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    let reply = [Item::reasoning(&format!("Hers is {CARD_NUMBER}")), Item::assistant("Hello.")];
    let response = server.send_turn(&[Item::user("Hi")], &reply).await;
    assert_eq!([response.reply.reasoning, response.reply.text], ["Hers is [CARD]", "Hello."]);

    // Anthropic rejects reasoning that does not match its signature, so the proxy does not
    // forward edited reasoning in a later request.
    if mode.format == WireFormat::Messages {
        assert_not_contains(&response.body, "c2lnbmVk");
        let history = [Item::user("Hi"), Item::reasoning("Hers is [CARD]"), Item::user("And?")];
        let body = server.build_body(&history).to_string().replace("c2lnbmVk", "varco-edited");
        server.send_body(&body.parse().unwrap(), MockReply::new(&[Item::assistant("So.")])).await;
        assert_eq!(server.upstream.last_request().json["messages"][1]["content"], "[withheld]");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn signature_error_after_an_edit_is_retried_without_thinking_blocks() {
    let mode = WireMode::buffered(WireFormat::Messages);
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    let message = "messages.1.content.0: Invalid `signature` in `thinking` block. \
                   The block is bound to a different conversation.";
    let signature_error = MockReply::from_status(400, json!({"error": {"message": message}}));
    let mut body = server.build_body(&[
        Item::user(CARD_NUMBER),
        Item::reasoning("So."),
        Item::assistant("Well."),
        Item::user("Hi"),
    ]);
    assert_eq!(server.send_body(&body, signature_error.clone()).await.reply.text, "Fine.");
    let requests = server.upstream.requests.lock().unwrap().clone();
    let has_signature: Vec<_> =
        requests.iter().map(|request| request.body.contains("c2lnbmVk")).collect();
    assert_eq!(has_signature, [true, false]);

    // There is no retry if the request has no thinking block, or if the client opts out.
    let body_without_thinking = server.build_body(&[Item::user("Hi")]);
    assert_eq!(server.send_body(&body_without_thinking, signature_error.clone()).await.status, 400);
    body["thinking"] = json!({"block_binding": {"prefix_mismatch_behavior": "error"}});
    let response = server.send_body(&body, signature_error).await;
    assert_eq!((response.status, server.upstream.request_count()), (400, 4));
}
