//! The `[mcp.NAME]` table.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use varco::TimeSpan;
use varco::gateway::MediaKind;
use varco::gateway::deserialize_http_url;

use crate::endpoint::{Endpoint, EndpointError, HttpEndpoint, ProcessEndpoint};

/// Shorter than the 60 s after which common clients abandon a request.
const DEFAULT_APPROVAL_TIMEOUT: Duration = Duration::from_secs(50);
const DEFAULT_MAX_SESSIONS: usize = 100;

/// An `[mcp.NAME]` table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct McpConfig {
    /// The program and arguments of a stdio server. Mutually exclusive with `url`.
    pub command: Vec<String>,
    /// The environment variables to pass to `command`, in addition to `PATH` and `HOME`.
    pub env: Vec<String>,
    /// The URL of a streamable HTTP server. Mutually exclusive with `command`.
    #[serde(deserialize_with = "deserialize_http_url")]
    pub url: Option<String>,
    /// The environment variable with the bearer token.
    pub token_env: Option<String>,
    /// Names of the tools to offer to the model. The default is all of the server's tools.
    pub tools: Option<Vec<String>>,
    /// Names of the tools that have no side effects.
    pub read_only: Vec<String>,
    /// The timeout for one call, in milliseconds. The default is 30000 for an agent, and none for
    /// the gateway.
    pub timeout_ms: Option<NonZeroU32>,
    /// The maximum size of a result, in bytes. The default is 100000 for an agent, and none for the
    /// gateway.
    pub max_result_bytes: Option<NonZeroUsize>,
    /// Whether `varco serve` offers the server to its clients, at `/mcp/NAME`.
    pub expose: bool,
    /// The kinds of binary content that the gateway forwards although no policy can read them.
    pub allow_unread: Vec<MediaKind>,
    /// How long a held request waits in the gateway for a decision. The default is 50 seconds.
    pub wait_for_approval: Option<TimeSpan>,
    /// The maximum number of sessions at `/mcp/NAME`. The default is 100.
    pub max_sessions: Option<NonZeroUsize>,
}

impl McpConfig {
    /// Reads the secrets that the table names. A stdio server runs in `working_directory`.
    ///
    /// # Errors
    ///
    /// Returns an error if the table mixes the keys of the two transports, or a variable is unset.
    pub fn resolve_endpoint(&self, working_directory: &Path) -> Result<Endpoint, EndpointError> {
        self.validate_transport()?;
        Ok(match &self.url {
            Some(url) => Endpoint::Http(HttpEndpoint::new(url, self.token_env.as_deref())?),
            None => Endpoint::Process(ProcessEndpoint::with_listed_variables(
                self.command.clone(),
                working_directory,
                &self.env,
            )?),
        })
    }

    fn validate_transport(&self) -> Result<(), EndpointError> {
        let is_valid = match self.url {
            Some(_) => self.command.is_empty() && self.env.is_empty(),
            None => !self.command.is_empty() && self.token_env.is_none(),
        };
        if is_valid { Ok(()) } else { Err(EndpointError::InvalidTransport) }
    }

    pub(crate) fn includes_tool(&self, tool_name: &str) -> bool {
        self.tools.as_ref().is_none_or(|names| names.iter().any(|name| name == tool_name))
    }

    pub(crate) fn resolve_approval_timeout(&self) -> Duration {
        self.wait_for_approval.map_or(DEFAULT_APPROVAL_TIMEOUT, |span| span.0.unsigned_abs())
    }

    pub(crate) fn resolve_max_sessions(&self) -> usize {
        self.max_sessions.map_or(DEFAULT_MAX_SESSIONS, NonZeroUsize::get)
    }
}

/// An invalid `[mcp.NAME]` table.
#[derive(Debug, thiserror::Error)]
#[error("[mcp.{server_name}]: {cause}")]
pub struct ConfigError {
    /// The `NAME` of the table.
    pub server_name: String,
    /// The reason that it is invalid.
    pub cause: EndpointError,
}

/// Validates the `[mcp.NAME]` tables, without reading a secret.
///
/// # Errors
///
/// Returns an error for the first table that does not have exactly one transport.
pub fn validate_server_tables(tables: &BTreeMap<String, McpConfig>) -> Result<(), ConfigError> {
    for (name, config) in tables {
        config
            .validate_transport()
            .map_err(|cause| ConfigError { server_name: name.clone(), cause })?;
    }
    Ok(())
}

/// A server behind the gateway, in one version of the configuration.
pub struct McpServer {
    /// Identifies the server's pinned definitions.
    pub name: String,
    /// The gateway's settings for this server.
    pub config: McpConfig,
    /// How the gateway connects to it.
    pub endpoint: Endpoint,
    /// Whether each request's `_meta` names the caller.
    pub sends_caller: bool,
}

impl McpServer {
    /// Creates the server of the table `[mcp.<name>]`. A stdio server runs in `working_directory`.
    ///
    /// # Errors
    ///
    /// Returns an error if [`McpConfig::resolve_endpoint`] fails.
    pub fn from_table(
        name: &str,
        config: &McpConfig,
        working_directory: &Path,
    ) -> Result<Self, ConfigError> {
        let endpoint = config
            .resolve_endpoint(working_directory)
            .map_err(|cause| ConfigError { server_name: name.into(), cause })?;
        Ok(Self { name: name.into(), config: config.clone(), endpoint, sends_caller: true })
    }
}
