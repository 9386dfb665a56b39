//! Stores a guard's state and audit in SQLite, or in PostgreSQL for several nodes.
//!
//! ```no_run
//! # async fn load(pool: sqlx::PgPool) -> anyhow::Result<()> {
//! use varco::{Guard, Source};
//! use varco_store::KeySource;
//!
//! // Uses the `[store]` table, or else varco.db in the configuration's directory.
//! let builder = Guard::builder().stores(varco_store::connect);
//!
//! // Uses an existing connection pool.
//! let storage = varco_store::postgres(pool, "varco", KeySource::File("varco.key".into()))?;
//! let guard = builder.store(storage).load(Source::file("varco.toml")).await?;
//! # Ok(())
//! # }
//! ```
//!
//! Each function must be called inside a Tokio runtime. The database is opened on first use.

mod audit;
mod cipher;
mod database;
mod driver;
mod group_commit;
mod journal;
mod migration;
mod point_reader;
mod session;
mod state;
mod state_row;
mod timeout;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use varco::StoreConfig;
use varco::internal::read_env_var;
use varco::store::Storage;

use crate::audit::SqlAuditBackend;
pub use crate::cipher::KeySource;
use crate::database::Database;
use crate::driver::Driver;
use crate::journal::DirectoryJournal;
use crate::state::SqlStateBackend;
use crate::timeout::CONNECT_TIMEOUT;

const JOURNAL_EXTENSION: &str = "journal";

/// Creates the store that a `[store]` table describes. Relative paths are resolved against
/// `base_directory`.
///
/// # Errors
///
/// Fails if `config` has conflicting keys, an invalid URL, schema name or encryption key, or names
/// an environment variable that is not set.
pub fn connect(config: &StoreConfig, base_directory: &Path) -> Result<Storage> {
    let url = match (&config.url, &config.url_env) {
        (url, None) => url.as_deref().unwrap_or("sqlite://varco.db").to_owned(),
        (None, Some(variable)) => read_env_var(variable)?,
        _ => bail!("set one of `url` and `url_env`"),
    };
    let key = resolve_key_source(config, base_directory)?;
    let journal_directory = config.journal_directory.as_ref().map(|path| base_directory.join(path));
    match url.split_once(':') {
        Some(("sqlite", path)) => {
            let path = path.strip_prefix("//").unwrap_or(path);
            ensure!(config.schema.is_none(), "`schema` is valid only for PostgreSQL");
            ensure!(
                !path.is_empty() && !path.contains('?') && path != ":memory:",
                "a SQLite `url` must be a file's path with no query string; for an in-memory \
                 store, use \"memory\""
            );
            let path = base_directory.join(path);
            let key = key.unwrap_or_else(|| KeySource::File(path.with_extension("key")));
            create_sqlite_storage(path, key, journal_directory)
        }
        Some(("postgres" | "postgresql", _)) => {
            let pool = PgPoolOptions::new().acquire_timeout(CONNECT_TIMEOUT).connect_lazy(&url);
            // The source error is dropped, because it may quote the password.
            let pool = pool.map_err(|_| anyhow!("`url` cannot be parsed as a PostgreSQL URL"))?;
            let key = key.unwrap_or_else(|| KeySource::File(base_directory.join("varco.key")));
            let driver = create_postgres_driver(pool, config.schema.as_deref().unwrap_or("varco"))?;
            let journal_directory =
                journal_directory.unwrap_or_else(|| base_directory.join("varco.journal"));
            create_storage(driver, key, Some(journal_directory))
        }
        _ => bail!("`url` must start with sqlite: or postgres:, or be \"memory\""),
    }
}

/// Creates a store in the SQLite file at `path`. The file is created on the first write. The journal
/// is `path` with the extension `.journal`.
///
/// # Errors
///
/// Fails if `path` is empty, or is relative and the current directory cannot be read.
pub fn sqlite(path: impl Into<PathBuf>, key: KeySource) -> Result<Storage> {
    create_sqlite_storage(path.into(), key, None)
}

/// Creates a store in the PostgreSQL schema `schema`, which is created on first use if it is
/// missing. The settings of `pool` are not changed. The journal is the path of a key file with the
/// extension `.journal`; with [`KeySource::Given`] there is none.
///
/// # Errors
///
/// Fails unless `schema` is 1 to 63 ASCII letters, digits and underscores.
pub fn postgres(pool: PgPool, schema: &str, key: KeySource) -> Result<Storage> {
    let journal_directory = match &key {
        KeySource::File(path) => Some(path.with_extension(JOURNAL_EXTENSION)),
        KeySource::Given(_) => None,
    };
    create_storage(create_postgres_driver(pool, schema)?, key, journal_directory)
}

fn create_sqlite_storage(
    path: PathBuf,
    key: KeySource,
    journal_directory: Option<PathBuf>,
) -> Result<Storage> {
    let journal_directory =
        journal_directory.unwrap_or_else(|| path.with_extension(JOURNAL_EXTENSION));
    let driver = Driver::from_sqlite_path(std::path::absolute(path)?);
    create_storage(driver, key, Some(journal_directory))
}

fn create_postgres_driver(pool: PgPool, schema: &str) -> Result<Driver> {
    let is_identifier = schema.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    ensure!(
        is_identifier && (1..=63).contains(&schema.len()),
        "`schema` must be 1 to 63 letters, digits and underscores, not {schema:?}"
    );
    Ok(Driver::Postgres { pool, schema: schema.into() })
}

/// Returns `None` if `config` sets neither `key_file` nor `key_env`.
fn resolve_key_source(config: &StoreConfig, base_directory: &Path) -> Result<Option<KeySource>> {
    match (&config.key_file, &config.key_env) {
        (None, None) => Ok(None),
        (Some(path), None) => Ok(Some(KeySource::File(base_directory.join(path)))),
        (None, Some(variable)) => {
            let key = cipher::parse_hex_key(&read_env_var(variable)?)
                .with_context(|| format!("{variable} must contain 64 hexadecimal digits"))?;
            Ok(Some(KeySource::Given(key)))
        }
        (Some(_), Some(_)) => bail!("set one of `key_file` and `key_env`"),
    }
}

fn create_storage(
    driver: Driver,
    key: KeySource,
    journal_directory: Option<PathBuf>,
) -> Result<Storage> {
    let database = Arc::new(Database::new(driver, key));
    let journal_directory = journal_directory.map(std::path::absolute).transpose()?;
    let journal = journal_directory
        .map(|directory| DirectoryJournal { database: database.clone(), directory });
    Ok(Storage {
        state: Arc::new(SqlStateBackend::new(database.clone())),
        audit: Arc::new(SqlAuditBackend::new(database, journal)),
    })
}
