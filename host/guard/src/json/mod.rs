//! Strict JSON parsing, and edits that preserve a document's source text.

mod error;
mod number_literal;
mod reply;
mod source_patch;
mod strict_parser;
mod surrogates;
mod value_deserializer;

pub use error::RequestError;
pub use reply::{JsonReply, LineCountError};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
pub(crate) use source_patch::patch_source;
pub use surrogates::replace_lone_surrogates;
pub(crate) use value_deserializer::ValueDeserializer;
use varco_runtime::limits::is_dense_json;
use varco_runtime::numbers::ensure_exact_numbers;

/// Returns the JSON pointer to the field `key` of the object at `pointer`.
pub fn append_pointer(pointer: &str, key: &str) -> String {
    if key.contains(['~', '/']) {
        [pointer, "/", &key.replace('~', "~0").replace('/', "~1")].concat()
    } else {
        [pointer, "/", key].concat()
    }
}

/// Parses a tool's arguments or result with the strictness of [`parse_document`].
///
/// # Errors
///
/// Returns an error if `json` is malformed, repeats a key, or does not match `T`.
pub fn parse_tool_json<T: DeserializeOwned>(json: &str) -> Result<T, RequestError> {
    T::deserialize(ValueDeserializer(parse_document(json.as_bytes(), usize::MAX)?))
}

/// Parses a JSON document from an untrusted sender.
///
/// # Errors
///
/// Returns an error if `json` is malformed, repeats a key in an object, has more than
/// `max_values` values, or has a number that a [`Value`] cannot hold exactly.
pub fn parse_document(json: &[u8], max_values: usize) -> Result<Value, RequestError> {
    let document = strict_parser::parse_value(json, max_values)?;
    ensure_exact_numbers(json)?;
    Ok(document)
}

/// Parses a tool's text result if it is a JSON object or array. Other text, and dense JSON, becomes
/// a JSON string.
///
/// # Errors
///
/// Returns an error if `text` is a JSON object or array that [`parse_document`] rejects.
pub fn parse_tool_result(text: &str) -> Result<Value, RequestError> {
    let is_json = text.trim_start().starts_with(['{', '['])
        && !is_dense_json(text)
        && serde_json::from_str::<IgnoredAny>(text).is_ok();
    if is_json { parse_tool_json(text) } else { Ok(text.into()) }
}

/// Like [`parse_tool_result`], and returns JSON that [`parse_document`] rejects as a string. The
/// policies then evaluate all of its text, however a parser would resolve it.
pub fn decode_tool_result(text: &str) -> Value {
    parse_tool_result(text).unwrap_or_else(|_| text.into())
}
