//! Serialization of server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use serde_json::Value;

/// Shorter than the idle timeout of common load balancers.
pub const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct EventWriter {
    buffer: Vec<u8>,
    event_count: u64,
}

impl EventWriter {
    /// Writes `event` without an `event:` line.
    pub fn write_data(&mut self, event: &Value) {
        self.buffer.extend(b"data: ");
        // Serializing a `Value` into a `Vec` is infallible.
        let _ = serde_json::to_writer(&mut self.buffer, event);
        self.buffer.extend(b"\n\n");
        self.event_count += 1;
    }

    /// Writes `event`, with its `type` field as the event name.
    pub fn write_event(&mut self, event: &Value) {
        if let Some(name) = event.get("type").and_then(Value::as_str)
            && !name.contains(['\r', '\n'])
        {
            self.buffer.extend(b"event: ");
            self.buffer.extend(name.as_bytes());
            self.buffer.push(b'\n');
        }
        self.write_data(event);
    }

    pub fn write_done_marker(&mut self) {
        self.buffer.extend(b"data: [DONE]\n\n");
    }

    pub fn write_keep_alive(&mut self) {
        self.buffer.extend(b": waiting\n\n");
    }

    pub fn event_count(&self) -> u64 {
        self.event_count
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    /// Drains the buffer. Returns `None` if it is empty.
    pub fn take_bytes(&mut self) -> Option<Bytes> {
        (!self.buffer.is_empty()).then(|| std::mem::take(&mut self.buffer).into())
    }
}

pub fn build_response(chunks: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let headers = [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")];
    (headers, [("x-accel-buffering", "no")], Body::from_stream(chunks.map(Ok::<_, Infallible>)))
        .into_response()
}
