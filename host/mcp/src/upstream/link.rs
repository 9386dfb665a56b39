//! The types that the transports share with the connection that owns them.

use std::sync::Arc;

use futures_util::stream::BoxStream;
use tokio::sync::{mpsc, watch};
use varco::tools::ToolCatalog;

use crate::message::{InvalidMessage, Message, MessageKind, RpcError};
use crate::protocol::TOOLS_CHANGED;

/// The server's messages about one request. The last is the response. Dropping the stream earlier
/// cancels the request.
pub type Replies = BoxStream<'static, Result<Message, UpstreamError>>;

/// Why a request has no response. No message has the server's URL or its output, because a model
/// may read it.
#[derive(Debug, thiserror::Error)]
pub enum UpstreamError {
    #[error("cannot start `{program}`: {cause}")]
    Spawn { program: String, cause: std::io::Error },
    #[error("cannot connect to the MCP server")]
    Unreachable,
    #[error("the MCP server refused the request with status {0}")]
    Refused(u16),
    #[error("the MCP server returned no response")]
    NoResponse,
    #[error("the MCP server did not respond within {0} ms")]
    Timeout(u128),
    #[error("the MCP server's response cannot be read: {0}")]
    InvalidResponse(String),
}

impl UpstreamError {
    /// Whether the server certainly did not execute the request.
    pub fn is_undelivered(&self) -> bool {
        matches!(self, Self::Spawn { .. } | Self::Unreachable | Self::Refused(_))
    }
}

impl From<UpstreamError> for RpcError {
    fn from(error: UpstreamError) -> Self {
        Self::internal(error.to_string())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConnectionState {
    Open,
    Closing,
    /// The process has exited, or the HTTP session is deleted.
    Closed,
}

/// A transport's link to the rest of the gateway.
#[derive(Clone)]
pub struct Link {
    unsolicited_sender: mpsc::Sender<Message>,
    pub catalog: Arc<ToolCatalog>,
    state: watch::Sender<ConnectionState>,
}

impl Link {
    pub fn new(unsolicited_sender: mpsc::Sender<Message>, catalog: Arc<ToolCatalog>) -> Self {
        Self { unsolicited_sender, catalog, state: watch::Sender::new(ConnectionState::Open) }
    }

    /// Returns a link with the same receivers, for another connection.
    pub fn reopen(&self) -> Self {
        Self::new(self.unsolicited_sender.clone(), self.catalog.clone())
    }

    /// Parses a server's message. The tool list is invalidated here, before any later message of the
    /// server can prompt a call.
    pub fn parse_message(&self, bytes: &[u8]) -> Result<Message, Box<InvalidMessage>> {
        let message = Message::parse(bytes)?;
        if message.method() == TOOLS_CHANGED {
            self.catalog.invalidate();
        }
        Ok(message)
    }

    /// Delivers a request or a notification that belongs to no pending request.
    pub async fn deliver_unsolicited(&self, message: Message) {
        if message.kind() != MessageKind::Response {
            _ = self.unsolicited_sender.send(message).await;
        }
    }

    pub fn is_open(&self) -> bool {
        *self.state.borrow() == ConnectionState::Open
    }

    pub fn advance_state(&self, state: ConnectionState) {
        self.state.send_modify(|current| *current = state.max(*current));
    }

    /// Waits until the connection is in `state` or a later one.
    pub fn wait_for_state(&self, state: ConnectionState) -> impl Future<Output = ()> + use<> {
        let mut receiver = self.state.subscribe();
        async move {
            _ = receiver.wait_for(|current| *current >= state).await;
        }
    }
}
