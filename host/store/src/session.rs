//! One connection to SQLite or PostgreSQL behind one interface, so that each query is written once.

use std::sync::Arc;

use sqlx::pool::PoolConnection;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, FromRow, Postgres, Sqlite};
use varco::store::StoreError;

/// The row counts of multi-row statements. Any batch is split into chunks of these sizes, so that
/// few distinct statements are prepared.
const CHUNK_SIZES: [usize; 4] = [32, 8, 2, 1];

#[derive(Clone, Copy)]
pub enum Param<'a> {
    Int(i64),
    Text(Option<&'a str>),
    Bytes(Option<&'a [u8]>),
}

pub enum Connection {
    Sqlite(PoolConnection<Sqlite>),
    Postgres(PoolConnection<Postgres>),
}

pub struct Session {
    connection: Connection,
    is_in_transaction: bool,
    /// Present if `connection` is SQLite's writer.
    _writer_token: Option<Arc<()>>,
}

/// Expands `$body` once for each driver's connection type.
macro_rules! with_connection {
    ($session:expr, $connection:ident => $body:expr) => {
        match &mut $session.connection {
            Connection::Sqlite($connection) => $body,
            Connection::Postgres($connection) => $body,
        }
    };
}

/// Builds a query and binds `$params`. User input is only ever in the parameters, never in `$sql`.
macro_rules! bind_params {
    ($constructor:path, $sql:expr, $params:expr) => {
        $params.iter().fold($constructor(AssertSqlSafe($sql)), |query, param| match *param {
            Param::Int(number) => query.bind(number),
            Param::Text(text) => query.bind(text),
            Param::Bytes(bytes) => query.bind(bytes),
        })
    };
}

/// A type that can be decoded from a row of either database.
pub trait FromAnyRow:
    for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin
{
}

impl<T> FromAnyRow for T where
    T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin
{
}

impl Session {
    pub fn new(connection: Connection, writer_token: Option<Arc<()>>) -> Self {
        Self { connection, is_in_transaction: false, _writer_token: writer_token }
    }

    /// Runs one or more statements that have no parameters.
    pub async fn run_script(&mut self, sql: &str) -> Result<(), StoreError> {
        with_connection!(self, connection => {
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut **connection).await.map(drop)
        })
        .map_err(classify_error)
    }

    /// Runs `sql`, a script that begins a transaction.
    pub async fn begin(&mut self, sql: &str) -> Result<(), StoreError> {
        self.is_in_transaction = true;
        self.run_script(sql).await
    }

    pub async fn commit(mut self) -> Result<(), StoreError> {
        self.run_script("commit").await?;
        self.is_in_transaction = false;
        Ok(())
    }

    /// Returns the number of affected rows.
    pub async fn execute(&mut self, sql: &str, params: &[Param<'_>]) -> Result<u64, StoreError> {
        with_connection!(self, connection => {
            let query = bind_params!(sqlx::query, sql, params);
            query.execute(&mut **connection).await.map(|result| result.rows_affected())
        })
        .map_err(classify_error)
    }

    pub async fn fetch_rows<T: FromAnyRow>(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
    ) -> Result<Vec<T>, StoreError> {
        with_connection!(self, connection => {
            bind_params!(sqlx::query_as, sql, params).fetch_all(&mut **connection).await
        })
        .map_err(classify_error)
    }

    /// Like `fetch_rows`, but does not cache the statement, so that the query plan reflects the
    /// selectivity of `params`.
    pub async fn fetch_rows_uncached<T: FromAnyRow>(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
    ) -> Result<Vec<T>, StoreError> {
        with_connection!(self, connection => {
            let query = bind_params!(sqlx::query_as, sql, params).persistent(false);
            query.fetch_all(&mut **connection).await
        })
        .map_err(classify_error)
    }

    /// Runs `sql` for all of `rows`, replacing `{rows}` with a list such as `($1,$2),($3,$4)`.
    pub async fn run_batch<T: FromAnyRow, const N: usize>(
        &mut self,
        sql: &str,
        mut rows: &[[Param<'_>; N]],
    ) -> Result<Vec<T>, StoreError> {
        let mut results = Vec::new();
        for chunk_size in CHUNK_SIZES {
            while let Some((chunk, remainder)) = rows.split_at_checked(chunk_size) {
                let sql = sql.replace("{rows}", &format_placeholders(chunk_size, N));
                results.append(&mut self.fetch_rows(&sql, chunk.as_flattened()).await?);
                rows = remainder;
            }
        }
        Ok(results)
    }
}

/// After an error or a timeout the state of a transaction is unknown, so its connection is closed
/// and not returned to the pool.
impl Drop for Session {
    fn drop(&mut self) {
        if self.is_in_transaction {
            with_connection!(self, connection => connection.close_on_drop());
        }
    }
}

fn format_placeholders(row_count: usize, column_count: usize) -> String {
    let format_row = |row_index| {
        let numbers = (1..=column_count).map(|column| row_index * column_count + column);
        numbers.map(|number| format!("${number}")).collect::<Vec<_>>().join(",")
    };
    let rows: Vec<_> = (0..row_count).map(format_row).collect();
    format!("({})", rows.join("),("))
}

pub fn classify_error(error: sqlx::Error) -> StoreError {
    match error {
        sqlx::Error::Database(error) => {
            let message = error.message().into();
            match error.code().as_deref() {
                // SQLite's SQLITE_FULL, and PostgreSQL's disk_full.
                Some("13" | "53100") => StoreError::Full(message),
                // SQLITE_NOTADB, and PostgreSQL's codes for a wrong user, password or database.
                Some("26" | "28000" | "28P01" | "3D000") => StoreError::Unusable(message),
                _ => StoreError::Unavailable(message),
            }
        }
        sqlx::Error::PoolTimedOut => {
            StoreError::Unavailable("timed out waiting for a database connection".into())
        }
        other => StoreError::Unavailable(other.to_string()),
    }
}
