//! `varco check`

mod jsonl;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use varco::internal::json_api::{LayerName, Request, Response, parse_tool_json, parse_tool_result};
use varco::{Guard, Outcome, Purpose};

use crate::global_options::GlobalOptions;
use crate::output::{self, escape_control_characters};
use crate::{input, loading, shutdown};

#[derive(Args)]
#[command(after_help = "Exit status: 0 on allow or flag, 1 on hold or block, 2 on an error.
With --jsonl: 0, or 2 if any line was not a valid event.")]
pub struct Options {
    /// The message, a call's arguments as JSON, or a tool's result [default: standard input]
    #[arg(conflicts_with = "jsonl")]
    text: Option<String>,
    /// perimeter, input, tool.call (or tool), tool.result or output
    #[arg(long, required_unless_present = "jsonl")]
    layer: Option<LayerName>,
    /// Read one event per line and write one decision per line, reloading policies as they change
    #[arg(long)]
    jsonl: bool,
    /// Use no store: counters start at zero, and no approvals, notifications or records are created
    #[arg(long)]
    dry_run: bool,
    /// Show each policy's verdict, edits and duration
    #[arg(long)]
    explain: bool,
    /// The tool name, at the tool layers
    #[arg(long, conflicts_with = "jsonl")]
    tool: Option<String>,
    /// The end user's id
    #[arg(long, conflicts_with = "jsonl")]
    user: Option<String>,
    /// The user's tenant
    #[arg(long, conflicts_with = "jsonl")]
    tenant: Option<String>,
    /// The agent name
    #[arg(long, conflicts_with = "jsonl")]
    agent: Option<String>,
    /// One of the user's roles; may be repeated
    #[arg(long, conflicts_with = "jsonl")]
    role: Vec<String>,
    /// Facts, as a JSON object
    #[arg(long, value_name = "JSON", conflicts_with = "jsonl")]
    facts: Option<String>,
}

pub async fn run(global: &GlobalOptions, options: Options) -> Result<ExitCode> {
    let source = global.get_config_source()?;
    let purpose = if options.dry_run {
        Purpose::DryRun
    } else if options.jsonl {
        Purpose::Service
    } else {
        Purpose::OneOff
    };
    if options.jsonl {
        let guard = loading::load_guard(source, purpose).await?;
        let defaults = jsonl::RequestDefaults { layer: options.layer, explain: options.explain };
        let command = jsonl::check_lines(&guard, defaults);
        return shutdown::run_with_graceful_shutdown(&guard, command).await;
    }
    let guard = loading::load_guard(source.unwatched(), purpose).await?;
    let request = options.into_request()?;
    shutdown::run_with_graceful_shutdown(&guard, check_event(global, &guard, request)).await
}

async fn check_event(global: &GlobalOptions, guard: &Guard, request: Request) -> Result<ExitCode> {
    let text = request.text.clone();
    let response = request.check(guard).await?;
    let has_passed = response.report.outcome.passes();
    if global.json {
        output::print_json_line(&response)?;
    } else {
        print_response(response, text.as_deref())?;
    }
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print_response(response: Response, original_text: Option<&str>) -> io::Result<()> {
    let mut stdout = io::stdout();
    let report = &response.report;
    if report.explanation.is_empty() {
        writeln!(stdout, "{}", output::format_verdicts(report, "  "))?;
    } else {
        writeln!(stdout, "{}", output::format_explanation(report, original_text))?;
    }
    // The operator supplied this event, so a panic message that quotes it leaks nothing.
    for error in report.errors.iter().filter(|error| !error.failure.output.is_empty()) {
        eprintln!("{}", escape_control_characters(&error.failure.output));
    }
    if let Some(message) = &report.message {
        writeln!(stdout, "The user is told: {}", escape_control_characters(message))?;
    } else if let Some(content) = response.content {
        writeln!(stdout, "{}", escape_control_characters(&content.into_text()))?;
    }
    if report.outcome == Outcome::Hold
        && let Some(id) = response.approval
    {
        writeln!(stdout, "Approval {id} is pending. Once it is decided, check the event again.")?;
    }
    Ok(())
}

impl Options {
    fn into_request(self) -> Result<Request> {
        use LayerName::{Input, Output, Perimeter, Tool, ToolCall, ToolResult};
        let is_tool_layer = matches!(self.layer, Some(Tool | ToolCall | ToolResult));
        ensure!(self.tool.is_some() || !is_tool_layer, "--tool is required at the tool layers");
        let text = match self.text {
            Some(text) => text,
            None => input::read_stdin()?,
        };
        let mut request = Request::default();
        match self.layer {
            Some(Perimeter) => request.bytes = Some(text.len()),
            Some(Input | Output) | None => request.text = Some(text),
            Some(Tool | ToolCall) => {
                let arguments =
                    parse_tool_json(&text).context("cannot parse the tool arguments")?;
                request.arguments = Some(arguments);
            }
            Some(ToolResult) => {
                request.result =
                    Some(parse_tool_result(&text).context("cannot parse the tool result")?);
            }
        }
        if let Some(facts) = self.facts {
            let facts = serde_json::from_str(&facts).context("--facts is not a JSON object")?;
            request.facts = Some(facts);
        }
        request.explain = Some(self.explain);
        request.layer = self.layer;
        request.tool = self.tool;
        request.tenant = self.tenant;
        request.user = self.user;
        request.agent = self.agent;
        request.roles = Some(self.role);
        Ok(request)
    }
}
