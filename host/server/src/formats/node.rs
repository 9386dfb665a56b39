//! JSON values together with their JSON pointers.

use serde_json::Value;
use varco::internal::json_api::append_pointer;

use super::json::{get_field, get_str};

/// A payload does not match its format. The message gives the location and quotes no content.
#[derive(Debug)]
pub struct FormatError(pub String);

/// The location of a string that policies evaluate.
#[derive(Clone)]
pub struct TextField {
    pub pointer: String,
    /// Whether the parent object is a content part, which is removed together with the string.
    pub is_in_part: bool,
}

impl TextField {
    /// Returns the pointer to the value that must be removed to delete this text.
    pub fn get_container_pointer(&self) -> &str {
        match self.pointer.rsplit_once('/') {
            Some((parent, _)) if self.is_in_part => parent,
            _ => &self.pointer,
        }
    }
}

/// A value and its JSON pointer from the payload's root.
pub struct Node<'a> {
    pub value: &'a Value,
    pub pointer: String,
}

impl<'a> Node<'a> {
    pub fn from_root(value: &'a Value) -> Self {
        Self { value, pointer: String::new() }
    }

    /// Returns the field `key`. A null field counts as missing.
    pub fn get(&self, key: &str) -> Option<Self> {
        let value = get_field(self.value, key).filter(|value| !value.is_null())?;
        Some(Self { value, pointer: append_pointer(&self.pointer, key) })
    }

    pub fn get_required(&self, key: &str) -> Result<Self, FormatError> {
        self.get(key).ok_or_else(|| self.create_error(&format!("has no `{key}`")))
    }

    pub fn get_str(&self, key: &str) -> &'a str {
        get_str(self.value, key)
    }

    /// Returns the items of the array at `key`. A missing field has no items.
    pub fn get_array(&self, key: &str) -> Result<Vec<Self>, FormatError> {
        self.get(key).map_or(Ok(Vec::new()), |array| array.list_items())
    }

    pub fn list_items(&self) -> Result<Vec<Self>, FormatError> {
        let items = self.value.as_array().ok_or_else(|| self.create_error("is not an array"))?;
        let to_node = |(index, value)| Self { value, pointer: format!("{}/{index}", self.pointer) };
        Ok(items.iter().enumerate().map(to_node).collect())
    }

    /// Locates the string at `key`. Returns `None` if it is missing or empty.
    pub fn find_text_field(&self, key: &str) -> Result<Option<TextField>, FormatError> {
        match self.get(key) {
            Some(Node { value: Value::String(text), pointer }) => {
                Ok((!text.is_empty()).then_some(TextField { pointer, is_in_part: false }))
            }
            Some(other) => Err(other.create_error("is not a string")),
            None => Ok(None),
        }
    }

    /// Creates an error whose message is this node's location followed by `predicate`.
    pub fn create_error(&self, predicate: &str) -> FormatError {
        FormatError(match self.pointer.as_str() {
            "" => format!("the body {predicate}"),
            pointer => format!("`{pointer}` {predicate}"),
        })
    }
}
