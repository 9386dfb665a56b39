//! A database that is migrated, and whose key is verified, on first use.

use std::sync::Arc;

use futures_lite::FutureExt;
use tokio::sync::OnceCell;
use varco::store::{Key, StoreError, StoreFuture};

use crate::cipher::{Cipher, KeySource};
use crate::driver::{AccessMode, Driver};
use crate::migration;
use crate::session::{FromAnyRow, Param, Session};

/// The maximum number of rows that one transaction deletes, so that other writes are not delayed.
pub const DELETE_BATCH_SIZE: u64 = 1000;

pub struct Database {
    pub driver: Driver,
    key_source: KeySource,
    /// Set once the tables are migrated and the key is verified.
    cipher: OnceCell<Cipher>,
}

impl Database {
    pub fn new(driver: Driver, key_source: KeySource) -> Self {
        Self { driver, key_source, cipher: OnceCell::new() }
    }

    pub fn exists(&self) -> bool {
        match &self.driver {
            Driver::Sqlite { path, .. } => self.cipher.initialized() || path.exists(),
            Driver::Postgres { .. } => true,
        }
    }

    /// Runs `operation`. If there is no database, returns `T::default()` and creates nothing.
    pub fn run_if_exists<T: Default + Send + 'static, Operation>(
        self: &Arc<Self>,
        operation: impl FnOnce(Arc<Self>) -> Operation,
    ) -> StoreFuture<T>
    where
        Operation: Future<Output = Result<T, StoreError>> + Send + 'static,
    {
        if self.exists() {
            operation(self.clone()).boxed()
        } else {
            async { Ok(T::default()) }.boxed()
        }
    }

    /// Returns the cipher. The first call creates or migrates the tables.
    pub async fn get_cipher(&self) -> Result<&Cipher, StoreError> {
        let initialize = || migration::initialize_database(&self.driver, &self.key_source).boxed();
        self.cipher.get_or_try_init(initialize).await
    }

    /// Returns the cipher if the database is open.
    pub fn get_loaded_cipher(&self) -> Option<&Cipher> {
        self.cipher.get()
    }

    pub async fn acquire_reader(&self) -> Result<Session, StoreError> {
        self.get_cipher().await?;
        self.driver.acquire_session(AccessMode::Read).await
    }

    /// Runs one bounded query outside a transaction.
    pub async fn read_rows<T: FromAnyRow>(
        &self,
        sql: &str,
        params: &[Param<'_>],
    ) -> Result<Vec<T>, StoreError> {
        self.get_cipher().await?;
        self.driver.acquire_session(AccessMode::ShortRead).await?.fetch_rows(sql, params).await
    }

    /// Begins a transaction that holds an exclusive lock on each of `keys`.
    pub async fn begin_transaction(&self, keys: &[Key]) -> Result<Session, StoreError> {
        self.get_cipher().await?;
        self.driver.begin_transaction(keys).await
    }
}
