//! Evaluates one event: restores pseudonyms, runs the policies until their edits converge, commits
//! their staged writes, and conceals pseudonymized values.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use varco_contract::{Decider, Edit, Event, Labels, Layer, Outcome, Verdict, merge, splice};

use super::call_placeholders::find_unrestorable_placeholder;
use super::dense_results::{is_valid_dense_result, reject_dense_result, reject_invalid_edit};
use super::edits::{EditHistory, remove_redundant_edits};
use super::finding_paths::assign_finding_paths;
use super::holds::Hold;
use super::options::{EvaluationMode, EvaluationOptions};
use super::policy::Policy;
use super::policy_set::PolicySet;
use super::pseudonyms::{self, is_sent_to_model};
use super::report::Report;
use super::trace::{PolicyExecution, Trace};
use crate::box_future::BoxFuture;
use crate::capabilities::{ActivePolicy, CapabilityContext, CommitResult, commit_writes};
use crate::config::OnError;
use crate::failure::{Failure, FailureKind};
use crate::limits::{MAX_EDIT_ROUNDS, MAX_VAULT_VALUES_PER_EVENT};
use crate::sandbox::DecodeCache;
use crate::validation::{validate_event, validate_verdict};
use crate::vault::fit_edits;

/// The maximum number of evaluations of one event, if each ends in a commit conflict.
const MAX_COMMIT_ATTEMPTS: usize = 64;
/// The policy index under which the edit history records the host's own edits.
const HOST_INDEX: usize = usize::MAX;

impl PolicySet {
    /// Runs the chain on `event`. Returns the edited event, the report and the trace.
    #[doc(hidden)]
    pub fn evaluate_event<'a>(
        &'a self,
        event: Event,
        options: &'a EvaluationOptions,
    ) -> BoxFuture<'a, (Event, Report, Trace)> {
        Box::pin(async move {
            let mut evaluation = ChainEvaluation::new(self, event, options);
            if let Err(failure) = evaluation.decide_event().await {
                evaluation.report.record_failure(None, failure);
            }
            evaluation.into_results()
        })
    }
}

pub struct ChainEvaluation<'a> {
    set: &'a PolicySet,
    options: &'a EvaluationOptions,
    pub event: Arc<Event>,
    decode_cache: DecodeCache,
    /// The event before the first edit, or `None` if it has not been edited.
    original_event: Option<Arc<Event>>,
    pub history: EditHistory,
    /// If set, receives the message after each round of edits.
    pub text_versions: Option<Vec<String>>,
    /// The index of the policy that set each label. An earlier policy that runs again after an edit
    /// must not overwrite a later policy's label.
    label_owners: BTreeMap<String, usize>,
    pub report: Report,
    trace: Trace,
    /// Created for the first instance.
    context: Option<Arc<CapabilityContext>>,
    had_commit_conflict: bool,
}

impl<'a> ChainEvaluation<'a> {
    pub fn new(set: &'a PolicySet, event: Event, options: &'a EvaluationOptions) -> Self {
        Self {
            set,
            options,
            report: Report::new(event.layer),
            event: Arc::new(event),
            decode_cache: DecodeCache::default(),
            original_event: None,
            history: EditHistory::default(),
            text_versions: None,
            label_owners: BTreeMap::new(),
            trace: Trace { vault: options.vault.clone(), ..Trace::default() },
            context: None,
            had_commit_conflict: false,
        }
    }

    fn into_results(self) -> (Event, Report, Trace) {
        let Self { mut report, event, history, had_commit_conflict, mut trace, .. } = self;
        if !report.outcome.passes() {
            trace.memories.clear();
        }
        let mut event = Arc::unwrap_or_clone(event);
        report.labels = std::mem::take(&mut event.labels);
        report.edited = history.version() > 0;
        if had_commit_conflict || report.edited {
            report.remove_duplicate_findings();
        }
        assign_finding_paths(&event, history.json_template(), &mut report);
        history.reorder_texts(&mut event);
        report.localize_message(&event);
        (event, report, trace)
    }

    async fn decide_event(&mut self) -> Result<(), Failure> {
        validate_event(&self.event)?;
        if self.is_new_tool_result() {
            self.set.settle_tool_call(&self.event, self.event.failed).await;
        }
        let mut placeholder_failure = self.check_placeholders();
        self.restore_values()?;
        for _ in 0..MAX_COMMIT_ATTEMPTS {
            self.run_policies().await;
            // A policy's block takes precedence: a tool must be allowed before it needs a grant.
            if self.report.outcome != Outcome::Block
                && let Some(failure) = placeholder_failure.take()
            {
                self.trace.holds.clear();
                return Err(failure);
            }
            if !self.report.outcome.passes() {
                return Ok(());
            }
            if self.options.mode == EvaluationMode::Preview || self.try_commit_writes().await? {
                return self.conceal_values();
            }
            self.had_commit_conflict = true;
        }
        Err(FailureKind::Overload.with_detail(format!(
            "concurrent events changed a counter or policy memory in {MAX_COMMIT_ATTEMPTS} attempts"
        )))
    }

    /// A result with a commit hook was held, and its call was settled in the first evaluation.
    fn is_new_tool_result(&self) -> bool {
        self.event.layer == Layer::ToolResult
            && self.options.commit_hook.is_none()
            && !self.options.follows_history
            && !matches!(
                self.options.mode,
                EvaluationMode::Preview | EvaluationMode::ToolDefinition
            )
    }

    fn check_placeholders(&self) -> Option<Failure> {
        // A call from the history has already run, and an approved call passed this before its
        // hold.
        let is_new_call = self.event.layer == Layer::ToolCall
            && self.options.mode.runs_all_policies()
            && self.options.waived_holds.is_empty();
        if !is_new_call || self.options.accepts_placeholders {
            return None;
        }
        find_unrestorable_placeholder(self.set, &self.event, self.trace.vault.as_deref())
    }

    /// Runs all policies. On a message, those with `beside_model` run last, after the model has
    /// started.
    async fn run_policies(&mut self) {
        if self.event.layer != Layer::Input || !self.set.runs_beside_model() {
            return self.run_until_stable(|_| true).await;
        }
        Box::pin(self.run_until_stable(|policy| !policy.beside_model)).await;
        if self.report.outcome.passes()
            && let Some(start_model) = &self.options.speculative_start
        {
            let edits = merge(self.build_concealing_edits());
            start_model(splice(self.event.text(), &edits, |_, _| {}));
        }
        Box::pin(self.run_until_stable(|policy| policy.beside_model)).await;
    }

    /// Runs the policies that satisfy `predicate`, and restarts from the first after each edit. An
    /// edit can produce text that an earlier policy would block, or would hide from a later one's
    /// model.
    pub async fn run_until_stable(&mut self, predicate: fn(&Policy) -> bool) {
        let mut policy_index = 0;
        while self.report.outcome != Outcome::Block
            && let Some(policy) = self.set.policies.get(policy_index)
        {
            let version = self.history.version();
            if policy.applies_to_event(&self.event)
                && predicate(policy)
                && policy.runs_in_mode(self.options.mode, self.event.layer)
            {
                self.run_policy(policy_index, policy).await;
            }
            policy_index = if self.history.version() == version { policy_index + 1 } else { 0 };
        }
    }

    async fn run_policy(&mut self, policy_index: usize, policy: &Policy) {
        let start_time = self.options.records_timing.then(Instant::now);
        if let Some(context) = &self.context {
            context.begin_check(policy_index);
        }
        let activate_context = || {
            let context = self.context.get_or_insert_with(|| self.set.create_context(self.options));
            context.set_active_policy(ActivePolicy {
                policy_index,
                name: policy.info.name.clone(),
                is_shadow: !policy.is_enforced(),
                fails_open: policy.on_error == OnError::Allow,
                event_version: self.history.version(),
                vault: self.trace.vault.clone(),
            });
            context.clone()
        };
        let result = match reject_dense_result(policy, &self.event) {
            Ok(()) => {
                policy
                    .check_event(&self.event, &self.decode_cache, self.options, activate_context)
                    .await
            }
            Err(failure) => Err(failure),
        };
        let was_started = !matches!(result, Ok(None));
        let result = result.map(Option::unwrap_or_default);
        let mut outcome = result.as_ref().ok().map(|verdict| verdict.outcome);
        let result = result.and_then(|verdict| self.apply_verdict(policy_index, policy, verdict));
        if let Err(failure) = result {
            if let Some(context) = &self.context {
                context.discard_staged_writes(policy_index);
            }
            self.report.record_failure(Some(policy), failure);
            outcome = None;
        }
        if let Some(start_time) = start_time {
            let duration = start_time.elapsed();
            let execution = PolicyExecution { policy_index, outcome, was_started, duration };
            self.trace.record_execution(execution);
        }
    }

    fn apply_verdict(
        &mut self,
        policy_index: usize,
        policy: &Policy,
        mut verdict: Verdict,
    ) -> Result<(), Failure> {
        if verdict == Verdict::allow() {
            return Ok(());
        }
        if let Err(failure) = validate_verdict(&self.event, &verdict) {
            // A hold or block still applies if another field of the verdict is invalid.
            if !verdict.outcome.passes() {
                let mut outcome_only = Verdict::new(verdict.outcome, failure.to_string());
                self.resolve_holds(policy, &mut outcome_only);
                self.report.record_verdict(policy, outcome_only);
            }
            return Err(failure);
        }
        remove_redundant_edits(&self.event, &mut verdict);
        self.reconcile_edits_with_vault(policy, &mut verdict.edits);
        if !verdict.edits.is_empty() {
            let decoded = self.decode_cache.get_or_decode(&self.event);
            verdict.edits = fit_edits(&self.event, decoded, verdict.edits);
        }
        self.resolve_holds(policy, &mut verdict);
        self.map_findings_to_original(&mut verdict);
        if self.options.records_edits {
            self.record_edits(policy_index, policy, &verdict.edits);
        }
        if policy.is_enforced() {
            if verdict.outcome != Outcome::Block && !verdict.edits.is_empty() {
                self.apply_policy_edits(policy_index, policy, std::mem::take(&mut verdict.edits))?;
            }
            self.apply_labels(policy_index, std::mem::take(&mut verdict.labels));
        }
        self.report.record_verdict(policy, verdict);
        Ok(())
    }

    /// Records the holds of `verdict` that are not waived. If all are waived, its outcome becomes
    /// `Allow`.
    fn resolve_holds(&mut self, policy: &Policy, verdict: &mut Verdict) {
        if verdict.outcome != Outcome::Hold || !policy.is_enforced() {
            return;
        }
        verdict.outcome = Outcome::Allow;
        // Asking the user to confirm a reply or a result would reveal the held content.
        if self.event.layer != Layer::ToolCall {
            verdict.decider = Decider::Operator;
        }
        for hold in
            Hold::list_for_verdict(&policy.info.name, &policy.revision, verdict, &self.event)
        {
            if !self.options.waived_holds.iter().any(|waived| waived.covers_hold(&hold)) {
                verdict.outcome = Outcome::Hold;
                self.trace.holds.retain(|earlier| *earlier != hold);
                self.trace.holds.push(hold);
            }
        }
    }

    /// Maps the spans of the findings to the original event, and records their values in both
    /// versions.
    fn map_findings_to_original(&mut self, verdict: &mut Verdict) {
        self.trace.record_detected_values(&self.event, &verdict.findings);
        let Some(original_event) = &self.original_event else { return };
        for span in verdict.findings.iter_mut().filter_map(|finding| finding.span.as_mut()) {
            *span = self.history.map_span_to_original(*span);
        }
        self.trace.record_detected_values(original_event, &verdict.findings);
    }

    fn record_edits(&mut self, policy_index: usize, policy: &Policy, edits: &[Edit]) {
        // A shadow policy's edits are not applied, so it returns them again in each round.
        if !policy.is_enforced() {
            self.trace.edits.retain(|(index, _)| *index != policy_index);
        }
        for edit in edits {
            let span = self.history.map_span_to_original(edit.span);
            self.trace.edits.push((policy_index, Edit { span, ..edit.clone() }));
        }
    }

    fn apply_policy_edits(
        &mut self,
        policy_index: usize,
        policy: &Policy,
        edits: Vec<Edit>,
    ) -> Result<(), Failure> {
        if self.history.count_rounds(policy_index) == MAX_EDIT_ROUNDS {
            let detail = format!("the policy was still editing after {MAX_EDIT_ROUNDS} rounds");
            return Err(FailureKind::Unsettled.with_detail(detail));
        }
        if policy.beside_model && self.event.layer == Layer::Input {
            let detail = "a policy with `beside_model` may not edit a message";
            return Err(FailureKind::Unsettled.with_detail(detail));
        }
        self.apply_edits(policy_index, edits)?;
        self.trace.is_redacted = true;
        Ok(())
    }

    fn apply_edits(&mut self, policy_index: usize, edits: Vec<Edit>) -> Result<(), Failure> {
        let is_truncation =
            self.set.policies.get(policy_index).is_some_and(|policy| policy.is_stock_kind("size"));
        let must_stay_valid = !is_truncation && is_valid_dense_result(&self.event);
        self.original_event.get_or_insert_with(|| self.event.clone());
        self.history.apply_edits(policy_index, Arc::make_mut(&mut self.event), edits)?;
        self.decode_cache = DecodeCache::default();
        if let Some(versions) = &mut self.text_versions {
            versions.push(self.event.text().into());
        }
        if must_stay_valid {
            reject_invalid_edit(&self.event)?;
        }
        Ok(())
    }

    fn apply_labels(&mut self, policy_index: usize, labels: Labels) {
        let is_restricted =
            |index| self.set.first_restricted_index.is_some_and(|first| index >= first);
        let get_precedence = |index| (!is_restricted(index), index);
        for (name, value) in labels {
            let may_set = match self.label_owners.get(&name) {
                Some(&owner_index) => get_precedence(policy_index) >= get_precedence(owner_index),
                None => !is_restricted(policy_index) || !self.event.labels.contains_key(&name),
            };
            if may_set {
                self.label_owners.insert(name.clone(), policy_index);
                Arc::make_mut(&mut self.event).labels.insert(name, value);
            }
        }
    }

    /// Commits the staged writes. Returns `false` on a conflict with a concurrent event.
    async fn try_commit_writes(&mut self) -> Result<bool, Failure> {
        let mut staged = match &self.context {
            Some(context) => context.take_staged_writes(),
            None => Vec::new(),
        };
        self.trace.memories =
            staged.iter_mut().filter_map(|writes| writes.interaction_memory.take()).collect();
        staged.retain(|writes| writes.memory.is_some() || !writes.increments.is_empty());
        let hook = self.options.commit_hook.clone();
        if staged.is_empty() && hook.is_none() {
            return Ok(true);
        }
        let is_optional = hook.is_none() && staged.iter().all(|writes| writes.is_optional);
        match Box::pin(commit_writes(&self.set.services.store, &self.event, staged, hook)).await {
            Ok(CommitResult::Committed) => Ok(true),
            Ok(CommitResult::Conflict) => Ok(false),
            Ok(CommitResult::RejectedByHook) => {
                Err(FailureKind::Approval.with_detail("the approval is used or expired"))
            }
            Err(error) => {
                self.report.record_commit_failure(error.into(), is_optional);
                Ok(true)
            }
        }
    }

    fn restore_values(&mut self) -> Result<(), Failure> {
        let Some(vault) = &self.trace.vault else { return Ok(()) };
        let edits = pseudonyms::build_restoring_edits(&self.event, vault, &self.set.pseudonyms);
        self.apply_vault_edits(edits)
    }

    fn conceal_values(&mut self) -> Result<(), Failure> {
        if !is_sent_to_model(&self.event) {
            return Ok(());
        }
        let edits = self.build_concealing_edits();
        self.apply_vault_edits(edits)
    }

    fn build_concealing_edits(&mut self) -> Vec<Edit> {
        let Some(vault) = &mut self.trace.vault else { return Vec::new() };
        let decoded = self.decode_cache.get_or_decode(&self.event);
        pseudonyms::build_concealing_edits(&self.event, decoded, vault)
    }

    /// Applies `edits`, and records the real values on either side so that the audit redacts them.
    fn apply_vault_edits(&mut self, edits: Vec<Edit>) -> Result<(), Failure> {
        if edits.is_empty() {
            return Ok(());
        }
        self.trace.detected_values.extend(pseudonyms::list_real_values(&self.event, &edits));
        self.apply_edits(HOST_INDEX, edits)
    }

    /// Removes the `edits` of `policy` that a pseudonym replaces, or that would corrupt a vault
    /// value.
    fn reconcile_edits_with_vault(&mut self, policy: &Policy, edits: &mut Vec<Edit>) {
        let Some(vault) = &mut self.trace.vault else { return };
        if edits.is_empty() {
            return;
        }
        let event = &self.event;
        let decoded = self.decode_cache.get_or_decode(event);
        if is_sent_to_model(event) && policy.creates_pseudonyms() {
            // Counted from the start of the event, since the policy runs again after an edit.
            let initial_count = self.options.vault.as_ref().map_or(0, |vault| vault.entry_count());
            let max_entries = initial_count + MAX_VAULT_VALUES_PER_EVENT;
            let vault = Arc::make_mut(vault);
            let config = &self.set.pseudonyms;
            pseudonyms::move_values_to_vault(event, decoded, edits, vault, config, max_entries);
        } else if is_sent_to_model(event)
            || policy.creates_pseudonyms()
            || event.layer == Layer::Output
        {
            pseudonyms::filter_pseudonymized_edits(event, decoded, edits, vault);
        }
    }
}
