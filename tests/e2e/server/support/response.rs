//! A fully read HTTP response, and assertions on it.

use axum::http::HeaderMap;
use reqwest::RequestBuilder;
use serde_json::Value;

use super::{ParsedReply, WireMode};
use crate::support::*;

#[derive(Debug)]
pub struct TestResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
    /// The parsed body, or the last event of a stream.
    pub json: Value,
    pub events: Vec<Value>,
    /// Empty unless the response comes from `TestServer::send_and_parse`.
    pub reply: ParsedReply,
    pub outcome: String,
    pub approval_id: Option<String>,
}

pub async fn send_request(request: RequestBuilder) -> TestResponse {
    let response = request.timeout(TEST_TIMEOUT).send().await.unwrap();
    let status = response.status().as_u16();
    let headers = response.headers().clone();
    let body = response.text().await.unwrap();
    let events: Vec<Value> = body
        .lines()
        .filter_map(|line| line.strip_prefix("data: "))
        .filter(|data| *data != "[DONE]")
        .map(|data| data.parse().unwrap())
        .collect();
    let json = events.last().cloned().unwrap_or_else(|| body.parse().unwrap_or_default());
    // A buffered response has its metadata in headers, and a stream has it in the last event.
    let get_metadata = |name: &str| {
        if events.is_empty() {
            headers.get(format!("varco-{name}")).map(|value| value.to_str().unwrap().to_owned())
        } else {
            json["varco"][name].as_str().map(String::from)
        }
    };
    let outcome = get_metadata("outcome").unwrap_or_default();
    let approval_id = get_metadata("approval");
    let reply = ParsedReply::default();
    TestResponse { status, headers, body, json, events, reply, outcome, approval_id }
}

impl TestResponse {
    /// Asserts an error whose message contains `expected_message`. A stream that has already
    /// started reports the error as an event, so `expected_status` is not checked for it.
    #[track_caller]
    pub fn assert_error(&self, expected_status: u16, expected_message: &str) {
        assert!(self.status == expected_status || !self.events.is_empty(), "{self:?}");
        assert_eq!(self.json["type"], "error", "{self:?}");
        assert_contains(self.json["error"]["message"].as_str().unwrap(), expected_message);
    }

    /// Asserts that Varco ended the reply with `expected_text` and released no tool call.
    #[track_caller]
    pub fn assert_stopped(&self, mode: WireMode, expected_outcome: &str, expected_text: &str) {
        assert_eq!(
            (self.status, &*self.outcome, &*self.reply.stop_reason),
            (200, expected_outcome, mode.format.intervention_stop_reason()),
            "{self:?}"
        );
        assert!(self.reply.tool_calls.is_empty(), "{self:?}");
        assert_contains(&self.reply.text, expected_text);
    }
}

#[track_caller]
pub fn assert_not_contains(text: &str, substring: &str) {
    assert!(!text.contains(substring), "unexpected substring {substring:?} in {text:?}");
}
