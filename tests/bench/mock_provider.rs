//! A mock Chat Completions server, which responds immediately or in delayed chunks.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::body::{Body, Bytes};
use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use futures_lite::stream;
use serde_json::{Value, json};

pub const COMPLETIONS_PATH: &str = "/v1/chat/completions";
pub const CLASSIFIER_REPLY: &str = r#"{"category": "none", "confidence": 1}"#;
const REPLY_SENTENCE: &str = "Your order left our depot this morning, as planned. ";
const CHUNK_COUNT: usize = 40;

/// Builds a request with `turn_count` earlier turns of `history_text`, followed by `text`.
pub fn build_request(
    text: &str,
    history_text: &str,
    turn_count: usize,
    is_streamed: bool,
) -> Value {
    let mut messages = Vec::new();
    for index in 0..turn_count * 2 {
        let role = if index % 2 == 0 { "user" } else { "assistant" };
        messages.push(json!({"role": role, "content": format!("{history_text} ({index})")}));
    }
    messages.push(json!({"role": "user", "content": text}));
    json!({"model": "gpt-4o-mini", "messages": messages, "stream": is_streamed})
}

fn format_completion(key: &str, message: Value, finish_reason: Option<&str>) -> String {
    let choices = json!([{"index": 0, key: message, "finish_reason": finish_reason}]);
    json!({"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": choices})
        .to_string()
}

fn format_chunk(delta: Value, finish_reason: Option<&str>) -> String {
    format!("data: {}\n\n", format_completion("delta", delta, finish_reason))
}

/// Starts the server, and returns its URL. A stream has `CHUNK_COUNT` chunks, each preceded by
/// `chunk_delay`. Requests under `/judge` get `CLASSIFIER_REPLY`.
pub async fn start_server(chunk_delay: Duration, has_tool_call: bool) -> Result<String> {
    let words: Vec<_> = REPLY_SENTENCE.split_inclusive(' ').cycle().take(CHUNK_COUNT).collect();
    let function = json!({"name": "refund", "arguments": "{\"amount\": 5}"});
    let tool_calls = has_tool_call
        .then(|| json!([{"index": 0, "id": "a", "type": "function", "function": function}]));
    let finish_reason = Some(if has_tool_call { "tool_calls" } else { "stop" });
    let mut chunks: Vec<_> =
        words.iter().map(|word| format_chunk(json!({"content": word}), None)).collect();
    chunks
        .push(format_chunk(json!({"tool_calls": tool_calls}), finish_reason) + "data: [DONE]\n\n");
    let message = json!({"role": "assistant", "content": words.concat(), "tool_calls": tool_calls});
    let completion = format_completion("message", message, finish_reason);
    let joined_chunks = Bytes::from(chunks.concat());
    let chunks = Arc::new(chunks);
    let handle_completion = async move |request: String| {
        if !request.contains("\"stream\":true") {
            return ([("content-type", "application/json")], Body::from(completion));
        }
        let body = if chunk_delay.is_zero() {
            Body::from(joined_chunks)
        } else {
            create_delayed_body(chunks.to_vec(), chunk_delay)
        };
        ([("content-type", "text/event-stream")], body)
    };
    let message = json!({"role": "assistant", "content": CLASSIFIER_REPLY});
    let classification = format_completion("message", message, Some("stop"));
    let handle_classification =
        async move |_: Bytes| ([("content-type", "application/json")], classification);
    let router = axum::Router::new()
        .route(COMPLETIONS_PATH, post(handle_completion))
        .route(&format!("/judge{COMPLETIONS_PATH}"), post(handle_classification))
        .layer(DefaultBodyLimit::disable());
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(4096)?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(url)
}

fn create_delayed_body(chunks: Vec<String>, chunk_delay: Duration) -> Body {
    Body::from_stream(stream::unfold(chunks.into_iter(), move |mut remaining| async move {
        tokio::time::sleep(chunk_delay).await;
        Some((Ok::<_, Infallible>(remaining.next()?), remaining))
    }))
}
