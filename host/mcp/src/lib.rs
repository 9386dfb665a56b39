//! An MCP gateway with Varco's tool layer between client and server.
//!
//! [`serve_stdio`] serves one client on the process's standard streams. [`HttpGateway`] serves
//! streamable HTTP for a web server that authenticates its clients.
//!
//! Messages are relayed as JSON values and patched in place, because rmcp's typed messages drop
//! unknown fields and round some numbers. rmcp supplies the protocol's constants, the standard
//! streams and process control.
//!
//! | Module | Responsibility |
//! | --- | --- |
//! | `stdio`, `http_gateway` | The client's transport |
//! | `session` | The handling of each method, and the state between requests |
//! | `enforcement` | Extracts a message's content, evaluates it, and writes the edits back |
//! | `upstream` | The server's transport, and translation between protocol revisions |

// Proving that a future which runs the chain is `Send` exceeds the default.
#![recursion_limit = "256"]
#![allow(unexpected_cfgs, reason = "cargo-fuzz sets `fuzzing`")]

mod config;
mod context;
mod endpoint;
mod enforcement;
mod headers;
mod http_gateway;
mod json;
mod line_reader;
mod message;
mod protocol;
mod responder;
mod session;
mod stdio;
mod upstream;

pub use config::{ConfigError, McpConfig, McpServer, validate_server_tables};
pub use context::{RequestContext, build_caller_metadata};
pub use endpoint::{Endpoint, EndpointError, HttpEndpoint, ProcessEndpoint};
pub use http_gateway::{HttpGateway, HttpResponse, ResponseBody};
pub use session::FindServer;
pub use stdio::{StdioError, serve_stdio};
pub use varco::gateway::MediaKind;

/// The parsers that `fuzz/` runs.
#[cfg(fuzzing)]
pub mod fuzzing {
    pub use crate::enforcement::{Call, CallOutcome, Direction, Enforcer};
    pub use crate::message::{Message, MessageKind};
    pub use crate::responder::Responder;
}
