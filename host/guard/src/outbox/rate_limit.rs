//! A fixed-window rate limit per channel and topic. Notices over the limit are counted, and one
//! [`Notice::Skipped`] reports the count when the window ends.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use varco_runtime::store::{
    EntryMetadata, IndexQuery, Key, Store, StoreError, Transaction, add_saturating, derive_key,
};

use super::config::ChannelConfig;
use super::message::write_notice;
use crate::types::notice::{Notice, Topic};

const WINDOW_DURATION: SignedDuration = SignedDuration::from_mins(10);
const WINDOW_KEY_PREFIX: &str = "flood";
const WINDOW_INDEX_PREFIX: &str = "floods";

#[derive(Serialize, Deserialize)]
struct Window {
    topic: Topic,
    #[serde(rename = "ends")]
    ends_at: Timestamp,
    #[serde(rename = "notices")]
    sent_count: u64,
    #[serde(rename = "skipped")]
    skipped_count: u64,
}

pub(super) fn derive_window_key(channel: &ChannelConfig, topic: Topic) -> Key {
    derive_key((WINDOW_KEY_PREFIX, channel.name(), topic))
}

/// Derives the name of the index of `channel`'s windows that have skipped notices.
fn derive_index_name(channel: &ChannelConfig) -> String {
    format!("{WINDOW_INDEX_PREFIX} {}", channel.name())
}

/// Returns the open window. An expired window is deleted, and its skipped count is enqueued.
fn read_open_window(
    transaction: &mut Transaction,
    channel: &ChannelConfig,
    topic: Topic,
) -> Result<Option<Window>, StoreError> {
    let key = derive_window_key(channel, topic);
    let Some(window) = transaction.get::<Window>(key)? else { return Ok(None) };
    if window.ends_at > transaction.now {
        return Ok(Some(window));
    }
    transaction.delete(key);
    write_notice(transaction, channel, &Notice::Skipped(topic, window.skipped_count))?;
    Ok(None)
}

/// Writes `notice` if `channel` is below its limit, and otherwise counts it as skipped.
pub(super) fn write_or_skip_notice(
    transaction: &mut Transaction,
    channel: &ChannelConfig,
    notice: &Notice,
) -> Result<(), StoreError> {
    let topic = notice.topic();
    let mut window = read_open_window(transaction, channel, topic)?.unwrap_or(Window {
        topic,
        ends_at: add_saturating(transaction.now, WINDOW_DURATION),
        sent_count: 0,
        skipped_count: 0,
    });
    if window.sent_count < channel.get_rate_limit().into() {
        window.sent_count += 1;
        write_notice(transaction, channel, notice)?;
    } else {
        window.skipped_count += 1;
    }
    let metadata = if window.skipped_count == 0 {
        EntryMetadata::new(window.ends_at)
    } else {
        EntryMetadata::new(Timestamp::MAX).with_index(derive_index_name(channel), window.ends_at)
    };
    transaction.put(derive_window_key(channel, topic), &window, metadata)
}

/// Enqueues the skipped count of each expired window of `channel`, and deletes the window.
pub(super) async fn close_expired_windows(
    store: &Store,
    channel: &ChannelConfig,
) -> Result<(), StoreError> {
    let query = IndexQuery::for_due_entries(derive_index_name(channel), store.now(), usize::MAX);
    for (key, Window { topic, .. }) in store.list(query).await? {
        let channel = channel.clone();
        let close_window =
            move |transaction: &mut Transaction| read_open_window(transaction, &channel, topic);
        store.update(vec![key], close_window).await?;
    }
    Ok(())
}
