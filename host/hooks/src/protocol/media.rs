//! Finds the images and other binary content in a tool's result.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use varco::gateway::MediaKind;

/// The keys under which the agents and MCP put binary data, or a reference to it.
const DATA_KEYS: [&str; 6] = ["base64", "blob", "data", "fileUri", "image_data", "image_url"];
const MEDIA_TYPE_KEYS: [&str; 4] = ["mimeType", "media_type", "mediaType", "type"];
/// Shorter data stays in the result, because it could be a credential with a media type beside it.
const MIN_REMOVED_BYTES: usize = 256;

/// Returns the kinds of media in `result`, and replaces their data with empty strings. A policy
/// would find secrets in base64 by chance, and its edits would corrupt the data.
pub fn remove_media(result: &mut Value) -> BTreeSet<MediaKind> {
    let mut kinds = BTreeSet::new();
    let mut pending_values = vec![result];
    while let Some(value) = pending_values.pop() {
        match value {
            Value::Array(items) => pending_values.extend(items),
            Value::Object(fields) => {
                if let Some((kind, key)) = find_media_field(fields) {
                    kinds.insert(kind);
                    if let Some(Value::String(data)) = fields.get_mut(key)
                        && is_encoded_data(data)
                    {
                        data.clear();
                    }
                }
                pending_values.extend(fields.values_mut());
            }
            _ => {}
        }
    }
    kinds
}

/// Copies the data that [`remove_media`] removed from `original` into `edited`, which has the same
/// structure.
pub fn restore_media(original: &Value, edited: &mut Value) {
    match (original, edited) {
        (Value::Array(original), Value::Array(edited)) => {
            for (original, edited) in original.iter().zip(edited) {
                restore_media(original, edited);
            }
        }
        (Value::Object(original), Value::Object(edited)) => {
            let media_key = find_media_field(original).map(|(_, key)| key);
            for (key, edited) in edited {
                match original.get(key) {
                    Some(Value::String(data))
                        if media_key == Some(key) && is_encoded_data(data) =>
                    {
                        *edited = data.as_str().into();
                    }
                    Some(original) => restore_media(original, edited),
                    None => {}
                }
            }
        }
        _ => {}
    }
}

/// Returns the kind of the media that `fields` describes, and the key of its data.
fn find_media_field(fields: &Map<String, Value>) -> Option<(MediaKind, &'static str)> {
    let get_text = |key: &str| fields.get(key).and_then(Value::as_str);
    // These are Claude Code's results for a command that prints an image, and for a PDF's pages.
    if fields.get("isImage") == Some(&Value::Bool(true)) {
        return Some((MediaKind::Image, "stdout"));
    }
    if get_text("outputDir").is_some() && fields.contains_key("originalSize") {
        return Some((MediaKind::File, "base64"));
    }
    let key = DATA_KEYS.into_iter().find(|key| get_text(key).is_some())?;
    let media_type = MEDIA_TYPE_KEYS.into_iter().find_map(get_text).unwrap_or_default();
    let kind = match (media_type.split('/').next(), key) {
        (_, "image_url") => get_text(key)?.starts_with("data:").then_some(MediaKind::Image)?,
        (Some("image"), _) => MediaKind::Image,
        (Some("audio"), _) => MediaKind::Audio,
        (Some("application" | "video"), _) if media_type.contains('/') => MediaKind::File,
        (_, "blob") if fields.contains_key("uri") => MediaKind::File,
        (_, "base64") if fields.contains_key("originalSize") => MediaKind::File,
        (_, "data" | "fileUri") if fields.contains_key("mimeType") => MediaKind::File,
        _ => return None,
    };
    Some((kind, key))
}

/// Returns whether `text` is long base64, or a data URL with it.
fn is_encoded_data(text: &str) -> bool {
    let url_parts = text.strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
    let (media_type, data) = url_parts.unwrap_or(("", text));
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    data.len() >= MIN_REMOVED_BYTES && media_type.bytes().chain(data.bytes()).all(is_base64)
}
