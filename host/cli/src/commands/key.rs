//! `varco key`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::global_options::GlobalOptions;
use crate::output;

#[derive(Args)]
#[command(after_help = "The TOML table goes to standard output and the key to standard error, so \
    `varco key shop >> varco.toml` appends the table and displays the key.")]
pub struct Options {
    /// The name of the application, or of the person with --operator
    name: String,
    /// Generate an operator key with this role
    #[arg(long, value_name = "ROLE", value_parser = ["viewer", "approver"])]
    operator: Option<String>,
}

pub fn run(global: &GlobalOptions, Options { name, operator }: Options) -> Result<ExitCode> {
    let (key, sha256) = varco_server::generate_api_key()?;
    let table_name = if operator.is_some() { "operator" } else { "key" };
    // A JSON string is also a valid TOML string.
    let mut table = format!("\n[[{table_name}]]\nname = {}\nsha256 = \"{sha256}\"\n", json!(name));
    if let Some(role) = operator {
        table += &format!("role = \"{role}\"\n");
    }
    if global.json {
        output::print_json_line(&json!({"key": key, "sha256": sha256, "toml": table}))?;
    } else {
        write!(std::io::stdout(), "{table}")?;
        eprintln!("The key, which is not stored: {key}");
    }
    Ok(ExitCode::SUCCESS)
}
