//! A reverse proxy for provider APIs that applies the policy layers to requests and replies.
//!
//! Start at `handler`: it enforces the request, calls a model through `failover`, and enforces the
//! reply, either at once or incrementally through `streaming`. `auxiliary` is its counterpart for
//! embeddings, token counts and compaction.

mod admission;
mod audit_status;
mod auxiliary;
mod billing;
mod compaction;
pub mod enforcement;
mod exchange;
mod failover;
mod handler;
mod keep_alive;
mod models;
mod response_chain;
mod retry;
mod routes;
mod streaming;
mod targets;
mod token_arrays;
mod token_limit;
mod upstream_error;
mod upstream_reply;
mod upstream_stream;

pub use routes::add_routes;
#[cfg(fuzzing)]
pub use {streaming::write_remaining_events, upstream_stream::UpstreamStream};
