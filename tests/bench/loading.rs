//! Measures startup, reload, and checks through the `varco` command.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use varco::{Engine, EngineOptions, Guard, Source};

use crate::peers::Peers;
use crate::server::{ChildGuard, read_memory_mb};
use crate::timing::compute_median;

const SAMPLE_COUNT: u8 = 9;

pub async fn run_benchmark(peers: &Peers) -> Result<()> {
    println!("\n| Work | ms |\n| --- | --- |");
    let temporary_directory = tempfile::tempdir()?;
    let directory = temporary_directory.path();
    let (byte_count, reload_time) = measure_reload(directory).await?;
    print_row(
        &format!("A changed {} KB policy file, until it serves", byte_count / 1000),
        reload_time,
    );

    measure_settings_changes(directory).await?;
    measure_presets()?;

    fs::write(directory.join("varco.toml"), peers.build_config())?;
    print_row("`varco check`, nothing cached", time_check(directory, &["hello"])?);
    let samples = (0..SAMPLE_COUNT).map(|_| time_check(directory, &["hello"]));
    print_row("`varco check`, code cached", compute_median(samples.collect::<Result<_>>()?));
    let nemo_timing = peers.find_timing("nemoguardrails", "check:cold_start", 200);
    if let Some(timing) = nemo_timing {
        print_row("NeMo, start to first verdict", Duration::from_secs_f64(timing.median_us / 1e6));
    }

    let comparison = match nemo_timing.and_then(|timing| timing.rss_mb) {
        Some(nemo_mb) => format!(", and NeMo {nemo_mb:.0} MB"),
        None => String::new(),
    };
    let varco_mb = measure_startup_memory_mb(directory)?;
    println!("\nAt its first verdict Varco has {varco_mb:.0} MB resident{comparison}");
    Ok(())
}

/// Measures the largest stock policy, and the Python starter if componentize-py is installed.
async fn measure_settings_changes(directory: &Path) -> Result<()> {
    let time = measure_settings_change(directory, "tool-rules", "allow").await?;
    print_row("A changed setting of `tool-rules`, until it serves", time);
    if Command::new("componentize-py").arg("--version").output().is_ok() {
        run_varco(directory, &["policy", "new", "shops", "--lang", "python"])?;
        run_varco(directory, &["policy", "build", "shops"])?;
        let time = measure_settings_change(directory, "shops/shops.wasm", "rivals").await?;
        print_row("A changed setting of a Python policy, until it serves", time);
    }
    Ok(())
}

/// Returns the median reload time. `setting` is a list of strings.
async fn measure_settings_change(
    directory: &Path,
    policy: &str,
    setting: &str,
) -> Result<Duration> {
    let config_path = directory.join("varco.toml");
    let write_config = |version: u8| {
        let config = format!("[[policy]]\nuse = '{policy}'\nsettings.{setting} = ['v{version}']");
        fs::write(&config_path, config)
    };
    write_config(0)?;
    let engine =
        Engine::new(EngineOptions { cache_dir: Some(directory.into()), ..Default::default() })?;
    let guard = Guard::builder().engine(&engine).load(Source::file(&config_path)).await?;
    let mut status = guard.status();
    let mut samples = Vec::new();
    for version in 1..=SAMPLE_COUNT {
        let start = Instant::now();
        write_config(version)?;
        status.changed().await?;
        samples.push(start.elapsed());
        ensure!(status.borrow().error.is_none(), "the reload of {policy} failed");
    }
    Ok(compute_median(samples))
}

fn measure_presets() -> Result<()> {
    let check_call = ["check", "--layer", "tool.call", "--tool", "Bash", r#"{"command":"ls"}"#];
    for (preset, arguments) in
        [("chat", &["check", "--layer", "input", "hello"][..]), ("coding", &check_call)]
    {
        let temporary_directory = tempfile::tempdir()?;
        let directory = temporary_directory.path();
        run_varco(directory, &["init", "--preset", preset])?;
        let label = format!("`varco check` with the `{preset}` preset");
        print_row(&format!("{label}, nothing cached"), run_varco(directory, arguments)?);
        let measure_median = || -> Result<Duration> {
            let samples = (0..SAMPLE_COUNT).map(|_| run_varco(directory, arguments));
            Ok(compute_median(samples.collect::<Result<_>>()?))
        };
        print_row(&format!("{label}, code cached"), measure_median()?);
        // With an `[audit]` table, a single check creates the database.
        writeln!(File::options().append(true).open(directory.join("varco.toml"))?, "[audit]")?;
        print_row(&format!("{label}, code cached, recorded in SQLite"), measure_median()?);
    }
    Ok(())
}

/// Runs `varco` in `directory`, which is also its cache directory, and returns the elapsed time.
fn run_varco(directory: &Path, arguments: &[&str]) -> Result<Duration> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_varco"));
    command.args(arguments).current_dir(directory).env("VARCO_CACHE_DIR", directory);
    let start = Instant::now();
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(start.elapsed())
}

fn print_row(label: &str, time: Duration) {
    println!("| {label} | {:.1} |", time.as_secs_f64() * 1e3);
}

fn create_check_command(directory: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_varco"));
    command.args(["check", "--layer", "input"]).args(arguments);
    command.current_dir(directory).env("VARCO_CACHE_DIR", directory);
    command
}

fn time_check(directory: &Path, arguments: &[&str]) -> Result<Duration> {
    let mut command = create_check_command(directory, arguments);
    command.stdin(Stdio::null()).stdout(Stdio::null());
    let start = Instant::now();
    ensure!(command.status()?.success(), "{command:?} failed");
    Ok(start.elapsed())
}

/// Returns the resident set size of `varco check --jsonl` after its first decision.
fn measure_startup_memory_mb(directory: &Path) -> Result<f64> {
    let mut command = create_check_command(directory, &["--jsonl"]);
    let mut child = ChildGuard(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
    writeln!(
        child.0.stdin.as_mut().context("stdin is not piped")?,
        "{}",
        json!({"text": "hello"})
    )?;
    child.0.stdout.as_mut().context("stdout is not piped")?.read_exact(&mut [0])?;
    read_memory_mb(child.0.id(), "VmRSS:")
}

/// Returns the size of the policy in bytes, and the median reload time. Each version of the file
/// has a different custom section, so that it misses the code cache.
async fn measure_reload(directory: &Path) -> Result<(usize, Duration)> {
    let policy = varco_test_guests::POLICIES.iter().find(|(name, _)| *name == "calm");
    let (_, wasm) = policy.context("the example policy `calm` is missing")?;
    let config_path = directory.join("varco.toml");
    let wasm_path = directory.join("calm.wasm");
    fs::write(&config_path, "[[policy]]\nuse = 'calm.wasm'\nsettings.max_marks = 1")?;
    fs::write(&wasm_path, wasm)?;
    let engine =
        Engine::new(EngineOptions { cache_dir: Some(directory.into()), ..Default::default() })?;
    let guard = Guard::builder().engine(&engine).load(Source::file(config_path)).await?;
    let mut status = guard.status();
    let mut samples = Vec::new();
    for version in 0..SAMPLE_COUNT {
        let start = Instant::now();
        let initial_compilations = engine.compilation_count();
        let custom_section = [0, 3, 1, b'v', version];
        fs::write(&wasm_path, [wasm, &custom_section[..]].concat())?;
        status.changed().await?;
        samples.push(start.elapsed());
        ensure!(
            status.borrow().error.is_none()
                && engine.compilation_count() == initial_compilations + 2
        );
    }
    Ok((wasm.len(), compute_median(samples)))
}
