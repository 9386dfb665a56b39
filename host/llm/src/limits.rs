//! Limits and defaults of model calls.

use std::time::Duration;

/// The default of `timeout_ms`: the timeout for one complete reply.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// The default of `max_tokens`: the maximum number of output tokens in one reply.
pub const DEFAULT_MAX_TOKENS: u32 = 4096;

/// The maximum number of tool calls in a reply to the agent loop, which executes them.
pub const MAX_AGENT_TOOL_CALLS: usize = 64;

/// The maximum number of tool calls in a reply to the proxy, which only checks them.
pub const MAX_PROXY_TOOL_CALLS: usize = 128;
