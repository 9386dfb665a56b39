//! The in-memory backend.

use std::collections::BTreeSet;
use std::future::ready;

use futures_lite::FutureExt;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::backend::{
    Backend, Entries, Entry, IndexQuery, Key, StoreError, StoreFuture, TransactionFn,
};
use crate::limits::{MAX_MEMORY_STORE_BYTES, MIB};

/// The approximate size of an entry without its value.
const ENTRY_OVERHEAD_BYTES: usize = 256;

/// A backend of bounded size, whose entries are lost when the process exits.
#[derive(Default)]
pub struct MemoryBackend(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    entries: Entries,
    /// Ordered by index name, sort key and key.
    index: BTreeSet<((String, Timestamp), Key)>,
    total_bytes: usize,
}

fn estimate_size(entry: Option<&Entry>) -> usize {
    entry.map_or(0, |entry| entry.value.len() + ENTRY_OVERHEAD_BYTES)
}

impl Tables {
    fn write_entry(&mut self, key: Key, entry: Option<Entry>) {
        let previous = self.entries.remove(&key);
        self.total_bytes += estimate_size(entry.as_ref());
        self.total_bytes -= estimate_size(previous.as_ref());
        if let Some(index_key) = previous.and_then(|previous| previous.metadata.index) {
            self.index.remove(&(index_key, key));
        }
        if let Some(entry) = entry {
            if let Some(index_key) = &entry.metadata.index {
                self.index.insert((index_key.clone(), key));
            }
            self.entries.insert(key, entry);
        }
    }

    /// Deletes the entries that satisfy `predicate`, and returns their number.
    fn delete_matching(&mut self, predicate: impl Fn(&Entry) -> bool) -> u64 {
        let matching = self.entries.iter().filter(|(_, entry)| predicate(entry));
        let keys: Vec<_> = matching.map(|(key, _)| *key).collect();
        for key in &keys {
            self.write_entry(*key, None);
        }
        keys.len() as u64
    }
}

impl Backend for MemoryBackend {
    fn is_durable(&self) -> bool {
        false
    }

    fn get(&self, key: Key) -> StoreFuture<Option<Entry>> {
        ready(Ok(self.0.lock().entries.get(&key).cloned())).boxed()
    }

    fn update(&self, _keys: Vec<Key>, transaction: TransactionFn) -> StoreFuture<()> {
        let mut tables = self.0.lock();
        let writes = transaction(&tables.entries);
        let mut added_bytes = 0;
        let mut freed_bytes = 0;
        for (key, entry) in &writes {
            added_bytes += estimate_size(entry.as_ref());
            freed_bytes += estimate_size(tables.entries.get(key));
        }
        if tables.total_bytes + added_bytes > MAX_MEMORY_STORE_BYTES + freed_bytes {
            let cause = format!("the in-memory limit is {} MiB", MAX_MEMORY_STORE_BYTES / MIB);
            return ready(Err(StoreError::Full(cause))).boxed();
        }
        for (key, entry) in writes {
            tables.write_entry(key, entry);
        }
        ready(Ok(())).boxed()
    }

    fn list(&self, query: IndexQuery, now: Timestamp) -> StoreFuture<Vec<(Key, Entry)>> {
        let IndexQuery { index_name, sort_key_range, latest_first, limit } = query;
        let (first_sort_key, last_sort_key) = sort_key_range.into_inner();
        let tables = self.0.lock();
        let start = ((index_name.clone(), first_sort_key), [0; 32]);
        let mut matches = Vec::new();
        for ((name, sort_key), key) in tables.index.range(start..) {
            let has_reached_limit = !latest_first && matches.len() == limit;
            if *name != index_name || *sort_key > last_sort_key || has_reached_limit {
                break;
            }
            if let Some(entry) = tables.entries.get(key)
                && entry.metadata.expires_at > now
            {
                matches.push((*key, entry));
            }
        }
        if latest_first {
            matches.reverse();
            matches.truncate(limit);
        }
        ready(Ok(matches.into_iter().map(|(key, entry)| (key, entry.clone())).collect())).boxed()
    }

    fn delete_expired(&self, now: Timestamp) -> StoreFuture<()> {
        self.0.lock().delete_matching(|entry| entry.metadata.expires_at <= now);
        ready(Ok(())).boxed()
    }

    fn erase(&self, owner: Key) -> StoreFuture<u64> {
        let count = self.0.lock().delete_matching(|entry| entry.metadata.owner == Some(owner));
        ready(Ok(count)).boxed()
    }
}
