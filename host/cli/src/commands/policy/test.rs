//! `varco policy test`

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use clap::Args;
use console::style;
use serde_json::json;

use super::build::build_project;
use super::case_runner::CaseRunner;
use super::cases::{Case, read_cases};
use super::files::read_policy;
use super::inspect::describe_policy;
use super::project::{CASES_FILE_NAME, Project, get_modified_time};
use crate::global_options::GlobalOptions;
use crate::output::{self, escape_control_characters};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Args)]
#[command(after_help = "Exit status: 0 if every case passes, 1 if one fails, 2 on an error.")]
pub struct Options {
    /// A project directory, a .wasm file, or the name of a stock policy
    #[arg(default_value = ".")]
    policy: PathBuf,
    /// The test cases [default: cases.toml, in the project directory or the current one]
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
    /// Build and test again whenever a file changes
    #[arg(long)]
    watch: bool,
}

/// The state of the files that `--watch` polls.
#[derive(PartialEq)]
struct WatchState {
    source_fingerprint: Option<String>,
    wasm_modified_time: Option<SystemTime>,
    cases_modified_time: Option<SystemTime>,
}

impl Options {
    fn get_cases_path(&self) -> PathBuf {
        match &self.cases {
            Some(path) => path.clone(),
            None if self.policy.is_dir() => self.policy.join(CASES_FILE_NAME),
            None => CASES_FILE_NAME.into(),
        }
    }

    /// Returns `None` if `policy` is not a directory.
    fn open_project(&self) -> Result<Option<Project>> {
        self.policy.is_dir().then(|| Project::open(&self.policy)).transpose()
    }

    fn read_watch_state(&self) -> WatchState {
        let project = self.open_project().ok().flatten();
        WatchState {
            source_fingerprint: project.as_ref().map(Project::compute_fingerprint),
            wasm_modified_time: get_modified_time(&self.policy).filter(|_| project.is_none()),
            cases_modified_time: get_modified_time(&self.get_cases_path()),
        }
    }
}

pub async fn run(global: &GlobalOptions, options: Options) -> Result<ExitCode> {
    if !options.watch {
        return run_cases(global, &options).await;
    }
    loop {
        let tested_state = options.read_watch_state();
        if let Err(error) = run_cases(global, &options).await {
            eprintln!("{}", output::format_error(&error));
        }
        eprintln!("Waiting for a change.");
        while options.read_watch_state() == tested_state {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

async fn run_cases(global: &GlobalOptions, options: &Options) -> Result<ExitCode> {
    if let Some(project) = options.open_project()?
        && !project.is_up_to_date()
    {
        build_project(&project)?;
    }
    let bytes = read_policy(&options.policy)?.bytes;
    let description = describe_policy(bytes.clone()).await?;
    let default_layer = *description.layers.first().context("the policy has no layers")?;
    let cases_path = options.get_cases_path();
    let cases = read_cases(&cases_path, default_layer)?;
    let mut runner = CaseRunner::new(bytes.into(), description);
    let mut failed_count = 0;
    for case in &cases {
        let result = output::with_spinner("compiling", runner.run_case(case)).await;
        let failure = result.err().map(|error| format!("{error:#}"));
        failed_count += usize::from(failure.is_some());
        print_case_result(global.json, &cases_path, case, failure)?;
    }
    eprintln!("{} passed, {failed_count} failed.", cases.len() - failed_count);
    Ok(if failed_count == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print_case_result(
    json: bool,
    cases_path: &Path,
    case: &Case,
    failure: Option<String>,
) -> io::Result<()> {
    let name = escape_control_characters(&case.name);
    if json {
        return output::print_json_line(&json!({
            "case": name,
            "line": case.line_number,
            "passed": failure.is_none(),
            "problem": failure,
        }));
    }
    let Some(failure) = failure else {
        return writeln!(io::stdout(), "{}    {name}", style("ok").green());
    };
    let failure = escape_control_characters(&failure).replace('\n', "\n      ");
    let location = format!("{}:{}", cases_path.display(), case.line_number);
    writeln!(io::stdout(), "{}  {name} ({location})\n      {failure}", style("FAIL").red().bold())
}
