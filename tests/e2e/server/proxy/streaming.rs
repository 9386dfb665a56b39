//! Streamed text is released incrementally, and only after the policies have checked it.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;
use tokio::sync::Notify;

use crate::server::support::*;
use crate::support::*;

test_each_wire_mode!(
    truncated_reply_releases_no_buffered_content,
    result_is_independent_of_chunk_length
);

async fn truncated_reply_releases_no_buffered_content(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    for item in [
        Item::assistant("The number of the card is 4111 1111 1111"),
        Item::tool_call("pay", json!({"sum": 1})),
    ] {
        let reply = MockReply { delivery: Delivery::Truncated, ..MockReply::new(&[item]) };
        let response = server.send_body(&server.build_body(&[Item::user("Hi")]), reply).await;
        response.assert_error(502, "model");
        for substring in ["411", "pay"] {
            assert_not_contains(&response.body, substring);
        }
    }
}

fn generate_text() -> impl Strategy<Value = String> {
    let fragments = vec![
        "4111",
        " 1111",
        " 1111 1111",
        " ",
        "ann@",
        "example.com",
        "perché 🙂",
        "forbidden",
        " fruit",
        ".\n",
    ];
    prop::collection::vec(prop::sample::select(fragments), 1..9)
        .prop_map(|selected| selected.concat())
}

async fn result_is_independent_of_chunk_length(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    let strategy = (generate_text(), generate_text(), 1..12_usize);
    let mut test_runner = TestRunner::deterministic();
    let case_count = if mode.is_streaming { 60 } else { 5 };
    for _ in 0..case_count {
        let (reasoning, reply_text, chunk_length) =
            strategy.new_tree(&mut test_runner).unwrap().current();
        let items = [Item::reasoning(&reasoning), Item::assistant(&reply_text)];
        let reply = MockReply { chunk_length, ..MockReply::new(&items) };
        let response = server.send_body(&server.build_body(&[Item::user("Hi")]), reply).await;
        for (original, actual) in
            [(reply_text, &response.reply.text), (reasoning, &response.reply.reasoning)]
        {
            let event = json!({"layer": "output", "text": original});
            let decision = send_request(server.post("/v1/check", &event)).await.json;
            match decision["text"].as_str() {
                Some(expected) if response.outcome != "block" => assert_eq!(actual, expected),
                Some(expected) => assert!(expected.starts_with(actual.as_str()), "{response:?}"),
                None => assert_not_contains(actual, "forbidden fruit"),
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn text_is_released_before_the_upstream_finishes() {
    for format in WireFormat::ALL {
        let mode = WireMode::streaming(format);
        let server = TestServer::start_in_mode(mode, &build_base_config()).await;
        let finish_signal = Arc::new(Notify::new());
        let items = [
            Item::reasoning("Thinking aloud."),
            Item::assistant("Here is the start, and then 4111 1111 1111 1111 ends it"),
        ];
        let reply = MockReply::new(&items).with_delay_until(finish_signal.clone());
        server.upstream.enqueue_reply(MockReply { chunk_length: 20, ..reply });
        let request = server.post_to_proxy(&server.build_body(&[Item::user("Hi")]));
        let mut response = request.send().await.unwrap();
        let mut received = String::new();
        while !received.contains("Here is the start") {
            received += str::from_utf8(&response.chunk().await.unwrap().unwrap()).unwrap();
        }
        assert_contains(&received, "Thinking");
        finish_signal.notify_one();
        assert_contains(&response.text().await.unwrap(), r#""varco":{"outcome":"allow""#);
    }
}
