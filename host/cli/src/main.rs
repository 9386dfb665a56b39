//! The `varco` command. Data goes to standard output, and diagnostics to standard error.

mod allocator;
mod commands;
mod global_options;
mod input;
mod loading;
mod logging;
mod output;
mod shutdown;
mod signing_key;

use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::commands::{Cli, Command};
use crate::logging::LogOptions;

fn main() -> ExitCode {
    let exit_code = match Cli::try_parse() {
        Ok(cli) => run(cli).unwrap_or_else(|error| report_error(&error)),
        Err(error) => commands::hook::report_usage_error(&error),
    };
    logging::flush_log();
    exit_code
}

fn report_error(error: &anyhow::Error) -> ExitCode {
    // A broken pipe is not reported: a reader such as `head` closes it on purpose.
    let io_error_kind = error.downcast_ref().map(std::io::Error::kind);
    if io_error_kind != Some(ErrorKind::BrokenPipe) {
        logging::write_diagnostic(output::format_error(error));
    }
    output::EXIT_USAGE_ERROR.into()
}

fn run(cli: Cli) -> Result<ExitCode> {
    // A hook needs no shared runtime, and the `OTEL_` variables that it inherits are its agent's.
    if let Command::Hook(options) = &cli.command {
        return commands::hook::run(&cli.global, options);
    }
    let is_server = matches!(cli.command, Command::Serve(_));
    // The allocator's huge pages use 10 MB at startup, which benefits only a long-running server.
    #[cfg(target_os = "linux")]
    if !is_server {
        _ = rustix::thread::disable_transparent_huge_pages(true);
    }
    let _trace_exporter = logging::init_logging(LogOptions {
        json: cli.global.json && is_server,
        errors_only: matches!(cli.command, Command::Policy(_) | Command::Demo(_)),
        logs_compilations: is_server,
    })?;
    // Commands do blocking I/O on the main thread, which runs none of the runtime's tasks.
    tokio::runtime::Runtime::new()?.block_on(commands::run_command(cli))
}
