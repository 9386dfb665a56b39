//! Detects which protocol revisions a server supports, and bridges a client that uses another.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::HeaderMap;
use parking_lot::Mutex;
use rmcp::model::ErrorCode;
use serde_json::{Value, json};
use tokio::sync::{OnceCell, broadcast, mpsc};
use varco::tools::ToolCatalog;

use super::connection::Connection;
use super::handshake_bridge::HandshakeBridge;
use super::link::{ConnectionState, Link, Replies, UpstreamError};
use super::stateless_bridge;
use crate::endpoint::Endpoint;
use crate::json::ValueExt;
use crate::message::{Message, MessageKind, RpcError};
use crate::protocol::{DISCOVER, INITIALIZED, STATELESS_VERSION};

/// This is long because a package runner, such as `npx`, may have to download the server first.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60);
/// A server that requires a handshake may never answer the probe.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const QUEUE_CAPACITY: usize = 64;

struct Handshake {
    /// The result of `initialize`.
    result: Value,
    /// Present if the server is only stateless, so the gateway answered the handshake.
    bridge: Option<HandshakeBridge>,
}

enum HandshakeError {
    /// The server's error response.
    Rejected(Message),
    Upstream(UpstreamError),
}

pub struct Upstream {
    endpoint: Endpoint,
    /// Replaced if the probe makes the server exit.
    connection: Mutex<Arc<Connection>>,
    /// `None` until the first stateless request. It is locked during the probe.
    supports_stateless: tokio::sync::Mutex<Option<bool>>,
    handshake: OnceCell<Handshake>,
    has_client_handshake: AtomicBool,
    unsolicited_receiver: tokio::sync::Mutex<mpsc::Receiver<Message>>,
    /// The notifications for emulated subscriptions.
    changes: broadcast::Sender<Message>,
}

impl Upstream {
    /// `catalog` is invalidated whenever the server announces that its tools have changed.
    pub fn connect(endpoint: &Endpoint, catalog: Arc<ToolCatalog>) -> Result<Self, UpstreamError> {
        let (sender, receiver) = mpsc::channel(QUEUE_CAPACITY);
        let connection = Connection::open(endpoint, Link::new(sender, catalog))?;
        Ok(Self {
            endpoint: endpoint.clone(),
            connection: Mutex::new(connection.into()),
            supports_stateless: None.into(),
            handshake: OnceCell::new(),
            has_client_handshake: AtomicBool::new(false),
            unsolicited_receiver: receiver.into(),
            changes: broadcast::Sender::new(QUEUE_CAPACITY),
        })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn get_connection(&self) -> Arc<Connection> {
        self.connection.lock().clone()
    }

    /// The server's capabilities, if the client has made a handshake.
    pub fn get_negotiated_capabilities(&self) -> Option<&Value> {
        let handshake = self.handshake.get()?;
        let has_client_handshake = self.has_client_handshake.load(Ordering::Relaxed);
        has_client_handshake.then(|| handshake.result.get_field("capabilities"))
    }

    /// Whether the gateway made the handshake, for a stateless client.
    pub fn is_emulating_stateless(&self) -> bool {
        self.handshake.initialized() && !self.has_client_handshake.load(Ordering::Relaxed)
    }

    /// Whether the gateway answered the client's handshake, for a server that is only stateless.
    pub fn is_emulating_handshake(&self) -> bool {
        self.handshake.get().is_some_and(|handshake| handshake.bridge.is_some())
    }

    /// Passes a server's notification to the emulated subscriptions.
    pub fn publish_change(&self, notification: Message) {
        _ = self.changes.send(notification);
    }

    /// Waits for a request or a notification that belongs to no pending request.
    pub async fn receive_unsolicited(&self) -> Option<Message> {
        self.unsolicited_receiver.lock().await.recv().await
    }

    /// Answers the client's `initialize` request.
    pub async fn initialize(&self, request: Message) -> Result<Message, UpstreamError> {
        let id = request.id().clone();
        match self.handshake.get_or_try_init(|| self.negotiate_for_client(request)).await {
            Ok(handshake) => {
                self.has_client_handshake.store(true, Ordering::Relaxed);
                Ok(Message::new_result(id, handshake.result.clone()))
            }
            Err(HandshakeError::Rejected(response)) => Ok(response),
            Err(HandshakeError::Upstream(error)) => Err(error),
        }
    }

    async fn negotiate_for_client(&self, request: Message) -> Result<Handshake, HandshakeError> {
        let bridge = HandshakeBridge::new(request.params());
        let error = match self.send_handshake(request).await {
            Err(
                error @ (HandshakeError::Rejected(_)
                | HandshakeError::Upstream(UpstreamError::Refused(400 | 404))),
            ) => error,
            result => return result,
        };
        let connection = self.get_connection();
        let discovery = connection.fetch_response(bridge.build_discover_request(), PROBE_TIMEOUT);
        match discovery.await.as_ref().map(Message::result) {
            Ok(Some(result)) if lists_stateless_version(result) => Ok(Handshake {
                result: bridge.build_initialize_result(result),
                bridge: Some(bridge),
            }),
            _ => Err(error),
        }
    }

    async fn negotiate_for_gateway(&self, request: &Message) -> Result<Handshake, HandshakeError> {
        let handshake =
            self.send_handshake(stateless_bridge::build_initialize_request(request)).await?;
        let notification = Message::new_notification(INITIALIZED, json!({}));
        let connection = self.get_connection();
        connection.send_message(&notification).await.map_err(HandshakeError::Upstream)?;
        Ok(handshake)
    }

    async fn send_handshake(&self, request: Message) -> Result<Handshake, HandshakeError> {
        let connection = self.get_connection();
        let response = connection.fetch_response(request, HANDSHAKE_TIMEOUT).await;
        let mut response = response.map_err(HandshakeError::Upstream)?;
        let Some(result) = response.json.remove_field("result") else {
            return Err(HandshakeError::Rejected(response));
        };
        if let Some(version) = result.get_str("protocolVersion") {
            connection.set_negotiated_version(version);
        }
        Ok(Handshake { result, bridge: None })
    }

    /// Sends a notification or a response.
    pub async fn send_message(&self, message: &Message) -> Result<(), UpstreamError> {
        let connection = self.get_connection();
        match self.handshake.get() {
            Some(Handshake { result, bridge: Some(bridge) }) if message.method() == INITIALIZED => {
                bridge.subscribe_to_changes(&connection, result.get_field("capabilities")).await
            }
            Some(Handshake { bridge: Some(_), .. })
                if message.kind() == MessageKind::Notification =>
            {
                Ok(())
            }
            _ => connection.send_message(message).await,
        }
    }

    pub async fn send_request(
        &self,
        request: Message,
        parameter_headers: HeaderMap,
    ) -> Result<Replies, UpstreamError> {
        if request.is_stateless() {
            if !self.detect_stateless_support(&request).await? {
                return Box::pin(self.bridge_stateless_request(request, parameter_headers)).await;
            }
        } else if let Some(Handshake { bridge: Some(bridge), .. }) = self.handshake.get() {
            let connection = self.get_connection();
            return Box::pin(bridge.send_request(&connection, request, parameter_headers)).await;
        }
        self.get_connection().send_request(request, parameter_headers).await
    }

    async fn bridge_stateless_request(
        &self,
        request: Message,
        parameter_headers: HeaderMap,
    ) -> Result<Replies, UpstreamError> {
        if request.method() == DISCOVER && stateless_bridge::accepts_server_requests(&request) {
            let error = RpcError::method_not_found("the MCP server requires `initialize`");
            return Ok(stream::iter([Ok(error.into_response(request.id().clone()))]).boxed());
        }
        let connection = self.get_connection();
        match self.handshake.get_or_try_init(|| self.negotiate_for_gateway(&request)).await {
            Ok(Handshake { result, bridge: None }) => {
                stateless_bridge::send_request(&connection, result, &self.changes, request).await
            }
            Err(HandshakeError::Upstream(error)) => Err(error),
            // The server has no handshake, so it was only slow to answer the probe.
            Ok(_) | Err(HandshakeError::Rejected(_)) => {
                *self.supports_stateless.lock().await = Some(true);
                connection.send_request(request, parameter_headers).await
            }
        }
    }

    async fn detect_stateless_support(&self, request: &Message) -> Result<bool, UpstreamError> {
        let mut supports_stateless = self.supports_stateless.lock().await;
        match *supports_stateless {
            Some(is_supported) => Ok(is_supported),
            None => Ok(*supports_stateless.insert(Box::pin(self.probe_server(request)).await?)),
        }
    }

    /// Sends `server/discover`, and returns whether the answer is that of a stateless server.
    async fn probe_server(&self, request: &Message) -> Result<bool, UpstreamError> {
        if let Some(handshake) = self.handshake.get() {
            return Ok(handshake.bridge.is_some());
        }
        let probe =
            Message::new_request(DISCOVER, json!({"_meta": request.copy_client_metadata()}));
        let connection = self.get_connection();
        match connection.fetch_response(probe, PROBE_TIMEOUT).await {
            Ok(response) => Ok(response.result().is_some_and(lists_stateless_version)
                || response.error_code() == Some(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY)),
            // Some servers exit on any request before the handshake.
            Err(_) if !connection.link.is_open() => {
                let reopened = Connection::open(&self.endpoint, connection.link.reopen())?;
                *self.connection.lock() = reopened.into();
                Ok(false)
            }
            Err(UpstreamError::Refused(400 | 404 | 405) | UpstreamError::Timeout(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Waits until the server exits or ends the session, or [`Self::close`] is called.
    pub async fn wait_until_closed(&self) {
        loop {
            let connection = self.get_connection();
            connection.link.wait_for_state(ConnectionState::Closing).await;
            let _probe_guard = self.supports_stateless.lock().await;
            if Arc::ptr_eq(&connection, &self.get_connection()) {
                return;
            }
        }
    }

    /// Stops the server's process or deletes its session, and waits for that to finish.
    pub async fn close(&self) {
        let connection = self.get_connection();
        connection.link.advance_state(ConnectionState::Closing);
        connection.link.wait_for_state(ConnectionState::Closed).await;
    }
}

fn lists_stateless_version(discover_result: &Value) -> bool {
    let versions = discover_result.get_items("supportedVersions");
    versions.iter().any(|version| version == STATELESS_VERSION.as_str())
}
