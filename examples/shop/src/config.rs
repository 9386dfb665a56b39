//! The shop's guard configuration and fact sources.

use std::future::ready;

use anyhow::Result;
use varco::{Guard, GuardBuilder, Source};

use crate::shop;

pub const CONFIG: &str = include_str!("../varco.toml");

pub fn add_fact_sources(builder: GuardBuilder) -> GuardBuilder {
    builder
        .fact("orders", |event| ready(Ok(shop::list_order_ids(event.caller.user.as_deref()))))
        .fact("catalogue", |_| ready(Ok(shop::get_catalogue())))
}

/// Loads the shop's guard, with the shop's orders and catalogue as facts.
///
/// # Errors
///
/// Fails if the policies cannot be loaded.
pub async fn guard() -> Result<Guard> {
    Ok(add_fact_sources(Guard::builder()).load(Source::memory(CONFIG)).await?)
}
