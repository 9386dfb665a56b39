//! Fetches the facts of `[facts.NAME]` tables, over HTTP and from SQLite or PostgreSQL.
//!
//! ```no_run
//! # async fn load() -> anyhow::Result<varco::Guard> {
//! let builder = varco::Guard::builder().fact_sources(varco_facts::connect);
//! Ok(builder.load(varco::Source::file("varco.toml")).await?)
//! # }
//! ```

mod http;
mod sql;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use varco::internal::read_env_var;
use varco::{FactConfig, FactSource};

/// Creates the fact source that a `[facts.NAME]` table describes. It connects on first use. A
/// relative SQLite path is resolved against `base_directory`.
///
/// # Errors
///
/// Fails if `config` has missing or conflicting keys, an invalid URL or parameter name, or a query
/// whose placeholders do not match `params`, or if it names an unset environment variable.
pub fn connect(config: &FactConfig, base_directory: &Path) -> Result<FactSource> {
    let has_sql_keys = config.database.is_some() || config.database_env.is_some() || config.single;
    match (&config.http, &config.sql) {
        (Some(url), None) => {
            ensure!(
                !has_sql_keys && config.params.is_empty(),
                "only `token_env` and `timeout_ms` are valid with `http`"
            );
            http::create_source(url, config.token_env.as_deref().map(read_env_var).transpose()?)
        }
        (None, Some(query)) => {
            ensure!(config.token_env.is_none(), "`token_env` requires `http`");
            let database_url = match (&config.database, &config.database_env) {
                (Some(url), None) => url.clone(),
                (None, Some(variable)) => read_env_var(variable)?,
                _ => bail!("set one of `database` and `database_env`"),
            };
            sql::create_source(&database_url, base_directory, query, config)
        }
        _ => bail!("set one of `http` and `sql`"),
    }
}
