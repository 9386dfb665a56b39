//! Builds and loads guards with the integrations that the command includes.

use anyhow::Result;
use varco::{Control, Guard, GuardBuilder, Purpose, Source};
pub use varco_integrations::{create_builder, create_validating_builder};

use crate::output;

pub async fn load_guard(source: Source, purpose: Purpose) -> Result<Guard> {
    load_with_builder(create_builder(purpose), source).await
}

pub async fn load_with_builder(builder: GuardBuilder, source: Source) -> Result<Guard> {
    Ok(output::with_spinner("loading policies", builder.load(source)).await?)
}

/// Loads the store and the channels of `source`, without its policies.
pub async fn load_control(source: Source) -> Result<Control> {
    Ok(create_builder(Purpose::OneOff).control(source).await?)
}
