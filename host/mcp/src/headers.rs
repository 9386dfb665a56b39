//! The HTTP headers that repeat fields of a request's body.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};
use rmcp::model::ErrorCode;
use rmcp::transport::common::http_header::{
    BASE64_HEADER_PREFIX, BASE64_HEADER_SUFFIX, HEADER_MCP_METHOD, HEADER_MCP_NAME,
    HEADER_MCP_PROTOCOL_VERSION,
};
use serde_json::Value;
use varco::internal::json_api::append_pointer;

use crate::json::{ValueExt, find_scalar};
use crate::message::{Message, RpcError};
use crate::protocol::{CALL_TOOL, GET_PROMPT, READ_RESOURCE};

const PARAMETER_PREFIX: &str = "mcp-param-";

/// An argument that is repeated in an `Mcp-Param-*` header.
#[derive(Clone)]
pub struct MirroredArgument {
    header_name: HeaderName,
    /// A JSON pointer into the call's arguments.
    pointer: String,
}

/// Lists the properties of a tool's `input_schema` that have an `x-mcp-header` annotation.
pub fn list_mirrored_arguments(input_schema: &Value) -> Vec<MirroredArgument> {
    let mut mirrored_arguments = Vec::new();
    let mut schemas = vec![(String::new(), input_schema)];
    while let Some((pointer, schema)) = schemas.pop() {
        for (key, property) in schema.get_field("properties").as_object().into_iter().flatten() {
            let pointer = append_pointer(&pointer, key);
            if let Some(name) = property.get_str("x-mcp-header")
                && let Ok(header_name) = format!("{PARAMETER_PREFIX}{name}").parse()
            {
                mirrored_arguments.push(MirroredArgument { header_name, pointer: pointer.clone() });
            }
            schemas.push((pointer, property));
        }
    }
    mirrored_arguments
}

/// Returns the `Mcp-Param-*` entries of `headers`.
pub fn select_parameter_headers(headers: &HeaderMap) -> HeaderMap {
    let entries = headers.iter().filter(|(name, _)| name.as_str().starts_with(PARAMETER_PREFIX));
    entries.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Checks that `headers` repeat exactly the `mirrored_arguments` that `arguments` has.
pub fn validate_parameter_headers(
    headers: &HeaderMap,
    mirrored_arguments: &[MirroredArgument],
    arguments: &Value,
) -> Result<(), RpcError> {
    for MirroredArgument { header_name, pointer } in mirrored_arguments {
        let argument = arguments.pointer(pointer).filter(|value| format_scalar(value).is_some());
        let is_equal = match (get_decoded_header(headers, header_name.as_str())?, argument) {
            (Some(text), Some(argument)) => is_mirror_of(&text, argument),
            (text, argument) => text.is_none() && argument.is_none(),
        };
        if !is_equal {
            return Err(create_mismatch_error(header_name.as_str()));
        }
    }
    Ok(())
}

/// Removes from `headers` those that repeat an argument. One with no annotation is recognized by its
/// value and added to `mirrored_arguments`, so that it cannot keep a value that a policy edits.
pub fn take_mirroring_headers(
    headers: &mut HeaderMap,
    mirrored_arguments: &mut Vec<MirroredArgument>,
    arguments: &Value,
) {
    for argument in mirrored_arguments.iter() {
        headers.remove(&argument.header_name);
    }
    for header_name in headers.keys().cloned().collect::<Vec<_>>() {
        if let Ok(Some(text)) = get_decoded_header(headers, header_name.as_str())
            && let Some(pointer) = find_scalar(arguments, &|value| is_mirror_of(&text, value))
        {
            headers.remove(&header_name);
            mirrored_arguments.push(MirroredArgument { header_name, pointer });
        }
    }
}

/// Sets the header of each of the `mirrored_arguments` that `arguments` has.
pub fn insert_parameter_headers(
    headers: &mut HeaderMap,
    mirrored_arguments: &[MirroredArgument],
    arguments: &Value,
) {
    for MirroredArgument { header_name, pointer } in mirrored_arguments {
        if let Some(text) = arguments.pointer(pointer).and_then(format_scalar) {
            insert_encoded_header(headers, header_name.as_str(), &text);
        }
    }
}

/// Checks the version, method and name headers of a stateless `request` against its body.
pub fn validate_standard_headers(headers: &HeaderMap, request: &Message) -> Result<(), RpcError> {
    for (name, expected) in list_standard_headers(request) {
        if get_decoded_header(headers, name)?.as_deref() != Some(expected) {
            return Err(create_mismatch_error(name));
        }
    }
    Ok(())
}

pub fn insert_standard_headers(headers: &mut HeaderMap, request: &Message) {
    for (name, text) in list_standard_headers(request) {
        insert_encoded_header(headers, name, text);
    }
}

fn list_standard_headers(request: &Message) -> impl Iterator<Item = (&'static str, &str)> {
    let name_key = match request.method() {
        CALL_TOOL | GET_PROMPT => Some("name"),
        READ_RESOURCE => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    };
    let headers = [
        (HEADER_MCP_PROTOCOL_VERSION, request.stated_version()),
        (HEADER_MCP_METHOD, Some(request.method())),
        (HEADER_MCP_NAME, name_key.and_then(|key| request.params().get_str(key))),
    ];
    headers.into_iter().filter_map(|(name, text)| Some((name, text?)))
}

/// Returns the header `name`, or an error if it is repeated or malformed.
pub fn get_decoded_header(headers: &HeaderMap, name: &str) -> Result<Option<String>, RpcError> {
    let mut values = headers.get_all(name).iter();
    let Some(value) = values.next() else { return Ok(None) };
    match decode_value(value) {
        Some(text) if values.next().is_none() => Ok(Some(text)),
        _ => Err(RpcError::new(
            ErrorCode::HEADER_MISMATCH,
            format!("the header `{name}` is repeated or malformed"),
        )),
    }
}

fn decode_value(value: &HeaderValue) -> Option<String> {
    let text = value.to_str().ok()?;
    match strip_base64_markers(text) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(text.into()),
    }
}

pub fn insert_encoded_header(headers: &mut HeaderMap, name: &str, text: &str) {
    let is_plain = text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic())
        && text.trim() == text
        && strip_base64_markers(text).is_none();
    let value = if is_plain {
        HeaderValue::from_str(text)
    } else {
        let encoded = BASE64_STANDARD.encode(text);
        format!("{BASE64_HEADER_PREFIX}{encoded}{BASE64_HEADER_SUFFIX}").parse()
    };
    if let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), value) {
        headers.insert(name, value);
    }
}

fn strip_base64_markers(text: &str) -> Option<&str> {
    text.strip_prefix(BASE64_HEADER_PREFIX)?.strip_suffix(BASE64_HEADER_SUFFIX)
}

fn format_scalar(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

/// Numbers are compared by value, so `42.0` is a mirror of `42`.
fn is_mirror_of(text: &str, argument: &Value) -> bool {
    format_scalar(argument).is_some_and(|expected| expected == text)
        || argument.as_f64().is_some_and(|number| text.parse() == Ok(number))
}

pub fn create_mismatch_error(header_name: &str) -> RpcError {
    let reason = format!("the header `{header_name}` is missing or does not match the body");
    RpcError::new(ErrorCode::HEADER_MISMATCH, reason)
}
