//! Accessors for JSON values that treat a missing field as `null`.

use serde_json::{Map, Value};
use varco::internal::json_api::append_pointer;

pub trait ValueExt {
    /// Returns the field `key`, or `null`.
    fn get_field(&self, key: &str) -> &Value;

    /// Returns the field `key` if it is a string.
    fn get_str(&self, key: &str) -> Option<&str>;

    /// Returns the items of the field `key`, or none if it is not an array.
    fn get_items(&self, key: &str) -> &[Value];

    fn is_true(&self, key: &str) -> bool;

    /// Sets the field `key`. A value that is not an object becomes one first.
    fn set_field(&mut self, key: &str, value: impl Into<Value>);

    /// Returns the field `key`, which is inserted as an empty object if it is missing.
    fn get_or_insert_object(&mut self, key: &str) -> &mut Value;

    /// Removes the field `key`, and keeps the order of the others.
    fn remove_field(&mut self, key: &str) -> Option<Value>;
}

impl ValueExt for Value {
    fn get_field(&self, key: &str) -> &Value {
        self.get(key).unwrap_or(&Value::Null)
    }

    fn get_str(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    fn get_items(&self, key: &str) -> &[Value] {
        self.get_field(key).as_array().map_or(&[], Vec::as_slice)
    }

    fn is_true(&self, key: &str) -> bool {
        self.get_field(key).as_bool() == Some(true)
    }

    fn set_field(&mut self, key: &str, value: impl Into<Value>) {
        *self.get_or_insert_object(key) = value.into();
    }

    fn get_or_insert_object(&mut self, key: &str) -> &mut Value {
        match self {
            Value::Object(fields) => fields.entry(key).or_insert_with(|| Map::new().into()),
            other => {
                *other = Map::new().into();
                other.get_or_insert_object(key)
            }
        }
    }

    fn remove_field(&mut self, key: &str) -> Option<Value> {
        self.as_object_mut()?.shift_remove(key)
    }
}

/// Returns the first string, number or boolean of `document` that satisfies `predicate`, as a JSON
/// pointer. Arrays are not searched.
pub fn find_scalar(document: &Value, predicate: &impl Fn(&Value) -> bool) -> Option<String> {
    match document {
        Value::Object(fields) => fields.iter().find_map(|(key, field)| {
            find_scalar(field, predicate).map(|suffix| append_pointer("", key) + &suffix)
        }),
        Value::Array(_) | Value::Null => None,
        scalar => predicate(scalar).then(String::new),
    }
}
