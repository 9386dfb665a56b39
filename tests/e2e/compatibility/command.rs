//! Runs the `varco` binary.

use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

/// Builds `varco ARGUMENTS --json`, to run in `directory` with an empty environment.
pub fn build_command(directory: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_varco"));
    command.args(arguments).arg("--json").current_dir(directory);
    command.env_clear().env("VARCO_CACHE_DIR", directory.join("cache"));
    command
}

/// Asserts that the command succeeded, and parses each line of its standard output.
#[track_caller]
pub fn parse_output(output: Output) -> Vec<Value> {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "`varco` failed with {}: {stderr}", output.status);
    parse_json_lines(&String::from_utf8(output.stdout).unwrap())
}

pub fn parse_json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
