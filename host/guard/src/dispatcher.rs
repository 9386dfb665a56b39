//! Delivers outbox messages at least once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::Boxed;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use varco_runtime::store::{
    EntryMetadata, IndexQuery, Key, Store, StoreError, Transaction, add_saturating, derive_key,
};

use crate::approvals::ApprovalService;
use crate::outbox::message::{
    MESSAGE_RETENTION, OutboxMessage, Payload, derive_message_key, derive_queue_name,
    derive_request_message_id,
};
use crate::outbox::{ChannelConfig, Outbox};
use crate::types::approval::{ApprovalError, ApprovalStatus};
use crate::types::notice::Notice;

const SEND_TIMEOUT: Duration = Duration::from_secs(15);
/// The time for which other nodes skip a message that one node is sending.
const LEASE_DURATION: SignedDuration = SignedDuration::from_secs(30);
const MAX_RETRY_DELAY: SignedDuration = SignedDuration::from_mins(10);
const MAX_RETRY_PERIOD: SignedDuration = SignedDuration::from_hours(72);
const PAGE_SIZE: usize = 32;

/// A channel error that sets the minimum delay before the next delivery to the same recipient.
#[derive(Debug, thiserror::Error)]
#[error("the receiver requested a retry delay of {} s", .0.as_secs())]
pub struct RetryAfter(pub Duration);

/// One lock per queue name, which this process holds while it delivers from that queue. The locked
/// value is the end of the latest [`RetryAfter`] delay.
pub(crate) type RecipientLocks = parking_lot::Mutex<HashMap<String, Arc<Mutex<Timestamp>>>>;

/// Sends a message's notice, given the receipt of an earlier notice about the same approval.
/// Returns the new receipt, if any.
pub(crate) type SendFn = Arc<
    dyn Fn(&OutboxMessage, Notice, Option<String>) -> Boxed<anyhow::Result<Option<String>>>
        + Send
        + Sync,
>;

pub(crate) type DeliveryTasks = JoinSet<Result<(), StoreError>>;

/// The action for a recipient to which another task is already delivering.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BusyRecipientAction {
    Skip,
    Wait,
}

/// Spawns one delivery task per recipient, so that a slow recipient delays no other.
pub(crate) struct Dispatcher {
    pub store: Store,
    pub outbox: Arc<Outbox>,
    pub approvals: Arc<ApprovalService>,
    pub recipient_locks: Arc<RecipientLocks>,
}

impl Dispatcher {
    /// Adds tasks to `tasks` that deliver the due messages of `channel` through `send`.
    pub fn spawn_deliveries(
        &self,
        tasks: &mut DeliveryTasks,
        channel: &ChannelConfig,
        send: &SendFn,
        busy_action: BusyRecipientAction,
    ) {
        for recipient in channel.list_recipients() {
            let queue_name = derive_queue_name(channel.name(), recipient.as_deref());
            let lock = self.recipient_locks.lock().entry(queue_name.clone()).or_default().clone();
            if busy_action == BusyRecipientAction::Skip && lock.try_lock().is_err() {
                continue;
            }
            let outbox = self.outbox.clone();
            let queue = RecipientQueue {
                name: queue_name,
                channel: channel.clone(),
                send: send.clone(),
                store: self.store.clone(),
                approvals: self.approvals.clone(),
            };
            tasks.spawn(async move {
                let mut not_before = lock.lock().await;
                outbox.enqueue_skipped_counts(&queue.channel).await?;
                queue.deliver_due_messages(&mut not_before).await
            });
        }
    }
}

/// The messages of one channel for one recipient.
struct RecipientQueue {
    name: String,
    channel: ChannelConfig,
    send: SendFn,
    store: Store,
    approvals: Arc<ApprovalService>,
}

impl RecipientQueue {
    /// Stops at the first failed delivery, so that an unavailable receiver gets one attempt per
    /// call.
    async fn deliver_due_messages(&self, not_before: &mut Timestamp) -> Result<(), StoreError> {
        if self.store.now() < *not_before {
            return Ok(());
        }
        loop {
            let query = IndexQuery::for_due_entries(&self.name, self.store.now(), PAGE_SIZE);
            let page = self.store.list(query).await?;
            let is_last_page = page.len() < PAGE_SIZE;
            let mut has_delivered = false;
            for (_, message) in page {
                if !self.acquire_lease(&message).await? {
                    continue;
                }
                if !self.deliver_message(&message, not_before).await? {
                    return Ok(());
                }
                has_delivered = true;
            }
            if is_last_page || !has_delivered {
                return Ok(());
            }
        }
    }

    /// Returns false if `message` is no longer due, or if its approval's request is being sent.
    async fn acquire_lease(&self, message: &OutboxMessage) -> Result<bool, StoreError> {
        let key = derive_message_key(&message.id);
        let channel_name = self.channel.name().to_owned();
        let request_key = match &message.payload {
            Payload::Approval(_, id) => {
                let recipient = message.recipient.as_deref();
                derive_message_key(&derive_request_message_id(id, &channel_name, recipient))
            }
            Payload::Notice(_) => key,
        };
        let acquire = move |transaction: &mut Transaction| {
            let now = transaction.now;
            let Some(mut message) = transaction.get::<OutboxMessage>(key)? else {
                return Ok(false);
            };
            let is_in_flight = |request: OutboxMessage| request.is_leased && request.due_at > now;
            if message.due_at > now || transaction.get(request_key)?.is_some_and(is_in_flight) {
                return Ok(false);
            }
            message.due_at = add_saturating(now, LEASE_DURATION);
            message.is_leased = true;
            message.write_entry(transaction, &channel_name)?;
            Ok(true)
        };
        self.store.update(vec![key, request_key], acquire).await
    }

    /// Sends `message`, and then deletes or reschedules it. Returns false if the channel failed.
    async fn deliver_message(
        &self,
        message: &OutboxMessage,
        not_before: &mut Timestamp,
    ) -> Result<bool, StoreError> {
        let Some(notice) = self.load_notice(&message.payload).await? else {
            self.record_attempt(message, None, None).await?;
            return Ok(true);
        };
        let previous_receipt = match self.derive_receipt_key(message) {
            Some(key) => self.store.get(key).await?,
            None => None,
        };
        let sending = (self.send)(message, notice, previous_receipt);
        let result = match tokio::time::timeout(SEND_TIMEOUT, sending).await {
            Ok(result) => result,
            Err(_) => Err(anyhow::anyhow!("delivery timed out after {} s", SEND_TIMEOUT.as_secs())),
        };
        match result {
            Ok(receipt) => {
                self.record_attempt(message, receipt, None).await?;
                Ok(true)
            }
            Err(error) => {
                let retry_at = self.schedule_retry(message, &error);
                if let Some(retry_at) = retry_at
                    && error.is::<RetryAfter>()
                {
                    *not_before = retry_at;
                }
                self.record_attempt(message, None, retry_at).await?;
                Ok(false)
            }
        }
    }

    /// Returns `None` if the approval no longer exists, or if a request for it is obsolete.
    async fn load_notice(&self, payload: &Payload) -> Result<Option<Notice>, StoreError> {
        let (status, id) = match payload {
            Payload::Notice(notice) => return Ok(Some(Notice::clone(notice))),
            Payload::Approval(status, id) => (*status, id),
        };
        let approval = match self.approvals.load_record(id).await {
            Ok(record) => record.approval,
            Err(ApprovalError::Store(error)) => return Err(error),
            Err(_) => return Ok(None),
        };
        let is_obsolete = status == ApprovalStatus::Pending && approval.status != status;
        Ok(if is_obsolete { None } else { Some(Notice::Approval(status, approval)) })
    }

    /// Only messages about an approval have a receipt.
    fn derive_receipt_key(&self, message: &OutboxMessage) -> Option<Key> {
        let Payload::Approval(_, id) = &message.payload else { return None };
        Some(derive_key(("receipt", id, self.channel.name(), &message.recipient)))
    }

    /// Returns the time of the next attempt, with exponential backoff, or `None` to drop `message`.
    fn schedule_retry(&self, message: &OutboxMessage, error: &anyhow::Error) -> Option<Timestamp> {
        let channel = self.channel.name();
        let now = self.store.now();
        if message.attempt_count > 0 && now > add_saturating(message.created_at, MAX_RETRY_PERIOD) {
            let hours = MAX_RETRY_PERIOD.as_hours();
            tracing::error!(channel, "notice dropped after {hours} hours of retries: {error:#}");
            return None;
        }
        tracing::warn!(channel, "notice delivery failed and will be retried: {error:#}");
        let mut delay = SignedDuration::from_secs(1 << message.attempt_count.min(16));
        if let Some(RetryAfter(requested_delay)) = error.downcast_ref() {
            delay = delay.max((*requested_delay).try_into().unwrap_or_default());
        }
        Some(add_saturating(now, delay.min(MAX_RETRY_DELAY)))
    }

    /// Stores `receipt`, and reschedules `message` for `retry_at`, or deletes it if that is `None`.
    async fn record_attempt(
        &self,
        message: &OutboxMessage,
        receipt: Option<String>,
        retry_at: Option<Timestamp>,
    ) -> Result<(), StoreError> {
        let key = derive_message_key(&message.id);
        let receipt_key = self.derive_receipt_key(message);
        let channel_name = self.channel.name().to_owned();
        let record = move |transaction: &mut Transaction| {
            if let (Some(receipt_key), Some(receipt)) = (receipt_key, receipt) {
                let expires_at = add_saturating(transaction.now, MESSAGE_RETENTION);
                transaction.put(receipt_key, &receipt, EntryMetadata::new(expires_at))?;
            }
            // The message is read again, because it may have been erased during the attempt.
            match (transaction.get::<OutboxMessage>(key)?, retry_at) {
                (Some(mut message), Some(retry_at)) => {
                    message.due_at = retry_at;
                    message.attempt_count += 1;
                    message.is_leased = false;
                    message.write_entry(transaction, &channel_name)?;
                }
                _ => transaction.delete(key),
            }
            Ok(())
        };
        let mut keys = Vec::from_iter(receipt_key);
        keys.push(key);
        self.store.update(keys, record).await
    }
}
