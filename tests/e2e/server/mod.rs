//! Tests of `varco serve`, through the binary and its HTTP socket.

mod api;
mod audit_status;
mod auth;
pub mod clients;
pub mod console;
mod endpoints;
mod litellm;
mod manual;
mod operations;
mod proxy;
pub mod support;
mod tool_definitions;
