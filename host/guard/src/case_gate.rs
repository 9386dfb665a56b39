//! Runs a configuration's `cases` against a candidate version, before it can become active.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;
use varco_runtime::store::{Key, derive_key};
use varco_runtime::{LayerName, LoadContext, LoadError, PolicyError, PolicySet, Report};

use crate::cases::{Case, Expectation, parse_cases, split_json_lines};
use crate::config::{GuardTables, Purpose};
use crate::control::Control;
use crate::interaction::Interaction;
use crate::loaded_config::{CaseRun, CaseSummary, LoadedConfig};
use crate::services::{GuardResources, Services};

const MAX_FILE_BYTES: usize = 16 << 20;
/// The number of failed cases that an error describes.
const MAX_LISTED_FAILURES: usize = 5;
/// The total time that a first load waits for unavailable dependencies. It skips the later cases.
const DEPENDENCY_WAIT_LIMIT: Duration = Duration::from_secs(10);

/// The cases of one candidate, and the services to run them on.
pub(crate) struct CaseGate {
    cases: Vec<Case>,
    file_digests: Vec<Key>,
    /// Has an empty store in memory, and no audit log, budget or channel.
    control: Control,
}

impl CaseGate {
    /// Reads the files of `tables.cases`, and the bundle's files `bundle_cases`. `resources` must
    /// not be shared with a guard.
    pub fn load(
        context: &mut LoadContext,
        mut tables: GuardTables,
        bundle_cases: &[String],
        resources: &GuardResources,
    ) -> Result<Self> {
        let mut files = Vec::new();
        for name in &tables.cases {
            files.push((name, context.read_file(name, MAX_FILE_BYTES)));
        }
        for name in bundle_cases {
            files.push((name, context.read_bundle_file(name, MAX_FILE_BYTES)));
        }
        let mut cases = Vec::new();
        let mut file_digests = Vec::new();
        for (name, bytes) in files {
            let lines =
                bytes.and_then(decode_lines).with_context(|| format!("case file `{name}`"))?;
            cases.extend(parse_cases(name, &lines, LayerName::Input)?);
            file_digests.push(derive_key(&lines));
        }
        tables.prepare_dry_run();
        let services = Services::new(resources, tables, Vec::new(), Purpose::DryRun)?;
        Ok(Self { cases, file_digests, control: Control::new(services, Vec::new()) })
    }

    /// Runs the cases against `candidate`, unless the `active` version has the same cases and
    /// behavior. So revoking a key never depends on a model's availability.
    ///
    /// # Errors
    ///
    /// Fails if a case does. If a dependency is unavailable, a reload fails with a transient error.
    /// A first load skips the case instead, because it has no version to fall back to.
    pub async fn run_cases(
        self,
        candidate: &PolicySet,
        active: Option<&LoadedConfig>,
    ) -> Result<CaseRun, LoadError> {
        let input_digest = derive_key((&self.file_digests, candidate.compute_behavior_digest()?));
        let active_run = active.and_then(|config| config.case_run);
        if let Some(run) = active_run.filter(|run| run.input_digest == input_digest) {
            return Ok(run);
        }
        let document = candidate.config_document();
        let policy_set = candidate.clone_with_store(self.control.services().store.clone());
        let config = Arc::new(LoadedConfig::new(policy_set, self.control));
        let mut passed = 0;
        let mut failures = Vec::new();
        let mut first_unavailable = None;
        let mut wait_time = Duration::ZERO;
        for case in &self.cases {
            let start = Instant::now();
            let prepared = case.request.clone().prepare();
            let (caller, check) = prepared.map_err(|error| document.create_error(error))?;
            let report = check.run(Interaction::new(config.clone(), caller)).await.report;
            if report.errors.iter().any(|error| error.failure.kind.is_transient()) {
                first_unavailable.get_or_insert_with(|| describe_result(case, &report));
                wait_time += start.elapsed();
                if active.is_some() || wait_time >= DEPENDENCY_WAIT_LIMIT {
                    break;
                }
            } else if report.errors.is_empty() && case.expectation.is_met_by(&report) {
                passed += 1;
            } else {
                failures.push(describe_result(case, &report));
            }
            // A case that starts no instance never yields, and requests share this worker.
            tokio::task::yield_now().await;
        }

        let case_count = self.cases.len();
        if !failures.is_empty() {
            return Err(document.create_error(summarize_failures(&failures, case_count)));
        }
        let skipped = case_count - passed;
        if let Some(description) = first_unavailable {
            if active.is_some() {
                let mut error = document.create_error(format!("a case cannot run: {description}"));
                error.is_transient = true;
                return Err(error);
            }
            tracing::warn!(
                "{skipped} of {case_count} cases were skipped, because a model or a fact source is \
                 unavailable; the first is {description}"
            );
        }
        Ok(CaseRun { input_digest, summary: CaseSummary { passed, skipped } })
    }
}

fn decode_lines(bytes: Vec<u8>) -> Result<Vec<(u64, String)>> {
    let text = String::from_utf8(bytes).ok();
    split_json_lines(&text.context("the file is not UTF-8 text; save it as JSONL in UTF-8")?)
}

fn summarize_failures(failures: &[String], case_count: usize) -> String {
    let listed = failures.get(..MAX_LISTED_FAILURES).unwrap_or(failures);
    let mut summary =
        format!("{} of {case_count} cases failed: {}", failures.len(), listed.join("; "));
    if failures.len() > listed.len() {
        summary +=
            &format!("; and {} more, which `varco eval` lists", failures.len() - listed.len());
    }
    summary
}

/// Omits reasons and failure details, because a policy writes those and may quote the event.
fn describe_result(case: &Case, report: &Report) -> String {
    let name = match &case.request.id {
        Some(id @ (Value::String(_) | Value::Number(_))) => format!("{} (id {id})", case.location),
        _ => case.location.clone(),
    };
    if let Some(PolicyError { policy, failure, .. }) = report.errors.first() {
        let subject = policy.as_ref().map_or("the check".into(), |name| format!("policy `{name}`"));
        let kind = serde_json::to_string(&failure.kind).unwrap_or_default();
        return format!("{name}, where {subject} failed with the error {kind}");
    }
    let expected = match case.expectation {
        Expectation::Allow => "allow",
        Expectation::Flag => "at least a flag",
        Expectation::StopOrEdit => "a block, a hold or an edit",
    };
    let actual = match &report.policy {
        _ if report.edited && report.outcome.passes() => "an edit".into(),
        Some(policy) => format!("{} from policy `{policy}`", report.outcome.name()),
        None => report.outcome.name().into(),
    };
    format!("{name} expects {expected}, and got {actual}")
}
