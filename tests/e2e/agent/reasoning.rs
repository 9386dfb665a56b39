//! Signed reasoning is sent back only to the provider that signed it.

use std::future::ready;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use varco_agent::{Agent, Tool};

use crate::server::support::{Item, WireFormat};
use crate::support::mock::{format_model, start_mock_server, start_scripted_server};
use crate::support::refund_agent::{
    HOLD_LARGE_REFUNDS, create_caller, expect_approval_id, format_tool_rules,
};
use crate::support::*;

async fn create_agent(guard: &varco::Guard) -> Agent {
    let refund = Tool::new("refund", "Pays.", |_: Value, _| ready(Ok("refunded")));
    Agent::from_config(&guard.policy_set(), [refund]).await.unwrap()
}

/// If the last message is an amount, responds with a thinking block and a `refund` call; otherwise
/// with "Done."
fn respond_as_anthropic(request: &Value) -> axum::response::Response {
    let last_content = &request["messages"].as_array().unwrap().last().unwrap()["content"];
    let blocks = match last_content.as_str().and_then(|content| content.parse::<u32>().ok()) {
        Some(amount) => {
            vec![
                Item::reasoning("They are owed it."),
                Item::tool_call("refund", json!({"amount": amount})),
            ]
        }
        None => vec![Item::assistant("Done.")],
    };
    let reply = WireFormat::Messages.build_reply(&blocks, 1);
    if request["stream"] == true {
        (
            [("content-type", "text/event-stream")],
            WireFormat::Messages.encode_events(&reply, 3).concat(),
        )
            .into_response()
    } else {
        axum::Json(reply).into_response()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn thinking_block_is_resent_only_with_unchanged_history() {
    let (url, requests) = start_mock_server(|_, request| respond_as_anthropic(request)).await;
    let guard =
        load_guard(&(format_tool_rules(&[HOLD_LARGE_REFUNDS]) + &format_model("anthropic", &url)))
            .await;
    let agent = create_agent(&guard).await;
    let take_thinking_blocks = || {
        let body = requests.lock().unwrap().pop().unwrap().body;
        let blocks = body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|message| message["content"][0].clone());
        Vec::from_iter(blocks.filter(|block| block["type"] == "thinking"))
    };
    let expected_blocks =
        [json!({"type": "thinking", "thinking": "They are owed it.", "signature": "c2lnbmVk"})];

    assert_eq!(agent.run(guard.begin(create_caller()), "10").await.ending.text(), "Done.");
    assert_eq!(take_thinking_blocks(), expected_blocks);
    drop(agent.stream(guard.begin(create_caller()), "20", |_| {}).await);
    assert_eq!(take_thinking_blocks(), expected_blocks);

    for has_later_turn in [false, true] {
        let approval_id =
            expect_approval_id(&agent.run(guard.begin(create_caller()), "80").await.ending);
        if has_later_turn {
            drop(agent.run(guard.begin(create_caller()), "Any news?").await);
        }
        let approvals = guard.control().approvals();
        approvals
            .decide(&approval_id, varco::approvals::Answer::Approve, "bob", None)
            .await
            .unwrap();
        assert_eq!(agent.resume(&guard, &approval_id).await.unwrap().ending.text(), "Done.");
        assert_eq!(take_thinking_blocks(), expected_blocks[..usize::from(!has_later_turn)]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn failover_drops_reasoning_signature() {
    let (anthropic_url, _) = start_mock_server(|request_index, request| match request_index {
        0 => respond_as_anthropic(request),
        _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    })
    .await;
    let final_reply = json!({
        "candidates": [{"content": {"parts": [{"text": "Done."}]}, "finishReason": "STOP"}],
    });
    let (gemini_url, requests) = start_scripted_server(vec![final_reply]).await;
    let guard = load_guard(
        &(format_tool_rules(&[HOLD_LARGE_REFUNDS])
            + &format_model("anthropic", &anthropic_url)
            + &format_model("gemini", &gemini_url)),
    )
    .await;
    assert_eq!(
        create_agent(&guard).await.run(guard.begin(create_caller()), "10").await.ending.text(),
        "Done."
    );
    let parts = requests.lock().unwrap()[0].body["contents"][1]["parts"].clone();
    assert_eq!(
        (&parts[0]["functionCall"]["name"], parts[0].get("thoughtSignature")),
        (&json!("refund"), None)
    );
}
