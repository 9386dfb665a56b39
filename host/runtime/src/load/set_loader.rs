//! Builds a policy set from the runtime's tables.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::SignedDuration;
use jiff::tz::TimeZone;

use super::agent_policies::apply_agent_policy_lists;
use super::bundle_loader::load_bundle_policies;
use super::catalog::Catalog;
use super::connections::connect_facts;
use super::entries::{collect_explicit_names, locate_policy_error};
use super::local_models::DeclaredModels;
use super::policy_loader::PolicyLoader;
use super::precompile::precompile_stock_policies;
use crate::capabilities::Services;
use crate::chain::{NameRegistry, Policy, PolicySet};
use crate::config::{
    ConfigDocument, LoadError, Mode, PolicyConfig, RuntimeTables, Source, SourceReader, TimeSpan,
    list_agents,
};
use crate::digest::compute_digest;
use crate::sandbox::Engine;
use crate::store::Store;

/// Policy memory outlives its conversation by this much, so that a paused run never resumes without
/// it.
const MEMORY_GRACE_PERIOD: SignedDuration = TimeSpan::days(7).0;

pub fn load_policy_set(
    engine: &Engine,
    reader: &mut SourceReader,
    document: &Arc<ConfigDocument>,
    catalog: &Catalog,
    store: &Store,
) -> Result<PolicySet, LoadError> {
    let convert_error = |error: anyhow::Error| document.create_error(error);
    let mut tables: RuntimeTables = document.deserialize()?;
    apply_overrides(&mut tables.policy, &reader.source).map_err(convert_error)?;
    let directory = document.directory();
    let facts =
        connect_facts(catalog, &tables, directory.unwrap_or("".as_ref())).map_err(convert_error)?;
    // A file that was emptied by accident must not disable the guard.
    let may_be_empty = reader.source.bundle.is_some()
        || (directory.is_none() && catalog.list_closure_names().next().is_some());
    if tables.policy.is_empty() && !may_be_empty {
        return Err(document.create_error("there are no policies; add a [[policy]] table"));
    }
    let used_names = collect_explicit_names(document, &tables.policy)?;
    append_unlisted_closures(&mut tables.policy, catalog);

    let open_model =
        DeclaredModels::new(&tables, directory).into_opener(catalog.local_models.clone());
    let _precompiled = precompile_stock_policies(engine, catalog, &tables.policy, &open_model);
    let mut loader = PolicyLoader {
        engine,
        catalog,
        tables: &tables,
        reader,
        used_names,
        classifiers: HashMap::new(),
        open_model,
    };
    let mut policies = Vec::new();
    for entry in &tables.policy {
        let policy = loader.load_policy(entry);
        policies.push(policy.map_err(|error| locate_policy_error(document, entry, &error))?);
    }
    let has_required_policy = policies.iter().any(|policy| policy.info.required);
    let first_restricted_index = has_required_policy.then_some(policies.len());
    let bundle_policies = load_bundle_policies(&mut loader, document, &policies)?;
    policies.extend(bundle_policies);
    let classifiers = loader.classifiers;
    if reader.source.only_policy_index.is_none() {
        let agents = list_agents(&tables.agent, &tables.agents);
        apply_agent_policy_lists(&mut policies, &agents).map_err(convert_error)?;
    }

    let services = Services {
        store: store.clone(),
        time_zone: tables.time_zone.unwrap_or(TimeZone::UTC),
        facts,
        classifiers,
        memory_ttl: tables.conversations.keep.0.saturating_add(MEMORY_GRACE_PERIOD),
        mock: catalog.mock_capabilities.clone(),
    };
    Ok(PolicySet {
        digest: compute_set_digest(document, &policies),
        policies,
        bundle: reader.source.bundle.as_ref().map(|bundle| bundle.info.clone()),
        first_restricted_index,
        models: tables.model,
        default_agent: tables.agent.name,
        pseudonyms: tables.pseudonyms,
        language: tables.language,
        conversations: tables.conversations,
        services: Arc::new(services),
        document: document.clone(),
        name_registry: NameRegistry::default(),
        has_unsaved_names: false,
    })
}

fn apply_overrides(entries: &mut Vec<PolicyConfig>, source: &Source) -> Result<()> {
    let describe_missing = |index| format!("there is no [[policy]] at index {index}");
    for setting in &source.setting_overrides {
        let index = setting.policy_index;
        let entry = entries.get_mut(index).with_context(|| describe_missing(index))?;
        entry.override_setting(&setting.path, &setting.value)?;
    }
    if let Some(index) = source.only_policy_index {
        let mut entry = entries.drain(..).nth(index).with_context(|| describe_missing(index))?;
        entry.mode = Mode::Enforce;
        entries.push(entry);
    }
    Ok(())
}

/// A closure that has no `[[policy]]` table runs last, so that none is silently omitted.
fn append_unlisted_closures(entries: &mut Vec<PolicyConfig>, catalog: &Catalog) {
    for name in catalog.list_closure_names() {
        if !entries.iter().any(|entry| entry.source.get_ref() == name) {
            entries.push(PolicyConfig::from_source(name));
        }
    }
}

fn compute_set_digest(document: &ConfigDocument, policies: &[Policy]) -> String {
    let mut parts = vec![document.text().as_bytes()];
    parts.extend(document.bundle_document().map(|bundle| bundle.text().as_bytes()));
    for policy in policies {
        if let Some(sha256) = &policy.info.sha256 {
            parts.push(sha256.as_bytes());
        }
        parts.extend(policy.implementation.iter_model_fingerprints());
    }
    hex::encode(compute_digest(&parts))
}
