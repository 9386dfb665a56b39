//! Answers one hook event. An agent proceeds if its hook crashes or times out, so each step that can
//! fail runs on a worker thread, and the main thread denies the event if that step fails.

use std::io::Write;
use std::mem::ManuallyDrop;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use varco::gateway::read_env_var;
use varco_hooks::{CodingAgent, Denial, HookEvent, HookInput, HookOutput};

use super::options::{DEFAULT_TIMEOUT_SECONDS, HookOptions};
use super::result_markers::{CLEAR_PROMPT, ResultMarkers};
use super::{forks, local, remote};
use crate::global_options::GlobalOptions;
use crate::output::escape_control_characters;
use crate::{input, logging};

/// Every agent takes this status as a denial, with stderr as its reason.
const EXIT_DENIED: u8 = 2;
/// Ends Claude Code's turn. After `EXIT_DENIED` alone, it would send a result to the model.
pub const CLAUDE_STOP_OUTPUT: &str = r#"{"continue":false}"#;
/// The size of the main thread's stack, on which other commands evaluate events.
const WORKER_STACK_BYTES: usize = 8 << 20;
const FAILURE_MESSAGE: &str = "Varco could not check this, so it is denied.";

/// Reads an event of `agent` from stdin, and writes the answer. If `options` is an error, the answer
/// is a denial.
pub fn answer_event(
    agent: CodingAgent,
    options: Result<(&GlobalOptions, &HookOptions)>,
) -> ExitCode {
    let timeout = options.as_ref().map_or(DEFAULT_TIMEOUT_SECONDS, |(_, options)| options.timeout);
    let deadline = Instant::now() + Duration::from_secs(timeout);
    let read_input = move || Ok(HookInput::parse(agent, &input::read_stdin()?)?);
    let result = run_on_worker(deadline, read_input)
        .and_then(|input| answer_input(&Arc::new(input), options, deadline));
    let Err(error) = result else { return ExitCode::SUCCESS };
    if agent == CodingAgent::Claude {
        _ = writeln!(std::io::stdout(), "{CLAUDE_STOP_OUTPUT}");
    }
    logging::write_diagnostic(format!("{FAILURE_MESSAGE} {}", describe_error(&error)));
    EXIT_DENIED.into()
}

fn answer_input(
    input: &Arc<HookInput>,
    options: Result<(&GlobalOptions, &HookOptions)>,
    deadline: Instant,
) -> Result<()> {
    let markers = ResultMarkers::new(input);
    if input.user_prompt().is_some_and(|prompt| prompt.trim() == CLEAR_PROMPT) {
        markers.remove_markers().context("cannot remove the markers of denied results")?;
    }
    if matches!(input.event(), HookEvent::Prompt | HookEvent::HistoryRequest)
        && let Some(denial) = markers.find_denial()
    {
        return write_output(&HookOutput::from_denial(input, denial));
    }
    if input.is_fork_start() {
        forks::mark_pending_fork(input).context("cannot mark the fork")?;
        markers.inherit_markers(input.last_response_age()).context("cannot mark the fork")?;
    }
    if matches!(
        input.event(),
        HookEvent::HistoryRequest | HookEvent::SessionStart | HookEvent::Ignored
    ) {
        return Ok(());
    }
    // The marker precedes the check, so that it remains if this process is killed.
    let marker = markers.create_marker();
    let result = options.and_then(|(global, options)| {
        let input = input.clone();
        let config_path = global.config.clone();
        let options = options.clone();
        run_on_worker(deadline, move || check_input(&input, &config_path, &options, deadline))
    });
    let output = result.unwrap_or_else(|error| {
        // The cause may quote the configuration, so the model does not get it.
        let cause = describe_error(&error);
        logging::write_diagnostic(&cause);
        HookOutput::from_denial(input, Denial::new(FAILURE_MESSAGE).with_user_notice(cause))
    });
    if output.keeps_denied_result() {
        marker.context("cannot mark the denied result, so run /clear before the next prompt")?;
        return write_output(&output);
    }
    write_output(&output)?;
    if let Ok(Some(path)) = marker {
        _ = std::fs::remove_file(path);
    }
    Ok(())
}

fn check_input(
    input: &HookInput,
    config_path: &Path,
    options: &HookOptions,
    deadline: Instant,
) -> Result<HookOutput> {
    let mut request = input.build_request()?;
    forks::wait_for_fork_transcript(input)?;
    request.forked_from = forks::find_original_session(input);
    request.project = input.agent().project_variable().and_then(|name| read_env_var(name).ok());
    let login_name = read_env_var("USER").or_else(|_| read_env_var("LOGNAME"));
    request.default_user = Some(login_name.unwrap_or_else(|_| "local".into()));
    // The process is about to exit. Dropping a task could close SQLite, which runs a checkpoint.
    let runtime =
        ManuallyDrop::new(tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    let verdict = match &options.server {
        Some(url) => runtime.block_on(remote::request_verdict(url, options, request, deadline)),
        None => runtime.block_on(local::compute_verdict(config_path, options, request, deadline)),
    };
    Ok(HookOutput::from_verdict(input, verdict?))
}

/// Runs `task` on a new thread. Returns an error if it panics, or is still running at `deadline`.
fn run_on_worker<T: Send + 'static>(
    deadline: Instant,
    task: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    let builder = std::thread::Builder::new().stack_size(WORKER_STACK_BYTES);
    builder.spawn(move || _ = sender.send(task())).context("cannot start a thread")?;
    match receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
        Ok(result) => result,
        Err(RecvTimeoutError::Timeout) => bail!("the hook timed out (`--timeout`)"),
        Err(RecvTimeoutError::Disconnected) => bail!("the hook panicked"),
    }
}

fn write_output(output: &HookOutput) -> Result<()> {
    if let Some(json) = output.serialize() {
        writeln!(std::io::stdout(), "{json}").context("cannot write the answer")?;
    }
    Ok(())
}

fn describe_error(error: &anyhow::Error) -> String {
    format!("varco hook: {}", escape_control_characters(&format!("{error:#}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn panic_on_the_worker_is_an_error() {
        let deadline = Instant::now() + Duration::from_secs(120);
        let error = run_on_worker::<()>(deadline, || panic!("a bug")).unwrap_err();
        assert_eq!(error.to_string(), "the hook panicked");
    }
}
