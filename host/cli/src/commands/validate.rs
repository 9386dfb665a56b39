//! `varco validate`

use std::pin::Pin;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use clap::Args;
use serde_json::json;
use varco::internal::MissingEnvVar;
use varco::store::Storage;
use varco::{CaseSummary, Classifier, Guard, GuardBuilder, Purpose, Source};
use varco_agent::internal::AgentsConfig;
use varco_registry::{Reference, pull_bundle};
use varco_server::PolicyAssignment;

use crate::global_options::GlobalOptions;
use crate::{loading, output};

#[derive(Args)]
pub struct Options {
    /// Add the policies of this signed bundle, as `varco serve --bundle` would
    #[arg(long, value_name = "REFERENCE")]
    bundle: Option<Reference>,
}

pub async fn run(global: &GlobalOptions, options: Options) -> Result<ExitCode> {
    let mut source = global.get_config_source()?.unwatched();
    if let Some(reference) = options.bundle {
        let bundle = output::with_spinner("pulling", pull_bundle(&source, reference)).await?;
        source = source.with_bundle(bundle);
    }
    let guard = load_validated_guard(source).await?;
    let policy_set = guard.policy_set();
    let policy_count = policy_set.policies().count();
    let digest = &policy_set.digest;
    let policy_digest = policy_set.compute_policy_digest();
    let assignments = varco_server::list_policy_assignments(&policy_set)?;
    let case_summary = guard.snapshot().case_summary();
    if global.json {
        output::print_json_line(&json!({
            "valid": true,
            "policies": policy_count,
            "digest": digest,
            "policy_digest": policy_digest,
            "cases": case_summary,
            "agents": assignments,
        }))?;
        return Ok(ExitCode::SUCCESS);
    }
    let path = global.config.display();
    eprintln!("{path} is valid. Policies: {policy_count}. Digest: {digest}");
    eprintln!("Policy digest, for `varco status --expect`: {policy_digest}");
    if let Some(CaseSummary { passed, skipped, .. }) = case_summary {
        eprintln!("Cases: {passed} passed, {skipped} skipped.");
    }
    for assignment in &assignments {
        eprintln!("{}", output::escape_control_characters(&format_assignment(assignment)));
    }
    Ok(ExitCode::SUCCESS)
}

/// Loads `source` with no store or secret, runs its cases, and validates all of its tables.
pub async fn load_validated_guard(source: Source) -> Result<Guard> {
    let guard = loading::load_with_builder(create_offline_builder(), source).await?;
    let policy_set = guard.policy_set();
    varco_agent::Agent::validate(&policy_set).await?;
    varco_server::validate_config(&policy_set)?;
    varco_mcp::validate_server_tables(&AgentsConfig::from_policy_set(&policy_set)?.mcp)?;
    Ok(guard)
}

fn format_assignment(assignment: &PolicyAssignment) -> String {
    let mut text = format!("Agent {}", assignment.format_agent());
    if let Some(tenants) = assignment.format_tenants() {
        text += &format!(", for tenants {tenants}");
    }
    text += &format!("\n  gets:  {}", assignment.policies.join(", "));
    if !assignment.skipped.is_empty() {
        text += &format!("\n  skips: {}", assignment.skipped.join(", "));
    }
    text
}

/// Creates a builder whose connectors validate their tables, tolerate missing secrets, and call no
/// external service.
fn create_offline_builder() -> GuardBuilder {
    loading::create_validating_builder(Purpose::OneOff)
        .run_cases(true)
        .fact_sources(|config, directory| {
            ignore_missing_secret(varco_facts::connect(config, directory))?;
            Ok(Arc::new(|_| fail_stub_call()))
        })
        .channels(|config| {
            ignore_missing_secret(varco_channels::connect(config))?;
            Ok(Arc::new(|_| fail_stub_call()))
        })
        .stores(|config, directory| {
            ignore_missing_secret(varco_store::connect(config, directory))?;
            Ok(Storage::memory())
        })
        .models(|config| {
            ignore_missing_secret(varco_agent::classifier(config))?;
            Ok(Classifier {
                name: config.name.clone(),
                max_tokens: 1,
                ask: Arc::new(|_, _| fail_stub_call()),
            })
        })
}

/// Returns the error of `result`, unless it is an unset environment variable: CI has no secrets.
fn ignore_missing_secret<T>(result: Result<T>) -> Result<()> {
    if let Err(error) = result {
        let missing_variable: MissingEnvVar = error.downcast()?;
        eprintln!(
            "note: {missing_variable} here, so the table that uses it is not fully validated"
        );
    }
    Ok(())
}

fn fail_stub_call<T, E: From<anyhow::Error>>() -> Pin<Box<dyn Future<Output = Result<T, E>> + Send>>
{
    Box::pin(async { Err(anyhow!("`varco validate` does not call external services").into()) })
}
