//! Builds the server's state inside a guard's load, so it reloads atomically with the policies.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use varco::{ConfigDocument, ConfigExtension, LoadError, PolicySet};
use varco_agent::internal::{AgentsConfig, build_agent};
use varco_agent::{Agent, Tool};
use varco_llm::resolve_failover_endpoints;
use varco_mcp::McpServer;

use crate::auth::Credentials;
use crate::config::{ServerConfig, ServerConfigError, ServerTables};
use crate::tls::ReloadingCertificate;
use crate::upstream::Upstream;

/// Validates the server tables on each load. It needs no secret and no network.
pub struct ServerTablesExtension;

impl ConfigExtension for ServerTablesExtension {
    type Tables = ServerTables;
    type Value = ();

    async fn build(
        &self,
        tables: ServerTables,
        policy_set: &PolicySet,
        _previous: Option<&()>,
    ) -> Result<(), LoadError> {
        let document = policy_set.config_document();
        ServerConfig::from_tables(tables).map_err(|error| document.create_error(error))?;
        Ok(())
    }
}

/// Builds the credentials, upstreams and agent of a [`Server`](crate::Server) on each load. Pass it
/// to [`varco::GuardBuilder::extension`].
#[derive(Default)]
pub struct ServerExtension {
    custom_tools: Vec<Tool>,
}

impl ServerExtension {
    /// The configuration may name `custom_tools` in addition to its HTTP and MCP tools.
    pub fn new(custom_tools: impl IntoIterator<Item = Tool>) -> Self {
        Self { custom_tools: custom_tools.into_iter().collect() }
    }
}

/// The value of a [`ServerExtension`]: the server's part of one version of the configuration.
pub struct ServerState {
    pub(crate) config: ServerConfig,
    pub(crate) agents: AgentsConfig,
    pub(crate) credentials: Arc<Credentials>,
    /// `None` if no model is configured.
    pub(crate) agent: Option<Arc<Agent>>,
    pub(crate) upstreams: Arc<[Upstream]>,
    /// The servers with `expose`, by name.
    pub(crate) mcp_servers: BTreeMap<String, Arc<McpServer>>,
    /// The `listen` of the first load. A reload does not rebind the listener.
    pub(crate) listen_address: SocketAddr,
    /// `None` if the server uses plain HTTP.
    pub(crate) certificate: Option<Arc<ReloadingCertificate>>,
    /// Whether loopback clients need no credential: no version so far has had one. Removing the
    /// last credential must not open the server.
    pub(crate) allows_anonymous_clients: bool,
    config_digest: String,
}

impl ConfigExtension for ServerExtension {
    type Tables = ServerTables;
    type Value = ServerState;

    async fn build(
        &self,
        tables: ServerTables,
        policy_set: &PolicySet,
        previous: Option<&ServerState>,
    ) -> Result<ServerState, LoadError> {
        let document = policy_set.config_document();
        let config =
            ServerConfig::from_tables(tables).map_err(|error| document.create_error(error))?;
        let agents = AgentsConfig::from_policy_set(policy_set)?;
        let mcp_servers =
            resolve_exposed_servers(&agents).map_err(|error| document.create_error(error))?;
        let listen_address = previous.map_or(config.listen, |state| state.listen_address);
        let certificate = load_certificate(&config, document, previous)
            .map_err(|error| document.create_error(error))?;
        let allows_anonymous_clients =
            config.is_keyless() && previous.is_none_or(|state| state.allows_anonymous_clients);
        let is_exposed = allows_anonymous_clients && !listen_address.ip().is_loopback();
        // Unchanged credentials keep their cached JWKS keys.
        let credentials = match previous.filter(|state| state.config_digest == policy_set.digest) {
            Some(state) => state.credentials.clone(),
            None => build_credentials(&config, is_exposed)
                .map_err(|error| document.create_error(error))?
                .into(),
        };
        // Unchanged models and tools keep their connections and their circuit breakers.
        let (upstreams, agent) = match previous.filter(|state| state.agents == agents) {
            Some(state) => (state.upstreams.clone(), state.agent.clone()),
            None => self.connect_models(policy_set, &agents).await?,
        };
        if config.is_keyless() && !allows_anonymous_clients {
            tracing::warn!(
                "the new configuration has no [[key]] or [[jwt]]; once it is active, clients are \
                 refused until one is added or the server is restarted"
            );
        }
        let config_digest = policy_set.digest.clone();
        Ok(ServerState {
            config,
            agents,
            credentials,
            agent,
            upstreams,
            mcp_servers,
            listen_address,
            certificate,
            allows_anonymous_clients,
            config_digest,
        })
    }
}

impl ServerExtension {
    async fn connect_models(
        &self,
        policy_set: &PolicySet,
        agents: &AgentsConfig,
    ) -> Result<(Arc<[Upstream]>, Option<Arc<Agent>>), LoadError> {
        let document = policy_set.config_document();
        let endpoints = resolve_failover_endpoints(&policy_set.models)
            .map_err(|error| document.create_error(error))?;
        let upstreams: Vec<_> = endpoints.iter().cloned().map(Upstream::new).collect();
        if upstreams.is_empty() {
            return Ok((upstreams.into(), None));
        }
        // The agent gets the same endpoints, so it shares each circuit breaker with the proxy.
        let agent = build_agent(agents, &endpoints, self.custom_tools.clone())
            .await
            .map_err(|error| error.into_load_error(policy_set))?;
        Ok((upstreams.into(), Some(agent.into())))
    }
}

/// Unchanged paths keep their certificate, which reloads by itself.
fn load_certificate(
    config: &ServerConfig,
    document: &ConfigDocument,
    previous: Option<&ServerState>,
) -> Result<Option<Arc<ReloadingCertificate>>, ServerConfigError> {
    if previous.is_some_and(|state| state.certificate.is_some() != config.tls.is_some()) {
        return Err(ServerConfigError::TlsToggled);
    }
    let Some(tls) = &config.tls else { return Ok(None) };
    let paths = tls.resolve_paths(document);
    match previous.and_then(|state| state.certificate.as_ref()) {
        Some(certificate) if certificate.paths == paths => Ok(Some(certificate.clone())),
        _ => Ok(Some(ReloadingCertificate::load(paths)?.into())),
    }
}

fn resolve_exposed_servers(
    agents: &AgentsConfig,
) -> Result<BTreeMap<String, Arc<McpServer>>, varco_mcp::ConfigError> {
    let mut servers = BTreeMap::new();
    for (name, config) in agents.mcp.iter().filter(|(_, config)| config.expose) {
        servers
            .insert(name.clone(), McpServer::from_table(name, config, &agents.directory)?.into());
    }
    Ok(servers)
}

/// `is_exposed` is whether clients on other hosts would need no credential.
fn build_credentials(
    config: &ServerConfig,
    is_exposed: bool,
) -> Result<Credentials, ServerConfigError> {
    if is_exposed {
        return Err(ServerConfigError::ExposedWithoutCredentials);
    }
    Credentials::new(config)
        .map_err(|error| ServerConfigError::Credentials { reason: format!("{error:#}") })
}

/// Validates the server tables of the `varco.toml` that `policy_set` was loaded from. A `[[jwt]]`
/// table whose secret is not set is skipped, and so is `[server.tls]` if its key file is missing.
///
/// # Errors
///
/// Returns the first error in those tables that would prevent a server from starting.
pub fn validate_config(policy_set: &PolicySet) -> Result<(), ServerConfigError> {
    let mut config = ServerConfig::from_tables(policy_set.config_document().deserialize()?)?;
    let is_exposed = !config.listen.ip().is_loopback() && config.is_keyless();
    config.jwts.retain(|jwt| {
        jwt.secret_env.as_deref().is_none_or(|name| varco::internal::read_env_var(name).is_ok())
    });
    build_credentials(&config, is_exposed)?;
    if let Some(tls) = &config.tls {
        let paths = tls.resolve_paths(policy_set.config_document());
        if matches!(paths.key_file.try_exists(), Ok(false)) {
            let path = paths.key_file.display();
            tracing::warn!("{path} does not exist here, so [server.tls] is not fully validated");
        } else {
            ReloadingCertificate::load(paths)?;
        }
    }
    Ok(())
}
