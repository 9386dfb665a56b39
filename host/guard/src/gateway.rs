//! Building blocks for a front end that relays another program's tool calls, such as an MCP gateway.

pub use varco_runtime::deserialize_http_url;
pub use varco_runtime::limits::count_json_values;
pub use varco_runtime::numbers::{NumberError, ensure_exact_numbers, normalize_numbers};

pub use crate::config::{MissingEnvVar, read_env_var};
pub use crate::interaction::{GatewaySession, PrivateConversation};
pub use crate::json::{JsonReply, LineCountError, decode_tool_result, replace_lone_surrogates};
pub use crate::types::media_kind::MediaKind;
