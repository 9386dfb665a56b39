//! Server startup and graceful shutdown.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use varco::Guard;

use crate::listener;
use crate::state::{AppState, LifecycleStage, ServerSnapshot};
use crate::tls::CERTIFICATE_POLL_INTERVAL;

/// Why [`Server::bind`] failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BindError {
    /// The guard was loaded without a [`ServerExtension`](crate::ServerExtension).
    #[error("`guard` has no `ServerExtension`; pass one to `GuardBuilder::extension`")]
    MissingExtension,
    /// The socket cannot be bound.
    #[error("cannot listen on {address}")]
    Listen {
        /// The value of `listen` under `[server]`.
        address: SocketAddr,
        /// The operating system's error.
        source: std::io::Error,
    },
    /// The HTTP client for upstreams cannot be created.
    #[error("cannot create the HTTP client: {reason}")]
    HttpClient {
        /// The cause.
        reason: String,
    },
}

/// A server with a bound socket. It accepts connections once [`Server::run`] is called.
pub struct Server {
    app: Arc<AppState>,
    listener: TcpListener,
}

impl Server {
    /// Binds to the `listen` under `[server]` that `guard` was first loaded with. `guard` must have been loaded with a
    /// [`ServerExtension`](crate::ServerExtension).
    ///
    /// # Errors
    ///
    /// Returns an error if `guard` lacks that extension, or the address cannot be bound.
    pub async fn bind(guard: Guard) -> Result<Self, BindError> {
        let snapshot =
            ServerSnapshot::from_snapshot(guard.snapshot()).ok_or(BindError::MissingExtension)?;
        let address = snapshot.listen_address();
        let listener = listener::bind_listener(address)
            .map_err(|source| BindError::Listen { address, source })?;
        let http_client = varco_llm::build_http_client(varco_llm::limits::DEFAULT_TIMEOUT)
            .map_err(|error| BindError::HttpClient { reason: format!("{error:#}") })?;
        Ok(Self { app: AppState::new(guard, http_client).into(), listener })
    }

    /// Returns the address that the socket is bound to.
    ///
    /// # Errors
    ///
    /// Returns the operating system's error if the address cannot be read.
    pub fn local_address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Returns the URL of [`Self::local_address`], which is `https` if `[server.tls]` is set.
    ///
    /// # Errors
    ///
    /// Returns an error of [`Self::local_address`].
    pub fn local_url(&self) -> std::io::Result<String> {
        let scheme =
            if self.app.load_snapshot().certificate().is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{}", self.local_address()?))
    }

    /// Serves until `shutdown_signal` completes, then waits up to `drain` for in-flight requests.
    /// Meanwhile it [reports its status](Guard::report_status) as `HOST:PORT`.
    /// Call [`varco::Control::close`] afterwards to flush the audit records.
    pub async fn run(self, shutdown_signal: impl Future) {
        let app = self.app.clone();
        let node_name = self.format_node_name();
        let reports =
            app.guard.report_status(&node_name, app.wait_for_stage(LifecycleStage::Stopped));
        tokio::join!(self.serve_and_drain(shutdown_signal), reports);
    }

    /// The host name and the port, which distinguishes the servers of one host.
    fn format_node_name(&self) -> String {
        let host_name = hostname::get().unwrap_or_default();
        let port = self.local_address().map_or(0, |address| address.port());
        format!("{}:{port}", host_name.display())
    }

    async fn serve_and_drain(self, shutdown_signal: impl Future) {
        let Self { app, listener } = self;
        tokio::select! {
            _ = shutdown_signal => {}
            _ = listener::accept_connections(&app, listener) => {}
            _ = poll_certificate(&app) => {}
        }
        app.set_stage(LifecycleStage::Draining);
        let drain_timeout = app.load_snapshot().config().drain.0.unsigned_abs();
        if timeout(drain_timeout, app.wait_until_idle()).await.is_err() {
            let request_count = app.requests.usage();
            tracing::warn!("aborting {request_count} requests after `drain` ({drain_timeout:?})");
        }
        app.set_stage(LifecycleStage::Stopped);
        app.wait_until_idle().await;
        app.mcp_gateway.close().await;
    }
}

/// Reloads the TLS certificate when its files change.
async fn poll_certificate(app: &AppState) -> Infallible {
    loop {
        let Some(certificate) = app.load_snapshot().certificate().cloned() else {
            return std::future::pending().await;
        };
        let _ = spawn_blocking(move || certificate.poll_files()).await;
        sleep(CERTIFICATE_POLL_INTERVAL).await;
    }
}
