//! Persists conversations between runs. Only the agent loop writes them, so that no message
//! bypasses the layers.

use serde::{Deserialize, Serialize};
use varco::internal::ControlExt;
use varco::internal::store::{self, add_saturating};
use varco::store::{EntryMetadata, Key, StoreError, StoreFuture};
use varco::{Caller, Control, Interaction};

use crate::message::Message;

/// The messages that one run adds: the user's message, the tool calls and the reply.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RunMessages {
    #[serde(rename = "id")]
    pub run_id: String,
    /// The number of times that the run has been resumed.
    #[serde(rename = "leg")]
    pub resume_count: u32,
    pub messages: Vec<Message>,
}

/// Returns `None` if `caller` names no conversation.
fn derive_key(caller: &Caller) -> Option<Key> {
    store::derive_conversation_key("conversation", caller)
}

/// Loads the conversation of `caller`, oldest message first.
///
/// # Errors
///
/// Returns an error if the store fails.
pub async fn load_conversation(
    control: &Control,
    caller: &Caller,
) -> Result<Vec<Message>, StoreError> {
    load_conversation_except(control, caller, None).await
}

/// Loads the conversation of `caller`, without the messages of the run `excluded_run_id`.
///
/// # Errors
///
/// Returns an error if the store fails.
pub async fn load_conversation_except(
    control: &Control,
    caller: &Caller,
    excluded_run_id: Option<&str>,
) -> Result<Vec<Message>, StoreError> {
    let Some(key) = derive_key(caller) else { return Ok(Vec::new()) };
    let mut runs: Vec<RunMessages> = control.store().get(key).await?.unwrap_or_default();
    runs.retain(|run| Some(run.run_id.as_str()) != excluded_run_id);
    Ok(runs.into_iter().flat_map(|run| run.messages).collect())
}

/// Appends a run's messages to the conversation, and removes an earlier version of that run. The
/// update is atomic, so concurrent runs do not overwrite each other, and it proceeds even if the
/// future is dropped. Returns `None`, without calling `build_run`, if the caller names no
/// conversation.
pub fn save_run(
    interaction: &Interaction,
    build_run: impl FnOnce() -> RunMessages,
) -> Option<StoreFuture<()>> {
    let caller = interaction.caller();
    let key = derive_key(caller)?;
    let run = build_run();
    let config = interaction.policy_set().conversations.clone();
    let owner = store::derive_owner_key(caller.tenant.as_deref(), caller.user.as_deref());
    Some(interaction.control().store().update(vec![key], move |transaction| {
        let mut runs: Vec<RunMessages> = transaction.get(key)?.unwrap_or_default();
        let is_stale = runs
            .iter()
            .any(|stored| stored.run_id == run.run_id && stored.resume_count > run.resume_count);
        if is_stale {
            return Ok(());
        }
        runs.retain(|stored| stored.run_id != run.run_id);
        runs.push(run);
        evict_oldest_runs(&mut runs, config.max_bytes);
        let expires_at = add_saturating(transaction.now, config.keep.0);
        transaction.put(key, &runs, EntryMetadata::new(expires_at).with_owner(owner))
    }))
}

/// Removes the oldest `runs` until the rest fit in `max_bytes`. The newest run is always retained.
fn evict_oldest_runs(runs: &mut Vec<RunMessages>, max_bytes: usize) {
    let mut total_bytes = 0;
    let mut retained_count = 0;
    for run in runs.iter().rev() {
        total_bytes += run.messages.iter().map(Message::estimate_byte_count).sum::<usize>();
        if total_bytes > max_bytes && retained_count > 0 {
            break;
        }
        retained_count += 1;
    }
    runs.drain(..runs.len() - retained_count);
}
