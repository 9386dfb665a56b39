//! Builds the audit record of an interaction.

use std::sync::Arc;
use std::time::Instant;

use varco_contract::{Caller, Event, Layer, Outcome, head};
use varco_runtime::{Mode, PolicySet, Report};

use super::evaluated_event::EvaluatedEvent;
use super::status_tracker::StatusTracker;
use crate::audit::{DetectedValues, PendingRecord, StepTruncation, TruncatedContent};
use crate::budget::ModelCallLog;
use crate::ids::generate_record_id;
use crate::loaded_config::LoadedConfig;
use crate::statistics::{RecordRole, RequestLink};
use crate::types::interaction_status::InteractionStatus;
use crate::types::notice::Topic;
use crate::types::record::{Omitted, Record, RecordedStep, RecordedVerdict, StoredText};

/// A longer interaction continues in a new record, because each tool call with side effects
/// rewrites the whole record.
const MAX_STEPS: usize = 64;
const MAX_WITHHELD_STEPS: usize = 8;
const MAX_FINDINGS_PER_STEP: usize = 100;
const MAX_TOOL_NAME_BYTES: usize = 256;
/// The estimated memory use of a step, excluding its content.
const STEP_OVERHEAD_BYTES: usize = 1024;

#[derive(Clone)]
pub(super) struct AuditRecordBuilder {
    pub record: Record,
    pub call_log: ModelCallLog,
    /// Whether the final version of the record is stored, with no change since.
    pub is_written: bool,
    /// Whether the caller supplied labels or a user message that no step of the record contains.
    pub has_external_context: bool,
    /// Whether the interaction joined an approval that another interaction requested.
    pub is_retry: bool,
    /// Whether a finished version was added to the statistics.
    is_counted: bool,
    role: RecordRole,
    /// The latest user message that passed.
    user_message: Option<Arc<str>>,
    truncations: Vec<StepTruncation>,
    withheld_truncations: Vec<StepTruncation>,
    notified_step_count: usize,
    byte_count: usize,
    started_at: Instant,
}

/// Returns the prefix of the content of `event` that a record stores, if any.
pub(super) fn capture_content(config: &LoadedConfig, event: &Event) -> Option<TruncatedContent> {
    let audit_config = config.services().audit.config();
    if audit_config.text == StoredText::None {
        return None;
    }
    TruncatedContent::from_event(event, audit_config.max_text_bytes.get())
}

impl AuditRecordBuilder {
    /// Returns `None` if neither the audit log nor a channel would read the record.
    pub fn create_if_needed(config: &LoadedConfig) -> Option<Box<Self>> {
        let services = config.services();
        let is_needed = services.audit.config().enabled
            || services.outbox.has_subscriber(Topic::Flags)
            || services.outbox.has_subscriber(Topic::Blocks);
        is_needed.then(|| Box::new(Self::new(config)))
    }

    fn new(config: &LoadedConfig) -> Self {
        Self {
            record: Record {
                id: generate_record_id(),
                at: config.control.now(),
                ..Record::default()
            },
            call_log: ModelCallLog::default(),
            is_written: false,
            has_external_context: false,
            is_retry: false,
            is_counted: false,
            role: RecordRole::Intermediate,
            user_message: None,
            truncations: Vec::new(),
            withheld_truncations: Vec::new(),
            notified_step_count: 0,
            byte_count: 0,
            started_at: Instant::now(),
        }
    }

    /// If the record has [`MAX_STEPS`] steps, submits it and starts a record that continues it.
    pub fn rotate_if_full(
        &mut self,
        config: &LoadedConfig,
        caller: &Caller,
        detected_values: &DetectedValues,
    ) {
        if self.record.steps.len() < MAX_STEPS {
            return;
        }
        let mut next = Self { call_log: self.call_log.clone(), ..Self::new(config) };
        next.record.continues = Some(self.record.id.clone());
        next.record.prompt_version.clone_from(&self.record.prompt_version);
        next.record.escalated = self.record.escalated;
        self.record.status = Some(InteractionStatus::Continued);
        self.role = RecordRole::Intermediate;
        std::mem::replace(self, next).submit_record(config, caller, detected_values.clone());
    }

    /// `original` is the content before any edit, from [`capture_content`].
    pub fn add_step(
        &mut self,
        config: &LoadedConfig,
        original: Option<TruncatedContent>,
        evaluated: &EvaluatedEvent,
    ) {
        let EvaluatedEvent { event, report, trace, approval_id, .. } = evaluated;
        let edited = if report.edited { capture_content(config, event) } else { None };
        let (step, truncation) = self.build_step(config, original, edited, evaluated);
        self.record.steps.push(step);
        self.truncations.push(truncation);
        self.record.escalated |=
            approval_id.is_some() && trace.holds.iter().any(|hold| !hold.asks_user);
        self.record.labels.clone_from(&report.labels);
        if event.layer == Layer::Output && !event.relayed {
            self.record.delivered = report.outcome.passes();
        }
    }

    /// Adds an event of the history, at `layer`, that did not pass. Only the latest
    /// [`MAX_WITHHELD_STEPS`] are stored.
    pub fn add_withheld_step(
        &mut self,
        config: &LoadedConfig,
        layer: Layer,
        evaluated: &EvaluatedEvent,
    ) {
        if self.record.withheld.len() == MAX_WITHHELD_STEPS {
            self.record.withheld.remove(0);
            self.withheld_truncations.remove(0);
        }
        let content = capture_content(config, &evaluated.event);
        let (mut step, truncation) = self.build_step(config, content, None, evaluated);
        step.layer = layer;
        // The original is not captured, because nearly all of a history passes. The findings'
        // offsets refer to it, so they do not apply to edited content.
        if evaluated.report.edited {
            for finding in &mut step.findings {
                finding.start = None;
                finding.end = None;
            }
        }
        self.record.withheld.push(step);
        self.withheld_truncations.push(truncation);
    }

    /// Sets the record's status, and the data by which the statistics identify its request.
    pub fn apply_status(&mut self, tracker: &StatusTracker, user_message: Option<Arc<str>>) {
        self.record.status = tracker.resolve_status();
        self.role = tracker.resolve_role();
        self.user_message = user_message;
    }

    fn build_step(
        &mut self,
        config: &LoadedConfig,
        original: Option<TruncatedContent>,
        edited: Option<TruncatedContent>,
        evaluated: &EvaluatedEvent,
    ) -> (RecordedStep, StepTruncation) {
        let EvaluatedEvent { event, report, approval_id, .. } = evaluated;
        let truncation = StepTruncation {
            is_original_truncated: original.as_ref().is_some_and(|content| content.is_truncated),
            is_edited_truncated: edited.as_ref().is_some_and(|content| content.is_truncated),
        };
        let shadow_findings = report.shadow.iter().flat_map(|result| &result.findings);
        let findings = report.findings.iter().chain(shadow_findings);
        let step = RecordedStep {
            layer: event.layer,
            tool: event.tool.as_ref().map(|tool| head(&tool.name, MAX_TOOL_NAME_BYTES).into()),
            content: original.map(|content| content.value),
            edited: edited.map(|content| content.value),
            bytes: (event.layer == Layer::Perimeter).then_some(event.bytes),
            agent: event.caller.agent.clone(),
            omitted: self.list_omitted_parts(event),
            scrubbed: false,
            cut: false,
            failed: event.failed,
            relayed: event.relayed,
            source: None,
            outcome: report.outcome,
            policy: report.policy.clone(),
            reason: report.reason.clone(),
            approval: approval_id.clone(),
            verdicts: list_verdicts(&config.policy_set, evaluated),
            findings: findings.take(MAX_FINDINGS_PER_STEP).cloned().collect(),
            scrubbed_spans: Vec::new(),
            errors: report.errors.clone(),
        };
        let max_text_bytes = config.services().audit.config().max_text_bytes.get();
        self.byte_count += STEP_OVERHEAD_BYTES + 2 * event.bytes.min(max_text_bytes);
        self.is_written = false;
        (step, truncation)
    }

    fn list_omitted_parts(&self, event: &Event) -> Vec<Omitted> {
        let mut parts = Vec::new();
        if event.facts.is_some() {
            parts.push(Omitted::Facts);
        }
        if event.caller.attributes.is_some() {
            parts.push(Omitted::Attributes);
        }
        if event.reason.is_some() || event.confidence.is_some() {
            parts.push(Omitted::Reason);
        }
        if self.has_external_context {
            parts.push(Omitted::Context);
        }
        parts
    }

    /// Replaces the outcome of the last step with that of `report`, after a failure outside the
    /// chain.
    pub fn override_last_step(&mut self, report: &Report) {
        if let Some(step) = self.record.steps.last_mut() {
            step.outcome = report.outcome;
            step.policy = None;
            step.reason.clone_from(&report.reason);
            step.errors.clone_from(&report.errors);
            self.notified_step_count = self.notified_step_count.saturating_sub(1);
        }
    }

    /// Submits a copy of the current record, which any later version replaces.
    pub fn submit_snapshot(
        &mut self,
        config: &LoadedConfig,
        caller: &Caller,
        detected_values: &DetectedValues,
        is_unfinished: bool,
    ) {
        let mut snapshot = self.clone();
        snapshot.call_log = Arc::new(self.call_log.lock().clone().into());
        if is_unfinished {
            snapshot.record.unfinished = true;
            snapshot.record.status = Some(InteractionStatus::Unfinished);
            snapshot.record.error = None;
        }
        snapshot.submit_record(config, caller, detected_values.clone());
        self.notified_step_count = self.record.steps.len();
        self.is_counted |= !is_unfinished;
    }

    /// Queues the record for the writer, unless it is empty or would produce no row and no notice.
    pub fn submit_record(
        self,
        config: &LoadedConfig,
        caller: &Caller,
        detected_values: DetectedValues,
    ) {
        let services = config.services();
        let mut record = self.record;
        record.models = std::mem::take(&mut self.call_log.lock());
        let has_content =
            !(record.steps.is_empty() && record.models.is_empty() && record.tickets.is_empty());
        let is_empty = !has_content && record.status.is_none();
        let is_stored = services.audit.is_recording();
        let may_notify = !services.outbox.channels.is_empty()
            && record.steps.iter().any(|step| step.outcome != Outcome::Allow);
        if is_empty || !(is_stored || may_notify) {
            return;
        }
        record.milliseconds = self.started_at.elapsed().as_millis() as u64;
        record.caller = Caller { attributes: None, ..caller.clone() };
        let byte_count = self.byte_count + detected_values.byte_count;
        let mut truncations = self.truncations;
        truncations.extend(self.withheld_truncations);
        record.status.get_or_insert(InteractionStatus::Incomplete);
        record.text = services.audit.config().text;
        record.policy_set.clone_from(&config.policy_set.digest);
        let pending = PendingRecord {
            updates_statistics: is_stored && !self.is_counted && !record.unfinished,
            record,
            truncations,
            detected_values,
            is_stored,
            request_link: RequestLink {
                role: self.role,
                user_message: self.user_message,
                is_retry: self.is_retry,
            },
            notified_step_count: self.notified_step_count,
        };
        // Only a step waits for capacity, so records with no step would grow the queue unbounded.
        if !has_content && services.audit.writer.is_queue_full() {
            services.audit.processor.discard_record(pending);
            return;
        }
        let processor = &services.audit.processor;
        services.audit.writer.submit_record(pending, byte_count, processor, &config.policy_set);
    }
}

fn list_verdicts(policy_set: &PolicySet, evaluated: &EvaluatedEvent) -> Vec<RecordedVerdict> {
    let policies: Vec<_> = policy_set.policies().collect();
    let mut verdicts = Vec::new();
    for execution in &evaluated.trace.executions {
        if let Some(policy) = policies.get(execution.policy_index) {
            verdicts.push(RecordedVerdict {
                policy: policy.name.clone(),
                outcome: execution.outcome,
                shadow: policy.mode == Mode::Shadow,
                reason: evaluated.report.find_reason(&policy.name),
                microseconds: execution.duration.as_micros() as u64,
            });
        }
    }
    verdicts
}
