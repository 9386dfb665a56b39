//! Compares the default configuration of `varco init` with that of another build, such as a release.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::checks::resize_text;
use crate::mock_provider::{self, COMPLETIONS_PATH};
use crate::peers::Peers;
use crate::server::{ServerProcess, insert_placeholder, run_wrk};
use crate::timing::compute_median;

const SOURCE_BYTES: usize = 100_000;
const TURN_COUNT: usize = 200;
const ROUND_COUNT: usize = 3;

/// `source_path` is a file of source code, of which the first `SOURCE_BYTES` are checked.
pub async fn run_benchmark(peers: &Peers, baseline_path: &Path, source_path: &Path) -> Result<()> {
    let upstream_url = mock_provider::start_server(Duration::ZERO, false).await?;
    let baseline = start_default_server(baseline_path, &upstream_url)?;
    let current = start_default_server(env!("CARGO_BIN_EXE_varco").as_ref(), &upstream_url)?;
    let source = std::fs::read_to_string(source_path)?;
    ensure!(source.len() >= SOURCE_BYTES, "SOURCE has fewer than {SOURCE_BYTES} bytes");
    let source = insert_placeholder(&resize_text(&source, SOURCE_BYTES, ""));
    let check = json!({"layer": "tool.result", "tool": "read", "arguments": {}, "result": source});
    let text = peers.list_clean_texts(200).pop().context("no sample has 200 bytes")?;
    let history =
        mock_provider::build_request(&insert_placeholder(&text), &text, TURN_COUNT, false);

    println!("\n| `varco init` | Baseline, ms | This build, ms | Times faster |");
    println!("{}|", "| --- ".repeat(4));
    for (label, path, body) in [
        ("100 KB of source code", "/v1/check", check),
        ("A message after 200 turns", COMPLETIONS_PATH, history),
    ] {
        let mut samples = [Vec::new(), Vec::new()];
        for _ in 0..ROUND_COUNT {
            for (server, durations) in [&baseline, &current].into_iter().zip(&mut samples) {
                let result = run_wrk(&[&server.url, path].concat(), &body, 1)?;
                durations.push(Duration::from_secs_f64(result.median_us / 1e6));
                server.wait_for_audit_flush().await?;
            }
        }
        let [baseline_ms, current_ms] =
            samples.map(|durations| compute_median(durations).as_secs_f64() * 1e3);
        let ratio = baseline_ms / current_ms;
        println!("| {label} | {baseline_ms:.1} | {current_ms:.1} | {ratio:.1} |");
    }
    Ok(())
}

fn start_default_server(executable: &Path, upstream_url: &str) -> Result<ServerProcess> {
    let directory = tempfile::tempdir()?;
    let mut command = Command::new(executable);
    command.arg("init").current_dir(&directory).stderr(Stdio::null());
    ensure!(command.output()?.status.success(), "{command:?} failed");
    let config = std::fs::read_to_string(directory.path().join("varco.toml"))?;
    ServerProcess::start_executable(executable, &config, upstream_url)
}
