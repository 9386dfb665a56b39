//! Mock HTTP servers on loopback, and the model responses that they send.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::IntoResponse;
use axum::{Json, Router};
use serde_json::{Value, json};

pub struct ReceivedRequest {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

pub type RequestLog = Arc<Mutex<Vec<ReceivedRequest>>>;

/// Serves `router` on an ephemeral port, and returns its URL.
pub async fn serve_router(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// Starts a server that sends `replies` in order, and returns its URL and request log. A reply with
/// an `error` field has status 401. After the last reply, requests hang.
pub async fn start_scripted_server(replies: Vec<Value>) -> (String, RequestLog) {
    let requests = RequestLog::default();
    let replies = Arc::new(Mutex::new(VecDeque::from(replies)));
    let log = requests.clone();
    let handler = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
        let body = serde_json::from_slice(&body).unwrap_or_default();
        log.lock().unwrap().push(ReceivedRequest { path: uri.to_string(), headers, body });
        let reply = replies.lock().unwrap().pop_front();
        let Some(reply) = reply else { return std::future::pending().await };
        let is_error = reply.get("error").is_some();
        let status = if is_error { StatusCode::UNAUTHORIZED } else { StatusCode::OK };
        (status, Json(reply))
    };
    (serve_router(Router::new().fallback(handler)).await, requests)
}

/// Starts a server that responds with `respond(request_index, body)`, and returns its URL and
/// request log.
pub async fn start_mock_server<R: IntoResponse + 'static>(
    respond: impl Fn(usize, &Value) -> R + Clone + Send + Sync + 'static,
) -> (String, RequestLog) {
    let requests = RequestLog::default();
    let log = requests.clone();
    let handler = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
        let body = serde_json::from_slice(&body).unwrap_or_default();
        let mut log = log.lock().unwrap();
        let response = respond(log.len(), &body);
        log.push(ReceivedRequest { path: uri.to_string(), headers, body });
        response
    };
    (serve_router(Router::new().fallback(handler)).await, requests)
}

/// Formats a `[[model]]` table for a model called `m`.
pub fn format_model(provider: &str, url: &str) -> String {
    format!("[[model]]\nname = 'm'\nprovider = '{provider}'\nbase_url = '{url}'\n")
}

/// Builds an OpenAI chat completion whose content is `text`.
pub fn build_completion(text: &str) -> Value {
    let message = json!({"role": "assistant", "content": text});
    json!({"choices": [{"message": message, "finish_reason": "stop"}]})
}

/// Builds an OpenAI chat completion that calls `tool`.
pub fn build_tool_call_completion(tool: &str, arguments: Value) -> Value {
    let function = json!({"name": tool, "arguments": arguments.to_string()});
    let call = json!({"id": "c1", "type": "function", "function": function});
    let message = json!({"role": "assistant", "tool_calls": [call]});
    json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]})
}

/// Formats server-sent events. An event's `type` field, if present, is also its SSE event name.
pub fn format_sse_events(events: impl IntoIterator<Item = Value>) -> String {
    let format_event = |event: Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    events.into_iter().map(format_event).collect()
}

/// Formats an OpenAI chat stream of `deltas`. Unless `is_complete`, the stream is truncated: it has
/// no finish reason and no `[DONE]`.
pub fn format_chat_stream(deltas: &[&str], is_complete: bool) -> String {
    let build_chunk = |delta: Value, finish_reason: Value| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
        json!({"choices": [choice]})
    };
    let chunks = deltas.iter().map(|text| build_chunk(json!({"content": text}), Value::Null));
    let mut stream = format_sse_events(chunks);
    if is_complete {
        stream += &format_sse_events([build_chunk(json!({}), "stop".into())]);
        stream += "data: [DONE]\n\n";
    }
    stream
}
