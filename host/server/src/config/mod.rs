//! The tables of `varco.toml` that this crate owns.

mod credentials;
mod tables;

pub use credentials::{Api, Claim, JwtConfig, KeyConfig, OperatorConfig, Role};
pub use tables::{ProxyConfig, ServerConfig, ServerConfigError, ServerTables, Targets, TlsConfig};
