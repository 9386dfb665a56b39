//! Creates the tables, and migrates them to the latest version.

use std::time::Duration;

use varco::store::StoreError;

use crate::cipher::{Cipher, KeySource};
use crate::driver::{AccessMode, Driver};
use crate::session::{Param, Session};
use crate::state_row::{StateRow, UPSERT_ROWS, list_row_params};
use crate::timeout::with_default_timeout;

/// A database at version N has the first N migrations applied. A released migration never changes.
const MIGRATIONS: [&str; 2] =
    [include_str!("../migrations/1.sql"), include_str!("../migrations/2.sql")];
const LATEST_VERSION: i64 = MIGRATIONS.len() as i64;
pub const DROP_FORMAT_1_TABLES: &str = "drop table {}audit_v1; drop table {}audit_search_v1";
/// Exists until all of its rows have encrypted keys.
const FORMAT_1_STATE_TABLE: &str = "varco_state_v1";
const TAKE_FORMAT_1_ROWS: &str = "delete from {}state_v1 \
    where digest in (select digest from {}state_v1 limit 1024) \
    returning digest, expires, shelf, place, owner, sealed";
const WAL_RETRY_COUNT: usize = 50;
const WAL_RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// The row of the `meta` table.
struct Metadata {
    version: i64,
    key_check_value: Vec<u8>,
}

/// Verifies the key and applies pending migrations. Writes nothing if the key is wrong or the
/// tables are from a later version. Each step has a timeout, and a later call resumes.
pub async fn initialize_database(driver: &Driver, key: &KeySource) -> Result<Cipher, StoreError> {
    let cipher = with_default_timeout(migrate_schema(driver, key)).await?;
    while with_default_timeout(migrate_state_rows(driver, &cipher)).await? {}
    Ok(cipher)
}

/// Encrypts the keys of one batch of format 1's entries. Returns whether more may remain.
async fn migrate_state_rows(driver: &Driver, cipher: &Cipher) -> Result<bool, StoreError> {
    let mut reader = driver.acquire_session(AccessMode::ShortRead).await?;
    let has_rows = has_table(driver, &mut reader, FORMAT_1_STATE_TABLE).await?;
    drop(reader);
    if !has_rows {
        return Ok(false);
    }
    let mut session = driver.begin_transaction(&[[0; 32]]).await?;
    // Another node may have finished while this one waited for the lock.
    if has_table(driver, &mut session, FORMAT_1_STATE_TABLE).await? {
        let mut rows: Vec<StateRow> =
            session.fetch_rows(&driver.render_sql(TAKE_FORMAT_1_ROWS), &[]).await?;
        for (key, _, _, _, owner, _) in &mut rows {
            for key in std::iter::once(key).chain(owner) {
                *key = cipher.encrypt_key(key.as_slice().try_into().unwrap_or_default()).into();
            }
        }
        let params: Vec<_> = rows.iter().map(list_row_params).collect();
        session.run_batch::<(), _>(&driver.render_sql(UPSERT_ROWS), &params).await?;
        if rows.is_empty() {
            session.run_script(&driver.render_sql("drop table {}state_v1")).await?;
        }
    }
    session.commit().await?;
    Ok(true)
}

async fn migrate_schema(driver: &Driver, key: &KeySource) -> Result<Cipher, StoreError> {
    driver.create_file()?;
    let mut reader = driver.acquire_session(AccessMode::ShortRead).await?;
    let metadata = read_metadata(driver, &mut reader).await?;
    drop(reader);
    if let Some(metadata) = metadata {
        let cipher = Cipher::load(key, Some(&metadata.key_check_value))?;
        if metadata.version == LATEST_VERSION {
            return Ok(cipher);
        }
    }
    if driver.is_sqlite() {
        enable_write_ahead_log(driver).await?;
    } else {
        verify_encoding(driver).await?;
    }
    apply_migrations(driver, key).await
}

async fn apply_migrations(driver: &Driver, key: &KeySource) -> Result<Cipher, StoreError> {
    let mut session = driver.begin_transaction(&[[0; 32]]).await?;
    // The metadata is read again under the lock, because another node may have migrated first.
    let metadata = read_metadata(driver, &mut session).await?;
    let cipher = Cipher::load(key, metadata.as_ref().map(|stored| &*stored.key_check_value))?;
    let Metadata { version, key_check_value } = match metadata {
        Some(metadata) => metadata,
        None => Metadata { version: 0, key_check_value: cipher.create_key_check_value()? },
    };
    if let Some(schema) = driver.schema() {
        // `create schema if not exists` requires the CREATE privilege even if the schema exists.
        let query = "select 1::bigint from pg_namespace where nspname = $1";
        if session.fetch_rows::<(i64,)>(query, &[Param::Text(Some(schema))]).await?.is_empty() {
            session.run_script(&format!("create schema \"{schema}\"")).await?;
        }
    }
    for migration in MIGRATIONS.iter().skip(version as usize) {
        session.run_script(&driver.render_sql(migration)).await?;
    }
    if version == 0 {
        // A new database has no rows to convert.
        let script = format!(
            "{DROP_FORMAT_1_TABLES}; drop table {{}}state_v1; \
             update {{}}meta set conversion_stage = 0"
        );
        session.run_script(&driver.render_sql(&script)).await?;
    }
    let update = driver.render_sql("update {}meta set version = $1, key_proof = $2");
    let params = [Param::Int(LATEST_VERSION), Param::Bytes(Some(&key_check_value))];
    session.execute(&update, &params).await?;
    session.commit().await?;
    // The database's id derives from `key_check_value`, which a new database did not have above.
    Cipher::load(key, Some(&key_check_value))
}

async fn has_table(driver: &Driver, session: &mut Session, name: &str) -> Result<bool, StoreError> {
    let query = match driver.schema() {
        None => "select 1 from sqlite_schema where name = $1".into(),
        Some(schema) => format!(
            "select 1::bigint from pg_tables where schemaname = '{schema}' and tablename = $1"
        ),
    };
    let rows = session.fetch_rows::<(i64,)>(&query, &[Param::Text(Some(name))]).await?;
    Ok(!rows.is_empty())
}

/// Returns `None` if the tables do not exist.
async fn read_metadata(
    driver: &Driver,
    session: &mut Session,
) -> Result<Option<Metadata>, StoreError> {
    if !has_table(driver, session, "varco_meta").await? {
        return Ok(None);
    }
    let query = driver.render_sql("select version, key_proof from {}meta");
    match session.fetch_rows(&query, &[]).await?.pop() {
        Some((version @ 1..=LATEST_VERSION, key_check_value)) => {
            Ok(Some(Metadata { version, key_check_value }))
        }
        _ => Err(StoreError::Unusable(
            "the database is from a later version of Varco; nothing was changed".into(),
        )),
    }
}

async fn verify_encoding(driver: &Driver) -> Result<(), StoreError> {
    let mut session = driver.acquire_session(AccessMode::Write).await?;
    let query =
        "select 1::bigint where current_setting('server_encoding') in ('UTF8', 'SQL_ASCII')";
    if session.fetch_rows::<(i64,)>(query, &[]).await?.is_empty() {
        return Err(StoreError::Unusable("the database's encoding must be UTF8".into()));
    }
    Ok(())
}

/// Retries, because SQLite's busy timeout does not cover this lock and two processes may start
/// concurrently.
async fn enable_write_ahead_log(driver: &Driver) -> Result<(), StoreError> {
    const PRAGMA: &str = "pragma journal_mode = wal";
    let mut session = driver.acquire_session(AccessMode::Write).await?;
    for _ in 0..WAL_RETRY_COUNT {
        if session.run_script(PRAGMA).await.is_ok() {
            return Ok(());
        }
        tokio::time::sleep(WAL_RETRY_INTERVAL).await;
    }
    session.run_script(PRAGMA).await
}
