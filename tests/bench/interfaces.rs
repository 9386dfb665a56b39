//! Measures each stock policy, and a set of eight, through every interface, on one core and on two.
//! The input is a licence text, which no policy was tuned for.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use varco::{Caller, Guard, Layer, Source};

use crate::checks::create_agent;
use crate::mock_provider::{self, COMPLETIONS_PATH};
use crate::policies::{POLICIES, create_builder, create_event, format_policy_table};
use crate::server::{ServerProcess, fill_placeholder, insert_placeholder};

pub const CHILD_PROCESS_FLAG: &str = "--interfaces";
const SAMPLE_TEXT: &str = include_str!("../../LICENSE-APACHE");
const TEXT_SIZES: [usize; 2] = [200, 20_000];
const CONCURRENCY: u64 = 8;
const COLUMNS: &str = "Library | Agent turn | `--jsonl` | `/v1/check` | Proxy | Streamed | \
    200 turns | 200 turns, streamed";
const COMBINED_POLICIES: [&str; 8] =
    ["size", "sanitize", "pii", "secrets", "injection", "patterns", "links", "tool-rules"];

#[derive(Serialize, Deserialize)]
struct Row {
    label: String,
    byte_count: usize,
    /// Microseconds per operation, for each of `COLUMNS`.
    times_us: Vec<f64>,
}

pub fn run_benchmark() -> Result<()> {
    let one_core_rows = measure_on_cores("0")?;
    let two_core_rows = measure_on_cores("0,1")?;
    println!("\n| µs each on two cores (times one core's rate) | Bytes | {COLUMNS} |");
    println!("{}|", "| --- ".repeat(10));
    for (row, one_core_row) in two_core_rows.iter().zip(&one_core_rows) {
        let mut cells = Vec::new();
        for (time_us, one_core_us) in row.times_us.iter().zip(&one_core_row.times_us) {
            let decimals = usize::from(*time_us < 10.0);
            cells.push(format!("{time_us:.decimals$} ({:.1})", one_core_us / time_us));
        }
        println!("| {} | {} | {} |", row.label, row.byte_count, cells.join(" | "));
    }
    Ok(())
}

/// Runs this executable again, pinned to the CPUs in `core_list`.
fn measure_on_cores(core_list: &str) -> Result<Vec<Row>> {
    let mut command = Command::new("taskset");
    command.args(["-c", core_list]).arg(std::env::current_exe()?).arg(CHILD_PROCESS_FLAG);
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the measurement on cores {core_list} failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Measures every configuration, and writes the rows to standard output as JSON.
pub async fn run_child_process() -> Result<()> {
    let mut combined_config = String::new();
    for combined_name in COMBINED_POLICIES {
        if let Some((name, settings, _)) = POLICIES.iter().find(|(name, ..)| *name == combined_name)
        {
            combined_config += &format_policy_table(name, settings);
        }
    }
    let mut configs = vec![("All eight".to_owned(), combined_config, Duration::from_secs(2))];
    for (name, settings, _) in POLICIES {
        let config = format_policy_table(name, settings);
        configs.push((format!("`{name}`"), config, Duration::from_millis(250)));
    }
    let mut rows = Vec::new();
    for (label, config, duration) in configs {
        for byte_count in TEXT_SIZES {
            let times_us = measure_interfaces(&config, byte_count, duration).await?;
            rows.push(Row { label: label.clone(), byte_count, times_us });
        }
    }
    Ok(serde_json::to_writer(std::io::stdout(), &rows)?)
}

/// Returns distinct excerpts of `SAMPLE_TEXT`, each with a placeholder for a unique word.
fn generate_texts(byte_count: usize) -> Vec<String> {
    let text = SAMPLE_TEXT.split_whitespace().collect::<Vec<_>>().join(" ").repeat(4);
    let excerpts = (0..16).filter_map(|index| text.get(index * 601..)?.get(..byte_count));
    excerpts.map(insert_placeholder).collect()
}

/// Returns the wall time per `operation(input, user)` in microseconds, with `CONCURRENCY` workers.
async fn measure_concurrent_us<Operation>(
    inputs: Vec<String>,
    duration: Duration,
    operation: impl Fn(String, String) -> Operation + Send + Sync + 'static,
) -> Result<f64>
where
    Operation: Future<Output = Result<()>> + Send,
{
    // Unique across calls, or one column would hit the verdict cache of the previous column.
    static NEXT_INPUT_ID: AtomicU64 = AtomicU64::new(0);
    operation(inputs.first().cloned().unwrap_or_default(), "first".into()).await?;
    let inputs = Arc::new(inputs);
    let operation = Arc::new(operation);
    let start = Instant::now();
    let mut workers = JoinSet::new();
    for worker_index in 0..CONCURRENCY {
        let inputs = inputs.clone();
        let operation = operation.clone();
        workers.spawn(async move {
            let mut operation_count = 0_u64;
            for input in inputs.iter().cycle().take_while(|_| start.elapsed() < duration) {
                let input = fill_placeholder(input, NEXT_INPUT_ID.fetch_add(1, Relaxed));
                operation(input, format!("u-{worker_index}")).await?;
                operation_count += 1;
                tokio::task::coop::consume_budget().await;
            }
            anyhow::Ok(operation_count)
        });
    }
    let operation_count: u64 = workers.join_all().await.into_iter().sum::<Result<_>>()?;
    Ok(start.elapsed().as_secs_f64() * 1e6 / operation_count as f64)
}

/// Returns the microseconds per operation for each of `COLUMNS`.
async fn measure_interfaces(
    config: &str,
    byte_count: usize,
    duration: Duration,
) -> Result<Vec<f64>> {
    let guard = create_builder().load(Source::memory(config)).await?;
    let texts = generate_texts(byte_count);
    let policy_set = guard.policy_set();
    let layer = match policy_set.policies().count() {
        1 => policy_set.policies().find_map(|policy| policy.layers.first().copied()),
        _ => Some(Layer::Input),
    };
    let mut times_us = vec![
        measure_library_us(guard.clone(), layer, texts.clone(), duration).await?,
        measure_agent_us(guard, texts.clone(), duration).await?,
    ];

    let upstream_url =
        mock_provider::start_server(Duration::ZERO, layer == Some(Layer::ToolCall)).await?;
    let config = format!(
        "{config}[[model]]\nname = 'judge'\nprovider = 'openai'\n\
         base_url = '{upstream_url}/judge/v1'\npolicies_only = true\n"
    );
    let events: Vec<_> =
        texts.iter().map(|text| build_event_json(layer, text).to_string()).collect();
    times_us.push(tokio::task::block_in_place(|| measure_jsonl_us(&config, &events, duration))?);

    let history_text = generate_texts(200).swap_remove(3);
    let history_text = history_text.trim_start_matches('~');
    let mut workloads = vec![("/v1/check", events)];
    for (turn_count, is_streamed) in [(0, false), (0, true), (200, false), (200, true)] {
        let bodies = texts.iter().map(|text| {
            mock_provider::build_request(text, history_text, turn_count, is_streamed).to_string()
        });
        workloads.push((COMPLETIONS_PATH, bodies.collect()));
    }
    let server = ServerProcess::start(&config, &upstream_url)?;
    for (path, bodies) in workloads {
        times_us.push(measure_http_us([&server.url, path].concat(), bodies, duration).await?);
        server.wait_for_audit_flush().await?;
    }
    Ok(times_us)
}

async fn measure_library_us(
    guard: Guard,
    layer: Option<Layer>,
    texts: Vec<String>,
    duration: Duration,
) -> Result<f64> {
    let check_text = move |text: String, user| {
        let mut interaction = guard.begin(Caller::user(user));
        async move {
            let errors = interaction.check(create_event(layer, &text)).await.report.errors;
            ensure!(errors.is_empty(), "the check failed: {errors:?}");
            Ok(())
        }
    };
    measure_concurrent_us(texts, duration, check_text).await
}

async fn measure_agent_us(guard: Guard, texts: Vec<String>, duration: Duration) -> Result<f64> {
    let agent = Arc::new(create_agent("Your order has shipped.".into()));
    let run_turn = move |text, user| {
        let agent = agent.clone();
        let interaction = guard.begin(Caller::user(user));
        async move {
            let run = agent.run(interaction, text).await;
            ensure!(
                run.steps.len() == 5 && run.steps.iter().all(|step| step.report.errors.is_empty()),
                "expected 5 steps with no errors; the run ended as {:?}",
                run.ending
            );
            Ok(())
        }
    };
    measure_concurrent_us(texts, duration, run_turn).await
}

async fn measure_http_us(url: String, bodies: Vec<String>, duration: Duration) -> Result<f64> {
    let client = reqwest::Client::new();
    let post_body = move |body, user| {
        let request = client.post(&url).header("varco-user", user).body(body).send();
        async move {
            let response = request.await?.error_for_status()?.text().await?;
            ensure!(
                !response.contains("\"errors\"") && !response.contains("content_filter"),
                "the request failed or was blocked: {response}"
            );
            Ok(())
        }
    };
    measure_concurrent_us(bodies, duration, post_body).await
}

fn build_event_json(layer: Option<Layer>, text: &str) -> Value {
    match layer {
        Some(Layer::Perimeter) => json!({"layer": layer, "bytes": text.len(), "user": "u"}),
        Some(Layer::ToolCall) => {
            let arguments = json!({"amount": 5, "note": text});
            json!({"layer": layer, "tool": "refund", "arguments": arguments, "user": "u"})
        }
        _ => json!({"layer": layer, "text": text, "user": "u"}),
    }
}

/// Returns the microseconds per line of `varco check --jsonl` with a SQLite audit, excluding the
/// startup time, which is measured with one line.
fn measure_jsonl_us(config: &str, events: &[String], duration: Duration) -> Result<f64> {
    let directory = tempfile::tempdir()?;
    std::fs::write(directory.path().join("varco.toml"), config)?;
    let time_command = |line_count: u64| {
        let mut lines = String::new();
        for (index, event) in (0..line_count).zip(events.iter().cycle()) {
            lines += &fill_placeholder(event, index);
            lines.push('\n');
        }
        let mut input = tempfile::NamedTempFile::new()?;
        input.write_all(lines.as_bytes())?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_varco"));
        command.args(["check", "--jsonl"]).current_dir(&directory);
        command.stdin(input.reopen()?).stdout(Stdio::null());
        let start = Instant::now();
        ensure!(command.status()?.success(), "{command:?} failed");
        Ok(start.elapsed())
    };
    // The first run fills the code cache.
    time_command(1)?;
    let startup_time = time_command(1)?;
    let mut line_count = 50;
    loop {
        let elapsed = time_command(line_count)?.saturating_sub(startup_time);
        if elapsed >= duration / 2 {
            return Ok(elapsed.as_secs_f64() * 1e6 / line_count as f64);
        }
        line_count *= 4;
    }
}
