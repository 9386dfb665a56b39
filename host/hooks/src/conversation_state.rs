//! The state that one interaction would keep in memory. Each hook is a separate interaction, so it
//! is kept in the store.

use serde::{Deserialize, Serialize};
use varco::internal::ControlExt;
use varco::internal::store::{
    Transaction, add_saturating, derive_conversation_key, derive_owner_key,
};
use varco::store::{EntryMetadata, Key, StoreError};
use varco::{Caller, Labels, Snapshot};

const KEY_PREFIX: &str = "hook-conversation";
/// The length of the `user_message` that an interaction passes to its later events.
const MAX_USER_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Serialize, Deserialize)]
pub struct ConversationState {
    /// Shared, so that parallel hooks give one value the same placeholder.
    pub pseudonym_salt: String,
    /// The start of the latest prompt that passed.
    pub user_message: Option<String>,
    /// The labels that policies have set since that prompt.
    pub labels: Labels,
    /// The conversation in which policies checked that prompt. A fork's first prompt precedes its
    /// transcript, so it is not checked in the conversation of the fork's later events.
    pub prompt_conversation: Option<String>,
}

impl ConversationState {
    fn new() -> Self {
        let pseudonym_salt = uuid::Uuid::new_v4().simple().to_string();
        Self {
            pseudonym_salt,
            user_message: None,
            labels: Labels::new(),
            prompt_conversation: None,
        }
    }

    /// Returns the latest prompt, if policies have not checked it in `conversation`. A truncated
    /// prompt loses its last word, because a prefix of an address is a different address.
    pub fn find_unchecked_prompt(&self, conversation: &str) -> Option<&str> {
        let prompt = self.user_message.as_deref()?;
        if self.prompt_conversation.as_deref()? == conversation {
            None
        } else if prompt.len() + char::MAX_LEN_UTF8 > MAX_USER_MESSAGE_BYTES {
            prompt.rsplit_once(char::is_whitespace).map(|(words, _)| words)
        } else {
            Some(prompt)
        }
    }
}

/// The store entry of one session. Forks share a conversation, but each has its own turns.
pub struct ConversationEntry<'a> {
    snapshot: &'a Snapshot,
    conversation: Option<String>,
    key: Key,
    owner: Option<Key>,
}

impl<'a> ConversationEntry<'a> {
    pub fn new(snapshot: &'a Snapshot, caller: &Caller, session_id: &str) -> Self {
        let session_caller = Caller { conversation: Some(session_id.into()), ..caller.clone() };
        Self {
            snapshot,
            conversation: caller.conversation.clone(),
            key: derive_conversation_key(KEY_PREFIX, &session_caller).unwrap_or_default(),
            owner: derive_owner_key(caller.tenant.as_deref(), caller.user.as_deref()),
        }
    }

    pub async fn load_or_create(&self) -> Result<ConversationState, StoreError> {
        match self.snapshot.control().store().get(self.key).await? {
            Some(state) => Ok(state),
            None => self.update_state(|_| {}).await,
        }
    }

    /// Replaces the user's message and the labels with those of a new prompt.
    pub async fn start_turn(&self, prompt: &str, labels: Labels) -> Result<(), StoreError> {
        let prefix = prompt.get(..prompt.floor_char_boundary(MAX_USER_MESSAGE_BYTES));
        let user_message = prefix.map(String::from);
        let conversation = self.conversation.clone();
        let replace_fields = move |state: &mut ConversationState| {
            state.prompt_conversation = conversation;
            state.user_message = user_message;
            state.labels = labels;
        };
        self.update_state(replace_fields).await.map(drop)
    }

    /// Records that policies have checked the latest prompt in the caller's conversation.
    pub async fn mark_prompt_checked(&self) -> Result<(), StoreError> {
        let conversation = self.conversation.clone();
        self.update_state(move |state| state.prompt_conversation = conversation).await.map(drop)
    }

    pub async fn add_labels(&self, labels: Labels) -> Result<(), StoreError> {
        if !labels.is_empty() {
            self.update_state(move |state| state.labels.extend(labels)).await?;
        }
        Ok(())
    }

    async fn update_state(
        &self,
        update: impl FnOnce(&mut ConversationState) + Send + 'static,
    ) -> Result<ConversationState, StoreError> {
        let key = self.key;
        let owner = self.owner;
        let retention = self.snapshot.policy_set().conversations.keep.0;
        let apply_update = move |transaction: &mut Transaction| {
            let mut state = transaction.get(key)?.unwrap_or_else(ConversationState::new);
            update(&mut state);
            let expires_at = add_saturating(transaction.now, retention);
            transaction.put(key, &state, EntryMetadata::new(expires_at).with_owner(owner))?;
            Ok(state)
        };
        self.snapshot.control().store().update(vec![key], apply_update).await
    }
}
