//! Measures `varco check --jsonl`, with the default audit and with `--dry-run`.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::peers::Peers;
use crate::server::{fill_placeholder, insert_placeholder};
use crate::timing::compute_median;

const CHAT_PRESET: &str = include_str!("../../host/cli/src/presets/chat.toml");
const LINE_COUNT: u32 = 20_000;
const SAMPLE_COUNT: usize = 3;

pub fn run_benchmark(peers: &Peers) -> Result<()> {
    println!("\n| `--jsonl`, µs a line | Bytes | `--dry-run` | Recorded in SQLite | Times |");
    println!("{}|", "| --- ".repeat(5));
    for (label, config) in
        [("The `chat` preset", CHAT_PRESET), ("`patterns`", &peers.build_config())]
    {
        for byte_count in [200, 2_000] {
            let temporary_directory = tempfile::tempdir()?;
            let directory = temporary_directory.path();
            fs::write(directory.join("varco.toml"), format!("{config}\n[audit]\n"))?;
            let texts = peers.list_clean_texts(byte_count);
            let mut lines = String::new();
            for (number, text) in (0..LINE_COUNT).zip(texts.iter().cycle()) {
                let text = fill_placeholder(&insert_placeholder(text), number.into());
                lines += &format!("{}\n", json!({"layer": "input", "text": text}));
            }
            fs::write(directory.join("events.jsonl"), lines)?;
            let dry_run_us = measure_line_us(directory, &["--dry-run"])?;
            let recorded_us = measure_line_us(directory, &[])?;
            let ratio = recorded_us / dry_run_us;
            println!(
                "| {label} | {byte_count} | {dry_run_us:.1} | {recorded_us:.1} | {ratio:.1} |"
            );
        }
    }
    Ok(())
}

/// Returns the median time from process start to exit, divided by `LINE_COUNT`.
fn measure_line_us(directory: &Path, arguments: &[&str]) -> Result<f64> {
    let mut samples = Vec::new();
    for _ in 0..SAMPLE_COUNT {
        let mut command = Command::new(env!("CARGO_BIN_EXE_varco"));
        command.args(["check", "--jsonl"]).args(arguments).current_dir(directory);
        command.stdin(File::open(directory.join("events.jsonl"))?).stdout(Stdio::null());
        let start = Instant::now();
        ensure!(command.status()?.success(), "{command:?} failed");
        samples.push(start.elapsed());
    }
    Ok(compute_median(samples).as_secs_f64() * 1e6 / f64::from(LINE_COUNT))
}
