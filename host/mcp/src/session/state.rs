//! The state that the requests of one session share.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use futures_util::future::AbortHandle;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::Instant;
use varco::tools::ToolCatalog;
use varco::{Guard, Snapshot};

use super::pending_calls::PendingCalls;
use crate::config::McpServer;
use crate::context::RequestContext;
use crate::headers::MirroredArgument;
use crate::message::{Message, RpcError};
use crate::upstream::{Upstream, UpstreamError};

const MAX_SERVER_REQUESTS: usize = 1024;

/// Returns the server of a name in one version of the configuration, if it is still offered.
pub type FindServer = Arc<dyn Fn(&Snapshot, &str) -> Option<Arc<McpServer>> + Send + Sync>;

/// A request that the client has not answered yet.
pub(super) struct ServerRequest {
    pub method: String,
    /// Receives the response, if the gateway made the request. Otherwise the server does.
    pub response_sender: Option<oneshot::Sender<Message>>,
}

/// The tool list that the gateway last fetched for itself.
pub(super) struct FetchedList {
    pub tool_names: HashSet<String>,
    pub generation: u64,
    pub time: Instant,
}

/// A session belongs to one caller, so nothing in it is shared between tenants.
pub struct Session {
    pub(super) guard: Guard,
    pub(super) upstream: Upstream,
    pub(super) catalog: Arc<ToolCatalog>,
    /// Held while the gateway fetches the tool list, so that concurrent calls fetch it once.
    pub(super) fetched_list: tokio::sync::Mutex<Option<FetchedList>>,
    /// By tool name, for the tools that have any.
    pub(super) mirrored_arguments: Mutex<HashMap<String, Vec<MirroredArgument>>>,
    pub(super) pending_calls: Mutex<PendingCalls>,
    /// The client's requests that a notification can cancel, by serialized id.
    pub(super) cancellable_requests: Mutex<HashMap<String, AbortHandle>>,
    /// By serialized id.
    pub(super) server_requests: Mutex<HashMap<String, ServerRequest>>,
    pub(super) next_input_id: AtomicU64,
    find_server: FindServer,
}

impl Session {
    /// Starts or connects to `server`.
    pub fn open(
        guard: Guard,
        server: &McpServer,
        find_server: FindServer,
    ) -> Result<Self, UpstreamError> {
        let catalog = Arc::new(ToolCatalog::new(&server.name));
        Ok(Self {
            guard,
            upstream: Upstream::connect(&server.endpoint, catalog.clone())?,
            catalog,
            fetched_list: tokio::sync::Mutex::default(),
            mirrored_arguments: Mutex::default(),
            pending_calls: Mutex::default(),
            cancellable_requests: Mutex::default(),
            server_requests: Mutex::default(),
            next_input_id: AtomicU64::new(1),
            find_server,
        })
    }

    pub fn is_connected_to(&self, server: &McpServer) -> bool {
        *self.upstream.endpoint() == server.endpoint
    }

    /// Returns `context` under the active configuration, or `None` if that no longer has the
    /// session's server at the same endpoint.
    pub fn refresh_context(&self, context: &RequestContext) -> Option<RequestContext> {
        let snapshot = self.guard.snapshot();
        let server = (self.find_server)(&snapshot, &context.server.name)?;
        self.is_connected_to(&server).then(|| RequestContext {
            snapshot,
            server,
            ..context.clone()
        })
    }

    pub(super) fn register_server_request(
        &self,
        id: &Value,
        request: ServerRequest,
    ) -> Result<(), RpcError> {
        let mut server_requests = self.server_requests.lock();
        if server_requests.len() >= MAX_SERVER_REQUESTS {
            let reason = format!("the client has {MAX_SERVER_REQUESTS} unanswered requests");
            return Err(RpcError::internal(reason));
        }
        server_requests.insert(id.to_string(), request);
        Ok(())
    }

    /// Disconnects from the server, and submits the audit records of unfinished calls.
    pub async fn close(&self) {
        self.server_requests.lock().clear();
        self.upstream.close().await;
        *self.pending_calls.lock() = PendingCalls::default();
    }
}
