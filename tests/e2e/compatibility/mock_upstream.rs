//! One loopback server for the model, the HTTP tool and the webhook of the fixture's configuration.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::{Json, Router};
use serde_json::{Value, json};

pub const CHAT_PATH: &str = "/v1/chat/completions";
pub const RESPONSES_PATH: &str = "/v1/responses";
pub const REFUND_PATH: &str = "/refund";
const WEBHOOK_PATH: &str = "/webhook";

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
struct MockState {
    model_responses: VecDeque<Value>,
    /// The path and the body of each request.
    requests: Vec<(String, Value)>,
    is_webhook_unavailable: bool,
}

pub struct MockUpstream {
    pub url: String,
    state: Arc<Mutex<MockState>>,
}

impl MockUpstream {
    pub async fn start() -> Self {
        let state = Arc::new(Mutex::new(MockState::default()));
        let router = Router::new().fallback(handle_request).with_state(state.clone());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, state }
    }

    pub fn disable_webhook(&self) {
        self.state.lock().unwrap().is_webhook_unavailable = true;
    }

    /// Queues a chat completion with `text`.
    pub fn enqueue_reply(&self, text: &str) {
        self.enqueue_reply_with_usage(text, 1000);
    }

    pub fn enqueue_reply_with_usage(&self, text: &str, prompt_tokens: u32) {
        self.enqueue_completion(
            json!({"role": "assistant", "content": text}),
            "stop",
            prompt_tokens,
        );
    }

    /// Queues a chat completion that calls the `refund` tool.
    pub fn enqueue_refund_call(&self, arguments: Value) {
        let function = json!({"name": "refund", "arguments": arguments.to_string()});
        let call = json!({"id": "call_1", "type": "function", "function": function});
        let message =
            json!({"role": "assistant", "content": "It is broken.", "tool_calls": [call]});
        self.enqueue_completion(message, "tool_calls", 1000);
    }

    fn enqueue_completion(&self, message: Value, finish_reason: &str, prompt_tokens: u32) {
        let completion = json!({
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 50},
        });
        self.state.lock().unwrap().model_responses.push_back(completion);
    }

    /// Queues a Responses API response `resp_NUMBER` with one message, `msg_NUMBER`.
    pub fn enqueue_response(&self, number: u32, text: &str) {
        let message = json!({
            "id": format!("msg_{number}"),
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
        });
        let response = json!({
            "id": format!("resp_{number}"),
            "object": "response",
            "status": "completed",
            "output": [message],
            "usage": {"input_tokens": 1000, "output_tokens": 50},
        });
        self.state.lock().unwrap().model_responses.push_back(response);
    }

    /// Returns the bodies of the requests to `path`, oldest first.
    pub fn get_requests(&self, path: &str) -> Vec<Value> {
        let state = self.state.lock().unwrap();
        let matching = state.requests.iter().filter(|(request_path, _)| request_path == path);
        matching.map(|(_, body)| body.clone()).collect()
    }

    /// Waits for a webhook notification of `notification_type` whose `data` satisfies `predicate`,
    /// and returns that `data`.
    pub async fn wait_for_notification(
        &self,
        notification_type: &str,
        predicate: impl Fn(&Value) -> bool,
    ) -> Value {
        let deadline = Instant::now() + WEBHOOK_TIMEOUT;
        loop {
            let notifications = self.get_requests(WEBHOOK_PATH);
            for notification in &notifications {
                if notification["type"] == notification_type && predicate(&notification["data"]) {
                    return notification["data"].clone();
                }
            }
            assert!(
                Instant::now() < deadline,
                "no `{notification_type}` within {WEBHOOK_TIMEOUT:?}; received {notifications:?}"
            );
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

async fn handle_request(
    State(state): State<Arc<Mutex<MockState>>>,
    uri: Uri,
    Json(body): Json<Value>,
) -> Result<Json<Value>, StatusCode> {
    let mut state = state.lock().unwrap();
    state.requests.push((uri.path().to_owned(), body));
    match uri.path() {
        WEBHOOK_PATH if state.is_webhook_unavailable => Err(StatusCode::SERVICE_UNAVAILABLE),
        WEBHOOK_PATH | REFUND_PATH => Ok(Json(json!({"status": "accepted"}))),
        _ => state.model_responses.pop_front().map(Json).ok_or(StatusCode::BAD_REQUEST),
    }
}
