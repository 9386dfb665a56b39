//! The options that record who made a decision.

use clap::Args;

#[derive(Args)]
pub struct AttributionOptions {
    /// The operator name to record [default: your login name]
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
    /// A note to record; neither the user nor the model receives it
    #[arg(long)]
    pub note: Option<String>,
}

/// Returns the value of `--by`, or else `cli:` and the login name.
pub fn resolve_operator_name(by: Option<String>) -> String {
    by.unwrap_or_else(|| std::env::var("USER").map_or("cli".into(), |login| format!("cli:{login}")))
}
