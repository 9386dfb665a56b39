//! The command-line grammar, with one module for each subcommand.

mod approvals;
mod attribution;
mod audit;
mod audit_filters;
mod bundle;
mod chat;
mod check;
mod demo;
mod eval;
pub mod hook;
mod init;
mod key;
mod mcp;
mod model;
mod policy;
mod replay;
mod report;
mod schema;
mod serve;
mod status;
mod tickets;
mod tools;
mod validate;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::global_options::GlobalOptions;

/// Guardrails for LLM agents, as sandboxed WebAssembly policies.
#[derive(Parser)]
#[command(name = "varco", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: GlobalOptions,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a sample shop assistant through all four layers, with no API key or network
    Demo(demo::Options),
    /// Create varco.toml from a preset
    Init(init::Options),
    /// Validate a configuration and its policies, with no store, model or secret
    Validate(validate::Options),
    /// Write a JSON Schema for varco.toml, for editors
    Schema,
    /// Create, build, test, inspect, sign and publish policies
    Policy(policy::Options),
    /// Publish a signed policy set for a fleet, or roll it back
    Bundle(bundle::Options),
    /// Download local models
    Model(model::Options),
    /// Check one event, or a stream of events
    Check(check::Options),
    /// Chat with the configured model through the policies
    Chat(chat::Options),
    /// Measure the policies on labelled cases
    Eval(eval::Options),
    /// List what a candidate configuration would change in recorded traffic
    Replay(Box<replay::Options>),
    /// List, approve and reject pending approvals
    Approvals(approvals::Options),
    /// List and close handover tickets
    Tickets(tickets::Options),
    /// List the pinned tools of MCP servers, and accept changed definitions
    Tools(tools::Options),
    /// Search, follow and export audit records
    Audit(Box<audit::Options>),
    /// Show the cost of model calls, and the remaining budgets
    Report(report::Options),
    /// Run the HTTP server: the proxy, and the check, agent and approvals APIs
    Serve(serve::Options),
    /// Show the policies and the last reload error of each server on the store
    Status(status::Options),
    /// Answer the hooks of Claude Code, Codex and Gemini CLI, or install them
    Hook(hook::Options),
    /// Run the MCP gateway on standard input and output, before one server
    Mcp(Box<mcp::Options>),
    /// Generate an API key for the server
    Key(key::Options),
    /// Write a completion script for a shell
    Completions { shell: Shell },
}

pub async fn run_command(cli: Cli) -> Result<ExitCode> {
    let global = &cli.global;
    match cli.command {
        Command::Demo(options) => demo::run(global, options).await,
        Command::Init(options) => init::run(global, &options),
        Command::Validate(options) => validate::run(global, options).await,
        Command::Schema => schema::run().await,
        Command::Policy(options) => policy::run(global, options).await,
        Command::Bundle(options) => bundle::run(global, options).await,
        Command::Model(options) => model::run(global, options).await,
        Command::Check(options) => check::run(global, options).await,
        Command::Chat(options) => chat::run(global, options).await,
        Command::Eval(options) => eval::run(global, options).await,
        Command::Replay(options) => replay::run(global, *options).await,
        Command::Approvals(options) => approvals::run(global, options).await,
        Command::Tickets(options) => tickets::run(global, options).await,
        Command::Tools(options) => tools::run(global, options).await,
        Command::Audit(options) => audit::run(global, *options).await,
        Command::Report(options) => report::run(global, options).await,
        Command::Serve(options) => serve::run(global, options).await,
        Command::Status(options) => status::run(global, options).await,
        Command::Hook(options) => hook::run(global, &options),
        Command::Mcp(options) => mcp::run(global, *options).await,
        Command::Key(options) => key::run(global, options),
        Command::Completions { shell } => print_completions(shell),
    }
}

fn print_completions(shell: Shell) -> Result<ExitCode> {
    // `generate` panics on a write error, so it writes to a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "varco", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
