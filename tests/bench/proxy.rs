//! Measures the proxy and `/v1/check` with the audit enabled, using the peers' mock upstream.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::mock_provider::{self, COMPLETIONS_PATH};
use crate::peers::Peers;
use crate::server::{ChildGuard, ServerProcess, insert_placeholder, run_wrk};

const NGINX_URL: &str = "http://127.0.0.1:18080";
const PEER_NAME: &str = "ferrogw";
const STREAM_COUNT: usize = 1000;

fn build_request(text: &str, turn_count: usize, is_streamed: bool) -> Value {
    mock_provider::build_request(&insert_placeholder(text), text, turn_count, is_streamed)
}

/// Formats the peer's value and its ratio to Varco's, or two empty cells.
fn format_peer_cells(peer: Option<f64>, compute_ratio: impl Fn(f64) -> f64) -> String {
    peer.map_or(" | ".into(), |peer| format!("{peer:.0} | {:.1}", compute_ratio(peer)))
}

pub async fn run_benchmark(peers: &Peers) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let mut nginx = Command::new("nginx");
    nginx.args(["-e", "stderr", "-p", ".", "-c"]).arg(peers.directory.join("upstream.nginx.conf"));
    let _nginx = ChildGuard(nginx.current_dir(&directory).spawn().context("cannot run nginx")?);
    let server = ServerProcess::start(&peers.build_config(), NGINX_URL)?;
    let direct_url = [NGINX_URL, COMPLETIONS_PATH].concat();
    let proxy_url = [&server.url, COMPLETIONS_PATH].concat();
    let get_text = |byte_count| {
        peers
            .list_clean_texts(byte_count)
            .pop()
            .with_context(|| format!("no sample has {byte_count} bytes"))
    };
    run_wrk(&proxy_url, &build_request(&get_text(200)?, 0, false), 1)?;
    for violation in peers.list_violations() {
        let body =
            json!({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": violation}]});
        let response = reqwest::Client::new().post(&proxy_url).json(&body).send().await?;
        let outcome = response.headers().get("varco-outcome");
        ensure!(
            outcome.is_some_and(|outcome| outcome == "block"),
            "the proxy did not block this text: {violation}"
        );
    }

    println!("\n| Added latency, one connection | Varco, µs | Ferro, µs | Times less |");
    println!("| --- | --- | --- | --- |");
    let measure_added_us = |direct_url: &str, proxy_url: &str, body: &Value| -> Result<f64> {
        let direct_us = run_wrk(direct_url, body, 1)?.median_us;
        Ok(run_wrk(proxy_url, body, 1)?.median_us - direct_us)
    };
    for byte_count in [200, 2_000, 100_000] {
        let added_us = measure_added_us(
            &direct_url,
            &proxy_url,
            &build_request(&get_text(byte_count)?, 0, false),
        )?;
        let peer =
            peers.find_timing(PEER_NAME, "proxy", byte_count).and_then(|timing| timing.added_us);
        println!(
            "| {byte_count} B | {added_us:.0} | {} |",
            format_peer_cells(peer, |peer| peer / added_us)
        );
    }
    for turn_count in [20, 200] {
        let added_us = measure_added_us(
            &direct_url,
            &proxy_url,
            &build_request(&get_text(200)?, turn_count, false),
        )?;
        println!("| 200 B after {turn_count} turns | {added_us:.0} | | |");
    }
    let upstream_url = mock_provider::start_server(Duration::ZERO, false).await?;
    let streaming_server = ServerProcess::start(&peers.build_config(), &upstream_url)?;
    for turn_count in [0, 200] {
        let body = build_request(&get_text(200)?, turn_count, true);
        let added_us = measure_added_us(
            &[&upstream_url, COMPLETIONS_PATH].concat(),
            &[&streaming_server.url, COMPLETIONS_PATH].concat(),
            &body,
        )?;
        println!("| 200 B after {turn_count} turns, streamed in 40 pieces | {added_us:.0} | | |");
    }

    println!(
        "\n| Requests a second, 16 connections | Varco | Ferro | Times more | Records waiting |"
    );
    println!("| --- | --- | --- | --- | --- |");
    for byte_count in [200, 2_000] {
        let rate = run_wrk(&proxy_url, &build_request(&get_text(byte_count)?, 0, false), 16)?
            .compute_requests_per_second();
        let unwritten_count = server.fetch_metric("varco_unwritten_records").await?;
        let peer = peers
            .find_timing(PEER_NAME, "proxy:busy", byte_count)
            .and_then(|timing| timing.requests_per_s);
        println!(
            "| {byte_count} B | {rate:.0} | {} | {unwritten_count} |",
            format_peer_cells(peer, |peer| rate / peer)
        );
    }

    println!("\n| `/v1/check` | One connection, µs | 16 connections, a second |");
    println!("| --- | --- | --- |");
    for byte_count in [200, 2_000, 100_000] {
        let event = json!({"layer": "input", "text": insert_placeholder(&get_text(byte_count)?)});
        let run_load_test = |connection_count| {
            run_wrk(&format!("{}/v1/check", server.url), &event, connection_count)
        };
        println!(
            "| {byte_count} B | {:.0} | {:.0} |",
            run_load_test(1)?.median_us,
            run_load_test(16)?.compute_requests_per_second()
        );
    }
    measure_concurrent_streams(peers, &get_text(2_000)?).await
}

async fn measure_concurrent_streams(peers: &Peers, text: &str) -> Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let server = ServerProcess::start(
        &peers.build_config(),
        &mock_provider::start_server(Duration::from_millis(200), false).await?,
    )?;
    let client = reqwest::Client::new();
    let mut streams = JoinSet::new();
    for _ in 0..STREAM_COUNT {
        let request = client
            .post([&server.url, COMPLETIONS_PATH].concat())
            .json(&build_request(text, 0, true));
        streams.spawn(async { request.send().await?.text().await });
    }
    tokio::time::sleep(Duration::from_secs(4)).await;
    let open_count = server.fetch_metric("varco_requests_under_way").await?;
    for stream in streams.join_all().await {
        ensure!(stream?.ends_with("[DONE]\n\n"), "a stream ended without `[DONE]`");
    }
    println!(
        "\n{open_count} streams open at once: a peak of {:.0} MB",
        server.read_peak_memory_mb()?
    );
    Ok(())
}
