//! The MCP gateway, through `varco mcp` and `varco serve`.

mod approvals;
mod bridging;
mod command;
mod content;
mod conversations;
mod definitions;
mod headers;
mod input;
mod list_expiry;
mod official_clients;
mod protocol;
mod reconnection;
mod sessions;
pub mod support;
mod tasks;
