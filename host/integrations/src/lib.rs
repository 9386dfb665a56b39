//! The guard builders of the `varco` command and the Python package, so that both accept the same
//! `varco.toml`.

use varco::{Guard, GuardBuilder, Purpose};

/// Creates a builder that validates every table of `varco.toml`, and has no connectors.
pub fn create_validating_builder(purpose: Purpose) -> GuardBuilder {
    Guard::builder()
        .purpose(purpose)
        .local_models(varco_inference::LocalModels::default())
        .registry(varco_registry::PolicyCache::default())
        .extension(varco_agent::internal::AgentTablesExtension)
        .extension(varco_hooks::HooksExtension)
        .extension(varco_server::ServerTablesExtension)
}

/// Creates a builder with the connectors for facts, models, stores and channels.
pub fn create_builder(purpose: Purpose) -> GuardBuilder {
    create_validating_builder(purpose)
        .fact_sources(varco_facts::connect)
        .models(varco_agent::classifier)
        .stores(varco_store::connect)
        .channels(varco_channels::connect)
}
