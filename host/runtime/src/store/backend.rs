//! The interface of a storage backend. All other logic is shared by every backend.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use futures_lite::future::Boxed;
use jiff::Timestamp;

/// A digest, so that a key contains no user id.
pub type Key = [u8; 32];

/// The future that a store operation returns.
pub type StoreFuture<T> = Boxed<Result<T, StoreError>>;

/// The entries that a transaction declared. The map may contain other entries too.
pub type Entries = HashMap<Key, Entry>;

/// The writes of a transaction, in order. `None` deletes the key.
pub type Writes = Vec<(Key, Option<Entry>)>;

/// The body of a transaction. It must be fast and must not block.
pub type TransactionFn = Box<dyn FnOnce(&Entries) -> Writes + Send>;

/// The error of a store operation. It never quotes stored data.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// A transient error; a retry may succeed.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The store has reached its capacity.
    #[error("the store is full: {0}")]
    Full(String),
    /// A permanent error that needs an operator, such as a missing encryption key.
    #[error("the store cannot be used: {0}")]
    Unusable(String),
}

/// A stored value with its metadata.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The serialized value, which a durable backend encrypts.
    pub value: Vec<u8>,
    /// The expiry, index key and owner.
    pub metadata: EntryMetadata,
}

/// The expiry, secondary index key and owner of an entry.
#[derive(Clone, Debug)]
#[must_use]
pub struct EntryMetadata {
    /// The expiry time.
    pub expires_at: Timestamp,
    /// The name of the secondary index that lists the entry, and its sort key there.
    pub index: Option<(String, Timestamp)>,
    /// The owner key by which [`Backend::erase`] deletes the entry.
    pub owner: Option<Key>,
}

impl EntryMetadata {
    /// Creates metadata with no index and no owner.
    pub fn new(expires_at: Timestamp) -> Self {
        Self { expires_at, index: None, owner: None }
    }

    /// Adds the entry to the index `index_name` at `sort_key`.
    pub fn with_index(self, index_name: impl Into<String>, sort_key: Timestamp) -> Self {
        Self { index: Some((index_name.into(), sort_key)), ..self }
    }

    /// Sets the owner key.
    pub fn with_owner(self, owner: Option<Key>) -> Self {
        Self { owner, ..self }
    }
}

/// A range query on one secondary index.
#[derive(Clone, Debug)]
pub struct IndexQuery {
    /// The index to read.
    pub index_name: String,
    /// The sort keys to include.
    pub sort_key_range: RangeInclusive<Timestamp>,
    /// Whether the order is descending.
    pub latest_first: bool,
    /// The maximum number of entries to return.
    pub limit: usize,
}

impl IndexQuery {
    /// Creates a query for all entries of `index_name`, in ascending order.
    pub fn new(index_name: impl Into<String>) -> Self {
        Self {
            index_name: index_name.into(),
            sort_key_range: Timestamp::MIN..=Timestamp::MAX,
            latest_first: false,
            limit: usize::MAX,
        }
    }

    /// Creates a query for the first `limit` entries whose sort key is at most `now`.
    pub fn for_due_entries(index_name: impl Into<String>, now: Timestamp, limit: usize) -> Self {
        Self { sort_key_range: Timestamp::MIN..=now, limit, ..Self::new(index_name) }
    }
}

/// A storage backend. Reads may return entries that have expired.
pub trait Backend: Send + Sync {
    /// Whether entries survive a restart. If not, every returned future must be ready immediately.
    fn is_durable(&self) -> bool;

    /// Returns the entry of `key`.
    fn get(&self, key: Key) -> StoreFuture<Option<Entry>>;

    /// Runs `transaction` with exclusive locks on `keys`, and applies its writes atomically. The
    /// transaction runs even if the returned future is never awaited.
    fn update(&self, keys: Vec<Key>, transaction: TransactionFn) -> StoreFuture<()>;

    /// Returns the entries that match `query` and have not expired at `now`, in order.
    fn list(&self, query: IndexQuery, now: Timestamp) -> StoreFuture<Vec<(Key, Entry)>>;

    /// Deletes the entries that have expired at `now`.
    fn delete_expired(&self, now: Timestamp) -> StoreFuture<()>;

    /// Deletes the entries of `owner`, and returns their number.
    fn erase(&self, owner: Key) -> StoreFuture<u64>;
}
