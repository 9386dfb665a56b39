//! Fixtures for the server tests: the server process, a mock provider and the wire formats.

mod built_in_tools;
mod config;
mod conversation;
mod decoding;
mod encoding;
mod mock_upstream;
mod python;
mod response;
mod stream_encoding;
mod test_server;
mod wire_format;

pub use built_in_tools::build_built_in_exchanges;
pub use config::*;
pub use conversation::Item;
pub use decoding::ParsedReply;
pub use mock_upstream::{Delivery, MockReply, MockUpstream};
pub use python::{respond_to_keywords, run_python_script};
pub use response::{TestResponse, assert_not_contains, send_request};
pub use test_server::TestServer;
pub(crate) use wire_format::test_each_wire_mode;
pub use wire_format::{WireFormat, WireMode};
