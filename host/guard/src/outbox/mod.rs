//! The transactional outbox: a notice is stored in the transaction of the change that it reports.

mod config;
pub(crate) mod message;
mod rate_limit;
mod service;

pub use config::{ChannelConfig, ChannelKind};
pub use message::Callback;
pub(crate) use service::Outbox;
