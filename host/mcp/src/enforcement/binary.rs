//! Replaces binary content, which no policy can read, with a notice.

use std::collections::HashSet;

use serde_json::{Map, Value};
use varco::gateway::MediaKind;

use super::parts::{Part, Selection, is_base64, visit_parts};

/// The binary content that a document had.
#[derive(Default)]
pub struct BinaryContent {
    /// Each kind that was replaced, once.
    pub withheld_kinds: Vec<MediaKind>,
    /// Each kind that remains, once.
    pub unread_kinds: Vec<MediaKind>,
    /// The Base64 payloads that remain, if the document has `structuredContent`, which may repeat them.
    pub unread_payloads: Vec<String>,
}

/// Bounds the time of looking up a string in `unread_payloads`.
const MAX_UNREAD_PAYLOADS: usize = 64;

/// Replaces the binary parts of `document` whose kind is not in `allowed_kinds`.
pub fn withhold_binary_parts(
    document: &mut Value,
    skipped_keys: &[&str],
    allowed_kinds: &[MediaKind],
) -> BinaryContent {
    let mut content = BinaryContent::default();
    let mut withheld_payloads = HashSet::new();
    let has_structured_content = document.get("structuredContent").is_some();
    visit_parts(document, Selection { skipped_keys, unread_payloads: &[] }, &mut |part| {
        let Part::Binary { kind, payload_key, object } = part else { return };
        let kinds = if allowed_kinds.contains(&kind) {
            if has_structured_content && content.unread_payloads.len() < MAX_UNREAD_PAYLOADS {
                let payload = object.get(payload_key).and_then(Value::as_str);
                content
                    .unread_payloads
                    .extend(payload.filter(|text| is_base64(text)).map(String::from));
            }
            &mut content.unread_kinds
        } else {
            if let Some(Value::String(payload)) = object.shift_remove(payload_key) {
                withheld_payloads.insert(payload);
            }
            write_notice(object, kind);
            &mut content.withheld_kinds
        };
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    });
    if !withheld_payloads.is_empty()
        && let Some(structured_content) = document.get_mut("structuredContent")
    {
        clear_copies(structured_content, &withheld_payloads);
    }
    content
}

/// Turns a content block into a text block, or a binary resource into a text resource.
fn write_notice(object: &mut Map<String, Value>, kind: MediaKind) {
    if object.contains_key("type") {
        object.clear();
        object.insert("type".into(), "text".into());
    } else {
        object.insert("mimeType".into(), "text/plain".into());
    }
    let notice = format!("(withheld: {} content cannot be checked)", kind.name());
    object.insert("text".into(), notice.into());
}

fn clear_copies(data: &mut Value, payloads: &HashSet<String>) {
    match data {
        Value::String(text) if payloads.contains(text) => text.clear(),
        Value::Array(items) => {
            for item in items {
                clear_copies(item, payloads);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                clear_copies(field, payloads);
            }
        }
        _ => {}
    }
}
