//! The tables of `varco.toml` that this crate owns, and a guard's operating mode.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::approvals::ApprovalsConfig;
use crate::audit::AuditConfig;
use crate::budget::{BudgetConfig, Price, ReportConfig};
use crate::handover::HandoverConfig;
use crate::outbox::ChannelConfig;

/// The default of `listen` under `[server]`.
pub const DEFAULT_LISTEN_ADDRESS: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8080);

/// The top-level keys of `varco-agent`, `varco-hooks` and `varco-server`. A program without their
/// extensions ignores these keys, so that it can share a `varco.toml` with `varco serve`.
pub(crate) const OPTIONAL_CRATE_KEYS: [&str; 8] =
    ["tools", "mcp", "hooks", "proxy", "console", "key", "jwt", "operator"];

/// The operating mode of a guard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// Production traffic. Background jobs expire approvals and deliver notices.
    #[default]
    Service,
    /// Production checks in a short-lived program, which must call
    /// [`Control::flush`](crate::Control::flush) before it exits. No background job runs, and no
    /// database is created only for the default audit log.
    OneOff,
    /// Policy testing. State is in memory and starts empty. No approval, notice or record is
    /// created.
    DryRun,
}

/// The top-level keys of `varco.toml` that this crate reads.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct GuardTables {
    #[serde(with = "jiff::fmt::serde::tz::optional")]
    #[schemars(skip)]
    pub time_zone: Option<TimeZone>,
    /// JSONL files of labelled events. A version is activated only if every case passes.
    pub cases: Vec<String>,
    pub store: StoreConfig,
    pub audit: Option<AuditConfig>,
    pub approvals: ApprovalsConfig,
    pub budget: BudgetConfig,
    pub prices: BTreeMap<String, Price>,
    pub report: Option<ReportConfig>,
    pub handover: HandoverConfig,
    pub channel: Vec<ChannelConfig>,
    #[schemars(skip)]
    pub server: PublicUrlConfig,
}

impl GuardTables {
    /// Removes the tables that store, charge or notify.
    pub fn prepare_dry_run(&mut self) {
        self.audit = None;
        self.budget = BudgetConfig::default();
        self.report = None;
        self.channel.clear();
    }
}

/// The keys of `[server]` that links in notices need. `varco-server` owns and validates the rest.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "a [server] table")]
pub(crate) struct PublicUrlConfig {
    listen: Option<SocketAddr>,
    #[serde(deserialize_with = "varco_runtime::deserialize_http_url")]
    public_url: Option<String>,
    tls: Option<IgnoredAny>,
}

impl PublicUrlConfig {
    pub fn into_url(self) -> String {
        let address = self.listen.unwrap_or(DEFAULT_LISTEN_ADDRESS);
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        self.public_url.unwrap_or_else(|| format!("{scheme}://{address}"))
    }
}

/// The `[store]` table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StoreConfig {
    /// `sqlite://…`, `postgres://…` or `memory`.
    pub url: Option<String>,
    /// The environment variable that holds the URL.
    pub url_env: Option<String>,
    /// The PostgreSQL schema that holds the tables.
    pub schema: Option<String>,
    /// The file that holds the encryption key for stored state.
    pub key_file: Option<String>,
    /// The environment variable that holds the encryption key.
    pub key_env: Option<String>,
    /// The local directory for queued audit records and spend.
    pub journal_directory: Option<String>,
}

/// An environment variable that the configuration names is unset or blank.
#[derive(Debug, thiserror::Error)]
#[error("the variable {name} is not set")]
pub struct MissingEnvVar {
    /// The variable's name.
    pub name: String,
}

/// Reads the environment variable `name`, with surrounding whitespace trimmed.
///
/// # Errors
///
/// Returns an error if the variable is unset, blank or not UTF-8.
pub fn read_env_var(name: &str) -> Result<String, MissingEnvVar> {
    match std::env::var(name).unwrap_or_default().trim() {
        "" => Err(MissingEnvVar { name: name.into() }),
        value => Ok(value.into()),
    }
}
