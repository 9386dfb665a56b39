//! The status transitions that an interaction causes: creation, confirmation and consumption.

use std::sync::Arc;

use futures_lite::FutureExt;
use varco_contract::Caller;
use varco_runtime::CommitHook;
use varco_runtime::store::{StoreError, Transaction};

use super::caller_index::{CallerApprovalIndex, read_caller_index};
use super::record::{ApprovalRecord, derive_caller_key, derive_record_key};
use super::service::ApprovalService;
use crate::types::approval::{ApprovalError, ApprovalStatus, Attribution};

/// The result of [`ApprovalService::create_approval`].
pub(crate) enum CreateApprovalResult {
    /// The event waits for a new approval, or for an existing one with the same fingerprint.
    Waiting { id: String, confirmation_code: Option<String> },
    /// The same event was rejected, or has an unconsumed approval.
    AlreadyDecided { id: String },
    /// The caller has reached `approvals.max_pending`.
    LimitExceeded { pending_count: usize },
    /// The approval to supersede was consumed or has expired.
    Conflict,
}

impl ApprovalService {
    /// Stores `record`, unless the caller already has an approval for the same event. The approved
    /// record `superseded_id` is closed in the same transaction.
    pub async fn create_approval(
        self: &Arc<Self>,
        record: ApprovalRecord,
        superseded_id: Option<String>,
    ) -> Result<CreateApprovalResult, StoreError> {
        let mut keys = record.list_transaction_keys();
        keys.extend(superseded_id.as_deref().map(derive_record_key));
        let service = self.clone();
        let create = move |transaction: &mut Transaction| {
            if let Some(id) = &superseded_id
                && !service.consume_record(transaction, id, ApprovalStatus::Superseded)?
            {
                return Ok(CreateApprovalResult::Conflict);
            }
            service.find_or_insert_record(transaction, record, superseded_id.is_some())
        };
        let result = self.store.update(keys, create).await?;
        self.outbox.wake_dispatcher();
        Ok(result)
    }

    /// Creates a hook that consumes `record` atomically with the counter updates of its event.
    pub fn create_consume_hook(
        self: &Arc<Self>,
        record: &ApprovalRecord,
        new_status: ApprovalStatus,
    ) -> CommitHook {
        let service = self.clone();
        let id = record.approval.id.clone();
        let consume = move |transaction: &mut Transaction| {
            service.consume_record(transaction, &id, new_status)
        };
        CommitHook { keys: record.list_transaction_keys(), apply: Arc::new(consume) }
    }

    /// Closes an approved `record` that a policy blocked. Returns false if it is no longer
    /// approved.
    pub async fn block_approval(
        self: &Arc<Self>,
        record: &ApprovalRecord,
        reason: String,
    ) -> Result<bool, ApprovalError> {
        let block = move |record: &mut ApprovalRecord, _| {
            if record.approval.status != ApprovalStatus::Approved {
                return false;
            }
            record.approval.status = ApprovalStatus::Blocked;
            record.approval.blocked_because = Some(reason);
            record.loop_state = None;
            true
        };
        let (_, is_blocked) = self.update_record(record, block).await?;
        Ok(is_blocked)
    }

    /// Approves the approval that has `code` in the conversation of `caller`, and returns its id.
    pub async fn confirm_approval(
        self: &Arc<Self>,
        caller: &Caller,
        code: &str,
    ) -> Result<Option<String>, ApprovalError> {
        let index: CallerApprovalIndex =
            self.store.get(derive_caller_key(caller)).await?.unwrap_or_default();
        let matching_entry = index.into_iter().find(|entry| {
            entry.confirmation_code.as_deref() == Some(code)
                && entry.conversation == caller.conversation
        });
        let Some(entry) = matching_entry else { return Ok(None) };
        let author = format!("user:{}", caller.user.as_deref().unwrap_or_default());
        let confirm = move |record: &mut ApprovalRecord, now| {
            if record.approval.status == ApprovalStatus::Pending {
                record.approval.status = ApprovalStatus::Approved;
                record.approval.decided = Some(Attribution { by: author, at: now, note: None });
            }
            // The code stays valid until the approval is consumed, in case resuming failed.
            record.approval.status == ApprovalStatus::Approved
        };
        let record = self.load_record(&entry.id).await?;
        let (_, is_approved) = self.update_record(&record, confirm).await?;
        Ok(is_approved.then_some(entry.id))
    }

    /// Stores the final `status` of an approved tool call, with retries. A late result also
    /// replaces [`ApprovalStatus::Unknown`].
    pub async fn complete_approval(
        self: &Arc<Self>,
        record: ApprovalRecord,
        status: ApprovalStatus,
    ) {
        let set_status = move |record: &mut ApprovalRecord, _| {
            if matches!(record.approval.status, ApprovalStatus::Running | ApprovalStatus::Unknown) {
                record.approval.status = status;
            }
        };
        let service = self.clone();
        let write = move || {
            let update = service.update_record(&record, set_status);
            async move {
                match update.await {
                    Err(ApprovalError::Store(error)) => Err(error),
                    _ => Ok(()),
                }
            }
            .boxed()
        };
        self.background_writes.write_with_retry(write).await;
    }

    /// A record that supersedes another (`is_successor`) is exempt from `approvals.max_pending`.
    fn find_or_insert_record(
        &self,
        transaction: &mut Transaction,
        mut record: ApprovalRecord,
        is_successor: bool,
    ) -> Result<CreateApprovalResult, StoreError> {
        use CreateApprovalResult::{AlreadyDecided, LimitExceeded, Waiting};
        let index = read_caller_index(transaction, &record.approval.caller)?;
        let pending_count =
            index.iter().filter(|entry| entry.status == ApprovalStatus::Pending).count();
        if let Some(entry) = index.into_iter().find(|entry| entry.fingerprint == record.fingerprint)
        {
            return Ok(match entry.status {
                ApprovalStatus::Rejected => AlreadyDecided { id: entry.id },
                // An approval with a paused run is consumed only by resuming that run.
                ApprovalStatus::Approved if !entry.has_loop_state => {
                    AlreadyDecided { id: entry.id }
                }
                _ => Waiting { id: entry.id, confirmation_code: entry.confirmation_code },
            });
        }
        if !is_successor && pending_count >= self.config.max_pending.get() {
            return Ok(LimitExceeded { pending_count });
        }
        record.approval.created = transaction.now;
        self.write_record(transaction, &mut record, None)?;
        Ok(Waiting { id: record.approval.id, confirmation_code: record.confirmation_code })
    }

    /// Moves the record `id` from `Approved` to `new_status`. Returns false if it is not approved,
    /// or has expired.
    fn consume_record(
        &self,
        transaction: &mut Transaction,
        id: &str,
        new_status: ApprovalStatus,
    ) -> Result<bool, StoreError> {
        let Some(mut record) = transaction.get::<ApprovalRecord>(derive_record_key(id))? else {
            return Ok(false);
        };
        record.expire_if_due(transaction.now);
        if record.approval.status != ApprovalStatus::Approved {
            return Ok(false);
        }
        record.approval.status = new_status;
        record.loop_state = None;
        self.write_record(transaction, &mut record, Some(ApprovalStatus::Approved))?;
        Ok(true)
    }
}
