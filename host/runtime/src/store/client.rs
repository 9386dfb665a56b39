//! Typed access to a backend.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use futures_lite::FutureExt;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::backend::{Backend, Entries, Entry, IndexQuery, Key, StoreError, StoreFuture};
use super::transaction::{Transaction, deserialize_entry, deserialize_unexpired};

const PAGE_SIZE: usize = 500;

/// A source of the current time.
pub type Clock = Arc<dyn Fn() -> SystemTime + Send + Sync>;

/// Adds `duration` to `timestamp`. Returns `Timestamp::MAX` on overflow.
pub fn add_saturating(timestamp: Timestamp, duration: SignedDuration) -> Timestamp {
    timestamp.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// A backend, and the clock by which its entries expire. Clones share both.
#[derive(Clone)]
pub struct Store {
    /// The backend that holds the entries.
    pub backend: Arc<dyn Backend>,
    /// Overrides the system clock.
    pub clock: Option<Clock>,
}

impl Store {
    /// Returns the current time of the store's clock.
    pub fn now(&self) -> Timestamp {
        let now = self.clock.as_ref().map_or_else(SystemTime::now, |clock| clock());
        now.try_into().unwrap_or_default()
    }

    /// Returns the value of `key`, or `None` if it is missing or expired.
    ///
    /// # Errors
    ///
    /// Fails if the backend fails, or the value does not deserialize as `T`.
    pub fn get<T: DeserializeOwned>(&self, key: Key) -> StoreFuture<Option<T>> {
        let entry = self.backend.get(key);
        let now = self.now();
        async move { deserialize_unexpired(entry.await?.as_ref(), now) }.boxed()
    }

    /// Returns the values that match `query`. A corrupt entry is logged and skipped.
    ///
    /// # Errors
    ///
    /// Returns the backend's error.
    pub async fn list<T: DeserializeOwned>(
        &self,
        query: IndexQuery,
    ) -> Result<Vec<(Key, T)>, StoreError> {
        let mut values = Vec::new();
        for (key, entry) in self.backend.list(query, self.now()).await? {
            if let Some(value) = deserialize_or_log(&entry) {
                values.push((key, value));
            }
        }
        Ok(values)
    }

    /// Returns up to `limit` values of the index `index_name` that satisfy `predicate`, in
    /// descending order of sort key. Scans the whole index if necessary.
    ///
    /// # Errors
    ///
    /// Returns the backend's error.
    pub async fn list_latest<T: DeserializeOwned>(
        &self,
        index_name: &str,
        limit: usize,
        predicate: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>, StoreError> {
        let mut values = Vec::new();
        // A page starts at the last sort key of the previous page, which several entries may share.
        let mut cursor = Timestamp::MAX;
        let mut keys_at_cursor = HashSet::new();
        loop {
            let page_size = PAGE_SIZE + keys_at_cursor.len();
            let query = IndexQuery {
                sort_key_range: Timestamp::MIN..=cursor,
                latest_first: true,
                limit: page_size,
                ..IndexQuery::new(index_name)
            };
            let page = self.backend.list(query, self.now()).await?;
            for (key, entry) in &page {
                if values.len() < limit
                    && !keys_at_cursor.contains(key)
                    && let Some(value) = deserialize_or_log(entry)
                    && predicate(&value)
                {
                    values.push(value);
                }
            }
            if page.len() != page_size || values.len() == limit {
                return Ok(values);
            }
            let Some(last_sort_key) = page.last().and_then(|(_, entry)| get_sort_key(entry)) else {
                return Ok(values);
            };
            if last_sort_key < cursor {
                cursor = last_sort_key;
                keys_at_cursor.clear();
            }
            for (key, entry) in &page {
                if get_sort_key(entry) == Some(cursor) {
                    keys_at_cursor.insert(*key);
                }
            }
        }
    }

    /// Runs `operation` in a transaction that may read `keys`. The transaction runs even if the
    /// returned future is never awaited.
    ///
    /// # Errors
    ///
    /// Fails if the backend fails, or if `operation` does, in which case nothing is written.
    pub fn update<T: Send + 'static>(
        &self,
        keys: Vec<Key>,
        operation: impl FnOnce(&mut Transaction) -> Result<T, StoreError> + Send + 'static,
    ) -> StoreFuture<T> {
        let store = self.clone();
        let locked_keys = keys.clone();
        let (sender, receiver) = oneshot::channel();
        let run_transaction = move |entries: &Entries| {
            // The clock is read under the lock, so that transactions see non-decreasing times.
            let mut transaction = Transaction::new(store.now(), keys, entries);
            let result = operation(&mut transaction);
            let writes = if result.is_ok() { transaction.into_writes() } else { Vec::new() };
            let _ = sender.send(result);
            writes
        };
        let commit = self.backend.update(locked_keys, Box::new(run_transaction));
        Box::pin(async move {
            commit.await?;
            receiver.await.map_err(|_| {
                StoreError::Unavailable("the backend did not run the transaction".into())
            })?
        })
    }
}

fn get_sort_key(entry: &Entry) -> Option<Timestamp> {
    entry.metadata.index.as_ref().map(|(_, sort_key)| *sort_key)
}

fn deserialize_or_log<T: DeserializeOwned>(entry: &Entry) -> Option<T> {
    deserialize_entry(entry).inspect_err(|error| tracing::error!("{error}")).ok()
}
