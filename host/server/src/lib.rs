//! Varco's HTTP server: a proxy for provider APIs, and the check, agent and approval APIs.
//!
//! ```no_run
//! use varco::{Guard, Source};
//! use varco_server::{Server, ServerExtension};
//!
//! # async fn run_server(shutdown_signal: impl Future) -> anyhow::Result<()> {
//! let builder = Guard::builder().extension(ServerExtension::default());
//! let guard = builder.load(Source::file("varco.toml")).await?;
//! Server::bind(guard.clone()).await?.run(shutdown_signal).await;
//! guard.control().close().await?;
//! # Ok(())
//! # }
//! ```

#![allow(unexpected_cfgs, reason = "cargo-fuzz sets `fuzzing`")]

mod api;
mod assignments;
mod auth;
mod body_pool;
mod config;
mod console;
pub mod csv_export;
mod error;
mod extension;
mod extract;
mod formats;
mod limits;
mod listener;
mod mcp;
mod metrics;
mod proxy;
mod readiness;
mod routes;
mod routing;
mod server;
mod sse;
mod state;
mod telemetry;
mod tls;
mod upstream;

pub use assignments::{PolicyAssignment, list_policy_assignments};
pub use auth::generate_api_key;
pub use config::ServerConfigError;
pub use extension::{ServerExtension, ServerTablesExtension, validate_config};
pub use routes::generate_openapi_document;
pub use server::{BindError, Server};

/// The parsers that `fuzz/` runs.
#[cfg(fuzzing)]
pub mod fuzzing {
    pub use crate::formats::*;
    pub use crate::proxy::enforcement::StreamProgress;
    pub use crate::proxy::{UpstreamStream, write_remaining_events};
    pub use crate::sse::EventWriter;
}
