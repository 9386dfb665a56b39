//! Routes notices to the channels that subscribe to their topic.

use std::sync::Arc;

use tokio::sync::Notify;
use varco_runtime::store::{Key, Store, StoreError, Transaction};

use super::config::ChannelConfig;
use super::message::{Payload, write_messages, write_notice};
use super::rate_limit::{close_expired_windows, derive_window_key, write_or_skip_notice};
use crate::ids::derive_caller_owner_key;
use crate::types::approval::Approval;
use crate::types::notice::{Notice, Topic};

/// Enqueues notices inside the caller's transaction. The dispatcher delivers them.
pub(crate) struct Outbox {
    pub channels: Vec<ChannelConfig>,
    pub store: Store,
    /// Wakes the delivery loop. All configuration versions share it.
    pub message_enqueued: Arc<Notify>,
}

impl Outbox {
    pub fn has_subscriber(&self, topic: Topic) -> bool {
        self.list_subscribers(topic).next().is_some()
    }

    /// Enqueues `notice` for each subscriber, bypassing the rate limit.
    pub fn enqueue_notice(
        &self,
        transaction: &mut Transaction,
        notice: &Notice,
    ) -> Result<(), StoreError> {
        for channel in self.list_subscribers(notice.topic()) {
            write_notice(transaction, channel, notice)?;
        }
        Ok(())
    }

    /// Enqueues `notice` for each subscriber that is below its rate limit. `transaction` must
    /// declare the keys from [`Self::list_rate_limit_keys`].
    pub fn enqueue_rate_limited_notice(
        &self,
        transaction: &mut Transaction,
        notice: &Notice,
    ) -> Result<(), StoreError> {
        for channel in self.list_subscribers(notice.topic()) {
            write_or_skip_notice(transaction, channel, notice)?;
        }
        Ok(())
    }

    pub fn list_rate_limit_keys(&self, topic: Topic) -> impl Iterator<Item = Key> {
        self.list_subscribers(topic).map(move |channel| derive_window_key(channel, topic))
    }

    /// Enqueues the current status of `approval` for each subscriber, bypassing the rate limit.
    pub fn enqueue_approval_status(
        &self,
        transaction: &mut Transaction,
        approval: &Approval,
    ) -> Result<(), StoreError> {
        let payload = Payload::Approval(approval.status, approval.id.clone());
        let owner = derive_caller_owner_key(&approval.caller);
        for channel in self.list_subscribers(Topic::Approvals) {
            write_messages(transaction, channel, &payload, owner)?;
        }
        Ok(())
    }

    /// Enqueues a [`Notice::Skipped`] for each expired rate limit window of `channel`.
    pub async fn enqueue_skipped_counts(&self, channel: &ChannelConfig) -> Result<(), StoreError> {
        close_expired_windows(&self.store, channel).await
    }

    /// Wakes the delivery loop. Call this after the enqueuing transaction has committed.
    pub fn wake_dispatcher(&self) {
        self.message_enqueued.notify_one();
    }

    fn list_subscribers(&self, topic: Topic) -> impl Iterator<Item = &ChannelConfig> {
        self.channels.iter().filter(move |channel| channel.is_subscribed_to(topic))
    }
}
