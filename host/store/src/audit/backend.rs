//! Implements `AuditBackend` on a database.

use std::sync::Arc;
use std::time::Duration;

use futures_lite::FutureExt;
use jiff::Timestamp;
use tokio::sync::OnceCell;
use varco::store::{
    AuditBackend, AuditQuery, AuditRow, Journal, Key, StoreError, StoreFuture, StoredAuditRow,
};

use super::{conversion, deletion, search, write};
use crate::database::Database;
use crate::journal::DirectoryJournal;
use crate::timeout::{with_default_timeout, with_timeout};

/// Longer than the default timeout, because a search may return any number of records.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct SqlAuditBackend {
    database: Arc<Database>,
    /// Set once no record of format 1 remains.
    conversion: Arc<OnceCell<()>>,
    journal: Option<Arc<DirectoryJournal>>,
}

impl SqlAuditBackend {
    pub fn new(database: Arc<Database>, journal: Option<DirectoryJournal>) -> Self {
        Self { database, conversion: Arc::default(), journal: journal.map(Arc::new) }
    }

    /// Migrates the database if necessary. Only the single steps have timeouts, because the
    /// duration depends on the number of records.
    async fn wait_until_ready(&self) -> Result<(), StoreError> {
        self.database.get_cipher().await?;
        let convert = || conversion::finish_conversion(&self.database).boxed();
        self.conversion.get_or_try_init(convert).await?;
        Ok(())
    }

    /// Like `Database::run_if_exists`, but first waits for the migration.
    fn run_if_exists<T: Default + Send + 'static, Operation>(
        &self,
        operation: impl FnOnce(Arc<Database>) -> Operation + Send + 'static,
    ) -> StoreFuture<T>
    where
        Operation: Future<Output = Result<T, StoreError>> + Send + 'static,
    {
        let backend = self.clone();
        self.database.run_if_exists(|database| async move {
            backend.wait_until_ready().await?;
            operation(database).await
        })
    }
}

impl AuditBackend for SqlAuditBackend {
    fn exists(&self) -> bool {
        self.database.exists()
    }

    fn open(&self) -> StoreFuture<()> {
        self.run_if_exists(|_| async { Ok(()) })
    }

    fn open_connection(&self) -> StoreFuture<()> {
        self.database.run_if_exists(|database| async move {
            with_default_timeout(database.driver.open_connection()).await
        })
    }

    fn get_journal(&self) -> Option<&dyn Journal> {
        Some(self.journal.as_deref()?)
    }

    fn append(&self, rows: Arc<[AuditRow]>) -> StoreFuture<()> {
        let backend = self.clone();
        Box::pin(async move {
            backend.wait_until_ready().await?;
            with_default_timeout(write::append_rows(&backend.database, rows)).await
        })
    }

    fn annotate(&self, id: String, note: String, is_wrong_mark: bool) -> StoreFuture<bool> {
        self.run_if_exists(move |database| async move {
            with_default_timeout(write::append_note(&database, &id, &note, is_wrong_mark)).await
        })
    }

    fn search(
        &self,
        query: AuditQuery,
        latest_first: bool,
        limit: usize,
    ) -> StoreFuture<Vec<StoredAuditRow>> {
        self.run_if_exists(move |database| async move {
            let search = search::search_rows(&database, &query, latest_first, limit);
            with_timeout(SEARCH_TIMEOUT, search).await
        })
    }

    fn delete_expired(&self, cutoff: Timestamp) -> StoreFuture<()> {
        self.run_if_exists(move |database| async move {
            deletion::delete_expired_rows(&database, cutoff).await
        })
    }

    fn erase(&self, owner: Key) -> StoreFuture<u64> {
        self.run_if_exists(move |database| async move {
            deletion::erase_owner_rows(&database, &owner).await
        })
    }
}
