//! End-to-end tests, with real `.wasm` files, real servers and the real binary. There is one
//! directory per feature; `support` has the shared helpers.
#![cfg(test)]

mod agent;
mod approvals;
mod audit;
mod budget;
mod channels;
mod cli;
mod compatibility;
mod content;
mod docs;
mod embedding;
mod fleet;
mod hooks;
mod inference;
mod mcp;
mod policies;
mod registry;
mod runtime;
mod server;
mod store;
mod support;
