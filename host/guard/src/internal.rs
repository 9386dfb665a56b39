//! Items for the other crates of this workspace. They may change in any release.

pub use varco_contract::{INVISIBLE, replace_texts};
pub use varco_runtime::{
    BoxFuture, Grant, MockCapabilities, SIGNATURE_SUFFIX, Sha256, SystemScan, Trust,
    convert_toml_to_json, deserialize_http_url, format_hint, format_suggestion, limits, numbers,
};
#[cfg(feature = "stock")]
pub use varco_stock::POLICIES as STOCK_POLICIES;

pub use crate::budget::estimate::{
    ASSUMED_MODEL_LIMIT, CallBounds, OutputLimit, RefusalCause, ReservationError,
};
pub use crate::budget::price::CacheWrite;
pub use crate::budget::token_estimate::estimate_max_tokens;
pub use crate::config::{DEFAULT_LISTEN_ADDRESS, MissingEnvVar, read_env_var};
use crate::control::Control;
pub use crate::interaction::{GatewaySession, HistoryState, ScanResult, replay_event};
pub use crate::tools::definition::is_same_definition;
pub use crate::types::spend::UNFINISHED_ACTION;
pub use crate::word_search::WordQuery;

/// Events with an expected outcome.
pub mod cases {
    pub use crate::cases::{Case, Expectation, parse_cases, split_json_lines};
}

/// Events and decisions as JSON, and strict JSON parsing.
pub mod json_api {
    pub use varco_runtime::LayerName;

    pub use crate::json::{
        RequestError, append_pointer, decode_tool_result, parse_document, parse_tool_json,
        parse_tool_result,
    };
    pub use crate::json_api::{Check, Request, Response};
}

/// Typed access to the key-value store.
pub mod store {
    pub use varco_runtime::store::{
        Store, Transaction, add_saturating, derive_conversation_key, derive_key, derive_owner_key,
    };

    pub use crate::audit::row::{AuditIndexKeys, index_audit_record};
}

/// URL templates, for facts and HTTP tools.
pub mod url_template {
    pub use crate::url_template::{EventParameter, TemplateError, UrlTemplate, percent_encode};
}

/// The methods of [`Control`] that are not part of the public API.
pub trait ControlExt {
    /// The key-value store, for a crate that keeps its own entries in it.
    fn store(&self) -> &store::Store;

    /// The base URL of links in notices.
    fn public_url(&self) -> &str;
}

impl ControlExt for Control {
    fn store(&self) -> &store::Store {
        &self.services().store
    }

    fn public_url(&self) -> &str {
        &self.services().public_url
    }
}
