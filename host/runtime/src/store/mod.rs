//! A typed, transactional key-value store with expiry, over a pluggable backend.

mod backend;
mod client;
mod keys;
mod memory;
mod transaction;

pub use backend::{
    Backend, Entries, Entry, EntryMetadata, IndexQuery, Key, StoreError, StoreFuture,
    TransactionFn, Writes,
};
pub use client::{Clock, Store, add_saturating};
pub use keys::{derive_conversation_key, derive_key, derive_owner_key};
pub use memory::MemoryBackend;
pub use transaction::Transaction;
