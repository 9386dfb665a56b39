//! `varco demo`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use console::{style, truncate_str};
use serde::Serialize;
use varco::Guard;
use varco_server::ServerExtension;
use varco_shop::{Exchange, Refund, Shop};

use super::serve::run_server;
use crate::global_options::GlobalOptions;
use crate::output::{self, RunOutput};

const MAX_MESSAGE_WIDTH: usize = 70;

#[derive(clap::Args)]
pub struct Options {
    /// Open the console with a month of simulated traffic and pending refund approvals
    #[arg(long)]
    serve: bool,
    /// The port on 127.0.0.1 [default: any free port]
    #[arg(long, requires = "serve")]
    port: Option<u16>,
}

/// The JSON form of an exchange.
#[derive(Serialize)]
struct ExchangeOutput<'a> {
    #[serde(rename = "scene")]
    scenario: &'a str,
    speaker: &'a str,
    message: &'a str,
    edited: Option<&'a str>,
    #[serde(rename = "pieces")]
    chunks: &'a [String],
    refunds: Vec<Refund>,
    #[serde(flatten)]
    run: RunOutput<'a>,
}

pub async fn run(global: &GlobalOptions, options: Options) -> Result<ExitCode> {
    if options.serve {
        serve_console(global, options.port.unwrap_or(0)).await
    } else {
        run_scenarios(global).await
    }
}

async fn serve_console(global: &GlobalOptions, port: u16) -> Result<ExitCode> {
    let (key, sha256) = varco_server::generate_api_key()?;
    let server_config = format!(
        "[server]\nlisten = '127.0.0.1:{port}'\n\
         [[operator]]\nname = 'demo'\nrole = 'approver'\nsha256 = '{sha256}'"
    );
    let builder = Guard::builder().extension(ServerExtension::default());
    let simulation = varco_shop::load_guard_with_traffic(builder, &server_config);
    let guard = output::with_spinner("simulating a month of traffic", simulation).await?;
    run_server(global, guard, Some(&key)).await
}

async fn run_scenarios(global: &GlobalOptions) -> Result<ExitCode> {
    let guard = output::with_spinner("compiling the shop's policies", varco_shop::guard()).await?;
    let shop = Shop::default();
    let mut stdout = io::stdout();
    for (number, scenario) in (1..).zip(varco_shop::list_demo_scenarios()) {
        let exchanges = varco_shop::run_scenario(&guard, &shop, &scenario, None).await?;
        if global.json {
            for exchange in &exchanges {
                output::print_json_line(&ExchangeOutput {
                    scenario: scenario.title,
                    speaker: exchange.speaker,
                    message: &truncate_str(&exchange.message, MAX_MESSAGE_WIDTH, "…"),
                    edited: exchange.edited_message.as_deref(),
                    chunks: &exchange.reply_chunks,
                    refunds: shop.refunds(),
                    run: RunOutput::from(&exchange.run),
                })?;
            }
        } else {
            writeln!(stdout, "{}", style(format!("{number}. {}", scenario.title)).bold())?;
            for exchange in &exchanges {
                write_exchange(&mut stdout, exchange)?;
            }
            writeln!(stdout)?;
        }
    }
    if !global.json {
        for refund in shop.refunds() {
            writeln!(stdout, "The shop paid back €{:.2} for {}.", refund.amount, refund.order)?;
        }
        writeln!(stdout, "Receipts went to {}.", shop.receipt_recipients().join(", "))?;
        eprintln!(
            "Next: `varco demo --serve` opens the console, and `varco init` writes a configuration \
             of your own."
        );
    }
    Ok(ExitCode::SUCCESS)
}

fn write_exchange(writer: &mut impl Write, exchange: &Exchange) -> io::Result<()> {
    let Exchange { speaker, message, edited_message, reply_chunks, run } = exchange;
    let message = truncate_str(message, MAX_MESSAGE_WIDTH, "…");
    writeln!(writer, "{} {message}", style(format!("{speaker}>")).cyan())?;
    if let Some(edited_message) = edited_message {
        writeln!(writer, "{} {edited_message}", style("the model reads>").cyan())?;
    }
    for step in &run.steps {
        writeln!(writer, "{}", output::format_step(step))?;
    }
    if reply_chunks.len() > 1 {
        writeln!(writer, "{} {}", style("streamed>").cyan(), reply_chunks.join("·"))?;
    }
    if let Some(follow_up) = output::format_follow_up(&run.ending) {
        writeln!(writer, "  {follow_up}")?;
    }
    writeln!(writer, "{} {}", style("assistant>").cyan(), run.ending.text())
}
