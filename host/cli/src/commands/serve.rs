//! `varco serve`

use std::io::IsTerminal;
use std::process::{Command, ExitCode, Stdio};

use anyhow::Result;
use clap::Args;
use serde_json::json;
use varco::{Guard, Purpose};
use varco_registry::{BundleFollower, Reference};
use varco_server::{Server, ServerExtension};

use crate::global_options::GlobalOptions;
use crate::{allocator, loading, output, shutdown};

#[derive(Args)]
pub struct Options {
    /// Write the OpenAPI document and exit
    #[arg(long)]
    openapi: bool,
    /// Add the policies of the signed bundle at oci://HOST/NAME:TAG, and follow that tag
    #[arg(long, value_name = "REFERENCE")]
    bundle: Option<Reference>,
}

pub async fn run(global: &GlobalOptions, options: Options) -> Result<ExitCode> {
    if options.openapi {
        output::print_json_line(&varco_server::generate_openapi_document())?;
        return Ok(ExitCode::SUCCESS);
    }
    let builder = loading::create_builder(Purpose::Service).extension(ServerExtension::default());
    let source = global.get_config_source()?;
    let guard = match options.bundle {
        Some(reference) => {
            let load = BundleFollower::load_guard(&builder, source, reference);
            let (guard, follower) = output::with_spinner("loading policies", load).await?;
            tokio::spawn(follower.follow_tag(guard.clone()));
            guard
        }
        None => loading::load_with_builder(builder, source).await?,
    };
    run_server(global, guard, None).await
}

/// Serves until a shutdown signal. With `operator_key`, also opens the console in a browser.
pub async fn run_server(
    global: &GlobalOptions,
    guard: Guard,
    operator_key: Option<&str>,
) -> Result<ExitCode> {
    // Each stream uses two file descriptors, and the default limit is usually 1,024.
    rlimit::increase_nofile_limit(u64::MAX)?;
    allocator::spawn_purge_thread()?;
    let server = Server::bind(guard.clone()).await?;
    let shutdown_signal = shutdown::listen_for_shutdown()?;
    let url = server.local_url()?;
    let console_url = match operator_key {
        Some(key) => format!("{url}/console/sign-in#key={key}"),
        None => format!("{url}/console"),
    };
    if global.json {
        output::print_json_line(&json!({"listening": url, "console": console_url}))?;
    } else {
        eprintln!("Listening on {url}\nThe console is at {console_url}");
    }
    if operator_key.is_some() && std::io::stderr().is_terminal() {
        open_browser(&console_url);
    }
    tokio::spawn(server.run(shutdown_signal)).await?;
    shutdown::close_guard(&guard).await?;
    Ok(ExitCode::SUCCESS)
}

/// Ignores errors, because the caller has already printed `url`.
fn open_browser(url: &str) {
    let program = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    _ = Command::new(program).arg(url).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}
