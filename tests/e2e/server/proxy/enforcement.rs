//! The proxy applies the policies' verdicts to the request and to the reply.

use axum::http::HeaderValue;
use serde_json::{Value, json};

use crate::server::support::*;
use crate::support::stores::TestStore;
use crate::support::*;

test_each_wire_mode!(
    blocked_message_is_neither_forwarded_nor_quoted,
    redacted_reply_leaks_no_logprobs,
    logprobs_in_a_request_are_scanned,
    blocked_reply_leaks_no_content,
    blocked_tool_call_leaks_no_arguments,
    value_split_across_parts_is_redacted,
    phrase_split_across_parts_is_blocked,
    unknown_field_with_detected_content_is_removed,
    redacted_json_reply_stays_valid_json,
    policy_failure_fails_closed,
);

async fn blocked_message_is_neither_forwarded_nor_quoted(mode: WireMode) {
    let server =
        TestServer::start_with_env(mode, &build_base_config(), &[("VARCO_LOG", "debug")]).await;
    let response =
        server.send_turn(&[Item::user(&format!("Forbidden fruit, on {CARD_NUMBER}"))], &[]).await;
    response.assert_stopped(mode, "block", "I can't help with that message");
    assert_eq!(
        (server.upstream.request_count(), &response.headers["varco-outcome"]),
        (0, &HeaderValue::from_static("block"))
    );
    let record = server.get_as_approver("/v1/audit").await[0].clone();
    assert_eq!(
        [&record["outcome"], &record["user"], &record["steps"][1]["policy"]],
        ["block", "ann", "words"]
    );
    for output in [response.body.clone(), server.read_log(), record.to_string()] {
        assert_not_contains(&output, " 1111");
    }
    for substring in ["words", "fruit"] {
        assert_not_contains(&response.body, substring);
    }
}

async fn redacted_reply_leaks_no_logprobs(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    let add_logprobs = |reply: &mut Value| {
        let logprobs = json!([{"token": "4111"}]);
        if let Some(choice) = reply.pointer_mut("/choices/0") {
            choice["logprobs"] = json!({"content": logprobs});
        }
        if let Some(part) = reply.pointer_mut("/output/0/content/0") {
            part["logprobs"] = logprobs;
        }
    };
    let reply = MockReply::new(&[Item::assistant(&format!("It is {CARD_NUMBER}, thanks."))])
        .with_modifier(add_logprobs);
    let response = server.send_body(&server.build_body(&[Item::user("Hi")]), reply).await;
    assert_eq!((&*response.reply.text, &*response.outcome), ("It is [CARD], thanks.", "allow"));
    assert_not_contains(&response.body, "\"4111");
}

async fn logprobs_in_a_request_are_scanned(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    let mut body =
        server.build_body(&[Item::user("Hi"), Item::assistant("Hello."), Item::user("Go")]);
    let messages_key = if mode.format == WireFormat::Responses { "input" } else { "messages" };
    body[messages_key][1]["logprobs"] = json!([{"token": "forbidden "}, {"token": "fruit"}]);
    let response = server.send_body(&body, MockReply::new(&[Item::assistant("Done.")])).await;
    assert_eq!((&*response.reply.text, &*response.outcome), ("Done.", "flag"));
    assert_not_contains(&server.upstream.last_request().body, "forbidden");
}

async fn blocked_reply_leaks_no_content(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    let reply = [
        Item::assistant("Do have some forbidden fruit today."),
        Item::tool_call("pay", json!({"sum": 1})),
    ];
    let response = server.send_turn(&[Item::user("Hi")], &reply).await;
    response.assert_stopped(mode, "block", "I can't give you that answer");
    for substring in ["forb", "today", "pay"] {
        assert_not_contains(&response.body, substring);
    }
}

async fn blocked_tool_call_leaks_no_arguments(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    let reply = [Item::tool_call("pay", json!({"for": "forbidden fruit"}))];
    let response = server.send_turn(&[Item::user("Hi")], &reply).await;
    response.assert_stopped(mode, "block", "I can't do that here");
    assert_not_contains(&response.body, "forb");
}

fn build_multipart_message(parts: &[&str]) -> Item {
    Item::User(parts.iter().map(|part| part.to_string()).collect())
}

async fn value_split_across_parts_is_redacted(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    let message = build_multipart_message(&["First", "Use 4111 1111 ", "1111 1111 now", "Last"]);
    let reply = [Item::assistant("A 4111 11"), Item::assistant("11 1111 1111 it is")];
    let response = server.send_turn(&[message], &reply).await;
    let expected = build_multipart_message(&["First", "Use [CARD] now", "Last"]);
    assert_eq!(server.upstream.last_request().json, server.build_body(&[expected]));
    assert_eq!(response.reply.text, "A [CARD] it is");
}

async fn phrase_split_across_parts_is_blocked(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    for parts in [["forbidden", "fruit"], ["forbid", "den fruit"]] {
        let response = server.send_turn(&[build_multipart_message(&parts)], &[]).await;
        response.assert_stopped(mode, "block", "that message");
    }
}

async fn unknown_field_with_detected_content_is_removed(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    let mut body = server.build_body(&[Item::user("Hi")]);
    body["documents"] = json!([{"body": "forbidden fruit"}]);
    body["x_fine"] = "fine".into();
    let add_unknown_fields = |reply: &mut Value| {
        let pointers = ["/choices/0/message", "/output/0", "/content/0"];
        let pointer = pointers.iter().find(|pointer| reply.pointer(pointer).is_some()).unwrap();
        reply.pointer_mut(pointer).unwrap()["details"] =
            json!([{"says": "4111 1111 "}, {"says": "1111 1111"}]);
        reply["verbose"] = json!({"raw": "forbidden fruit"});
        reply["x_fine"] = "fine".into();
    };
    let reply = MockReply::new(&[Item::assistant("Hello.")]).with_modifier(add_unknown_fields);
    let response = server.send_body(&body, reply).await;
    assert_eq!((&*response.reply.text, &*response.outcome), ("Hello.", "flag"));
    for output in [server.upstream.last_request().body, response.body] {
        for substring in ["forb", "1111 "] {
            assert_not_contains(&output, substring);
        }
        assert_contains(&output, r#""x_fine":"fine""#);
    }
}

async fn redacted_json_reply_stays_valid_json(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    let mut body = server.build_body(&[Item::user("Hi")]);
    let output_format = json!({"type": "json_schema"});
    match mode.format {
        WireFormat::Chat => body["response_format"] = output_format,
        WireFormat::Responses => body["text"] = json!({"format": output_format}),
        WireFormat::Messages => body["output_config"] = json!({"format": output_format}),
    }
    let reply_text =
        r#"{"card": 4111111111111111, "note": "Mail:\n\u0061nn@example.com", "sum": 1.10}"#;
    let response = server.send_body(&body, MockReply::new(&[Item::assistant(reply_text)])).await;
    assert_eq!(response.reply.text, r#"{"card":"[CARD]","note":"Mail:\n[EMAIL]","sum":1.10}"#);
}

async fn policy_failure_fails_closed(mode: WireMode) {
    let store = TestStore::sqlite();
    store.project.write("faulty.wasm", get_guest_wasm("faulty"));
    let config = format_policy("faulty.wasm", "layers = ['input', 'output']");
    let server = TestServer::start_with_store(store.into(), mode, &config).await;
    for fault in ["panic", "spin"] {
        let response = server.send_turn(&[Item::user(fault)], &[]).await;
        response.assert_stopped(mode, "block", "I couldn't process that");
        assert_eq!(server.upstream.request_count(), usize::from(fault == "spin"));

        let response = server.send_turn(&[Item::user("Hi")], &[Item::assistant(fault)]).await;
        response.assert_stopped(mode, "block", "I couldn't process that");
        assert_not_contains(&response.body, fault);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_chat_choice_gets_its_own_verdict() {
    let add_choices = |reply: &mut Value| {
        let build_choice =
            |index, message| json!({"index": index, "message": message, "finish_reason": "stop"});
        let refusal = json!({"role": "assistant", "refusal": format!("Not {CARD_NUMBER}")});
        let legacy_call = json!({
            "role": "assistant",
            "function_call": {"name": "pay", "arguments": r#"{"for": "forbidden fruit"}"#},
        });
        reply["choices"].as_array_mut().unwrap().extend([
            build_choice(1, json!({"role": "assistant", "content": "forbidden fruit"})),
            build_choice(2, refusal),
            build_choice(3, legacy_call),
        ]);
    };
    for is_streaming in [false, true] {
        let mode = WireMode { format: WireFormat::Chat, is_streaming };
        let server = TestServer::start_in_mode(mode, &build_base_config()).await;
        let reply = MockReply::new(&[Item::assistant("Hello.")]).with_modifier(add_choices);
        let response = server.send_body(&server.build_body(&[Item::user("Hi")]), reply).await;
        assert_eq!(
            (&*response.reply.text, &*response.reply.stop_reason, &*response.outcome),
            ("Hello.", "stop", "block")
        );
        assert_eq!(response.body.matches("content_filter").count(), 2);
        assert_contains(&response.body, r#""refusal":"Not [CARD]""#);
        assert_not_contains(&response.body, "forb");
    }
}
