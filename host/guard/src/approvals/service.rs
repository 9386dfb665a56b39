//! Reads and writes approval records, with the side effects of each status change.

use std::sync::Arc;

use jiff::Timestamp;
use varco_runtime::store::{
    EntryMetadata, IndexQuery, Store, StoreError, Transaction, add_saturating,
};
use varco_runtime::{BoxFuture, TimeSpan};

use super::caller_index::update_caller_index;
use super::config::ApprovalsConfig;
use super::record::{
    ApprovalRecord, ApprovedContent, derive_approved_content_key, derive_record_key,
};
use crate::audit::AuditLog;
use crate::ids::derive_caller_owner_key;
use crate::outbox::Outbox;
use crate::retry::BackgroundWrites;
use crate::tickets::TicketService;
use crate::types::approval::{Approval, ApprovalError, ApprovalStatus};

pub(super) const PENDING_INDEX: &str = "approvals pending";
pub(super) const APPROVED_INDEX: &str = "approvals approved";
pub(super) const RUNNING_INDEX: &str = "approvals running";
/// Rejected or expired approvals whose paused run has not been resumed.
pub(super) const AWAITING_RESUME_INDEX: &str = "approvals untold";
pub(super) const CLOSED_INDEX: &str = "approvals closed";

const EXPIRY_BATCH_SIZE: usize = 1000;

pub(crate) struct ApprovalService {
    pub config: ApprovalsConfig,
    pub store: Store,
    pub outbox: Arc<Outbox>,
    pub tickets: Arc<TicketService>,
    pub audit: Arc<AuditLog>,
    pub background_writes: Arc<BackgroundWrites>,
}

impl ApprovalService {
    /// Loads the record `id`. An overdue record is returned as expired, with no write.
    pub async fn load_record(&self, id: &str) -> Result<ApprovalRecord, ApprovalError> {
        let key = derive_record_key(&id.trim().to_ascii_lowercase());
        let mut record: ApprovalRecord =
            self.store.get(key).await?.ok_or(ApprovalError::NotFound)?;
        record.expire_if_due(self.store.now());
        Ok(record)
    }

    /// Applies `update` to the stored version of `record` in a transaction, and reports a status
    /// change to the audit log. Returns the updated record and the result of `update`.
    pub fn update_record<T: Send + 'static, Update>(
        self: &Arc<Self>,
        record: &ApprovalRecord,
        update: Update,
    ) -> impl Future<Output = Result<(ApprovalRecord, T), ApprovalError>> + Send + use<T, Update>
    where
        Update: FnOnce(&mut ApprovalRecord, Timestamp) -> T + Send + 'static,
    {
        let key = derive_record_key(&record.approval.id);
        let service = self.clone();
        let commit = self.store.update(record.list_transaction_keys(), move |transaction| {
            let Some(mut record) = transaction.get::<ApprovalRecord>(key)? else { return Ok(None) };
            let previous_status = record.approval.status;
            record.expire_if_due(transaction.now);
            let result = update(&mut record, transaction.now);
            service.write_record(transaction, &mut record, Some(previous_status))?;
            Ok(Some((previous_status, record, result)))
        });
        let service = self.clone();
        async move {
            let (previous_status, record, result) = commit.await?.ok_or(ApprovalError::NotFound)?;
            if record.approval.status != previous_status {
                service.outbox.wake_dispatcher();
                service.audit.record_approval_status(&record.approval).await;
            }
            Ok((record, result))
        }
    }

    /// Stores the expiry of the approvals whose deadline has passed.
    pub fn expire_overdue_records(self: &Arc<Self>) -> BoxFuture<'_, Result<(), StoreError>> {
        Box::pin(async move {
            for index_name in [PENDING_INDEX, APPROVED_INDEX, RUNNING_INDEX] {
                let query =
                    IndexQuery::for_due_entries(index_name, self.store.now(), EXPIRY_BATCH_SIZE);
                for (_, record) in self.store.list(query).await? {
                    let result = self.update_record(&record, |_, _| ()).await;
                    if let Err(ApprovalError::Store(error)) = result {
                        return Err(error);
                    }
                }
            }
            Ok(())
        })
    }

    /// Writes `record` and its index entry. If the status differs from `previous_status`, this also
    /// resets the deadline and applies the side effects of the new status.
    pub(super) fn write_record(
        &self,
        transaction: &mut Transaction,
        record: &mut ApprovalRecord,
        previous_status: Option<ApprovalStatus>,
    ) -> Result<(), StoreError> {
        let has_new_status = previous_status != Some(record.approval.status);
        let timeout = self.get_status_timeout(record);
        if has_new_status && let Some(timeout) = timeout {
            record.approval.expires = add_saturating(transaction.now, timeout.0);
        }
        let approval = &record.approval;
        let (index_name, sort_key) = match approval.status {
            ApprovalStatus::Pending => (PENDING_INDEX, approval.expires),
            ApprovalStatus::Approved => (APPROVED_INDEX, approval.expires),
            ApprovalStatus::Running => (RUNNING_INDEX, approval.expires),
            _ if record.loop_state.is_some() => (AWAITING_RESUME_INDEX, approval.created),
            _ => (CLOSED_INDEX, approval.get_decision_time().unwrap_or(approval.created)),
        };
        // An open approval is retained until a node closes it, regardless of downtime.
        let retained_until = match timeout {
            Some(_) => Timestamp::MAX,
            None => add_saturating(transaction.now, self.config.retention.0),
        };
        let metadata = EntryMetadata::new(retained_until)
            .with_index(index_name, sort_key)
            .with_owner(derive_caller_owner_key(&approval.caller));
        transaction.put(derive_record_key(&approval.id), record, metadata)?;
        update_caller_index(transaction, record)?;
        if !has_new_status {
            return Ok(());
        }
        if approval.status == ApprovalStatus::Approved && record.interaction_state.follows_history {
            self.write_approved_content(transaction, record)?;
        }
        if previous_status == Some(ApprovalStatus::Pending) {
            for callback in &record.callbacks {
                callback.enqueue_status(transaction, approval)?;
            }
        }
        self.notify_operators(transaction, approval)
    }

    /// Returns the maximum duration of the current status, or `None` if the approval is closed.
    fn get_status_timeout(&self, record: &ApprovalRecord) -> Option<TimeSpan> {
        use ApprovalStatus::{Approved, Pending, Running};
        match record.approval.status {
            Running => Some(self.config.tool_timeout),
            Pending | Approved if record.confirmation_code.is_some() => {
                Some(self.config.confirmation_timeout)
            }
            Pending | Approved => Some(self.config.approval_timeout),
            _ => None,
        }
    }

    /// Stores the approved content under its edited and its original form: a client may resend
    /// either.
    fn write_approved_content(
        &self,
        transaction: &mut Transaction,
        record: &ApprovalRecord,
    ) -> Result<(), StoreError> {
        let approval = &record.approval;
        let approved_content = ApprovedContent {
            content: approval.final_content().clone(),
            waived_holds: record.list_waived_holds(),
        };
        let metadata = EntryMetadata::new(add_saturating(transaction.now, self.config.retention.0))
            .with_owner(derive_caller_owner_key(&approval.caller));
        for content in approval.edited.iter().chain([&approval.content]) {
            let key = derive_approved_content_key(&approval.caller, content.clone());
            transaction.put(key, &approved_content, metadata.clone())?;
        }
        Ok(())
    }

    fn notify_operators(
        &self,
        transaction: &mut Transaction,
        approval: &Approval,
    ) -> Result<(), StoreError> {
        use ApprovalStatus::{Done, Failed, Running, Unknown};
        if approval.status == Unknown {
            self.tickets.open_unknown_outcome_ticket(transaction, approval)?;
        }
        if approval.needs_user_confirmation() || matches!(approval.status, Running | Done | Failed)
        {
            return Ok(());
        }
        self.outbox.enqueue_approval_status(transaction, approval)
    }
}
