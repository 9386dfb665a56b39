//! One run of a framework's agent. The adapters in `varco/adapters` only translate messages.
//!
//! As with the proxy, the application owns the history. It stores content with real values in
//! place of pseudonyms, and each run rebuilds the vault and policy memory from it.

mod binding;
mod budget;
mod history;
mod holds;
mod part;
mod reply;
mod state;
mod tool_calls;

pub use binding::AgentRun;
pub use state::{RunOptions, ToolCatalogs};
