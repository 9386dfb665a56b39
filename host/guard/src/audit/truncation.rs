//! Truncates content to `audit.max_text_bytes` in two stages. The first keeps an extra margin, so
//! that redaction detects a value that spans the limit. The second removes the margin.

use serde_json::{Map, Value};
use varco_contract::{Event, head};
use varco_runtime::limits::MAX_JSON_DEPTH;

pub(super) const MARGIN_BYTES: usize = 1024;

/// A prefix of an event's content, including the margin.
#[derive(Clone)]
pub(crate) struct TruncatedContent {
    pub value: Value,
    pub is_truncated: bool,
}

impl TruncatedContent {
    pub fn from_text(text: &str, max_bytes: usize) -> Self {
        let prefix = head(text, max_bytes.saturating_add(MARGIN_BYTES));
        Self { value: prefix.into(), is_truncated: prefix.len() < text.len() }
    }

    /// Returns `None` for a perimeter event, which has no content.
    pub fn from_event(event: &Event, max_bytes: usize) -> Option<Self> {
        let Some(tool) = &event.tool else {
            return Some(Self::from_text(&event.texts.first()?.value, max_bytes));
        };
        let content = tool.result.as_ref().unwrap_or(&tool.arguments).value();
        let mut remaining_bytes = Some(max_bytes.saturating_add(MARGIN_BYTES));
        let value = copy_prefix(content, &mut remaining_bytes, 0).unwrap_or_default();
        Some(Self { value, is_truncated: remaining_bytes.is_none() })
    }
}

/// Replaces the margin at the end of `value` with an ellipsis. Call this after redaction.
pub(super) fn remove_margin(value: &mut Value) {
    let last_child = match value {
        Value::String(text) => {
            text.truncate(text.floor_char_boundary(text.len().saturating_sub(MARGIN_BYTES)));
            text.push('…');
            None
        }
        Value::Array(items) => items.last_mut(),
        Value::Object(fields) => fields.values_mut().next_back(),
        _ => None,
    };
    if let Some(child) = last_child {
        remove_margin(child);
    }
}

/// Copies `value` in document order until `remaining_bytes` is exceeded, which sets it to `None`.
fn copy_prefix(value: &Value, remaining_bytes: &mut Option<usize>, depth: usize) -> Option<Value> {
    let available_bytes = (*remaining_bytes)?;
    // Each value also counts one byte for its separator.
    let mut consume_bytes =
        |count: usize| *remaining_bytes = available_bytes.checked_sub(count + 1);
    match value {
        Value::String(text) => {
            consume_bytes(text.len());
            Some(head(text, available_bytes).into())
        }
        // The enclosing record adds nesting levels, and must stay parseable.
        Value::Array(_) | Value::Object(_) if depth >= MAX_JSON_DEPTH / 2 => {
            *remaining_bytes = None;
            None
        }
        Value::Array(items) => {
            consume_bytes(1);
            Some(
                items
                    .iter()
                    .map_while(|item| copy_prefix(item, remaining_bytes, depth + 1))
                    .collect(),
            )
        }
        Value::Object(fields) => {
            consume_bytes(1);
            let mut copied_fields = Map::new();
            for (key, field) in fields {
                *remaining_bytes = remaining_bytes.and_then(|count| count.checked_sub(key.len()));
                let Some(field) = copy_prefix(field, remaining_bytes, depth + 1) else { break };
                copied_fields.insert(key.clone(), field);
            }
            Some(copied_fields.into())
        }
        scalar => {
            consume_bytes(4);
            Some(scalar.clone())
        }
    }
}
