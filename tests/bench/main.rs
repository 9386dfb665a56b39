//! Measures Varco and its peers in the same run. `docs/performance.md` describes the method.
//!
//! Arguments: the peers' directory, and optionally the directory into which its `setup.sh`
//! installed them. The environment variable `ONLY` selects one suite: `library`, `policies`,
//! `loading`, `jsonl`, `proxy`, `interfaces`, `hooks`, `mcp`, `scale` or `baseline`. The last runs
//! if `BASELINE` is the path of another `varco` command, and `SOURCE` that of a source file.

mod baseline;
mod checks;
mod hooks;
mod interfaces;
mod jsonl;
mod loading;
mod mcp;
mod mock_provider;
mod peers;
mod policies;
mod proxy;
mod scale;
mod server;
mod streams;
mod timing;

use anyhow::{Context, Result};

#[tokio::main]
async fn main() -> Result<()> {
    if std::env::args().any(|argument| argument == interfaces::CHILD_PROCESS_FLAG) {
        return interfaces::run_child_process().await;
    }
    if std::env::args().any(|argument| argument == mcp::STDIO_SERVER_FLAG) {
        return mcp::run_stdio_server();
    }
    if std::env::args().any(|argument| argument == mcp::HTTP_SERVER_FLAG) {
        return mcp::run_http_server().await;
    }
    let mut directories = std::env::args().skip(1).filter(|argument| !argument.starts_with("--"));
    let peers_directory =
        directories.next().context("usage: make bench PEERS=directory [INSTALLED=directory]")?;
    let install_directory = directories.next();
    let mut peers = peers::Peers::from_directory(peers_directory.as_ref())?;
    // This caches optimized code, so that no suite times a policy's baseline code.
    for (_, bytes) in varco::internal::STOCK_POLICIES {
        varco::Engine::shared()?.describe(*bytes)?;
    }
    let is_selected = |suite| std::env::var("ONLY").ok().is_none_or(|only| only == suite);
    let install_directory = install_directory.as_deref();
    if is_selected("library") {
        peers.measure_peers(install_directory, &["nemo", "openai_agents", "hyperscan"])?;
        checks::run_benchmark(&peers).await?;
    }
    if is_selected("policies") {
        peers.measure_peers(install_directory, &["presidio"])?;
        policies::run_benchmark(&peers).await?;
        streams::run_benchmark(&peers).await?;
    }
    if is_selected("loading") {
        peers.measure_peers(install_directory, &["nemo"])?;
        loading::run_benchmark(&peers).await?;
    }
    if is_selected("jsonl") {
        jsonl::run_benchmark(&peers)?;
    }
    if is_selected("proxy") {
        peers.measure_peers(install_directory, &["ferro"])?;
        proxy::run_benchmark(&peers).await?;
    }
    if is_selected("interfaces") {
        interfaces::run_benchmark()?;
    }
    if is_selected("hooks") {
        hooks::run_benchmark().await?;
    }
    if is_selected("mcp") {
        mcp::run_benchmark().await?;
    }
    if is_selected("scale") {
        scale::run_benchmark(&peers).await?;
    }
    if is_selected("baseline")
        && let Some(baseline_path) = std::env::var_os("BASELINE")
    {
        let source_path = std::env::var_os("SOURCE").context("BASELINE requires SOURCE")?;
        baseline::run_benchmark(&peers, baseline_path.as_ref(), source_path.as_ref()).await?;
    }
    Ok(())
}
