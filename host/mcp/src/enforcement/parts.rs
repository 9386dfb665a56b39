//! The one traversal of a message's body. Every field is either a protocol value that has no room
//! for text, or a part that the visitor receives.

use serde_json::{Map, Value};
use varco::gateway::MediaKind;

use crate::protocol::{
    CAPABILITIES_KEY, CLIENT_INFO_KEY, LOG_LEVEL_KEY, SERVER_INFO_KEY, SUBSCRIPTION_ID_KEY,
    VERSION_KEY,
};

const MAX_KEYWORD_BYTES: usize = 32;
const MAX_ID_BYTES: usize = 256;
/// Smaller than any card or account number.
const MAX_PROTOCOL_NUMBER: f64 = 1e11;

pub enum Part<'a> {
    /// A string that a model or a user reads.
    Text(&'a mut Value),
    /// Any JSON value, such as `structuredContent`.
    Data(&'a mut Value),
    /// A field whose key is content too. Setting `new_key` renames it.
    Field { key: &'a str, value: &'a mut Value, new_key: &'a mut Option<String> },
    /// An object whose field `payload_key` is binary. Its other fields are visited afterwards.
    Binary { kind: MediaKind, payload_key: &'static str, object: &'a mut Map<String, Value> },
}

/// Selects the parts of a document.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    /// The top-level keys that are opaque or evaluated separately.
    pub skipped_keys: &'a [&'a str],
    /// The payloads that pass unread. Their copies in `structuredContent` are not visited.
    pub unread_payloads: &'a [String],
}

/// Visits the parts of `document` in an order that depends only on `document` and `selection`.
pub fn visit_parts(document: &mut Value, selection: Selection, visit: &mut dyn FnMut(Part)) {
    let mut walker = Walker { unread_payloads: selection.unread_payloads, visit };
    match document {
        Value::Object(fields) => walker.visit_fields(fields, selection.skipped_keys),
        Value::Null => {}
        other => (walker.visit)(Part::Data(other)),
    }
}

struct Walker<'a> {
    unread_payloads: &'a [String],
    visit: &'a mut dyn FnMut(Part),
}

impl Walker<'_> {
    fn visit_fields(&mut self, fields: &mut Map<String, Value>, skipped_keys: &[&str]) {
        let has_role = fields.contains_key("role");
        let mut renames = Vec::new();
        for (key, value) in fields.iter_mut() {
            if skipped_keys.contains(&key.as_str()) || is_protocol_value(key, value) {
                continue;
            }
            match key.as_str() {
                "text" | "message" | "statusMessage" | "systemPrompt" if value.is_string() => {
                    (self.visit)(Part::Text(value));
                }
                "icons" => self.visit_icons(value),
                // A task has the result of its call in this field.
                "result" if value.is_object() => self.visit_container(value),
                "structuredContent" => self.visit_structured_content(value),
                // An elicitation's `content` is an object with the user's own keys.
                "content" if value.is_array() || has_role => self.visit_container(value),
                "contents" | "messages" | "resource" | "annotations" | "task" | "serverInfo"
                | SERVER_INFO_KEY | "_meta" => self.visit_container(value),
                _ => renames.extend(self.visit_field(key, value)),
            }
        }
        rename_fields(fields, renames);
    }

    /// Returns the old and the new key if the visitor renamed the field.
    fn visit_field(&mut self, key: &str, value: &mut Value) -> Option<(String, String)> {
        let mut new_key = None;
        (self.visit)(Part::Field { key, value, new_key: &mut new_key });
        new_key.map(|new_key| (key.into(), new_key))
    }

    fn visit_container(&mut self, container: &mut Value) {
        match container {
            Value::Array(items) => {
                for item in items {
                    self.visit_container(item);
                }
            }
            Value::Object(object) => {
                let binary = classify_binary(object);
                if let Some((kind, payload_key)) = binary {
                    (self.visit)(Part::Binary { kind, payload_key, object });
                }
                self.visit_fields(object, binary.map(|(_, payload_key)| payload_key).as_slice());
            }
            Value::Null => {}
            scalar => (self.visit)(Part::Data(scalar)),
        }
    }

    /// An embedded icon is for display, and an edit would corrupt it.
    fn visit_icons(&mut self, icons: &mut Value) {
        let Value::Array(icons) = icons else { return self.visit_container(icons) };
        for icon in icons {
            match icon {
                Value::Object(fields) if fields.get("src").is_some_and(is_embedded_image) => {
                    self.visit_fields(fields, &["src"]);
                }
                other => self.visit_container(other),
            }
        }
    }

    fn visit_structured_content(&mut self, content: &mut Value) {
        if !self.unread_payloads.is_empty() {
            return self.visit_around_payloads(content);
        }
        // SDKs wrap a tool's text in an object with one of these keys.
        if let Some(fields) = content.as_object_mut().filter(|fields| fields.len() == 1)
            && let Some((key, text)) = fields.iter_mut().next()
            && matches!(key.as_str(), "result" | "content")
            && text.is_string()
        {
            return (self.visit)(Part::Text(text));
        }
        (self.visit)(Part::Data(content));
    }

    fn visit_around_payloads(&mut self, data: &mut Value) {
        match data {
            Value::String(text) if self.unread_payloads.contains(text) => {}
            Value::Array(items) => {
                for item in items {
                    self.visit_around_payloads(item);
                }
            }
            Value::Object(fields) => {
                let mut renames = Vec::new();
                for (key, value) in fields.iter_mut() {
                    renames.extend(self.visit_field(key, &mut Value::Null));
                    self.visit_around_payloads(value);
                }
                rename_fields(fields, renames);
            }
            scalar => (self.visit)(Part::Data(scalar)),
        }
    }
}

fn is_embedded_image(url: &Value) -> bool {
    let image =
        url.as_str().and_then(|url| url.strip_prefix("data:image/")?.split_once(";base64,"));
    image.is_some_and(|(subtype, payload)| {
        subtype.len() <= MAX_KEYWORD_BYTES
            && subtype.bytes().all(|byte| byte.is_ascii_alphabetic() || b"+-.".contains(&byte))
            && is_base64(payload)
    })
}

pub fn is_base64(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
}

fn rename_fields(fields: &mut Map<String, Value>, renames: Vec<(String, String)>) {
    for (old_key, new_key) in renames {
        if let Some(value) = fields.swap_remove(&old_key) {
            fields.entry(new_key).or_insert(value);
        }
    }
}

/// Returns the kind and the key of the binary payload of `object`, if it has one.
fn classify_binary(object: &Map<String, Value>) -> Option<(MediaKind, &'static str)> {
    let get_text = |key| object.get(key).and_then(Value::as_str);
    let (media_type, payload_key) = match get_text("type") {
        _ if get_text("blob").is_some() => (get_text("mimeType").unwrap_or_default(), "blob"),
        Some(block_type) if block_type != "text" && get_text("data").is_some() => {
            (block_type, "data")
        }
        _ => return None,
    };
    let kind = media_type.split('/').next().and_then(|name| name.parse().ok());
    Some((kind.unwrap_or(MediaKind::File), payload_key))
}

/// Whether the protocol defines `key`, and `value` has the form that it prescribes.
fn is_protocol_value(key: &str, value: &Value) -> bool {
    let is_text_of = |max_bytes, is_allowed: fn(&u8) -> bool| {
        let text = value.as_str();
        text.is_some_and(|text| text.len() <= max_bytes && text.as_bytes().iter().all(is_allowed))
    };
    let is_small_number =
        || value.as_f64().is_some_and(|number| number.abs() < MAX_PROTOCOL_NUMBER);
    let has_character = |character| value.as_str().is_some_and(|text| text.contains(character));
    match key {
        "type" | "role" | "resultType" | "status" | "level" | "mode" | "action" | "stopReason"
        | "cacheScope" | "includeContext" | LOG_LEVEL_KEY => {
            is_text_of(MAX_KEYWORD_BYTES, |byte| byte.is_ascii_alphabetic() || *byte == b'_')
        }
        "audience" => value.as_array().is_some_and(|roles| {
            roles.iter().all(|role| matches!(role.as_str(), Some("user" | "assistant")))
        }),
        "mimeType" => {
            has_character('/')
                && is_text_of(MAX_ID_BYTES, |byte| {
                    byte.is_ascii_alphanumeric() || b"/.+-".contains(byte)
                })
        }
        "createdAt" | "lastUpdatedAt" | "lastModified" | "protocolVersion" | VERSION_KEY => {
            has_character('-')
                && is_text_of(MAX_KEYWORD_BYTES + 8, |byte| {
                    byte.is_ascii_digit() || b"-:.+TZ".contains(byte)
                })
        }
        "taskId" | "toolUseId" | "elicitationId" | "requestId" | "progressToken"
        | "traceparent" | SUBSCRIPTION_ID_KEY => {
            value.is_number() || is_text_of(MAX_ID_BYTES, u8::is_ascii_graphic)
        }
        "isError" | "ttl" | "ttlMs" | "pollInterval" | "pollIntervalMs" | "priority" | "size"
        | "progress" | "total" | "code" | "maxTokens" | "temperature" => {
            value.is_null() || value.is_boolean() || is_small_number()
        }
        _ => false,
    }
}

/// The `_meta` keys in which a client describes itself. No model writes them.
pub const CLIENT_DESCRIPTION_KEYS: [&str; 2] = [CAPABILITIES_KEY, CLIENT_INFO_KEY];
