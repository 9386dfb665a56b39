//! `varco schema`

use std::process::ExitCode;

use anyhow::Result;
use varco::Purpose;

use super::policy::describe_stock_policies;
use crate::{loading, output};

pub async fn run() -> Result<ExitCode> {
    let stock_policies = describe_stock_policies().await?;
    let descriptions = stock_policies.iter().map(|(name, description)| (*name, description));
    let builder = loading::create_validating_builder(Purpose::OneOff);
    output::print_json_line(&builder.generate_config_schema(descriptions))?;
    Ok(ExitCode::SUCCESS)
}
