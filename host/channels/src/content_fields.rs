//! Presents JSON content as form fields, one for each scalar, and applies the submitted values.

use std::collections::BTreeMap;

use maud::{Markup, html};
use serde_json::Value;
use varco::approvals::ApprovalError;
use varco::internal::json_api::{append_pointer, parse_tool_json};

use crate::escape::escape_invisible_characters;

/// Content with more scalars is edited as JSON only.
const MAX_FIELDS: usize = 100;
/// The approximate number of characters in one row of a field, on a phone.
const ROW_CHARACTERS: usize = 32;
const MAX_ROWS: usize = 8;

/// The submitted form values, by input name.
pub type SubmittedValues = BTreeMap<String, String>;

/// A scalar, an empty array or an empty object in a JSON document.
pub struct ContentField<'a> {
    /// The input's name. It is an index, because browsers alter the line endings in a name.
    name: String,
    /// The path for display, such as `items[0].price`.
    label: String,
    pointer: String,
    value: &'a Value,
}

/// Returns the fields of `document`, or none if there are more than `MAX_FIELDS`.
pub fn list_fields(document: &Value) -> Vec<ContentField<'_>> {
    let mut fields = Vec::new();
    collect_fields(document, "", "", &mut fields);
    if fields.len() > MAX_FIELDS {
        fields.clear();
    }
    fields
}

fn collect_fields<'a>(
    value: &'a Value,
    label: &str,
    pointer: &str,
    fields: &mut Vec<ContentField<'a>>,
) {
    if fields.len() > MAX_FIELDS {
        return;
    }
    match value {
        Value::Object(members) if !members.is_empty() => {
            for (key, member) in members.iter().take(MAX_FIELDS + 1) {
                let separator = if label.is_empty() { "" } else { "." };
                let label = format!("{label}{separator}{}", format_key(key));
                collect_fields(member, &label, &append_pointer(pointer, key), fields);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate().take(MAX_FIELDS + 1) {
                let label = format!("{label}[{index}]");
                collect_fields(item, &label, &format!("{pointer}/{index}"), fields);
            }
        }
        _ => fields.push(ContentField {
            name: format!("field.{}", fields.len()),
            label: if label.is_empty() { "Value".into() } else { label.into() },
            pointer: pointer.into(),
            value,
        }),
    }
}

/// Quotes `key` unless it is an identifier, so that it cannot imitate another field's path.
fn format_key(key: &str) -> String {
    let is_identifier = !key.is_empty()
        && key.chars().all(|character| character.is_alphanumeric() || "_-".contains(character));
    let text = if is_identifier { key.into() } else { Value::from(key).to_string() };
    escape_invisible_characters(&text)
}

/// Returns `document` with the changed fields of `submitted` replaced, or `None` if no field has
/// changed.
///
/// # Errors
///
/// Returns [`ApprovalError::InvalidEdit`] if a value does not have its field's type.
pub fn apply_fields(
    document: &Value,
    submitted: &SubmittedValues,
) -> Result<Option<Value>, ApprovalError> {
    let mut edited = None;
    for field in list_fields(document) {
        let Some(text) = field.find_changed_text(submitted) else { continue };
        let value = field.parse_text(&text)?;
        if value != *field.value
            && let Some(target) =
                edited.get_or_insert_with(|| document.clone()).pointer_mut(&field.pointer)
        {
            *target = value;
        }
    }
    Ok(edited)
}

impl ContentField<'_> {
    /// Returns the value if it is a string that a browser submits unchanged. Any other value is
    /// edited in JSON notation.
    fn get_plain_string(&self) -> Option<&str> {
        self.value.as_str().filter(|text| !text.contains(['\r', '\0']))
    }

    fn format_text(&self) -> String {
        self.get_plain_string().map_or_else(|| self.value.to_string(), String::from)
    }

    fn find_changed_text(&self, submitted: &SubmittedValues) -> Option<String> {
        let text = submitted.get(&self.name)?.replace("\r\n", "\n");
        (text != self.format_text()).then_some(text)
    }

    fn parse_text(&self, text: &str) -> Result<Value, ApprovalError> {
        if self.get_plain_string().is_some() {
            return Ok(text.into());
        }
        let (has_expected_type, expected): (fn(&Value) -> bool, _) = match self.value {
            Value::Number(_) => (Value::is_number, "a number, such as 12.5"),
            Value::Bool(_) => (Value::is_boolean, "true or false"),
            _ => (|_| true, "a JSON value, such as \"text\" or 12.5"),
        };
        parse_tool_json(text).ok().filter(has_expected_type).ok_or_else(|| {
            ApprovalError::InvalidEdit(format!("`{}` must be {expected}", self.label))
        })
    }

    /// Renders the field with its value from `submitted`, or else its original value.
    pub fn render_input(&self, submitted: &SubmittedValues) -> Markup {
        let original_text = self.format_text();
        let text = submitted.get(&self.name).unwrap_or(&original_text);
        html! {
            div.field {
                label for=(self.name) { (self.label) }
                @match self.value {
                    Value::Bool(_) => {
                        select id=(self.name) name=(self.name) {
                            @for option in ["true", "false"] {
                                option selected[text == option] { (option) }
                            }
                        }
                    }
                    Value::Number(_) => {
                        // The decimal keypad of a phone has no minus sign.
                        @let input_mode = (!original_text.contains('-')).then_some("decimal");
                        input id=(self.name) name=(self.name) value=(text) inputmode=[input_mode]
                            autocomplete="off";
                    }
                    _ => {
                        textarea id=(self.name) name=(self.name) rows=(count_rows(text))
                            spellcheck="false" autocapitalize="off" autocomplete="off"
                        {
                            // HTML parsers drop the first newline in a `textarea`.
                            "\n" (text)
                        }
                    }
                }
            }
        }
    }
}

fn count_rows(text: &str) -> usize {
    let row_counts = text.split('\n').map(|line| line.chars().count() / ROW_CHARACTERS + 1);
    row_counts.sum::<usize>().min(MAX_ROWS)
}
