//! The storage interface for audit records.

use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::Timestamp;
use varco_runtime::store::{Key, StoreFuture};

use super::journal::Journal;

/// A serialised record with its index keys. A durable backend encrypts `body` and the notes, and
/// stores only keyed digests of `owner` and `terms`.
#[derive(Clone, Debug)]
pub struct AuditRow {
    /// The record id. A later row with the same id replaces this row and keeps its notes.
    pub id: String,
    /// The start time of the interaction.
    pub timestamp: Timestamp,
    /// The key by which [`AuditBackend::erase`] deletes the row.
    pub owner: Option<Key>,
    /// The words and tags of the record, each followed by a newline. A term may be repeated.
    pub terms: String,
    /// The record, as JSON.
    pub body: String,
}

/// Selects the rows that satisfy every condition.
#[derive(Clone, Debug)]
pub struct AuditQuery {
    /// Equals [`AuditRow::id`].
    pub id: Option<String>,
    /// Contains [`AuditRow::timestamp`].
    pub time_range: RangeInclusive<Timestamp>,
    /// Each is in [`AuditRow::terms`]. A backend may also return rows that lack a term, because the
    /// caller verifies the records.
    pub terms: Vec<String>,
    /// If true, the row has a note for which `is_wrong_mark` was set.
    pub has_wrong_mark: bool,
    /// Contains [`StoredAuditRow::position`].
    pub positions: RangeInclusive<i64>,
}

/// A row that a search returns.
#[derive(Clone, Debug)]
pub struct StoredAuditRow {
    /// The sequence number, from 1, in the order in which rows became visible to readers.
    pub position: i64,
    /// The record, as JSON.
    pub body: String,
    /// The concatenated notes from [`AuditBackend::annotate`], oldest first.
    pub notes: String,
}

/// Stores audit records.
pub trait AuditBackend: Send + Sync {
    /// Returns whether rows can be written without creating a database.
    fn exists(&self) -> bool;

    /// Verifies that this program can use the database, if the database exists, and migrates it.
    fn open(&self) -> StoreFuture<()>;

    /// Connects to an existing database ahead of its first use, and changes no data.
    fn open_connection(&self) -> StoreFuture<()> {
        Box::pin(std::future::ready(Ok(())))
    }

    /// Returns the journal that protects queued records and spend against a crash, if there is one.
    fn get_journal(&self) -> Option<&dyn Journal> {
        None
    }

    /// Writes `rows` atomically. Their ids are distinct.
    fn append(&self, rows: Arc<[AuditRow]>) -> StoreFuture<()>;

    /// Appends `note` to the notes of row `id`, and returns whether that row exists.
    fn annotate(&self, id: String, note: String, is_wrong_mark: bool) -> StoreFuture<bool>;

    /// Returns up to `limit` rows that match `query`, ordered by position.
    fn search(
        &self,
        query: AuditQuery,
        latest_first: bool,
        limit: usize,
    ) -> StoreFuture<Vec<StoredAuditRow>>;

    /// Deletes the rows whose timestamp is at most `cutoff`, and their index entries.
    fn delete_expired(&self, cutoff: Timestamp) -> StoreFuture<()>;

    /// Deletes the rows of `owner` and their index entries, and returns the number of rows.
    fn erase(&self, owner: Key) -> StoreFuture<u64>;
}
