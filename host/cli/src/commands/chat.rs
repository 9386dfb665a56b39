//! `varco chat`

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use console::style;
use tokio::sync::mpsc;
use varco::approvals::ApprovalError;
use varco::tickets::Cause;
use varco::{Caller, Guard, Purpose, Snapshot};
use varco_agent::{AgentExtension, ConfiguredAgent, Ending, Run};

use crate::global_options::GlobalOptions;
use crate::input::LineReader;
use crate::output::{self, RunOutput, escape_control_characters};
use crate::{loading, shutdown};

const APPROVAL_POLL_INTERVAL: Duration = Duration::from_millis(500);
const RESUME_RETRY_INTERVAL: Duration = Duration::from_secs(60);
/// Distinguishes this command's paused runs from those of a server that uses the same store.
const CALLER_KEY: &str = "varco chat";

#[derive(Args)]
#[command(after_help = "Type one message per line; Ctrl-D exits. A paused run resumes once its \
    approval is decided, in this chat or the next.\n\
    Exit status: 0, or 1 if a message got no reply because every model or the store failed.")]
pub struct Options {
    /// The end user's id, as passed to the policies
    #[arg(long, default_value = "local")]
    user: String,
    /// The id of a conversation to continue [default: a new conversation]
    #[arg(long)]
    conversation: Option<String>,
    /// Stream each reply as it is released [default: on a terminal]
    #[arg(long)]
    stream: bool,
}

struct ChatSession<'a> {
    json: bool,
    is_streaming: bool,
    guard: &'a Guard,
    caller: Caller,
    has_failed: bool,
    /// The time of the last failed attempt to resume, by approval id.
    failed_resume_times: HashMap<String, Instant>,
}

pub async fn run(global: &GlobalOptions, options: Options) -> Result<ExitCode> {
    let builder = loading::create_builder(Purpose::Service).extension(AgentExtension::new([]));
    let guard = loading::load_with_builder(builder, global.get_config_source()?).await?;
    let conversation = options.conversation.unwrap_or_else(|| {
        format!("chat-{:x}-{:x}", guard.control().now().as_microsecond(), std::process::id())
    });
    let caller = Caller {
        conversation: Some(conversation),
        key: Some(CALLER_KEY.into()),
        ..Caller::user(options.user)
    };
    let session = ChatSession {
        json: global.json,
        is_streaming: options.stream || (!global.json && io::stdout().is_terminal()),
        guard: &guard,
        caller,
        has_failed: false,
        failed_resume_times: HashMap::new(),
    };
    shutdown::run_with_graceful_shutdown(&guard, session.process_messages()).await
}

/// Reads standard input on a separate thread, so that paused runs can resume while it blocks.
fn spawn_message_reader() -> mpsc::Receiver<io::Result<String>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut reader = LineReader::new();
        loop {
            match reader.read_line() {
                Ok(Some(Ok(line))) => match str::from_utf8(line) {
                    Ok(message) => _ = sender.blocking_send(Ok(message.to_owned())),
                    Err(_) => eprintln!("not sent: the message is not UTF-8"),
                },
                Ok(Some(Err(error))) => eprintln!("not sent: {error}"),
                Ok(None) => return,
                Err(error) => {
                    _ = sender.blocking_send(Err(error));
                    return;
                }
            }
        }
    });
    receiver
}

fn print_chunk(json: bool, chunk: &str) -> io::Result<()> {
    if json {
        return output::print_json_line(&serde_json::json!({"text": chunk}));
    }
    let mut stdout = io::stdout();
    write!(stdout, "{}", escape_control_characters(chunk))?;
    stdout.flush()
}

fn print_prompt() {
    if io::stdin().is_terminal() {
        eprint!("{} ", style("you>").for_stderr().bold());
    }
}

fn print_run_as_text(run: &Run, was_streamed: bool) -> io::Result<()> {
    let mut stdout = io::stdout();
    if was_streamed {
        writeln!(stdout)?;
    }
    for step in run.steps.iter().filter(|step| output::has_policy_results(&step.report)) {
        eprintln!("{}", output::format_step(step));
    }
    if let Some(follow_up) = output::format_follow_up(&run.ending) {
        eprintln!("  {follow_up}");
    }
    if was_streamed && matches!(run.ending, Ending::Answered { .. }) {
        return Ok(());
    }
    writeln!(stdout, "{}", escape_control_characters(run.ending.text()))
}

impl ChatSession<'_> {
    async fn process_messages(mut self) -> Result<ExitCode> {
        let mut messages = spawn_message_reader();
        print_prompt();
        loop {
            self.resume_decided_runs().await?;
            match tokio::time::timeout(APPROVAL_POLL_INTERVAL, messages.recv()).await {
                Ok(Some(message)) => self.send_message(message?).await?,
                Ok(None) => return Ok(u8::from(self.has_failed).into()),
                Err(_elapsed) => {}
            }
        }
    }

    async fn send_message(&mut self, message: String) -> Result<()> {
        let (snapshot, configured) = self.get_active_agent()?;
        let interaction = snapshot.begin(self.caller.clone());
        let mut stream_result = Ok(false);
        let run = if self.is_streaming {
            let json = self.json;
            let on_chunk = |chunk: &str| stream_result = print_chunk(json, chunk).map(|()| true);
            configured.agent().stream(interaction, message, on_chunk).await
        } else {
            output::with_spinner("thinking", configured.agent().run(interaction, message)).await
        };
        self.finish_run(run, stream_result)
    }

    /// Returns the active configuration with its agent, so that one run uses one version of both.
    fn get_active_agent(&self) -> Result<(Snapshot, Arc<ConfiguredAgent>)> {
        let snapshot = self.guard.snapshot();
        let configured = snapshot.extension().context("the guard has no `AgentExtension`")?;
        Ok((snapshot, configured))
    }

    async fn resume_decided_runs(&mut self) -> Result<()> {
        // Store errors are ignored here, because the guard already logs them.
        for approval in self.guard.control().approvals().resumable().await.unwrap_or_default() {
            let is_own_run =
                approval.caller.key == self.caller.key && approval.caller.user == self.caller.user;
            let failed_at = self.failed_resume_times.get(&approval.id);
            if !is_own_run || failed_at.is_some_and(|time| time.elapsed() < RESUME_RETRY_INTERVAL) {
                continue;
            }
            let (snapshot, configured) = self.get_active_agent()?;
            let interaction = snapshot.begin(approval.caller);
            match configured.agent().resume_in(interaction, &approval.id, None).await {
                Ok(run) => self.finish_run(run, Ok(false))?,
                Err(ApprovalError::Closed(_)) => {}
                Err(error) => {
                    let message = escape_control_characters(&error.to_string());
                    eprintln!("approval {}: {message}", approval.id);
                    self.failed_resume_times.insert(approval.id, Instant::now());
                }
            }
        }
        Ok(())
    }

    /// Prints `run`, and records it as undelivered if a write failed. `stream_result` is `Ok(true)`
    /// if part of the reply has already been printed.
    fn finish_run(&mut self, mut run: Run, stream_result: io::Result<bool>) -> Result<()> {
        self.has_failed |= matches!(
            run.ending,
            Ending::HandedOver { cause: Cause::ModelsFailed, .. } | Ending::Unavailable { .. }
        );
        let print_result = match stream_result {
            Ok(_) if self.json => output::print_json_line(&RunOutput::from(&run)),
            Ok(was_streamed) => print_run_as_text(&run, was_streamed),
            Err(error) => Err(error),
        };
        if let Err(error) = print_result {
            run.interaction.set_undelivered();
            return Err(error.into());
        }
        print_prompt();
        Ok(())
    }
}
