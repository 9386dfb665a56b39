//! `varco hook`

mod answer;
mod forks;
mod handler;
mod install;
mod local;
mod options;
mod remote;
mod result_markers;
mod settings;

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::{Args, Subcommand};
use varco_hooks::CodingAgent;

use self::options::HookOptions;
use crate::global_options::GlobalOptions;

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    command: HookCommand,
}

#[derive(Subcommand)]
enum HookCommand {
    /// Answer one hook event of Claude Code, from standard input
    Claude(HookOptions),
    /// Answer one hook event of Codex, from standard input
    Codex(HookOptions),
    /// Answer one hook event of Gemini CLI, from standard input
    Gemini(HookOptions),
    /// Add the hooks to an agent's settings, or update them
    Install {
        #[command(flatten)]
        target: install::Target,
        #[command(flatten)]
        options: HookOptions,
    },
    /// Remove the hooks from an agent's settings
    Uninstall(install::Target),
}

/// Runs outside a Tokio runtime, because a hook must answer even if its runtime is stuck.
pub fn run(global: &GlobalOptions, options: &Options) -> Result<ExitCode> {
    let (agent, options) = match &options.command {
        HookCommand::Claude(options) => (CodingAgent::Claude, options),
        HookCommand::Codex(options) => (CodingAgent::Codex, options),
        HookCommand::Gemini(options) => (CodingAgent::Gemini, options),
        HookCommand::Install { target, options } => {
            return install::install_hooks(global, target, options);
        }
        HookCommand::Uninstall(target) => return install::uninstall_hooks(global, target),
    };
    Ok(answer::answer_event(agent, Ok((global, options))))
}

/// Reports a command line that cannot be parsed. If it is an agent's hook, its event is denied:
/// after a usage error alone, Claude Code would send a result to the model.
pub fn report_usage_error(error: &clap::Error) -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    let is_hook_of =
        |agent: &CodingAgent| arguments.windows(2).any(|pair| pair == ["hook", agent.name()]);
    match CodingAgent::ALL.into_iter().find(is_hook_of) {
        Some(agent) if error.use_stderr() && !std::io::stdin().is_terminal() => {
            let description = error.to_string();
            let summary = description.lines().next().unwrap_or_default();
            let error = anyhow!("invalid arguments: {summary}");
            answer::answer_event(agent, Err(error))
        }
        _ => error.exit(),
    }
}
