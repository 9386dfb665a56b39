//! Heuristics that find natural-language text in fields that a format does not define.

use std::collections::BTreeMap;

use serde_json::Value;

use super::json::get_str;

const MAX_WORD_BYTES: usize = 32;
/// Enough for a token ID, which is a key of `logit_bias`.
const MAX_NUMBER_DIGITS: usize = 6;

/// Whether `text` is a short word or a small number, as most keys, types and `enum` values are.
pub fn is_keyword(text: &str) -> bool {
    let is_word = text.len() <= MAX_WORD_BYTES
        && text.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
    is_word || text.len() <= MAX_NUMBER_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `key` names an ID or a signature. Such values have no readable content, and cause false
/// positives in secret detection.
pub fn is_opaque_key(key: &str) -> bool {
    matches!(key, "id" | "type" | "format")
        || key.ends_with("_id")
        || ["signature", "encrypted"].iter().any(|word| key.contains(word))
}

/// Whether the known field `key` normally holds a single token, which policies do not evaluate.
pub fn is_single_token_key(key: &str) -> bool {
    is_opaque_key(key)
        || matches!(
            key,
            "role"
                | "name"
                | "status"
                | "index"
                | "phase"
                | "finish_reason"
                | "caller"
                | "namespace"
                | "is_error"
                | "tool_name"
                | "cache_control"
                | "prompt_cache_breakpoint"
                | "citations"
                | "media_type"
                | "created_by"
                | "object"
        )
}

/// Whether any key or string in `value` contains whitespace, which no ID or signature does.
pub fn contains_whitespace(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(char::is_whitespace),
        Value::Array(items) => items.iter().any(contains_whitespace),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, field)| key.contains(char::is_whitespace) || contains_whitespace(field)),
        _ => false,
    }
}

/// Returns the strings in `value`, one per line. Strings with the same key are also concatenated,
/// as a client concatenates stream fragments.
pub fn extract_text(value: &Value) -> String {
    let mut strings_by_key = BTreeMap::new();
    collect_strings(value, "", &mut strings_by_key);
    let lines = strings_by_key.into_values().map(|texts| match texts.as_slice() {
        [text] => (*text).into(),
        texts => texts.join("\n") + "\n" + &texts.concat(),
    });
    lines.collect::<Vec<String>>().join("\n")
}

fn collect_strings<'a>(
    value: &'a Value,
    key: &'a str,
    output: &mut BTreeMap<&'a str, Vec<&'a str>>,
) {
    match value {
        Value::String(text) if !text.is_empty() => output.entry(key).or_default().push(text),
        Value::Array(items) => {
            for item in items {
                collect_strings(item, key, output);
            }
        }
        Value::Object(fields) => {
            for key in fields.keys().filter(|key| !is_keyword(key)) {
                output.entry("").or_default().push(key);
            }
            let object_type = get_str(value, "type");
            let is_encrypted =
                object_type.contains("encrypted") || object_type.contains("redacted");
            for (key, field) in fields {
                let is_opaque = is_opaque_key(key) || is_encrypted && key == "data";
                if !is_opaque || contains_whitespace(field) {
                    collect_strings(field, key, output);
                }
            }
        }
        _ => {}
    }
}
