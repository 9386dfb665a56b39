//! Reads one entry from SQLite on the calling thread. sqlx runs each query on its connection's
//! thread, and waking that thread takes many times longer than a lookup by primary key.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, OptionalExtension};
use varco::store::Key;

use crate::state_row::StateRow;

/// The reads that are left to the pool, so that a short-lived process opens no further connection.
const INITIAL_POOL_READS: u32 = 16;
/// Like the pool's connections, this one must not keep a replaced file open indefinitely.
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(60);

pub struct PointReader {
    path: PathBuf,
    /// Selects a [`StateRow`] by its encrypted key.
    sql: String,
    state: Mutex<ReaderState>,
}

#[derive(Default)]
struct ReaderState {
    pool_read_count: u32,
    /// With the time at which it was opened.
    connection: Option<(Connection, Instant)>,
}

impl PointReader {
    pub fn new(path: PathBuf, sql: String) -> Self {
        Self { path, sql, state: Mutex::default() }
    }

    /// Never waits for a lock. Returns `None` if the pool must do the read instead, which waits, and
    /// reports any error.
    pub fn try_read_row(&self, encrypted_key: &Key) -> Option<Option<StateRow>> {
        let mut state = self.state.try_lock()?;
        if state.pool_read_count < INITIAL_POOL_READS {
            state.pool_read_count += 1;
            return None;
        }
        let (connection, opened_at) = match state.connection.take() {
            Some(open) if open.1.elapsed() < MAX_CONNECTION_AGE => open,
            _ => (self.open_connection().ok()?, Instant::now()),
        };
        let row = self.select_row(&connection, encrypted_key).ok()?;
        state.connection = Some((connection, opened_at));
        Some(row)
    }

    fn open_connection(&self) -> rusqlite::Result<Connection> {
        // If the last connection to close is read-only, it leaves the write-ahead log in place.
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&self.path, flags)?;
        connection.busy_timeout(Duration::ZERO)?;
        Ok(connection)
    }

    fn select_row(&self, connection: &Connection, key: &Key) -> rusqlite::Result<Option<StateRow>> {
        let mut statement = connection.prepare_cached(&self.sql)?;
        statement.query_row([key.as_slice()], |row| row.try_into()).optional()
    }
}
