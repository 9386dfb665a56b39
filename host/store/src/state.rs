//! The key-value backend, on the `state` table.

use std::sync::Arc;

use jiff::Timestamp;
use varco::store::{Backend, Entry, IndexQuery, Key, StoreError, StoreFuture, TransactionFn};

use crate::database::{DELETE_BATCH_SIZE, Database};
use crate::driver::Driver;
use crate::group_commit::{GroupCommitter, Transaction};
use crate::point_reader::PointReader;
use crate::session::Param::{self, Bytes, Int, Text};
use crate::state_row::{SELECT_ROWS, decode_row};
use crate::timeout::with_default_timeout;

const KEY_CONDITION: &str = "digest = $1";

pub struct SqlStateBackend {
    database: Arc<Database>,
    committer: Arc<GroupCommitter>,
    /// `None` for PostgreSQL.
    point_reader: Option<Arc<PointReader>>,
}

impl SqlStateBackend {
    pub fn new(database: Arc<Database>) -> Self {
        let point_reader = match &database.driver {
            Driver::Sqlite { path, .. } => {
                let sql = render_select(&database, KEY_CONDITION);
                Some(Arc::new(PointReader::new(path.clone(), sql)))
            }
            Driver::Postgres { .. } => None,
        };
        Self { committer: Arc::new(GroupCommitter::new(database.clone())), database, point_reader }
    }
}

impl Backend for SqlStateBackend {
    fn is_durable(&self) -> bool {
        true
    }

    fn get(&self, key: Key) -> StoreFuture<Option<Entry>> {
        let point_reader = self.point_reader.clone();
        self.database.run_if_exists(|database| async move {
            let cipher = with_default_timeout(database.get_cipher()).await?;
            let key = cipher.encrypt_key(key);
            if let Some(row) = point_reader.and_then(|reader| reader.try_read_row(&key)) {
                return Ok(row.map(|row| decode_row(cipher, row).1));
            }
            let mut entries =
                select_entries(&database, KEY_CONDITION, &[Bytes(Some(&key))]).await?;
            Ok(entries.pop().map(|(_, entry)| entry))
        })
    }

    fn update(&self, keys: Vec<Key>, compute_changes: TransactionFn) -> StoreFuture<()> {
        self.committer.submit_transaction(Transaction { keys, compute_changes })
    }

    fn list(&self, query: IndexQuery, now: Timestamp) -> StoreFuture<Vec<(Key, Entry)>> {
        self.database.run_if_exists(|database| async move {
            let order = if query.latest_first { "desc" } else { "asc" };
            // The unary `+` keeps the query planner from using the index on `expires`.
            let condition = format!(
                "shelf = $1 and place between $2 and $3 and +expires > $4 \
                 order by place {order} limit $5"
            );
            let params = [
                Text(Some(&query.index_name)),
                Int(query.sort_key_range.start().as_microsecond()),
                Int(query.sort_key_range.end().as_microsecond()),
                Int(now.as_microsecond()),
                Int(query.limit.try_into().unwrap_or(i64::MAX)),
            ];
            select_entries(&database, &condition, &params).await
        })
    }

    fn delete_expired(&self, now: Timestamp) -> StoreFuture<()> {
        self.database.run_if_exists(|database| async move {
            let condition = format!("expires <= $1 limit {DELETE_BATCH_SIZE} {{skip locked}}");
            let now = Int(now.as_microsecond());
            loop {
                if delete_entries(&database, &condition, now, &[]).await? != DELETE_BATCH_SIZE {
                    return Ok(());
                }
            }
        })
    }

    fn erase(&self, owner: Key) -> StoreFuture<u64> {
        self.database.run_if_exists(|database| async move {
            // Acquires every lock, or a transaction that has read an entry could write it back.
            let lock_keys: Vec<_> = (0..=u8::MAX).map(|first_byte| [first_byte; 32]).collect();
            let owner = with_default_timeout(database.get_cipher()).await?.encrypt_key(owner);
            delete_entries(&database, "owner = $1", Bytes(Some(&owner)), &lock_keys).await
        })
    }
}

fn render_select(database: &Database, condition: &str) -> String {
    database.driver.render_sql(&format!("{SELECT_ROWS} where {condition}"))
}

async fn select_entries(
    database: &Database,
    condition: &str,
    params: &[Param<'_>],
) -> Result<Vec<(Key, Entry)>, StoreError> {
    with_default_timeout(async {
        let rows = database.read_rows(&render_select(database, condition), params).await?;
        let cipher = database.get_cipher().await?;
        Ok(rows.into_iter().map(|row| decode_row(cipher, row)).collect())
    })
    .await
}

/// Returns the number of deleted entries.
async fn delete_entries(
    database: &Database,
    condition: &str,
    param: Param<'_>,
    lock_keys: &[Key],
) -> Result<u64, StoreError> {
    let sql = database.driver.render_sql(&format!(
        "delete from {{}}state where digest in (select digest from {{}}state where {condition})"
    ));
    with_default_timeout(async {
        let mut session = database.begin_transaction(lock_keys).await?;
        let deleted_count = session.execute(&sql, &[param]).await?;
        session.commit().await?;
        Ok(deleted_count)
    })
    .await
}
