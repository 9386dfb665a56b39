//! The streamable HTTP transport. It builds every header itself, so no client's credential can reach
//! the server.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::{RequestBuilder, Response};
use rmcp::transport::common::http_header::{
    EVENT_STREAM_MIME_TYPE, HEADER_LAST_EVENT_ID, HEADER_MCP_PROTOCOL_VERSION, HEADER_SESSION_ID,
    JSON_MIME_TYPE,
};
use serde_json::json;
use sse_stream::{Sse, SseStream};

use super::link::{ConnectionState, Link, Replies, UpstreamError};
use crate::endpoint::HttpEndpoint;
use crate::headers::insert_standard_headers;
use crate::message::{Message, MessageKind};
use crate::protocol::{CANCELLED, INITIALIZE, INITIALIZED, MAX_MESSAGE_BYTES};

/// The timeout of a request that has no JSON-RPC response.
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
const DELETE_TIMEOUT: Duration = Duration::from_secs(2);
const DEFAULT_RECONNECT_DELAY: Duration = Duration::from_secs(1);
const MAX_RECONNECT_DELAY: Duration = Duration::from_secs(60);
const MIN_RECONNECT_DELAY: Duration = Duration::from_millis(100);
/// The number of consecutive transient failures after which a request's stream is abandoned.
const MAX_RESUME_ATTEMPTS: usize = 3;

pub struct HttpTransport {
    endpoint: HttpEndpoint,
    link: Link,
    session_id: OnceLock<HeaderValue>,
    /// The version that the handshake negotiated.
    pub negotiated_version: OnceLock<String>,
}

impl HttpTransport {
    pub fn new(endpoint: &HttpEndpoint, link: Link) -> Arc<Self> {
        let transport = Arc::new(Self {
            endpoint: endpoint.clone(),
            link,
            session_id: OnceLock::new(),
            negotiated_version: OnceLock::new(),
        });
        tokio::spawn(transport.clone().delete_session_on_close());
        transport
    }

    async fn delete_session_on_close(self: Arc<Self>) {
        self.link.wait_for_state(ConnectionState::Closing).await;
        if self.session_id.get().is_some() {
            _ = self.build_session_request(Method::DELETE).timeout(DELETE_TIMEOUT).send().await;
        }
        self.link.advance_state(ConnectionState::Closed);
    }

    pub async fn send_message(self: &Arc<Self>, message: &Message) -> Result<(), UpstreamError> {
        let request = self.build_post(message, HeaderMap::new()).timeout(SEND_TIMEOUT);
        let status = self.execute_request(request).await?.status();
        if !status.is_success() {
            return Err(classify_status(status));
        }
        if message.method() == INITIALIZED {
            tokio::spawn(self.clone().receive_unsolicited());
        }
        Ok(())
    }

    /// `id` is that of `request`. `headers` has its `Mcp-Param-*` headers.
    pub async fn send_request(
        self: &Arc<Self>,
        id: u64,
        request: Message,
        headers: HeaderMap,
    ) -> Result<Replies, UpstreamError> {
        if !self.link.is_open() {
            return Err(UpstreamError::Unreachable);
        }
        let is_handshake = request.method() == INITIALIZE;
        // A stateless request is cancelled by closing its stream.
        let cancelled_id = (!is_handshake && !request.is_stateless()).then_some(id);
        let mut guard = CancelGuard { transport: self.clone(), cancelled_id };
        let response = self.execute_request(self.build_post(&request, headers)).await;
        let response = response.inspect_err(|_| guard.cancelled_id = None)?;
        if is_handshake && let Some(session_id) = response.headers().get(HEADER_SESSION_ID) {
            _ = self.session_id.set(session_id.clone());
        }
        if !is_event_stream(&response) {
            guard.cancelled_id = None;
            let message = self.read_json_response(response).await?;
            return Ok(stream::iter([Ok(message)]).boxed());
        }
        let reader = EventReader::new(response, !request.is_stateless());
        let replies = stream::unfold((reader, guard), move |(mut reader, mut guard)| async move {
            let message = guard.transport.read_reply(&mut reader).await?;
            if message.as_ref().is_ok_and(|message| message.kind() == MessageKind::Response) {
                guard.cancelled_id = None;
            }
            Some((message, (reader, guard)))
        });
        Ok(replies.boxed())
    }

    fn build_request(&self, method: Method) -> RequestBuilder {
        let request = self.endpoint.client.request(method, &self.endpoint.url);
        let request = request.header(ACCEPT, "application/json, text/event-stream");
        match &self.endpoint.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    fn build_session_request(&self, method: Method) -> RequestBuilder {
        let mut request = self.build_request(method);
        if let Some(session_id) = self.session_id.get() {
            request = request.header(HEADER_SESSION_ID, session_id);
        }
        if let Some(version) = self.negotiated_version.get() {
            request = request.header(HEADER_MCP_PROTOCOL_VERSION, version);
        }
        request
    }

    fn build_post(&self, message: &Message, mut headers: HeaderMap) -> RequestBuilder {
        let request = if message.is_stateless() {
            insert_standard_headers(&mut headers, message);
            self.build_request(Method::POST)
        } else {
            self.build_session_request(Method::POST)
        };
        request.headers(headers).header(CONTENT_TYPE, JSON_MIME_TYPE).body(message.to_bytes())
    }

    /// Closes the connection if the server has ended the session.
    async fn execute_request(&self, request: RequestBuilder) -> Result<Response, UpstreamError> {
        let response = request.send().await.map_err(|error| {
            // The cause may contain the URL.
            tracing::debug!("the request to the MCP server failed: {error}");
            if error.is_connect() { UpstreamError::Unreachable } else { UpstreamError::NoResponse }
        })?;
        if response.status() == StatusCode::NOT_FOUND && self.session_id.get().is_some() {
            self.link.advance_state(ConnectionState::Closing);
            return Err(classify_status(response.status()));
        }
        Ok(response)
    }

    async fn read_json_response(&self, mut response: Response) -> Result<Message, UpstreamError> {
        let status = response.status();
        if !status.is_success() && !matches!(status.as_u16(), 400 | 404 | 500) {
            return Err(classify_status(status));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|_| UpstreamError::NoResponse)? {
            if body.len() + chunk.len() > MAX_MESSAGE_BYTES {
                return Err(create_size_error());
            }
            body.extend_from_slice(&chunk);
        }
        match self.link.parse_message(&body) {
            Ok(message) if message.kind() == MessageKind::Response => Ok(message),
            Err(invalid) if status.is_success() => {
                Err(UpstreamError::InvalidResponse(invalid.error.message))
            }
            _ => Err(classify_status(status)),
        }
    }

    /// Reads the next message of a request's stream, which is resumed if the server closes it.
    async fn read_reply(&self, reader: &mut EventReader) -> Option<Result<Message, UpstreamError>> {
        loop {
            match reader.read_data().await {
                Some(Ok(data)) => {
                    let message = self.link.parse_message(data.as_bytes());
                    return Some(
                        message.map_err(|invalid| {
                            UpstreamError::InvalidResponse(invalid.error.message)
                        }),
                    );
                }
                Some(Err(error)) => return Some(Err(error)),
                None if reader.is_resumable && reader.last_event_id.is_some() => {
                    self.resume_stream(reader).await?;
                }
                None => return None,
            }
        }
    }

    /// Reads the session's standalone stream until the connection closes or the server refuses it.
    async fn receive_unsolicited(self: Arc<Self>) {
        tokio::select! {
            () = self.read_standalone_streams() => {}
            () = self.link.wait_for_state(ConnectionState::Closing) => {}
        }
    }

    async fn read_standalone_streams(&self) {
        let mut last_event_id: Option<String> = None;
        let mut reconnect_delay = DEFAULT_RECONNECT_DELAY;
        let mut delay = reconnect_delay;
        let mut is_reconnection = false;
        loop {
            match self.request_stream(last_event_id.as_deref()).await {
                Some(response) if is_event_stream(&response) => {
                    // A change may have been announced while no stream was open.
                    if is_reconnection {
                        self.link.catalog.invalidate();
                    }
                    let mut reader =
                        EventReader { reconnect_delay, ..EventReader::new(response, true) };
                    while let Some(Ok(data)) = reader.read_data().await {
                        if let Ok(message) = self.link.parse_message(data.as_bytes()) {
                            self.link.deliver_unsolicited(message).await;
                        }
                    }
                    last_event_id = reader.last_event_id.or(last_event_id);
                    reconnect_delay = reader.reconnect_delay;
                    delay = reconnect_delay;
                }
                // The server may have discarded the event, and still accept a new stream.
                Some(response) if !is_transient_status(response.status()) => {
                    if last_event_id.take().is_none() {
                        return;
                    }
                }
                _ => delay = delay.saturating_mul(2).min(MAX_RECONNECT_DELAY),
            }
            is_reconnection = true;
            tokio::time::sleep(delay).await;
        }
    }

    async fn resume_stream(&self, reader: &mut EventReader) -> Option<()> {
        for _ in 0..MAX_RESUME_ATTEMPTS {
            tokio::time::sleep(reader.reconnect_delay).await;
            match self.request_stream(reader.last_event_id.as_deref()).await {
                Some(response) if is_event_stream(&response) => {
                    reader.events = parse_events(response, reader.unparsed_bytes.clone());
                    return Some(());
                }
                Some(response) if !is_transient_status(response.status()) => break,
                _ => {}
            }
        }
        None
    }

    /// A server may answer 404 because it has no GET route, so that does not end the session.
    async fn request_stream(&self, last_event_id: Option<&str>) -> Option<Response> {
        let mut request = self.build_session_request(Method::GET);
        if let Some(id) = last_event_id {
            request = request.header(HEADER_LAST_EVENT_ID, id);
        }
        request.send().await.ok()
    }
}

/// Sends `notifications/cancelled` for `cancelled_id` when it is dropped.
struct CancelGuard {
    transport: Arc<HttpTransport>,
    cancelled_id: Option<u64>,
}

impl Drop for CancelGuard {
    fn drop(&mut self) {
        if let Some(id) = self.cancelled_id
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let notification = Message::new_notification(CANCELLED, json!({"requestId": id}));
            let request = self.transport.build_post(&notification, HeaderMap::new());
            runtime.spawn(request.timeout(SEND_TIMEOUT).send());
        }
    }
}

struct EventReader {
    events: BoxStream<'static, Result<Sse, sse_stream::Error>>,
    /// The bytes received since the last complete event.
    unparsed_bytes: Arc<AtomicUsize>,
    is_resumable: bool,
    last_event_id: Option<String>,
    reconnect_delay: Duration,
}

impl EventReader {
    fn new(response: Response, is_resumable: bool) -> Self {
        let unparsed_bytes = Arc::new(AtomicUsize::new(0));
        Self {
            events: parse_events(response, unparsed_bytes.clone()),
            unparsed_bytes,
            is_resumable,
            last_event_id: None,
            reconnect_delay: DEFAULT_RECONNECT_DELAY,
        }
    }

    /// Returns the data of the next event that has any, or `None` if the stream ends or fails.
    async fn read_data(&mut self) -> Option<Result<String, UpstreamError>> {
        loop {
            let event = self.events.next().await;
            if self.unparsed_bytes.swap(0, Ordering::Relaxed) > MAX_MESSAGE_BYTES {
                return Some(Err(create_size_error()));
            }
            let Sse { data, id, retry, .. } = event?.ok()?;
            self.last_event_id = id.or(self.last_event_id.take());
            if let Some(milliseconds) = retry {
                self.reconnect_delay = Duration::from_millis(milliseconds).max(MIN_RECONNECT_DELAY);
            }
            if let Some(data) = data.filter(|data| !data.trim().is_empty()) {
                return Some(Ok(data));
            }
        }
    }
}

/// Ends the stream once `unparsed_bytes` exceeds the size limit.
fn parse_events(
    response: Response,
    unparsed_bytes: Arc<AtomicUsize>,
) -> BoxStream<'static, Result<Sse, sse_stream::Error>> {
    let chunks = response.bytes_stream().take_while(move |chunk| {
        let length = chunk.as_ref().map_or(0, |chunk| chunk.len());
        let total = unparsed_bytes.fetch_add(length, Ordering::Relaxed) + length;
        std::future::ready(total <= MAX_MESSAGE_BYTES)
    });
    SseStream::from_bytes_stream(chunks).boxed()
}

fn is_event_stream(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
    response.status().is_success()
        && content_type.is_some_and(|value| value.starts_with(EVENT_STREAM_MIME_TYPE.as_bytes()))
}

fn is_transient_status(status: StatusCode) -> bool {
    status.is_server_error()
        || matches!(status, StatusCode::CONFLICT | StatusCode::TOO_MANY_REQUESTS)
}

fn classify_status(status: StatusCode) -> UpstreamError {
    let is_refusal = status.is_redirection()
        || status.is_client_error()
        || status == StatusCode::SERVICE_UNAVAILABLE;
    if is_refusal { UpstreamError::Refused(status.as_u16()) } else { UpstreamError::NoResponse }
}

fn create_size_error() -> UpstreamError {
    UpstreamError::InvalidResponse(format!("it exceeds {} MiB", MAX_MESSAGE_BYTES >> 20))
}
