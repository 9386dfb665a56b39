//! Conversions and validators for single configuration values.

use anyhow::{Context, Result};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Number, Value};

/// Converts a TOML `value` to JSON. Serde's own conversion would turn a date into a private table,
/// and `inf` into null.
///
/// # Errors
///
/// Returns an error if `value` contains an infinite number or NaN.
pub fn convert_toml_to_json(value: &toml::Value) -> Result<Value> {
    Ok(match value {
        toml::Value::String(text) => text.as_str().into(),
        toml::Value::Integer(number) => (*number).into(),
        toml::Value::Float(number) => Number::from_f64(*number)
            .with_context(|| format!("the value {number} is not a finite number"))?
            .into(),
        toml::Value::Boolean(value) => (*value).into(),
        toml::Value::Datetime(datetime) => datetime.to_string().into(),
        toml::Value::Array(items) => {
            items.iter().map(convert_toml_to_json).collect::<Result<_>>()?
        }
        toml::Value::Table(table) => table
            .iter()
            .map(|(key, value)| Ok((key, convert_toml_to_json(value)?)))
            .collect::<Result<_>>()?,
    })
}

/// Deserializes the value of an optional URL field.
///
/// # Errors
///
/// Returns an error if the value is not a string that starts with `http://` or `https://`.
pub fn deserialize_http_url<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<String>, D::Error> {
    let url = String::deserialize(deserializer)?;
    if !url.starts_with("http://") && !url.starts_with("https://") {
        return Err(D::Error::custom("the URL must start with http:// or https://"));
    }
    Ok(Some(url))
}

pub fn deserialize_language_tag<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<String>, D::Error> {
    let tag = String::deserialize(deserializer)?;
    if tag.split(['-', '_']).next().is_none_or(|code| code.len() != 2) {
        let message = "`language` must start with a two-letter code, as in `it` or `en-GB`";
        return Err(D::Error::custom(message));
    }
    Ok(Some(tag))
}
