//! Maintains the inverted index from term digests to record positions.
//!
//! A new record adds one row with all of its digests to `audit_pending_terms`. Every
//! `SEGMENT_SPAN` positions, those rows are merged into a segment, so a write never updates a row
//! per term. Deleting a record marks its segment as stale, and compaction removes its postings.

use std::collections::HashSet;

use varco::store::StoreError;

use super::codec::{EncodedRow, run_blocking};
use super::postings::{BUCKET_COUNT, Posting, SEGMENT_SPAN, decode_postings, encode_buckets};
use super::session::{AuditSession, Counters, format_integer_list};
use crate::database::Database;
use crate::session::Param::{Bytes, Int};

/// A segment ends early once it has this many bytes of digests, which bounds the memory and the
/// duration of a merge.
const MAX_SEGMENT_DIGEST_BYTES: i64 = 4 << 20;

/// Adds the terms of `rows`, each of which is paired with its position.
pub async fn add_pending_terms(
    session: &mut AuditSession<'_>,
    rows: &[(i64, EncodedRow)],
) -> Result<(), StoreError> {
    let mut params = Vec::with_capacity(rows.len());
    for (position, row) in rows {
        params.push([Int(*position), Int(row.at), Bytes(Some(row.term_digests.as_flattened()))]);
    }
    let insert = "insert into {}audit_pending_terms (position, at, digests) values {rows}";
    session.run_batch::<(), _>(insert, &params).await?;
    Ok(())
}

/// Merges pending rows into segments, until fewer than `SEGMENT_SPAN` positions are pending.
/// Returns whether there were enough of them to merge.
pub async fn merge_pending_terms(
    session: &mut AuditSession<'_>,
    counters: Counters,
) -> Result<bool, StoreError> {
    let Counters { last_position, mut indexed_position } = counters;
    if last_position - indexed_position < SEGMENT_SPAN {
        return Ok(false);
    }
    while last_position - indexed_position >= SEGMENT_SPAN {
        let Some((first, last)) = select_segment_range(session).await? else {
            indexed_position = last_position;
            break;
        };
        // Deleted and replaced records leave gaps before the first pending position.
        if last_position - (first - 1) < SEGMENT_SPAN {
            indexed_position = first - 1;
            break;
        }
        create_segment(session, first, last).await?;
        indexed_position = last;
    }
    let update = format!("update {{}}meta set indexed_position = {indexed_position}");
    session.run_script(&update).await?;
    Ok(true)
}

/// Returns the first and last position of the next segment, or `None` if no row is pending.
async fn select_segment_range(
    session: &mut AuditSession<'_>,
) -> Result<Option<(i64, i64)>, StoreError> {
    let select = "select position, cast(length(digests) as bigint) from {}audit_pending_terms \
        order by position limit $1";
    let rows: Vec<(i64, i64)> = session.fetch_rows(select, &[Int(SEGMENT_SPAN)]).await?;
    let Some(&(first, _)) = rows.first() else { return Ok(None) };
    let mut last = first;
    let mut total_bytes = 0;
    for (position, byte_count) in rows {
        if position - first >= SEGMENT_SPAN || total_bytes >= MAX_SEGMENT_DIGEST_BYTES {
            break;
        }
        last = position;
        total_bytes += byte_count;
    }
    Ok(Some((first, last)))
}

async fn create_segment(
    session: &mut AuditSession<'_>,
    first: i64,
    last: i64,
) -> Result<(), StoreError> {
    let source = format!("from {{}}audit_pending_terms where position between {first} and {last}");
    let rows: Vec<(i64, Vec<u8>)> =
        session.fetch_rows(&format!("select position, digests {source}"), &[]).await?;
    let mut postings = Vec::new();
    for (position, digests) in rows {
        for digest in digests.as_chunks().0 {
            postings.push(Posting::new(u32::from_be_bytes(*digest), position - first));
        }
    }
    insert_buckets(session, first, postings).await?;
    let script = format!(
        "insert into {{}}audit_segments (first_position, last_position, min_at, max_at, is_stale) \
         select {first}, {last}, min(at), max(at), 0 {source}; \
         delete {source}"
    );
    session.run_script(&script).await
}

async fn insert_buckets(
    session: &mut AuditSession<'_>,
    first_position: i64,
    postings: Vec<Posting>,
) -> Result<(), StoreError> {
    let buckets = run_blocking(move || Ok(encode_buckets(first_position, postings))).await?;
    let params: Vec<_> =
        buckets.iter().map(|(id, bucket)| [Int(*id), Bytes(Some(bucket))]).collect();
    let insert = "insert into {}audit_buckets (id, postings) values {rows}";
    session.run_batch::<(), _>(insert, &params).await?;
    Ok(())
}

/// Deletes the pending terms of the records at `positions`, and marks their segments as stale.
pub async fn remove_positions(
    session: &mut AuditSession<'_>,
    counters: Counters,
    positions: Vec<i64>,
) -> Result<(), StoreError> {
    let (mut indexed, pending): (Vec<_>, Vec<_>) =
        positions.into_iter().partition(|position| *position <= counters.indexed_position);
    if !pending.is_empty() {
        let list = format_integer_list(&pending);
        let delete = format!("delete from {{}}audit_pending_terms where position in {list}");
        session.run_script(&delete).await?;
    }
    indexed.sort_unstable();
    let (Some(&lowest), Some(&highest)) = (indexed.first(), indexed.last()) else { return Ok(()) };
    let select = "select first_position, last_position from {}audit_segments \
        where first_position between $1 and $2";
    let segments: Vec<(i64, i64)> =
        session.fetch_rows(select, &[Int(lowest - SEGMENT_SPAN), Int(highest)]).await?;
    let mut stale_segments = Vec::new();
    for (first, last) in segments {
        let next_index = indexed.partition_point(|position| *position < first);
        if indexed.get(next_index).is_some_and(|position| *position <= last) {
            stale_segments.push(first);
        }
    }
    let list = format_integer_list(&stale_segments);
    let update =
        format!("update {{}}audit_segments set is_stale = 1 where first_position in {list}");
    session.run_script(&update).await
}

/// Returns the first and last position of each stale segment.
pub async fn list_stale_segments(database: &Database) -> Result<Vec<(i64, i64)>, StoreError> {
    let select = "select first_position, last_position from {}audit_segments where is_stale = 1";
    database.read_rows(&database.driver.render_sql(select), &[]).await
}

/// Rewrites the segment `first..=last` with only the postings of existing records. Deletes it if
/// there are none.
pub async fn compact_segment(
    session: &mut AuditSession<'_>,
    first: i64,
    last: i64,
) -> Result<(), StoreError> {
    let select = "select position - $1 from {}audit where position between $1 and $2";
    let offsets = session.fetch_integers(select, &[Int(first), Int(last)]).await?;
    let offsets = HashSet::<i64>::from_iter(offsets);
    let delete = "delete from {}audit_buckets where id >= $1 and id < $2 returning postings";
    let id_range = [Int(first * BUCKET_COUNT), Int((first + 1) * BUCKET_COUNT)];
    let buckets: Vec<(Vec<u8>,)> = session.fetch_rows(delete, &id_range).await?;
    let condition = format!("where first_position = {first}");
    if offsets.is_empty() {
        return session.run_script(&format!("delete from {{}}audit_segments {condition}")).await;
    }
    let is_live = Vec::from_iter((0..SEGMENT_SPAN).map(|offset| offsets.contains(&offset)));
    let mut postings: Vec<_> =
        buckets.iter().flat_map(|(bucket,)| decode_postings(bucket)).collect();
    postings.retain(|posting| is_live.get(posting.offset() as usize) == Some(&true));
    insert_buckets(session, first, postings).await?;
    session.run_script(&format!("update {{}}audit_segments set is_stale = 0 {condition}")).await
}
