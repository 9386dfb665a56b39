//! Provider-specific request and reply fields, as each provider's API reference describes them.

use serde_json::{Value, json};

use crate::server::support::*;
use crate::support::refund_agent::format_tool_rules;

#[tokio::test(flavor = "multi_thread")]
async fn fields_that_bypass_the_policies_are_rejected_despite_allow_unread() {
    use WireFormat::{Chat, Messages, Responses};
    let config = build_base_config() + "[proxy]\nallow_unread = ['file', 'image', 'apply_patch']";
    let mut server = TestServer::start(&config).await;
    for (format, fields, expected_message) in [
        (
            Messages,
            json!({"thread": {"type": "continue", "previous_message_id": "msg_1"}}),
            "keeps content at the provider",
        ),
        (Messages, json!({"fallbacks": [{"model": "other"}]}), "names a model"),
        (Responses, json!({"tools": [{"type": "file_search"}]}), "\"file_search\""),
        (Responses, json!({"tools": [{"type": "image_generation"}]}), "\"image_generation\""),
        (
            Responses,
            json!({"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}),
            "\"shell\"",
        ),
        (
            Responses,
            json!({"input": [{"type": "apply_patch_call", "actions": [1]}]}),
            "one `operation`",
        ),
        (Chat, json!({"models": ["other"]}), "names a model"),
        (Responses, json!({"models": ["other"]}), "names a model"),
        (Chat, json!({"plugins": [{"id": "web"}]}), "\"web_search\""),
        (Chat, json!({"forbidden fruit": 1}), "a key with white space"),
    ] {
        server.mode.format = format;
        let response = server.send_body(&server.build_body_with(fields), MockReply::new(&[])).await;
        response.assert_error(400, expected_message);
    }
    assert_eq!(server.upstream.request_count(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn free_text_in_an_id_or_signature_field_is_checked() {
    let server = TestServer::start(&build_base_config()).await;
    let message = json!({
        "role": "user",
        "content": "Hi",
        "id": "forbidden fruit",
        "other": {"signature": "forbidden fruit"},
        "trace_id": "4111111111111111",
    });
    let body = server.build_body_with(json!({"messages": [message]}));
    assert_eq!(
        server.send_body(&body, MockReply::new(&[Item::assistant("Fine.")])).await.outcome,
        "flag"
    );
    assert_eq!(
        server.upstream.last_request().json["messages"],
        json!([{"role": "user", "content": "Hi", "trace_id": "4111111111111111"}])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn free_text_in_a_known_field_that_holds_no_content_is_checked() {
    let mut server = TestServer::start(&build_base_config()).await;
    let text = CARD_NUMBER;
    let tool_change =
        json!({"type": "tool_addition", "tool": {"type": "tool_reference"}, "x": text});
    let parts = [
        json!({"type": "text", "text": "Hi", "prompt_cache_breakpoint": text}),
        json!({"type": "search_result", "title": "Hi", "citations": text}),
        json!({"type": "document", "source": {"type": "text", "data": "Hi"}, "citations": [text]}),
        json!({"type": "document", "source": {"type": "text", "data": "Hi", "media_type": text}}),
        json!({"type": "document", "source": {"type": "text", "data": "Hi", "source": text}}),
        json!({"type": "redacted_thinking", "data": text}),
        json!({"type": "compaction", "content": "Hi", "tool_changes": [tool_change]}),
    ];
    let question = json!({"role": "user", "content": "And?"});
    let histories = parts.map(|part| {
        let messages = json!([{"role": "assistant", "content": [part]}, question]);
        (WireFormat::Messages, json!({"messages": messages}))
    });
    let reasoning = json!({"type": "reasoning", "encrypted_content": "Card:\n4111111111111111"});
    let input = (WireFormat::Responses, json!({"input": [reasoning, question]}));
    for (format, fields) in histories.into_iter().chain([input]) {
        server.mode.format = format;
        let reply = MockReply::new(&[Item::assistant("Fine.")]);
        let response = server.send_body(&server.build_body_with(fields), reply).await;
        assert_eq!(response.status, 200, "{response:?}");
        assert_not_contains(&server.upstream.last_request().body, "1111");
    }

    let compaction =
        json!({"type": "compaction", "encrypted_content": "c2VhbGVk", "created_by": text});
    let reply =
        MockReply::from_raw_body(json!({"id": "resp_1", "output": [compaction]}).to_string());
    let response = server.send_body(&server.build_body(&[Item::user("Hi")]), reply).await;
    assert_eq!(response.status, 200, "{response:?}");
    assert_not_contains(&response.body, text);
}

/// Starts a server that has an additional model with `max_tokens = 4096`.
async fn start_with_token_limit(name: &str, provider: &str, base_path: &str) -> TestServer {
    let server = TestServer::start(&build_base_config()).await;
    let model_table = format!(
        "[[model]]\nname = '{name}'\nprovider = '{provider}'\n\
         base_url = '{}{base_path}'\nmax_tokens = 4096\n",
        server.upstream_url
    );
    server.reload_config(&(build_base_config() + &model_table)).await;
    server
}

#[tokio::test(flavor = "multi_thread")]
async fn ollama_receives_the_token_limit_as_max_tokens() {
    let server = start_with_token_limit("llama", "ollama", "").await;
    let body = server.build_body_with(json!({"model": "llama", "max_completion_tokens": 10}));
    server.send_body(&body, MockReply::new(&[Item::assistant("Fine.")])).await;
    assert_eq!(server.upstream.last_request().json["max_tokens"], 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn anthropic_thinking_budget_is_reduced_to_fit_max_tokens() {
    let mut server = start_with_token_limit("opus", "anthropic", "/v1").await;
    server.mode.format = WireFormat::Messages;
    let body = server.build_body_with(json!({
        "model": "opus",
        "max_tokens": 16000,
        "thinking": {"type": "enabled", "budget_tokens": 10000},
    }));
    server.send_body(&body, MockReply::new(&[Item::assistant("Fine.")])).await;
    let forwarded = server.upstream.last_request().json;
    assert_eq!([&forwarded["max_tokens"], &forwarded["thinking"]["budget_tokens"]], [4096, 2048]);
}

const BLOCK_WIPE_RULE: &str = "{ when = 'tool == \"wipe\"', action = 'block' }";

#[tokio::test(flavor = "multi_thread")]
async fn thought_signature_of_a_blocked_call_moves_to_the_next_call() {
    let server = TestServer::start(&format_tool_rules(&[BLOCK_WIPE_RULE])).await;
    let sign_first_call = |reply: &mut Value| {
        reply["choices"][0]["message"]["tool_calls"][0]["extra_content"] =
            json!({"google": {"thought_signature": "c2ln"}});
    };
    let reply =
        MockReply::new(&[Item::tool_call("wipe", json!({})), Item::tool_call("find", json!({}))])
            .with_modifier(sign_first_call);
    let response = server.send_body(&server.build_body(&[Item::user("Hi")]), reply).await;
    let released_call = &response.json["choices"][0]["message"]["tool_calls"][0];
    assert_eq!(
        [
            &released_call["function"]["name"],
            &released_call["extra_content"]["google"]["thought_signature"]
        ],
        ["find", "c2ln"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn truncated_call_is_dropped_with_finish_reason_length() {
    let server = TestServer::start(&format_tool_rules(&[BLOCK_WIPE_RULE])).await;
    let reply = MockReply::new(&[Item::ToolCall("find".into(), "{\"q\": \"lo".into())])
        .with_modifier(|reply| reply["choices"][0]["finish_reason"] = json!("length"));
    let response = server.send_body(&server.build_body(&[Item::user("Hi")]), reply).await;
    assert_eq!((&*response.reply.stop_reason, response.reply.tool_calls.len()), ("length", 0));
}
