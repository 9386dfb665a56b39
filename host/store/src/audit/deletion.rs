//! Deletes records together with their index entries.

use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use varco::store::{Key, StoreError};

use super::index;
use super::session::{AuditSession, format_integer_list};
use crate::database::{DELETE_BATCH_SIZE, Database};
use crate::session::Param::{self, Bytes, Int};
use crate::timeout::with_default_timeout;

pub async fn delete_expired_rows(database: &Database, cutoff: Timestamp) -> Result<(), StoreError> {
    delete_rows(database, "at <= $1 order by at", Int(cutoff.as_microsecond())).await?;
    Ok(())
}

/// Returns the number of deleted records.
pub async fn erase_owner_rows(database: &Database, owner: &Key) -> Result<u64, StoreError> {
    let digest = database.get_cipher().await?.compute_owner_digest(owner);
    let deleted_count = delete_rows(database, "owner = $1", Bytes(Some(&digest))).await?;
    // An erased user's data must not remain in SQLite's write-ahead log.
    if !database.driver.truncate_write_ahead_log().await? {
        return Err(StoreError::Unavailable(format!(
            "{deleted_count} records are deleted, but another connection keeps their bytes in the \
             write-ahead log; repeat the erasure when it has finished reading"
        )));
    }
    Ok(deleted_count)
}

/// Deletes the records that satisfy `condition`, and returns their number. Then compacts every
/// stale segment, including those of replaced records and of an interrupted deletion.
async fn delete_rows(
    database: &Database,
    condition: &str,
    param: Param<'_>,
) -> Result<u64, StoreError> {
    let select =
        format!("select position from {{}}audit where {condition} limit {DELETE_BATCH_SIZE}");
    let select = database.driver.render_sql(&select);
    let mut deleted_count = 0;
    loop {
        // Most runs find nothing, and so take no write lock.
        let rows: Vec<(i64,)> = with_default_timeout(database.read_rows(&select, &[param])).await?;
        if rows.is_empty() {
            break;
        }
        let positions = Vec::from_iter(rows.into_iter().map(|(position,)| position));
        deleted_count += run_throttled(delete_positions(database, &positions)).await?;
    }
    for (first, last) in with_default_timeout(index::list_stale_segments(database)).await? {
        run_throttled(compact_segment(database, first, last)).await?;
    }
    Ok(deleted_count)
}

/// Runs `transaction`, and then sleeps for as long as it took. Otherwise a long deletion would
/// starve other processes, which poll for SQLite's write lock.
async fn run_throttled<T>(
    transaction: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let started_at = Instant::now();
    let result = with_default_timeout(transaction).await?;
    sleep(started_at.elapsed()).await;
    Ok(result)
}

/// Returns the number of deleted records.
async fn delete_positions(database: &Database, positions: &[i64]) -> Result<u64, StoreError> {
    let (mut session, counters) = AuditSession::begin_write(database, 0).await?;
    let list = format_integer_list(positions);
    let delete = format!("delete from {{}}audit where position in {list} returning position");
    let deleted_positions = session.fetch_integers(&delete, &[]).await?;
    let deleted_count = deleted_positions.len() as u64;
    index::remove_positions(&mut session, counters, deleted_positions).await?;
    session.commit().await?;
    Ok(deleted_count)
}

async fn compact_segment(database: &Database, first: i64, last: i64) -> Result<(), StoreError> {
    let (mut session, _) = AuditSession::begin_write(database, 0).await?;
    index::compact_segment(&mut session, first, last).await?;
    session.commit().await
}
