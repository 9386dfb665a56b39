//! The vault that maps an interaction's placeholders to real values, and its persistence.

use std::sync::Arc;

use serde_json::Value;
use varco_contract::{Caller, Event, Layer, replace_texts};
use varco_runtime::store::{
    EntryMetadata, StoreError, Transaction, add_saturating, derive_conversation_key,
};
use varco_runtime::{BoxFuture, Vault};

use super::private_conversation::PrivateConversation;
use crate::ids::{derive_caller_owner_key, generate_id};
use crate::loaded_config::LoadedConfig;

pub(super) const VAULT_KEY_PREFIX: &str = "vault";

#[derive(Default)]
pub(super) struct PseudonymState {
    /// `None` until the first event that needs a vault.
    pub vault: Option<Arc<Vault>>,
    /// The salt of a new vault, instead of a random one.
    pub salt: Option<String>,
    /// Present if only this process uses the caller's conversation.
    pub private_conversation: Option<Arc<PrivateConversation>>,
}

impl PseudonymState {
    pub fn conceal_text(&self, text: &str) -> String {
        match &self.vault {
            Some(vault) => vault.conceal(text),
            None => text.into(),
        }
    }

    pub fn conceal_arguments(&self, arguments: Value) -> Value {
        let Some(vault) = &self.vault else { return arguments };
        map_texts(arguments, |text| vault.conceal(text))
    }

    /// Merges the conversation's stored vault into this one, or creates an empty vault.
    pub fn load_vault<'a>(
        &'a mut self,
        config: &'a LoadedConfig,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async move {
            let may_be_stored = self
                .private_conversation
                .as_deref()
                .is_none_or(PrivateConversation::has_stored_vault);
            if may_be_stored
                && let Some(key) = derive_conversation_key(VAULT_KEY_PREFIX, caller)
                && let Some(mut stored_vault) = config.services().store.get::<Vault>(key).await?
            {
                if let Some(vault) = &self.vault {
                    stored_vault.merge(vault);
                }
                self.vault = Some(stored_vault.into());
            }
            self.vault.get_or_insert_with(|| {
                Vault::new(self.salt.take().unwrap_or_else(|| generate_id() + &generate_id()))
                    .into()
            });
            Ok(())
        })
    }

    /// Replaces the vault with `vault`, and stores it if it has new entries. A non-empty vault is
    /// also stored at each input event, which renews its expiry for as long as the conversation
    /// lasts.
    pub fn save_vault<'a>(
        &'a mut self,
        config: &'a LoadedConfig,
        caller: &'a Caller,
        vault: Arc<Vault>,
        layer: Layer,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async move {
            let previous_count =
                self.vault.replace(vault.clone()).map_or(0, |previous| previous.entry_count());
            let entry_count = vault.entry_count();
            let needs_write =
                entry_count > previous_count || (layer == Layer::Input && entry_count > 0);
            if !needs_write {
                return Ok(());
            }
            let Some(key) = derive_conversation_key(VAULT_KEY_PREFIX, caller) else {
                return Ok(());
            };
            if let Some(conversation) = &self.private_conversation {
                conversation.mark_vault_stored();
            }
            let owner = derive_caller_owner_key(caller);
            let retention = config.policy_set.conversations.keep.0;
            let merge_vault = move |transaction: &mut Transaction| {
                let mut stored_vault =
                    transaction.get(key)?.unwrap_or_else(|| Vault::clone(&vault));
                stored_vault.merge(&vault);
                let expires_at = add_saturating(transaction.now, retention);
                transaction.put(
                    key,
                    &stored_vault,
                    EntryMetadata::new(expires_at).with_owner(owner),
                )
            };
            config.services().store.update(vec![key], merge_vault).await
        })
    }
}

/// Applies `convert` to each key, string and number of `document`.
pub(super) fn map_texts(document: Value, convert: impl Fn(&str) -> String) -> Value {
    let mut texts = Event::tool_call("", document.clone()).texts;
    for text in &mut texts {
        text.value = convert(&text.value);
    }
    replace_texts(&document, &mut texts.iter_mut())
}
