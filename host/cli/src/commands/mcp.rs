//! `varco mcp`

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use clap::Args;
use serde::Deserialize;
use varco::internal::store::derive_key;
use varco::{Caller, Purpose, Snapshot, TimeSpan};
use varco_mcp::{Endpoint, FindServer, McpConfig, McpServer, MediaKind, ProcessEndpoint};

use crate::global_options::GlobalOptions;
use crate::{loading, logging, output, shutdown};

/// The number of digest bytes in a default server name.
const NAME_DIGEST_BYTES: usize = 4;

#[derive(Args)]
pub struct Options {
    /// The server's name. Its [mcp.NAME] table applies, if there is one [default: from COMMAND]
    #[arg(long, required_unless_present = "command")]
    name: Option<String>,
    /// A tool that has no side effects; may be repeated
    #[arg(long, value_name = "TOOL")]
    read_only: Vec<String>,
    /// Forward binary content of this kind unchecked: image, audio or file; may be repeated
    #[arg(long, value_name = "KIND")]
    allow_unread: Vec<MediaKind>,
    /// How long a held call waits for a decision [default: 50 seconds]
    #[arg(long, value_name = "DURATION")]
    wait_for_approval: Option<TimeSpan>,
    /// The user that policies see [default: your login name]
    #[arg(long)]
    user: Option<String>,
    /// The user's tenant
    #[arg(long)]
    tenant: Option<String>,
    /// One of the user's roles; may be repeated
    #[arg(long = "role", value_name = "ROLE")]
    roles: Vec<String>,
    /// The agent whose policies apply
    #[arg(long)]
    agent: Option<String>,
    /// A conversation to share with other gateways [default: a new one]
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// The server's program and arguments [default: the table's `command` or `url`]
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn run(global: &GlobalOptions, options: Options) -> Result<ExitCode> {
    let guard = loading::load_guard(global.get_config_source()?, Purpose::Service).await?;
    let caller = create_caller(&options);
    let resolver = ServerResolver::new(options, &global.config)?;
    let server = resolver.resolve_server(&guard.snapshot())?;
    let find_server: FindServer = Arc::new(move |snapshot, _| {
        resolver.resolve_server(snapshot).inspect_err(|error| tracing::error!("{error:#}")).ok()
    });
    let signal = shutdown::listen_for_shutdown()?;
    let (status_sender, mut status_receiver) = tokio::sync::oneshot::channel();
    let shutdown_signal = async move { _ = status_sender.send(signal.await) };
    let serve = async move {
        let result =
            varco_mcp::serve_stdio(guard.clone(), server, find_server, caller, shutdown_signal)
                .await;
        // The store may use connections that belong to this runtime.
        let close_result = shutdown::close_guard(&guard).await;
        result.map_err(Into::into).and(close_result)
    };
    let result = run_on_own_thread(serve).await?;
    let exit_status = match (result, status_receiver.try_recv()) {
        (Ok(()), Err(_)) => return Ok(ExitCode::SUCCESS),
        (Ok(()), Ok(signal_status)) => signal_status,
        (Err(error), _) => {
            logging::write_diagnostic(output::format_error(&error));
            output::EXIT_USAGE_ERROR.into()
        }
    };
    // The runtime's shutdown would wait for a blocking read of a terminal.
    logging::flush_log();
    std::process::exit(exit_status)
}

/// Runs `future` and its tasks on one thread, so that relaying a message wakes no other thread and
/// never waits behind the audit's writer.
async fn run_on_own_thread<T: Send + 'static>(
    future: impl Future<Output = T> + Send + 'static,
) -> Result<T> {
    let run_future = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let output = runtime.block_on(future);
        runtime.shutdown_background();
        Ok(output)
    };
    tokio::task::spawn_blocking(run_future).await?
}

fn create_caller(options: &Options) -> Caller {
    let get_login_name = || std::env::var("USER").unwrap_or_else(|_| "local".into());
    Caller {
        user: Some(options.user.clone().unwrap_or_else(get_login_name)),
        tenant: options.tenant.clone(),
        roles: options.roles.clone(),
        agent: options.agent.clone(),
        conversation: options.conversation.clone(),
        ..Caller::default()
    }
}

#[derive(Deserialize)]
struct McpTables {
    #[serde(default)]
    mcp: BTreeMap<String, McpConfig>,
}

/// Combines the options with the server's table, once for each version of the configuration.
struct ServerResolver {
    name: String,
    options: Options,
    /// The endpoint of `COMMAND`, if it was given.
    endpoint: Option<Endpoint>,
    /// The latest server, with the digest of its configuration.
    cache: Mutex<Option<(String, Arc<McpServer>)>>,
}

impl ServerResolver {
    fn new(options: Options, config_path: &Path) -> Result<Self> {
        let mut endpoint = None;
        if !options.command.is_empty() {
            endpoint = Some(Endpoint::Process(ProcessEndpoint {
                command: options.command.clone(),
                working_directory: PathBuf::new(),
                environment: list_inherited_variables(config_path)?,
            }));
        }
        let name = options.name.clone().unwrap_or_else(|| derive_server_name(&options.command));
        Ok(Self { name, options, endpoint, cache: Mutex::default() })
    }

    fn resolve_server(&self, snapshot: &Snapshot) -> Result<Arc<McpServer>> {
        let digest = &snapshot.policy_set().digest;
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, server)) = cache.as_ref().filter(|(cached, _)| cached == digest) {
            return Ok(server.clone());
        }
        let server = Arc::new(self.build_server(snapshot)?);
        *cache = Some((digest.clone(), server.clone()));
        Ok(server)
    }

    fn build_server(&self, snapshot: &Snapshot) -> Result<McpServer> {
        let document = snapshot.policy_set().config_document();
        let name = &self.name;
        let table = document.deserialize::<McpTables>()?.mcp.remove(name);
        let mut server = match &self.endpoint {
            Some(endpoint) => McpServer {
                name: name.clone(),
                sends_caller: table.is_some(),
                config: table.unwrap_or_default(),
                endpoint: endpoint.clone(),
            },
            None => {
                let table = table.with_context(|| {
                    format!("there is no [mcp.{name}] table; add it, or give a command after `--`")
                })?;
                McpServer::from_table(name, &table, document.directory().unwrap_or(Path::new("")))?
            }
        };
        let config = &mut server.config;
        config.read_only.extend_from_slice(&self.options.read_only);
        config.allow_unread.extend_from_slice(&self.options.allow_unread);
        config.wait_for_approval = self.options.wait_for_approval.or(config.wait_for_approval);
        Ok(server)
    }
}

/// Returns the program's file name and a digest of `command`, whose arguments may be secret.
fn derive_server_name(command: &[String]) -> String {
    let program = command.first().and_then(|program| Path::new(program).file_name());
    let mut name = format!("{}-", program.unwrap_or_default().display());
    for byte in derive_key(("mcp-command", command)).iter().take(NAME_DIGEST_BYTES) {
        name += &format!("{byte:02x}");
    }
    name
}

/// A client sets the server's variables on this process. They are passed on, except for Varco's own
/// and the secrets that the configuration names.
fn list_inherited_variables(config_path: &Path) -> Result<Vec<(OsString, OsString)>> {
    let config = toml::Value::Table(std::fs::read_to_string(config_path)?.parse()?);
    let mut secret_names = BTreeSet::new();
    collect_secret_names(&config, false, &mut secret_names);
    let is_private = |name: &str| name.starts_with("VARCO_") || secret_names.contains(name);
    Ok(std::env::vars_os().filter(|(name, _)| !name.to_str().is_some_and(is_private)).collect())
}

/// Collects the strings under each key that ends in `_env`.
fn collect_secret_names<'a>(
    value: &'a toml::Value,
    is_secret: bool,
    names: &mut BTreeSet<&'a str>,
) {
    match value {
        toml::Value::String(name) if is_secret => _ = names.insert(name),
        toml::Value::Array(items) => {
            for item in items {
                collect_secret_names(item, is_secret, names);
            }
        }
        toml::Value::Table(table) => {
            for (key, field) in table {
                collect_secret_names(field, is_secret || key.ends_with("_env"), names);
            }
        }
        _ => {}
    }
}
