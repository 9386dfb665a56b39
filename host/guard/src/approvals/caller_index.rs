//! A per-caller index of the approvals that a retry or a confirmation code can refer to.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use varco_contract::Caller;
use varco_runtime::store::{EntryMetadata, Key, StoreError, Transaction};

use super::record::{ApprovalRecord, derive_caller_key};
use crate::ids::derive_caller_owner_key;
use crate::types::approval::{Approval, ApprovalStatus};

pub(super) type CallerApprovalIndex = Vec<IndexEntry>;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct IndexEntry {
    pub id: String,
    pub fingerprint: Key,
    pub status: ApprovalStatus,
    #[serde(rename = "until")]
    pub expires_at: Timestamp,
    #[serde(rename = "has_run")]
    pub has_loop_state: bool,
    #[serde(rename = "code")]
    pub confirmation_code: Option<String>,
    pub conversation: Option<String>,
}

/// Reads the unexpired entries of `caller`.
pub(super) fn read_caller_index(
    transaction: &Transaction,
    caller: &Caller,
) -> Result<CallerApprovalIndex, StoreError> {
    let mut index: CallerApprovalIndex =
        transaction.get(derive_caller_key(caller))?.unwrap_or_default();
    index.retain(|entry| entry.expires_at > transaction.now);
    Ok(index)
}

/// Replaces or removes the entry of `record`. A rejected approval stays in the index until it
/// expires, so that an immediate retry does not create a new request.
pub(super) fn update_caller_index(
    transaction: &mut Transaction,
    record: &ApprovalRecord,
) -> Result<(), StoreError> {
    use ApprovalStatus::{Approved, Pending, Rejected};
    let Approval { id, status, expires, caller, .. } = &record.approval;
    let mut index = read_caller_index(transaction, caller)?;
    index.retain(|entry| entry.id != *id);
    if matches!(status, Pending | Approved | Rejected) {
        index.push(IndexEntry {
            id: id.clone(),
            fingerprint: record.fingerprint,
            status: *status,
            expires_at: *expires,
            has_loop_state: record.loop_state.is_some(),
            confirmation_code: record.confirmation_code.clone(),
            conversation: caller.conversation.clone(),
        });
    }
    let expires_at = index.iter().map(|entry| entry.expires_at).max().unwrap_or(transaction.now);
    let metadata = EntryMetadata::new(expires_at).with_owner(derive_caller_owner_key(caller));
    transaction.put(derive_caller_key(caller), &index, metadata)
}
