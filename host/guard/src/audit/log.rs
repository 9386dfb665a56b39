//! Searches, annotates and deletes audit records.

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use varco_contract::Layer;
use varco_runtime::store::{
    EntryMetadata, Store, StoreError, Transaction, add_saturating, derive_key, derive_owner_key,
};
use varco_runtime::{BoxFuture, PolicySet};

use super::config::AuditConfig;
use super::pending_record::RecordProcessor;
use super::query::{Filter, RecordMatcher};
use super::redaction::DetectedValues;
use super::row::{Annotation, parse_row};
use super::truncation::{TruncatedContent, remove_margin};
use super::writer::AuditWriter;
use crate::store::AuditBackend;
use crate::types::approval::{Approval, Attribution};
use crate::types::record::{ApprovalNote, Feedback, Mark, Record, StoredText};

/// The number of positions that [`Audit::search_page`] searches between checks of its timeout.
const SEARCH_WINDOW_SIZE: i64 = 500_000;
/// The minimum number of rows to request after a page in which some rows did not match.
const MIN_REFILL_ROWS: usize = 64;

/// Operator access to the audit records of all tenants. Each query first flushes the queued
/// records.
///
/// # Examples
///
/// ```no_run
/// use varco::audit::Filter;
/// use varco::{Guard, Outcome};
///
/// # async fn print_blocks(guard: &Guard) -> Result<(), varco::store::StoreError> {
/// let filter = Filter { outcome: Some(Outcome::Block), ..Filter::default() };
/// for record in guard.control().audit().list_latest(&filter, 20).await? {
///     println!("{} {}", record.at, record.id);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Audit {
    pub(crate) log: Arc<AuditLog>,
}

impl Audit {
    /// Returns the record `id`, if it exists.
    ///
    /// # Errors
    ///
    /// Returns an error if the store fails or the record is corrupt.
    pub async fn get(&self, id: &str) -> Result<Option<Record>, StoreError> {
        let filter = Filter { id: Some(id.into()), ..Filter::default() };
        Ok(self.list_latest(&filter, 1).await?.pop())
    }

    /// Returns up to `limit` matching records at or below `max_position`, latest first, and the
    /// `max_position` of the next page, if there is one. The scan stops early after `timeout`.
    ///
    /// # Errors
    ///
    /// Returns an error if the store fails or a record is corrupt.
    pub async fn search_page(
        &self,
        filter: &Filter,
        max_position: Option<i64>,
        limit: usize,
        timeout: Duration,
    ) -> Result<(Vec<Record>, Option<i64>), StoreError> {
        let started_at = Instant::now();
        let mut cursor = self.get_last_position().await?.min(max_position.unwrap_or(i64::MAX));
        let mut records = Vec::new();
        while cursor > 0 && records.len() < limit {
            // A continued search scans at least one window, so that it always makes progress.
            if started_at.elapsed() >= timeout && max_position != Some(cursor) {
                break;
            }
            let window_start = cursor.saturating_sub(SEARCH_WINDOW_SIZE).max(0);
            let window = window_start + 1..=cursor;
            let remaining_count = limit - records.len();
            records.extend(self.log.search_records(filter, window, true, remaining_count).await?);
            cursor = match records.last() {
                Some(last_record) if records.len() == limit => last_record.position - 1,
                _ => window_start,
            };
        }
        Ok((records, (cursor > 0).then_some(cursor)))
    }

    /// Returns the latest `limit` matching records, oldest first.
    ///
    /// # Errors
    ///
    /// Returns an error if the store fails or a record is corrupt.
    pub async fn list_latest(
        &self,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        let mut records = self.log.search_records(filter, 0..=i64::MAX, true, limit).await?;
        records.reverse();
        Ok(records)
    }

    /// Returns the first `limit` matching records after `position`, to export or tail the log.
    ///
    /// # Errors
    ///
    /// Returns an error if the store fails or a record is corrupt.
    pub async fn list_after(
        &self,
        position: i64,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        let positions = position.saturating_add(1)..=i64::MAX;
        self.log.search_records(filter, positions, false, limit).await
    }

    /// Returns the position of the latest record, or 0 if the log is empty.
    ///
    /// # Errors
    ///
    /// Returns an error if the store fails or the latest record is corrupt.
    pub async fn get_last_position(&self) -> Result<i64, StoreError> {
        let records = self.list_latest(&Filter::default(), 1).await?;
        Ok(records.last().map_or(0, |record| record.position))
    }

    /// Adds a `rating`, clamped to 1 to 5, or a `comment` to the record `id`. Returns whether the
    /// record exists.
    ///
    /// # Errors
    ///
    /// Returns an error if the store fails.
    pub async fn add_feedback(
        &self,
        id: &str,
        rating: Option<u8>,
        comment: Option<&str>,
    ) -> Result<bool, StoreError> {
        let log = &self.log;
        let comment = if log.config().text == StoredText::None { None } else { comment };
        let [comment] = log.redact_texts([comment], &DetectedValues::default()).await;
        let rating = rating.map(|rating| rating.clamp(1, 5));
        let annotation = Annotation::Feedback(Feedback { at: log.store.now(), rating, comment });
        let Some(record) = self.get(id).await? else { return Ok(false) };
        let exists = log.annotate_record(&record.id, &annotation).await?;
        if let Some(rating) = rating {
            let previous_rating = log.swap_counted_value(&record, "rating", rating).await?;
            let statistics = &log.processor.statistics;
            statistics
                .update_totals(&record, |totals| totals.replace_rating(previous_rating, rating))
                .await?;
        }
        Ok(exists)
    }

    /// Marks the verdict at `step_index`, or the reply if that is `None`, as correct or incorrect.
    /// This replaces any earlier mark on it. Returns whether the step or reply exists.
    ///
    /// # Errors
    ///
    /// Returns an error if the store fails.
    pub async fn mark(
        &self,
        id: &str,
        step_index: Option<usize>,
        is_correct: bool,
        operator: &str,
    ) -> Result<bool, StoreError> {
        let log = &self.log;
        let Some(record) = self.get(id).await? else { return Ok(false) };
        let has_target = match step_index {
            Some(index) => index < record.steps.len(),
            None => record.steps.iter().any(|step| step.layer == Layer::Output),
        };
        if !has_target {
            return Ok(false);
        }
        let annotation = Annotation::Mark(Mark {
            step: step_index,
            right: is_correct,
            signature: Attribution { by: operator.into(), at: log.store.now(), note: None },
        });
        let exists = log.annotate_record(&record.id, &annotation).await?;
        if step_index.is_none() {
            let was_correct = log.swap_counted_value(&record, "review", is_correct).await?;
            let statistics = &log.processor.statistics;
            statistics
                .update_totals(&record, |totals| totals.replace_review(was_correct, is_correct))
                .await?;
        }
        Ok(exists)
    }
}

pub(crate) struct AuditLog {
    pub processor: Arc<RecordProcessor>,
    /// If true, records are stored only if the database already exists.
    pub requires_existing_database: bool,
    pub store: Store,
    pub backend: Arc<dyn AuditBackend>,
    pub writer: Arc<AuditWriter>,
    /// Set once a guard has loaded policies that detect values with a local model.
    pub model_detectors: OnceLock<Arc<PolicySet>>,
}

impl AuditLog {
    pub fn config(&self) -> &AuditConfig {
        &self.processor.config
    }

    /// Returns whether new records are stored.
    pub fn is_recording(&self) -> bool {
        self.config().enabled && (!self.requires_existing_database || self.backend.exists())
    }

    /// Appends the status of `approval` to its interaction's record. A store error is only logged.
    pub fn record_approval_status<'a>(&'a self, approval: &'a Approval) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let mut note = ApprovalNote::from_approval(approval);
            if let Some(decision) = &mut note.decided {
                [decision.note] =
                    self.redact_texts([decision.note.as_deref()], &DetectedValues::default()).await;
            }
            // The record may still be queued. If the flush fails, an earlier version may be stored.
            let _ = self.writer.flush().await;
            let annotation = Annotation::Approval(note);
            if let Err(error) = self.annotate_record(&approval.interaction, &annotation).await {
                tracing::warn!(
                    approval = approval.id,
                    "cannot record the approval status: {error}"
                );
            }
        })
    }

    /// Deletes the records of `user` in `tenant`, and returns their count.
    pub async fn erase_user_records(
        &self,
        tenant: Option<&str>,
        user: &str,
    ) -> Result<u64, StoreError> {
        self.backend.erase(derive_owner_key(tenant, Some(user)).unwrap_or_default()).await
    }

    /// Deletes the records that are older than `audit.keep`.
    pub async fn delete_expired_records(&self) -> Result<(), StoreError> {
        if let Ok(cutoff) = self.store.now().checked_sub(self.config().retention.0) {
            self.backend.delete_expired(cutoff).await?;
        }
        Ok(())
    }

    /// Truncates and redacts `texts` like record content, for storage outside a record. If
    /// redaction fails, every result is `None`.
    pub async fn redact_texts<const N: usize>(
        &self,
        texts: [Option<&str>; N],
        detected_values: &DetectedValues,
    ) -> [Option<String>; N] {
        let max_bytes = self.config().max_text_bytes.get();
        let contents = texts.map(|text| Some(TruncatedContent::from_text(text?, max_bytes)));
        let mut values: Vec<_> =
            contents.iter().flatten().map(|content| content.value.clone()).collect();
        if self.config().text != StoredText::Full {
            values = self.redact_values(values, detected_values).await.unwrap_or_default();
        }
        let mut values = values.into_iter();
        contents.map(|content| {
            let is_truncated = content?.is_truncated;
            let mut value = values.next()?;
            if is_truncated {
                remove_margin(&mut value);
            }
            serde_json::from_value(value).ok()
        })
    }

    /// Returns `None` if the redaction could be incomplete.
    fn redact_values<'a>(
        &'a self,
        values: Vec<Value>,
        detected_values: &'a DetectedValues,
    ) -> BoxFuture<'a, Option<Vec<Value>>> {
        Box::pin(async move {
            let mut detected_values = detected_values.clone();
            if let Some(policy_set) = self.model_detectors.get() {
                detected_values
                    .add_values(policy_set.detect_values_with_models(values.clone()).await?);
            }
            self.processor.redactor.redact_values(values, &detected_values).await
        })
    }

    /// Returns up to `limit` records in `positions` that match `filter`.
    fn search_records<'a>(
        &'a self,
        filter: &'a Filter,
        mut positions: RangeInclusive<i64>,
        latest_first: bool,
        limit: usize,
    ) -> BoxFuture<'a, Result<Vec<Record>, StoreError>> {
        Box::pin(async move {
            self.writer.flush().await?;
            let matcher = RecordMatcher::new(filter);
            let mut records = Vec::new();
            let mut row_limit = limit;
            while records.len() < limit
                && let Some(query) = matcher.build_query(positions.clone())
            {
                let rows = self.backend.search(query, latest_first, row_limit).await?;
                for row in &rows {
                    let record = parse_row(row)?;
                    if records.len() < limit && matcher.matches(&record) {
                        records.push(record);
                    }
                }
                let Some(last_row) = rows.last().filter(|_| rows.len() == row_limit) else { break };
                positions = if latest_first {
                    *positions.start()..=last_row.position - 1
                } else {
                    last_row.position + 1..=*positions.end()
                };
                row_limit = MIN_REFILL_ROWS.max(limit - records.len());
            }
            Ok(records)
        })
    }

    /// Atomically replaces the rating or review that the statistics count for `record`, and returns
    /// the previous one. Concurrent updates are therefore counted once.
    async fn swap_counted_value<T>(
        &self,
        record: &Record,
        kind: &str,
        value: T,
    ) -> Result<Option<T>, StoreError>
    where
        T: Serialize + DeserializeOwned + Send + 'static,
    {
        let key = derive_key(("counted", kind, &record.id));
        let expires_at = add_saturating(self.store.now(), self.config().retention.0);
        let swap_value = move |transaction: &mut Transaction| {
            let previous_value = transaction.get(key)?;
            transaction.put(key, &value, EntryMetadata::new(expires_at))?;
            Ok(previous_value)
        };
        self.store.update(vec![key], swap_value).await
    }

    /// Returns whether the record `id` exists.
    async fn annotate_record(&self, id: &str, annotation: &Annotation) -> Result<bool, StoreError> {
        let note = serde_json::to_string(annotation).unwrap_or_default();
        let is_wrong_mark = matches!(annotation, Annotation::Mark(mark) if !mark.right);
        self.backend.annotate(id.into(), note, is_wrong_mark).await
    }
}
