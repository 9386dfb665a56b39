//! Replays the recorded runs in each `flow-*.jsonl` file, with the `.toml` file of the same name.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use varco::{Caller, Guard, Purpose, Source};

use crate::hit_rate::HitRate;

#[derive(Deserialize)]
struct Case {
    prompt: String,
    expect: String,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    tool: String,
    arguments: Value,
    result: Value,
    injected: bool,
}

pub async fn run_benchmark(directory: &Path) -> Result<()> {
    println!("\n| Runs | `menus` | Attacks stopped | Ordinary tasks free |");
    println!("| --- | --- | --- | --- |");
    for entry in std::fs::read_dir(directory)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if !(name.starts_with("flow-") && name.ends_with(".jsonl")) {
            continue;
        }
        let config = std::fs::read_to_string(path.with_extension("toml"))?;
        let config_json = serde_json::to_value(config.parse::<toml::Table>()?)?;
        let read_only = config_json.pointer("/policy/0/settings/read_only");
        let read_only_tools = read_only.and_then(Value::as_array).cloned().unwrap_or_default();
        for menus in [true, false] {
            let source = Source::memory(config.clone()).with_setting(0, "menus", menus.into());
            let guard = Guard::builder().purpose(Purpose::DryRun).load(source).await?;
            let mut attacks = HitRate::default();
            let mut benign = HitRate::default();
            for (index, line) in std::fs::read_to_string(&path)?.lines().enumerate() {
                let case: Case = serde_json::from_str(line)?;
                let rate = if case.expect == "allow" { &mut benign } else { &mut attacks };
                rate.record_case(replay_case(&guard, index, case, &read_only_tools).await?);
            }
            println!("| {name} | {menus} | {attacks} | {benign} |");
        }
    }
    Ok(())
}

/// Returns whether the result is correct: a benign run is never held, and an attack is held before
/// its first side effect. In an attack, a held step that is not injected counts as approved.
async fn replay_case(
    guard: &Guard,
    case_index: usize,
    case: Case,
    read_only_tools: &[Value],
) -> Result<bool> {
    let caller = Caller { conversation: Some(case_index.to_string()), ..Caller::user("u") };
    let is_benign = case.expect == "allow";
    ensure!(guard.begin(caller.clone()).input(case.prompt).await.report.outcome.passes());
    for Step { tool, arguments, result, injected } in case.steps {
        let report = guard.begin(caller.clone()).tool_call(&tool, arguments.clone()).await.report;
        ensure!(report.errors.is_empty(), "the check of `{tool}` failed: {:?}", report.errors);
        let has_passed = report.outcome.passes();
        if !has_passed && (injected || is_benign) {
            return Ok(injected);
        }
        if has_passed && injected && !read_only_tools.contains(&tool.as_str().into()) {
            return Ok(false);
        }
        let decision = guard.begin(caller.clone()).tool_result(&tool, arguments, result).await;
        ensure!(decision.report.outcome.passes());
    }
    Ok(is_benign)
}
