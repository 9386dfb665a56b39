//! A random secret that all nodes of one store share.

use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::OnceCell;
use varco_runtime::store::{EntryMetadata, Key, Store, StoreError, Transaction, derive_key};

use crate::ids::generate_id;

/// Creates the secret in the store on first use, and caches it.
pub(crate) struct SharedSecret {
    store: Store,
    secret: OnceCell<String>,
}

impl SharedSecret {
    pub fn new(store: Store) -> Self {
        Self { store, secret: OnceCell::new() }
    }

    /// Derives a key for `purpose`, which only a node with access to the store can compute.
    pub async fn derive_subkey(&self, purpose: impl Serialize) -> Result<Key, StoreError> {
        let secret = self.secret.get_or_try_init(|| self.load_or_create_secret()).await?;
        Ok(derive_key((secret, purpose)))
    }

    async fn load_or_create_secret(&self) -> Result<String, StoreError> {
        let key = derive_key("secret");
        let load_or_create = move |transaction: &mut Transaction| {
            let secret = match transaction.get(key)? {
                Some(secret) => secret,
                None => std::iter::repeat_with(generate_id).take(4).collect::<String>(),
            };
            transaction.put(key, &secret, EntryMetadata::new(Timestamp::MAX))?;
            Ok(secret)
        };
        self.store.update(vec![key], load_or_create).await
    }
}
