//! Streamed replies in the agent loop, and each provider's stream format.

use serde_json::{Value, json};
use varco::Outcome;
use varco::tickets::Cause;
use varco_agent::{Agent, Ending, Reply};

use crate::support::mock::{
    format_chat_stream, format_model, format_sse_events, start_mock_server,
};
use crate::support::refund_agent::{
    RefundAgentFixture, build_refund_reply, create_caller, expect_approval_id,
};
use crate::support::*;

#[tokio::test]
async fn stream_stops_at_block_or_handover_marker() {
    let guard = load_guard(&format_patterns_policy("words", "phrases = ['poison']")).await;
    let build_reply_with_call = |text: &str| Reply { text: text.into(), ..build_refund_reply(1) };
    let fixture = RefundAgentFixture::new([
        build_reply_with_call("One moment."),
        Reply::text("It is done."),
        build_reply_with_call("Here is poison for you"),
        Reply::text("Hm [HANDOVER] sorry"),
    ]);
    for (expected, cause) in [
        ("One moment.\n\nIt is done.", None),
        ("Here is ", Some(Cause::ReplyBlocked)),
        ("Hm ", Some(Cause::Unsure)),
    ] {
        let mut streamed_text = String::new();
        let run = fixture
            .agent
            .stream(guard.begin(create_caller()), "Hi", |text| streamed_text += text)
            .await;
        assert_eq!(
            (
                &*streamed_text,
                if let Ending::HandedOver { cause, .. } = run.ending { Some(cause) } else { None }
            ),
            (expected, cause)
        );
        assert_eq!(
            run.steps.last().unwrap().report.outcome == Outcome::Block,
            cause == Some(Cause::ReplyBlocked)
        );
    }
    assert_eq!(fixture.refunded_amounts().len(), 1);
}

#[tokio::test]
async fn tool_call_waits_for_approval_of_held_preamble() {
    let guard =
        load_guard(&format_policy("faulty.wasm", "layers = ['output']\nsettings.streams = true"))
            .await;
    let fixture = RefundAgentFixture::new([build_refund_reply(1), Reply::text("It is done.")]);
    let id = expect_approval_id(
        &fixture.agent.stream(guard.begin(create_caller()), "Hi", |_| {}).await.ending,
    );
    assert!(fixture.refunded_amounts().is_empty());
    guard
        .control()
        .approvals()
        .decide(&id, varco::approvals::Answer::Approve, "bob", None)
        .await
        .unwrap();
    assert_eq!(
        (fixture.resume(&guard, &id).await.text(), fixture.refunded_amounts().len()),
        ("It is done.", 1)
    );
}

const TEXT_CHUNKS: [&str; 3] = ["It is 4111 1111", " 1111 1111, as ", "you asked me. "];

/// Three response bodies: a call to `find`, a reply of `TEXT_CHUNKS`, and the same reply truncated.
type ProviderStreams = [String; 3];

fn build_openai_streams() -> ProviderStreams {
    let build_chunk = |call: Value| json!({"choices": [{"delta": {"tool_calls": [call]}}]});
    let calls = [
        build_chunk(json!({
            "index": 0,
            "id": "c1",
            "type": "function",
            "function": {"name": "find", "arguments": "{\"id\""},
        })),
        build_chunk(json!({"index": 0, "function": {"arguments": ": 7}"}})),
        json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}),
        json!({
            "choices": [],
            "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
        }),
    ];
    [
        format_sse_events(calls) + "data: [DONE]\n\n",
        format_chat_stream(&TEXT_CHUNKS, true),
        format_chat_stream(&TEXT_CHUNKS, false),
    ]
}

fn build_anthropic_streams() -> ProviderStreams {
    let build_start_events = |block: Value| {
        [
            json!({
                "type": "message_start",
                "message": {"usage": {"input_tokens": 10, "output_tokens": 0}},
            }),
            json!({"type": "content_block_start", "index": 0, "content_block": block}),
            json!({"type": "ping"}),
        ]
    };
    let build_delta =
        |delta: Value| json!({"type": "content_block_delta", "index": 0, "delta": delta});
    let format_end = |reason: &str| {
        format_sse_events([
            json!({"type": "content_block_stop", "index": 0}),
            json!({
                "type": "message_delta",
                "delta": {"stop_reason": reason},
                "usage": {"output_tokens": 5},
            }),
            json!({"type": "message_stop"}),
        ])
    };
    let call = format_sse_events(build_start_events(
        json!({"type": "tool_use", "id": "c1", "name": "find", "input": {}}),
    )) + &format_sse_events(
        ["{\"id\"", ": 7}"]
            .map(|json| build_delta(json!({"type": "input_json_delta", "partial_json": json}))),
    );
    let text = format_sse_events(build_start_events(json!({"type": "text", "text": ""})))
        + &format_sse_events(
            TEXT_CHUNKS.map(|text| build_delta(json!({"type": "text_delta", "text": text}))),
        );
    [
        call + &format_end("tool_use"),
        text.clone() + &format_end("end_turn"),
        text + &format_sse_events([
            json!({"type": "error", "error": {"type": "overloaded_error"}}),
        ]),
    ]
}

fn build_gemini_streams() -> ProviderStreams {
    let build_chunk =
        |part: Value| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
    let format_end = |part: Value| {
        format_sse_events([json!({
            "candidates": [{
                "content": {"role": "model", "parts": [part]},
                "finishReason": "STOP",
            }],
            "usageMetadata": {
                "promptTokenCount": 10,
                "candidatesTokenCount": 5,
                "totalTokenCount": 15,
            },
        })])
    };
    let text = format_sse_events(TEXT_CHUNKS.map(|text| build_chunk(json!({"text": text}))));
    [
        format_end(json!({"functionCall": {"name": "find", "args": {"id": 7}}})),
        text.clone() + &format_end(json!({"text": ""})),
        text,
    ]
}

fn build_ollama_streams() -> ProviderStreams {
    let format_line = |message: Value| format!("{}\n", json!({"message": message, "done": false}));
    let end = json!({
        "message": {"content": ""},
        "done": true,
        "done_reason": "stop",
        "prompt_eval_count": 10,
        "eval_count": 5,
    })
    .to_string()
        + "\n";
    let text = TEXT_CHUNKS.map(|text| format_line(json!({"content": text}))).concat();
    [
        format_line(json!({
            "content": "",
            "tool_calls": [{"function": {"name": "find", "arguments": {"id": 7}}}],
        })) + &end,
        text.clone() + &end,
        text,
    ]
}

/// Asserts that `varco chat --stream` handles each of `streams`, and records the token usage. The
/// truncated stream must count as a model failure.
async fn assert_chat_streams(provider: &str, streams: ProviderStreams) {
    let (url, _) = start_mock_server(move |request_index, _| {
        ([("content-type", "text/event-stream")], streams[request_index].clone())
    })
    .await;
    let (tool_url, tool_requests) = start_mock_server(|_, _| "found").await;
    let tool = format!(
        "[tools.find]\ndescription = 'Finds.'\nhttp = '{tool_url}'\nschema.properties.id.type = 'integer'"
    );
    let project = Project::new(&(format_policy("pii", "") + &format_model(provider, &url) + &tool));
    let lines = project.run(&["chat", "--stream", "--json"], "Hi\nAgain").parse_json_lines();
    let runs: Vec<_> = lines.split_inclusive(|line| line.get("ending").is_some()).collect();
    let text: String = runs[0].iter().filter_map(|line| line["text"].as_str()).collect();
    assert_eq!(
        (&*text, &tool_requests.lock().unwrap()[0].body),
        ("It is [CARD], as you asked me. ", &json!({"id": 7})),
        "{provider}: {lines:?}"
    );
    assert!(runs[1].last().unwrap()["cause"] == "models_failed", "{provider}: {lines:?}");
    let record = project.run(&["audit", "--json"], "").parse_json_lines().remove(0);
    assert_eq!(
        [&record["models"][0]["input_tokens"], &record["models"][0]["output_tokens"]],
        [10, 5],
        "{provider}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn chat_streams_from_openai() {
    assert_chat_streams("openai", build_openai_streams()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn chat_streams_from_anthropic() {
    assert_chat_streams("anthropic", build_anthropic_streams()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn chat_streams_from_gemini() {
    assert_chat_streams("gemini", build_gemini_streams()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn chat_streams_from_ollama() {
    assert_chat_streams("ollama", build_ollama_streams()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn failover_never_concatenates_replies() {
    for (first_chunk, expected) in [("we guar", "Second."), ("Fine so far. ", "Fine so far. ")] {
        let (truncating_url, _) = start_mock_server(move |_, _| {
            let chunks = futures_lite::stream::iter([
                format_chat_stream(&[first_chunk], false),
                String::new(),
            ]);
            // The delayed empty chunk gives the client time to read `first_chunk`, even under load.
            axum::body::Body::from_stream(futures_lite::StreamExt::then(chunks, async |chunk| {
                tokio::time::sleep(std::time::Duration::from_millis(if chunk.is_empty() {
                    1000
                } else {
                    0
                }))
                .await;
                Ok::<_, std::io::Error>(chunk)
            }))
        })
        .await;
        let (fallback_url, requests) =
            start_mock_server(|_, _| format_chat_stream(&["Second."], true)).await;
        let guard = load_guard(
            &(format_patterns_policy("promises", "phrases = ['we guarantee']")
                + &format_model("openai", &truncating_url)
                + &format_model("openai", &fallback_url)),
        )
        .await;
        let agent = Agent::from_config(&guard.policy_set(), []).await.unwrap();
        let mut streamed_text = String::new();
        let run =
            agent.stream(guard.begin(create_caller()), "Hi", |text| streamed_text += text).await;
        let is_answered = matches!(run.ending, Ending::Answered { .. });
        assert_eq!(
            (&*streamed_text, is_answered, requests.lock().unwrap().len()),
            (expected, streamed_text == "Second.", usize::from(is_answered))
        );
    }
}
