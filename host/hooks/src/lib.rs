//! Answers the hooks of coding agents.
//!
//! 1. [`HookInput`] parses an agent's event, and converts it to a [`HookRequest`], which is the
//!    same for all agents.
//! 2. [`evaluate_request`] returns its [`HookVerdict`], in the hook's process or on a server.
//! 3. [`HookOutput`] expresses the verdict in the agent's protocol.

mod config;
mod conversation_state;
mod evaluate;
mod protocol;
mod request;

pub use config::HooksExtension;
pub use evaluate::evaluate_request;
pub use protocol::{CodingAgent, HookEvent, HookInput, HookOutput, InputError};
pub use request::{ContentKind, Denial, HookRequest, HookVerdict};
pub use varco::gateway::MediaKind;
