//! Runs `varco serve` in a temporary directory, and load-tests it with wrk.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

/// `vary.lua` replaces this with a unique word in each request.
const PLACEHOLDER: &str = "~~~~~~~~";

/// Kills the child process when dropped.
pub struct ChildGuard(pub Child);

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct ServerProcess {
    pub url: String,
    process: ChildGuard,
    _directory: TempDir,
}

impl ServerProcess {
    /// Starts a server with the default store and audit, and one model at `upstream_url`.
    pub fn start(policies: &str, upstream_url: &str) -> Result<Self> {
        Self::start_executable(env!("CARGO_BIN_EXE_varco").as_ref(), policies, upstream_url)
    }

    /// Like [`Self::start`], for another build of the command.
    pub fn start_executable(executable: &Path, policies: &str, upstream_url: &str) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let server_config = format!(
            "[[model]]\nname = 'gpt-4o-mini'\nprovider = 'openai'\nbase_url = '{upstream_url}/v1'\n\
             [server]\nlisten = '127.0.0.1:0'\n"
        );
        std::fs::write(directory.path().join("varco.toml"), [policies, &server_config].concat())?;
        let mut command = Command::new(executable);
        command.args(["serve", "--json"]).current_dir(&directory).stdout(Stdio::piped());
        let mut process = ChildGuard(command.spawn()?);
        let first_line =
            BufReader::new(process.0.stdout.take().context("stdout is not piped")?).lines().next();
        let first_line: Value = first_line.context("the server did not start")??.parse()?;
        let url = first_line
            .get("listening")
            .and_then(Value::as_str)
            .context("the server printed no `listening` URL")?
            .into();
        Ok(Self { url, process, _directory: directory })
    }

    /// Returns the peak resident set size in megabytes.
    pub fn read_peak_memory_mb(&self) -> Result<f64> {
        read_memory_mb(self.process.0.id(), "VmHWM:")
    }

    /// Returns the resident set size in megabytes.
    pub fn read_resident_memory_mb(&self) -> Result<f64> {
        read_memory_mb(self.process.0.id(), "VmRSS:")
    }

    /// Sets the peak resident set size to the current one.
    pub fn reset_peak_memory(&self) -> Result<()> {
        Ok(std::fs::write(format!("/proc/{}/clear_refs", self.process.0.id()), "5")?)
    }

    /// Waits until the server has no unwritten audit records.
    pub async fn wait_for_audit_flush(&self) -> Result<()> {
        while self.fetch_metric("varco_unwritten_records").await? > 0.0 {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        Ok(())
    }

    pub async fn fetch_metric(&self, name: &str) -> Result<f64> {
        let metrics = reqwest::get(format!("{}/metrics", self.url)).await?.text().await?;
        parse_named_value(&metrics, name)
    }
}

/// Returns the field `name` of `/proc/PID/status`, in megabytes.
pub fn read_memory_mb(process_id: u32, name: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process_id}/status"))?;
    Ok(parse_named_value(&status, name)? * 1024.0 / 1e6)
}

fn parse_named_value(lines: &str, name: &str) -> Result<f64> {
    let number = lines.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    Ok(number.with_context(|| format!("no line starts with `{name}`"))?.parse()?)
}

/// Replaces the start of `text` with `PLACEHOLDER`, preserving its length.
pub fn insert_placeholder(text: &str) -> String {
    let suffix = text.get(text.ceil_char_boundary(PLACEHOLDER.len() + 1)..).unwrap_or_default();
    format!("{PLACEHOLDER} {suffix}")
}

/// Replaces `PLACEHOLDER` in `text` with a word that encodes `number`.
pub fn fill_placeholder(text: &str, number: u64) -> String {
    let word =
        (0..PLACEHOLDER.len()).map(|index| char::from(b'a' + (number >> (4 * index) & 15) as u8));
    text.replacen(PLACEHOLDER, &word.collect::<String>(), 1)
}

#[derive(Deserialize)]
pub struct LoadTestResult {
    pub median_us: f64,
    requests: f64,
    duration_us: f64,
    errors: u64,
}

impl LoadTestResult {
    pub fn compute_requests_per_second(&self) -> f64 {
        self.requests / self.duration_us * 1e6
    }
}

/// Posts `body` to `url` for three seconds, the same duration as for the peers.
pub fn run_wrk(url: &str, body: &Value, connection_count: usize) -> Result<LoadTestResult> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, body.to_string())?;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/bench/vary.lua");
    let mut wrk = Command::new("wrk");
    wrk.args(["-t1", &format!("-c{connection_count}"), "-d3s", "--timeout", "30s", "-s", script]);
    let output = wrk.args([url, "--"]).arg(file.path()).output().context("cannot run wrk")?;
    let output = String::from_utf8(output.stdout)?;
    let result: LoadTestResult = serde_json::from_str(output.lines().last().unwrap_or_default())?;
    ensure!(result.errors == 0 && result.requests > 0.0, "requests failed: {output}");
    Ok(result)
}
