//! The `[server]`, `[proxy]` and `[console]` tables, and validation across tables.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::Deserialize;
use varco::internal::DEFAULT_LISTEN_ADDRESS;
use varco::{ConfigDocument, LoadError, TimeSpan};

use super::credentials::{JwtConfig, KeyConfig, OperatorConfig};

/// Why the server tables are invalid.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServerConfigError {
    /// A table has an unknown key or an invalid value.
    #[error(transparent)]
    Tables(#[from] LoadError),
    /// Two `[[key]]` or `[[operator]]` tables have the same `name`.
    #[error("two keys or operators are named `{name}`")]
    DuplicateName {
        /// The duplicate name.
        name: String,
    },
    /// Two `[[key]]` or `[[operator]]` tables have the same `sha256`.
    #[error("`{name}` has the same `sha256` as another key or operator")]
    DuplicateDigest {
        /// The `name` of the second table.
        name: String,
    },
    /// `allow_unread` contains an empty string, which would match every kind.
    #[error("`allow_unread` has an empty kind")]
    EmptyUnreadKind,
    /// `context_tags` contains something other than a tag's name.
    #[error("`context_tags` has {name:?}, which is not a tag name such as \"context\"")]
    InvalidContextTag {
        /// The invalid entry.
        name: String,
    },
    /// The server listens on more than loopback, and clients need no credential.
    #[error(
        "with no [[key]] or [[jwt]], the server listens on loopback only; \
         create a key with `varco key NAME`"
    )]
    ExposedWithoutCredentials,
    /// The files of `[server.tls]` cannot be used.
    #[error("[server.tls]: {reason}")]
    Tls {
        /// The cause, with the file's path.
        reason: String,
    },
    /// A reload adds or removes `[server.tls]`.
    #[error("[server.tls] cannot be added or removed by a reload; restart Varco to apply it")]
    TlsToggled,
    /// A `[[key]]` or `[[jwt]]` table cannot be used, as when its secret is not set.
    #[error("{reason}")]
    Credentials {
        /// The cause, with the table's name.
        reason: String,
    },
}

/// The top-level keys of `varco.toml` that this crate owns.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ServerTables {
    server: ServerConfig,
    proxy: ProxyConfig,
    console: ConsoleConfig,
    key: Vec<KeyConfig>,
    jwt: Vec<JwtConfig>,
    operator: Vec<OperatorConfig>,
}

/// The `[server]` table.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerConfig {
    /// The socket address to bind.
    pub listen: SocketAddr,
    /// The server's external base URL, for links in emails.
    #[serde(deserialize_with = "varco::internal::deserialize_http_url")]
    pub public_url: Option<String>,
    /// Serves HTTPS instead of HTTP.
    pub tls: Option<TlsConfig>,
    /// The maximum size of a request body, in MiB.
    pub max_body_mb: NonZeroU32,
    /// The maximum number of messages, calls and results in a history, and of events in a batch.
    pub max_messages: NonZeroU32,
    /// The maximum number of open connections.
    pub max_connections: NonZeroU32,
    /// The maximum number of in-flight requests.
    pub max_requests: NonZeroU32,
    /// The timeout for a client that is idle, is sending headers, or is not reading its response.
    pub client_timeout: TimeSpan,
    /// The timeout for in-flight requests at shutdown.
    pub drain: TimeSpan,
    /// The `[proxy]` table.
    #[serde(skip)]
    pub proxy: ProxyConfig,
    /// The `[console]` table.
    #[serde(skip)]
    pub console: ConsoleConfig,
    /// The `[[key]]` tables.
    #[serde(skip)]
    pub keys: Vec<KeyConfig>,
    /// The `[[jwt]]` tables.
    #[serde(skip)]
    pub jwts: Vec<JwtConfig>,
    /// The `[[operator]]` tables.
    #[serde(skip)]
    pub operators: Vec<OperatorConfig>,
}

/// The `[server.tls]` table.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `certificate_file` and `key_file`")]
#[non_exhaustive]
pub struct TlsConfig {
    /// A PEM file with the server's certificate, followed by the intermediate certificates.
    pub certificate_file: PathBuf,
    /// A PEM file with the unencrypted private key.
    pub key_file: PathBuf,
}

impl TlsConfig {
    /// Resolves both paths against the directory of `document`.
    pub fn resolve_paths(&self, document: &ConfigDocument) -> Self {
        let directory = document.directory().unwrap_or("".as_ref());
        Self {
            certificate_file: directory.join(&self.certificate_file),
            key_file: directory.join(&self.key_file),
        }
    }
}

const fn to_time_span(seconds: i64) -> TimeSpan {
    TimeSpan(SignedDuration::from_secs(seconds))
}

impl Default for ServerConfig {
    fn default() -> Self {
        let to_non_zero = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        Self {
            listen: DEFAULT_LISTEN_ADDRESS,
            public_url: None,
            tls: None,
            max_body_mb: to_non_zero(32),
            max_messages: to_non_zero(50_000),
            max_connections: to_non_zero(8192),
            max_requests: to_non_zero(4096),
            client_timeout: to_time_span(30),
            drain: to_time_span(25),
            proxy: ProxyConfig::default(),
            console: ConsoleConfig::default(),
            keys: Vec::new(),
            jwts: Vec::new(),
            operators: Vec::new(),
        }
    }
}

impl ServerConfig {
    pub fn from_tables(tables: ServerTables) -> Result<Self, ServerConfigError> {
        let ServerTables { server, proxy, console, key: keys, jwt: jwts, operator: operators } =
            tables;
        let key_digests = keys.iter().map(|key| (&key.name, key.sha256));
        let operator_digests = operators.iter().map(|operator| (&operator.name, operator.sha256));
        let mut names = HashSet::new();
        let mut digests = HashSet::new();
        for (name, digest) in key_digests.chain(operator_digests) {
            if !names.insert(name) {
                return Err(ServerConfigError::DuplicateName { name: name.clone() });
            }
            if !digests.insert(digest) {
                return Err(ServerConfigError::DuplicateDigest { name: name.clone() });
            }
        }
        if proxy.allow_unread.iter().any(String::is_empty) {
            return Err(ServerConfigError::EmptyUnreadKind);
        }
        let is_delimiter = |character: char| "<>/".contains(character) || character.is_whitespace();
        let mut tag_names = proxy.context_tags.iter();
        if let Some(name) = tag_names.find(|name| name.is_empty() || name.contains(is_delimiter)) {
            return Err(ServerConfigError::InvalidContextTag { name: name.clone() });
        }
        Ok(Self { proxy, console, keys, jwts, operators, ..server })
    }

    /// Whether clients need no credential, and so must connect over loopback.
    pub fn is_keyless(&self) -> bool {
        self.keys.is_empty() && self.jwts.is_empty()
    }
}

/// The `[proxy]` table.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ProxyConfig {
    /// Content kinds to forward although no policy can read them, such as `image` or `web_search`.
    pub allow_unread: Vec<String>,
    /// How long a request waits for an approval before it returns a pending message.
    pub wait_for_approval: TimeSpan,
    /// How often, in one request, the model is called again after all its tool calls were blocked.
    pub blocked_call_retries: u8,
    /// How long a stream may have no event before Varco sends a keep-alive event.
    pub keep_alive_interval: TimeSpan,
    /// Whether all policies that check content read system and developer messages, or none does.
    /// By default, those that redact do.
    pub scan_system: Option<bool>,
    /// The names of the tags, such as `context`, whose text is evaluated as a tool result.
    pub context_tags: Vec<String>,
    /// Whether a request for an unconfigured model is sent to the first upstream of its format.
    pub any_model: bool,
    /// Whether LiteLLM is known to apply edits to replies. By default it drops edits to streamed
    /// replies, and it does not report whether a reply is streamed.
    pub litellm_edits_replies: bool,
}

impl Default for ProxyConfig {
    fn default() -> Self {
        Self {
            allow_unread: Vec::new(),
            wait_for_approval: to_time_span(5),
            blocked_call_retries: 0,
            keep_alive_interval: to_time_span(5),
            scan_system: None,
            context_tags: Vec::new(),
            any_model: false,
            litellm_edits_replies: false,
        }
    }
}

/// The `[console]` table.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ConsoleConfig {
    /// The lifetime of a console session.
    pub session: TimeSpan,
    /// The KPI targets on the overview page.
    pub targets: Targets,
}

impl Default for ConsoleConfig {
    fn default() -> Self {
        Self { session: TimeSpan::minutes(12 * 60), targets: Targets::default() }
    }
}

/// The `[console.targets]` table.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Targets {
    /// The minimum percentage of interactions that end without escalation.
    pub answered_percent: f64,
    /// The maximum percentage of escalated interactions.
    pub escalated_percent: f64,
    /// The minimum percentage of reviewed replies that are marked correct.
    pub accuracy_percent: f64,
    /// The maximum mean response time, in seconds.
    pub response_seconds: f64,
    /// The maximum mean cost of an interaction.
    pub cost: f64,
    /// The minimum mean rating, from 1 to 5.
    pub satisfaction: f64,
}

impl Default for Targets {
    fn default() -> Self {
        Self {
            answered_percent: 70.0,
            escalated_percent: 20.0,
            accuracy_percent: 90.0,
            response_seconds: 10.0,
            cost: 0.05,
            satisfaction: 4.0,
        }
    }
}
