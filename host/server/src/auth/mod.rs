//! Credential verification and client permissions. Handlers use them through [`crate::extract`].

mod api_keys;
mod credentials;
mod headers;
mod identity;
mod jwt;
mod origin;

pub use api_keys::{generate_api_key, hash_credential};
pub use credentials::Credentials;
pub use headers::get_single_header;
pub use identity::{Identity, can_select_agent, get_default_agent};
pub use origin::{has_trusted_origin, is_local_request, validate_origin};
