//! The time of `varco hook` from process start to exit, with the `coding` preset and cached code.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::server::ServerProcess;
use crate::timing::measure_median_us;

const CODING_PRESET: &str = include_str!("../../host/cli/src/presets/coding.toml");

/// Returns each event's label, its fields, and whether the hook objects to it.
fn build_events() -> [(&'static str, Value, bool); 5] {
    let build_call = |command: &str| json!({"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}});
    let build_result = |stdout: String| {
        json!({
            "hook_event_name": "PostToolUse",
            "tool_name": "Bash",
            "tool_input": {"command": "cat settings.py"},
            "tool_response": {"stdout": stdout, "stderr": "", "interrupted": false},
        })
    };
    let source = "def get_total(items):\n    return sum(item.price for item in items)\n".repeat(30);
    let prompt = json!({"hook_event_name": "UserPromptSubmit", "prompt": "Fix the failing test."});
    [
        ("Prompt", prompt, false),
        ("Allowed call", build_call("cargo test --workspace | tail"), false),
        ("Denied call", build_call("git push origin +main"), true),
        ("Clean result, 2 KB", build_result(source.clone()), false),
        ("Result with a secret, 2 KB", build_result(source + "PASSWORD = 'Fake9pw4Test'\n"), true),
    ]
}

fn run_hook(directory: &Path, arguments: &[&str], stdin: &str, expects_output: bool) -> Result<()> {
    let mut command = Command::new(directory.join("varco"));
    command.args(["hook", "claude"]).args(arguments).current_dir(directory);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn()?;
    child.stdin.take().context("stdin is not piped")?.write_all(stdin.as_bytes())?;
    let output = child.wait_with_output()?;
    let has_output = !output.stdout.is_empty();
    let has_failed = !output.status.success() || !output.stderr.is_empty();
    ensure!(!has_failed && has_output == expects_output, "unexpected answer: {output:?}");
    Ok(())
}

pub async fn run_benchmark() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let directory = directory.path();
    // An installed executable is a copy. The linker's own output takes longer to map.
    std::fs::copy(env!("CARGO_BIN_EXE_varco"), directory.join("varco"))?;
    std::fs::write(directory.join("varco.toml"), CODING_PRESET)?;
    // No hook calls the model, so nothing needs to listen at its URL.
    let server = ServerProcess::start(CODING_PRESET, "http://127.0.0.1:1")?;
    println!("\n| Hook, median ms | Local | Remote |\n| --- | --- | --- |");
    for (label, mut event, expects_output) in build_events() {
        let fields = event.as_object_mut().context("the event is not an object")?;
        fields.insert("session_id".into(), "benchmark".into());
        fields.insert("cwd".into(), json!(directory));
        fields.insert("transcript_path".into(), json!(directory.join("transcript.jsonl")));
        let stdin = event.to_string();
        print!("| {label} |");
        for arguments in [&[][..], &["--server", &server.url]] {
            // The first run fills the code cache and creates the store.
            let mut result = run_hook(directory, arguments, &stdin, expects_output);
            let median_us = measure_median_us(&[&stdin], async |stdin| {
                if result.is_ok() {
                    result = run_hook(directory, arguments, stdin, expects_output);
                }
            })
            .await;
            result?;
            print!(" {:.1} |", median_us / 1000.0);
        }
        println!();
    }
    Ok(())
}
