//! The stored form of a notice for one recipient.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use varco_runtime::store::{
    EntryMetadata, Key, StoreError, Transaction, add_saturating, derive_key,
};

use super::config::ChannelConfig;
use crate::ids::{derive_caller_owner_key, generate_id};
use crate::types::approval::{Approval, ApprovalStatus};
use crate::types::notice::Notice;

/// Bounds the lifetime of messages for a channel that no node delivers to any more.
pub(crate) const MESSAGE_RETENTION: SignedDuration = SignedDuration::from_hours(30 * 24);
const MESSAGE_KEY_PREFIX: &str = "letter";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Payload {
    /// A status and an approval id. The approval is loaded at delivery time, so that no request is
    /// sent for one that is already decided.
    Approval(ApprovalStatus, String),
    #[serde(rename = "Other")]
    Notice(Box<Notice>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OutboxMessage {
    pub id: String,
    #[serde(rename = "subject")]
    pub payload: Payload,
    pub recipient: Option<String>,
    #[serde(rename = "callback")]
    pub callback_url: Option<String>,
    pub owner: Option<Key>,
    #[serde(rename = "posted")]
    pub created_at: Timestamp,
    #[serde(rename = "due")]
    pub due_at: Timestamp,
    #[serde(rename = "tries")]
    pub attempt_count: u32,
    /// Whether `due_at` is the end of a node's lease.
    pub is_leased: bool,
}

impl OutboxMessage {
    fn new(payload: Payload, owner: Option<Key>, now: Timestamp) -> Self {
        Self {
            id: generate_id(),
            payload,
            recipient: None,
            callback_url: None,
            owner,
            created_at: now,
            due_at: now,
            attempt_count: 0,
            is_leased: false,
        }
    }

    pub fn write_entry(
        &self,
        transaction: &mut Transaction,
        channel_name: &str,
    ) -> Result<(), StoreError> {
        let metadata = EntryMetadata::new(add_saturating(self.created_at, MESSAGE_RETENTION))
            .with_index(derive_queue_name(channel_name, self.recipient.as_deref()), self.due_at)
            .with_owner(self.owner);
        transaction.put(derive_message_key(&self.id), self, metadata)
    }
}

/// Derives the name of a recipient's index. With one index each, a failing recipient delays no
/// other.
pub(crate) fn derive_queue_name(channel_name: &str, recipient: Option<&str>) -> String {
    format!("outbox {channel_name} {}", hex::encode(derive_key(recipient)).split_off(48))
}

/// Derives the id of the message that requests an approval. Later messages about that approval use
/// it to avoid overtaking the request.
pub(crate) fn derive_request_message_id(
    approval_id: &str,
    channel_name: &str,
    recipient: Option<&str>,
) -> String {
    hex::encode(derive_key((approval_id, channel_name, recipient))).split_off(48)
}

pub(crate) fn derive_message_key(id: &str) -> Key {
    derive_key((MESSAGE_KEY_PREFIX, id))
}

/// A caller's URL for the decision on an approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Callback {
    /// The name of the webhook channel whose `callbacks` allow `url`.
    pub channel: String,
    /// The URL to post to.
    pub url: String,
}

impl Callback {
    pub(crate) fn enqueue_status(
        &self,
        transaction: &mut Transaction,
        approval: &Approval,
    ) -> Result<(), StoreError> {
        let payload = Payload::Approval(approval.status, approval.id.clone());
        let owner = derive_caller_owner_key(&approval.caller);
        let mut message = OutboxMessage::new(payload, owner, transaction.now);
        message.callback_url = Some(self.url.clone());
        message.write_entry(transaction, &self.channel)
    }
}

/// Writes one message for each recipient of `channel`.
pub(super) fn write_messages(
    transaction: &mut Transaction,
    channel: &ChannelConfig,
    payload: &Payload,
    owner: Option<Key>,
) -> Result<(), StoreError> {
    for recipient in channel.list_recipients() {
        let mut message = OutboxMessage::new(payload.clone(), owner, transaction.now);
        if let Payload::Approval(ApprovalStatus::Pending, approval_id) = payload {
            message.id =
                derive_request_message_id(approval_id, channel.name(), recipient.as_deref());
        }
        message.recipient = recipient;
        message.write_entry(transaction, channel.name())?;
    }
    Ok(())
}

/// Writes `notice` for each recipient of `channel`, owned by the user that it concerns.
pub(super) fn write_notice(
    transaction: &mut Transaction,
    channel: &ChannelConfig,
    notice: &Notice,
) -> Result<(), StoreError> {
    let owner = match notice {
        Notice::Ticket(ticket) => derive_caller_owner_key(&ticket.caller),
        Notice::Verdict(verdict) => derive_caller_owner_key(&verdict.caller),
        Notice::Budget(usage) => usage.account.derive_owner_key(),
        _ => None,
    };
    write_messages(transaction, channel, &Payload::Notice(notice.clone().into()), owner)
}
