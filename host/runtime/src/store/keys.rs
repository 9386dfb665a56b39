//! Key derivation. Keys are stored in databases, so their inputs must not change.

use serde::Serialize;
use varco_contract::Caller;

use super::backend::Key;
use crate::digest::compute_digest;

/// Hashes the JSON form of `parts`. By convention, the first part is the entry's type.
pub fn derive_key(parts: impl Serialize) -> Key {
    compute_digest(&[&serde_json::to_vec(&parts).unwrap_or_default()])
}

/// Returns the owner key by which the entries of `user` are erased, or `None` without a user.
pub fn derive_owner_key(tenant: Option<&str>, user: Option<&str>) -> Option<Key> {
    user.map(|user| derive_key(("owner", tenant, user)))
}

/// Returns the key of the entry of type `kind` in the conversation of `caller`, or `None` if
/// `caller` has no conversation.
pub fn derive_conversation_key(kind: impl Serialize, caller: &Caller) -> Option<Key> {
    let conversation = caller.conversation.as_ref()?;
    let api_key = caller.user.is_none().then_some(&caller.key);
    Some(derive_key((kind, &caller.tenant, &caller.user, api_key, conversation)))
}
