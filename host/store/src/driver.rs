//! Connection pools, locking, and the differences between the two SQL dialects.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, PgPool, SqliteConnection, SqlitePool};
use varco::internal::BoxFuture;
use varco::internal::store::derive_key;
use varco::store::{Key, StoreError};

use crate::session::{Connection, Session, classify_error};
use crate::timeout::{LOCK_TIMEOUT, OPERATION_TIMEOUT};

/// Each placeholder, with its replacements for SQLite and for PostgreSQL.
const DIALECT_PLACEHOLDERS: [(&str, &str, &str); 3] = [
    ("{bytes}", "blob", "bytea"),
    ("{row number}", "integer", "bigint"),
    ("{skip locked}", "", "for update skip locked"),
];

/// The size above which a new writer empties SQLite's write-ahead log.
const MAX_INHERITED_LOG_BYTES: u64 = 2 << 20;

pub enum Driver {
    Sqlite {
        path: PathBuf,
        /// Has one connection, so that writes queue in the pool and not in SQLite's busy handler,
        /// which sleeps between retries.
        writer: SqlitePool,
        /// Each session that uses or waits for `writer` has a clone.
        writer_token: Arc<()>,
        readers: SqlitePool,
    },
    Postgres {
        pool: PgPool,
        schema: String,
    },
}

#[derive(Clone, Copy)]
pub enum AccessMode {
    Read,
    /// A few bounded queries. They use SQLite's writer while it is idle and no reader is open, so
    /// that a short-lived process opens one connection.
    ShortRead,
    Write,
}

impl Driver {
    pub fn from_sqlite_path(path: PathBuf) -> Self {
        let options = SqliteConnectOptions::new()
            .filename(&path)
            .busy_timeout(LOCK_TIMEOUT)
            .synchronous(SqliteSynchronous::Full)
            // With the default page size, a record of a few kilobytes would occupy a whole page.
            .page_size(16 << 10)
            .pragma("secure_delete", "on")
            // Otherwise each process creates a file for its statement journal.
            .pragma("temp_store", "memory")
            .pragma("cache_size", "-16000")
            .pragma("journal_size_limit", "67108864")
            .disable_statement_logging();
        let create_pool = |max_connections| {
            SqlitePoolOptions::new().max_connections(max_connections).test_before_acquire(false)
        };
        let writer_pool = create_pool(1).after_connect({
            let path = path.clone();
            move |connection, _| Box::pin(truncate_inherited_log(connection, path.clone()))
        });
        let writer = writer_pool.connect_lazy_with(options.clone());
        let readers = create_pool(4).connect_lazy_with(options);
        Self::Sqlite { path, writer, writer_token: Arc::default(), readers }
    }

    pub fn is_sqlite(&self) -> bool {
        matches!(self, Self::Sqlite { .. })
    }

    /// The PostgreSQL schema, or `None` for SQLite.
    pub fn schema(&self) -> Option<&str> {
        match self {
            Self::Sqlite { .. } => None,
            Self::Postgres { schema, .. } => Some(schema),
        }
    }

    /// Replaces `{}` in `template` with the table name prefix, and expands `DIALECT_PLACEHOLDERS`.
    pub fn render_sql(&self, template: &str) -> String {
        let mut sql = match self.schema() {
            Some(schema) => template.replace("{}", &format!("\"{schema}\".varco_")),
            None => template.replace("{}", "varco_"),
        };
        for (placeholder, sqlite, postgres) in DIALECT_PLACEHOLDERS {
            sql = sql.replace(placeholder, if self.is_sqlite() { sqlite } else { postgres });
        }
        sql
    }

    pub fn acquire_session(&self, mode: AccessMode) -> BoxFuture<'_, Result<Session, StoreError>> {
        Box::pin(async move {
            let mut token = None;
            let connection = match self {
                Self::Sqlite { writer, writer_token, readers, .. } => {
                    let is_writer_idle = Arc::strong_count(writer_token) == 1;
                    let uses_writer = match mode {
                        AccessMode::Read => false,
                        AccessMode::ShortRead => is_writer_idle && readers.size() == 0,
                        AccessMode::Write => true,
                    };
                    token = uses_writer.then(|| writer_token.clone());
                    let pool = if uses_writer { writer } else { readers };
                    pool.acquire().await.map(Connection::Sqlite)
                }
                Self::Postgres { pool, .. } => pool.acquire().await.map(Connection::Postgres),
            };
            Ok(Session::new(connection.map_err(classify_error)?, token))
        })
    }

    /// Opens SQLite's writer, which parses the schema. The file must exist.
    pub async fn open_connection(&self) -> Result<(), StoreError> {
        if let Self::Sqlite { writer, .. } = self {
            writer.acquire().await.map_err(classify_error)?;
        }
        Ok(())
    }

    /// Begins a transaction that holds an exclusive lock on each of `keys`.
    pub async fn begin_transaction(&self, keys: &[Key]) -> Result<Session, StoreError> {
        let mut session = self.acquire_session(AccessMode::Write).await?;
        match self.schema() {
            None => session.begin("begin immediate").await?,
            Some(schema) => session.begin(&build_postgres_begin_script(schema, keys)).await?,
        }
        Ok(session)
    }

    /// Copies SQLite's write-ahead log into the database and empties it. Returns false if another
    /// connection prevented that for `LOCK_TIMEOUT`.
    pub async fn truncate_write_ahead_log(&self) -> Result<bool, StoreError> {
        if !self.is_sqlite() {
            return Ok(true);
        }
        let mut session = self.acquire_session(AccessMode::Write).await?;
        let rows: Vec<(i64,)> = session.fetch_rows("pragma wal_checkpoint(truncate)", &[]).await?;
        Ok(matches!(rows.as_slice(), [(0,)]))
    }

    /// Creates a missing SQLite file with mode 0600.
    pub fn create_file(&self) -> Result<(), StoreError> {
        let Self::Sqlite { path, .. } = self else { return Ok(()) };
        // An existing file must not be opened: closing it releases this process's locks on it.
        match File::options().write(true).create_new(true).mode(0o600).open(path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                Err(StoreError::Unavailable(format!("cannot create {}: {error}", path.display())))
            }
            _ => Ok(()),
        }
    }
}

/// A short-lived process may exit without a checkpoint, and the next one then reads the whole
/// write-ahead log. This keeps that log small. It does not wait if the database is in use.
async fn truncate_inherited_log(
    connection: &mut SqliteConnection,
    database_path: PathBuf,
) -> Result<(), sqlx::Error> {
    let mut log_path = database_path.into_os_string();
    log_path.push("-wal");
    if std::fs::metadata(log_path).is_ok_and(|log| log.len() > MAX_INHERITED_LOG_BYTES) {
        let checkpoint = "pragma busy_timeout = 0; pragma wal_checkpoint(truncate)";
        // If the disk has failed, the write that follows reports it.
        let _ = connection.execute(checkpoint).await;
        let restore_timeout = format!("pragma busy_timeout = {}", LOCK_TIMEOUT.as_millis());
        connection.execute(AssertSqlSafe(restore_timeout)).await?;
    }
    Ok(())
}

/// PostgreSQL's lock table is small, so a key's first byte selects one of 256 advisory locks. The
/// locks are acquired in ascending order, which prevents deadlocks between nodes.
fn build_postgres_begin_script(schema: &str, keys: &[Key]) -> String {
    let lock_ids: BTreeSet<_> = keys.iter().map(|[first_byte, ..]| *first_byte).collect();
    let lock_ids = Vec::from_iter(lock_ids);
    // Nodes of every version must derive the same namespace.
    let [byte_0, byte_1, byte_2, byte_3, ..] = derive_key(("locks", Some(schema)));
    let namespace = i32::from_le_bytes([byte_0, byte_1, byte_2, byte_3]);
    let lock_timeout_ms = LOCK_TIMEOUT.as_millis();
    let idle_timeout_ms = OPERATION_TIMEOUT.as_millis();
    format!(
        "begin isolation level read committed; set local synchronous_commit = on; \
         set local lock_timeout = {lock_timeout_ms}; \
         set local idle_in_transaction_session_timeout = {idle_timeout_ms}; \
         select count(pg_advisory_xact_lock(({namespace})::int, n)) \
         from unnest(array{lock_ids:?}::int[]) n"
    )
}
