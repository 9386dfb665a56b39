//! `varco status`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use varco::Control;
use varco::fleet::{FleetStatus, NodeStatus};

use crate::global_options::GlobalOptions;
use crate::output;

/// The number of hex digits that the table shows, and the least that `--expect` accepts.
const SHORT_DIGEST_LENGTH: usize = 12;

#[derive(Args)]
#[command(
    after_help = "Exit status: 0 if there are nodes and all are current, otherwise 1, or 2 on an error."
)]
pub struct Options {
    /// The policy digest that each node should have, from `varco validate` or `varco bundle push`
    /// [default: the set that was rolled out last]
    #[arg(long, value_name = "DIGEST", value_parser = parse_digest)]
    expect: Option<String>,
}

fn parse_digest(text: &str) -> Result<String, String> {
    let text = text.strip_prefix("sha256:").unwrap_or(text);
    let is_hex = text.bytes().all(|byte| byte.is_ascii_hexdigit());
    if !is_hex || !(SHORT_DIGEST_LENGTH..=64).contains(&text.len()) {
        return Err(format!("expected {SHORT_DIGEST_LENGTH} to 64 hex digits"));
    }
    Ok(text.to_ascii_lowercase())
}

pub async fn run(global: &GlobalOptions, options: Options) -> Result<ExitCode> {
    let control = global.load_control().await?;
    let fleet = control.load_fleet_status(options.expect.as_deref()).await?;
    if fleet.nodes.is_empty() {
        eprintln!("No `varco serve` is running on this store.");
        return Ok(ExitCode::FAILURE);
    }
    if global.json {
        for node in &fleet.nodes {
            output::print_json_line(node)?;
        }
    } else {
        print_fleet(&fleet, &control)?;
    }
    let is_current = fleet.count_current_nodes() == fleet.nodes.len();
    Ok(if is_current { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print_fleet(fleet: &FleetStatus, control: &Control) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    write!(stdout, "Current: {} of {}.", fleet.count_current_nodes(), fleet.nodes.len())?;
    if let Some(digest) = &fleet.target_digest {
        write!(stdout, " Target: {digest:.SHORT_DIGEST_LENGTH$}")?;
    }
    writeln!(stdout)?;
    let now = control.now();
    let rows = fleet.nodes.iter().map(|NodeStatus { state, report, .. }| {
        [
            report.name.clone(),
            state.label().into(),
            format!("{:.SHORT_DIGEST_LENGTH$}", report.policy_digest),
            control.format_local_time(report.rolled_out_at),
            report.version.clone(),
            format!("{} s ago", now.duration_since(report.reported_at).as_secs().max(0)),
        ]
    });
    let header = ["Node", "State", "Policies", "Rolled out", "Version", "Last report"];
    output::write_table(&mut stdout, header, rows)?;
    for NodeStatus { report, .. } in &fleet.nodes {
        if let Some(error) = &report.reload_error {
            let line = format!("{} refused a reload: {error}", report.name);
            writeln!(stdout, "\n{}", output::escape_control_characters(&line))?;
        }
    }
    Ok(())
}
