//! State that handlers share: one [`AppState`] per server, one [`ServerSnapshot`] per reload.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use tokio::sync::watch;
use tokio::time::sleep;
use varco::{Control, Guard, Observer, Snapshot};
use varco_agent::Agent;
use varco_agent::internal::AgentsConfig;
use varco_mcp::{HttpGateway, McpServer};

use crate::auth::{Credentials, Identity, is_local_request, validate_origin};
use crate::config::ServerConfig;
use crate::error::ApiError;
use crate::extension::ServerState;
use crate::limits::ConcurrencyLimiter;
use crate::metrics::Metrics;
use crate::readiness::ReadinessProbe;
use crate::tls::ReloadingCertificate;
use crate::upstream::Upstream;

const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum LifecycleStage {
    Serving,
    Draining,
    Stopped,
}

/// State that persists across configuration reloads.
pub struct AppState {
    pub guard: Guard,
    stage: watch::Sender<LifecycleStage>,
    pub http_client: reqwest::Client,
    /// The identity of loopback clients when no credentials are configured.
    pub local_identity: Arc<Identity>,
    pub mcp_gateway: HttpGateway,
    pub metrics: Metrics,
    pub observer: Observer,
    pub readiness: ReadinessProbe,
    pub connections: ConcurrencyLimiter,
    /// The connections beyond `max_connections`, which may only request a health check.
    pub excess_connections: ConcurrencyLimiter,
    pub requests: ConcurrencyLimiter,
    pub body_bytes: ConcurrencyLimiter,
}

impl AppState {
    /// `guard` must have a `ServerExtension`.
    pub fn new(guard: Guard, http_client: reqwest::Client) -> Self {
        let metrics = Metrics::new();
        let observer_metrics = metrics.clone();
        let find_server = |snapshot: &Snapshot, name: &str| {
            ServerSnapshot::from_snapshot(snapshot.clone())?.find_mcp_server(name)
        };
        Self {
            mcp_gateway: HttpGateway::new(guard.clone(), Arc::new(find_server)),
            guard,
            stage: watch::Sender::new(LifecycleStage::Serving),
            http_client,
            local_identity: Identity::new_local().into(),
            metrics,
            observer: Arc::new(move |observation| observer_metrics.record_decision(observation)),
            readiness: ReadinessProbe::default(),
            connections: ConcurrencyLimiter::default(),
            excess_connections: ConcurrencyLimiter::default(),
            requests: ConcurrencyLimiter::default(),
            body_bytes: ConcurrencyLimiter::default(),
        }
    }

    /// Returns the active configuration version.
    #[expect(
        clippy::expect_used,
        reason = "`Server::bind` checks for the extension, and a guard's extensions never change"
    )]
    pub fn load_snapshot(&self) -> ServerSnapshot {
        ServerSnapshot::from_snapshot(self.guard.snapshot())
            .expect("the guard has a `ServerExtension`")
    }

    /// Returns the error of the last reload, if it failed.
    pub fn get_reload_error(&self) -> Option<String> {
        self.guard.status().borrow().error.as_ref().map(ToString::to_string)
    }

    /// Returns the active version, and the error of the last reload at the same instant.
    pub fn load_snapshot_and_error(&self) -> (ServerSnapshot, Option<String>) {
        let receiver = self.guard.status();
        let status = receiver.borrow();
        (self.load_snapshot(), status.error.as_ref().map(ToString::to_string))
    }

    pub fn set_stage(&self, stage: LifecycleStage) {
        self.stage.send_replace(stage);
    }

    /// Waits until the server is at `stage` or a later one.
    pub async fn wait_for_stage(&self, stage: LifecycleStage) {
        let _ = self.stage.subscribe().wait_for(|current| *current >= stage).await;
    }

    pub async fn wait_until_idle(&self) {
        while self.connections.usage() + self.requests.usage() > 0 {
            sleep(IDLE_POLL_INTERVAL).await;
        }
    }
}

/// One configuration version. A request uses the same version from start to finish.
#[derive(Clone)]
pub struct ServerSnapshot {
    pub guard: Snapshot,
    state: Arc<ServerState>,
}

impl ServerSnapshot {
    /// Returns `None` if the guard was loaded without a `ServerExtension`.
    pub fn from_snapshot(guard: Snapshot) -> Option<Self> {
        Some(Self { state: guard.extension()?, guard })
    }

    pub fn control(&self) -> &Control {
        self.guard.control()
    }

    pub fn config(&self) -> &ServerConfig {
        &self.state.config
    }

    pub fn listen_address(&self) -> SocketAddr {
        self.state.listen_address
    }

    /// Returns `None` if the server uses plain HTTP.
    pub fn certificate(&self) -> Option<&Arc<ReloadingCertificate>> {
        self.state.certificate.as_ref()
    }

    /// Returns why the current certificate files are not in use, if they were refused.
    pub fn get_certificate_error(&self) -> Option<String> {
        self.certificate()?.get_error()
    }

    /// Whether a request with `headers` needs no credential.
    pub fn is_trusted_local_request(&self, headers: &HeaderMap) -> bool {
        self.state.allows_anonymous_clients && is_local_request(headers)
    }

    /// Checks `Host` and `Origin`, if the server allows anonymous clients.
    pub fn validate_origin(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        if self.state.allows_anonymous_clients {
            validate_origin(self.config(), headers)?;
        }
        Ok(())
    }

    pub fn agents(&self) -> &AgentsConfig {
        &self.state.agents
    }

    /// Returns the server of `[mcp.<name>]`, if it is exposed.
    pub fn find_mcp_server(&self, name: &str) -> Option<Arc<McpServer>> {
        self.state.mcp_servers.get(name).cloned()
    }

    pub fn credentials(&self) -> &Credentials {
        &self.state.credentials
    }

    /// Returns `None` if no model is configured.
    pub fn agent(&self) -> Option<&Arc<Agent>> {
        self.state.agent.as_ref()
    }

    /// Iterates over the upstreams that `agent` may use, in configuration file order.
    pub fn iter_upstreams(&self, agent: Option<&str>) -> impl Iterator<Item = &Upstream> + use<'_> {
        let model_names = self
            .agents()
            .iter_agents()
            .find(|(name, _)| name.map(String::as_str) == agent)
            .and_then(|(_, config)| config.models.as_ref());
        self.state.upstreams.iter().filter(move |upstream| {
            let config = &upstream.endpoint.config;
            model_names.is_none_or(|names| names.iter().any(|name| config.has_name(name)))
        })
    }
}
