//! Derives a hint for a table that failed to deserialize.
//!
//! `toml`'s error has only a message and a span. So after a failure, the table is deserialized
//! again with an error type that keeps serde's structured arguments, such as the expected field
//! names.

use std::any::type_name;
use std::fmt::Display;
use std::net::SocketAddr;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde_spanned::de::{SpannedDeserializer, is_spanned};
use toml::{Table, Value};

use super::suggestions::format_suggestion;

/// Returns the text to append to the error of deserializing `value` as a `T`. It may be empty.
pub fn format_hint<T: DeserializeOwned>(value: &Value) -> String {
    match T::deserialize(DiagnosticDeserializer(value)) {
        Err(Diagnosis::UnknownName { name, expected }) => {
            format_suggestion(&name, expected.iter().copied())
        }
        Err(Diagnosis::TableInsteadOfArray) => {
            "; an array of tables has double brackets, as in [[policy]]".into()
        }
        Err(Diagnosis::InvalidSocketAddress) => {
            "; write an IP address and a port, such as 127.0.0.1:8080".into()
        }
        Err(Diagnosis::Other) | Ok(_) => String::new(),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{self:?}")]
enum Diagnosis {
    UnknownName { name: String, expected: &'static [&'static str] },
    TableInsteadOfArray,
    InvalidSocketAddress,
    Other,
}

impl serde::de::Error for Diagnosis {
    fn custom<T: Display>(_message: T) -> Self {
        Self::Other
    }

    fn unknown_field(name: &str, expected: &'static [&'static str]) -> Self {
        Self::UnknownName { name: name.into(), expected }
    }

    fn unknown_variant(name: &str, expected: &'static [&'static str]) -> Self {
        Self::UnknownName { name: name.into(), expected }
    }
}

struct DiagnosticDeserializer<'de>(&'de Value);

fn create_map_access(table: &Table) -> impl serde::de::MapAccess<'_, Error = Diagnosis> {
    MapDeserializer::new(
        table.iter().map(|(key, value)| (key.as_str(), DiagnosticDeserializer(value))),
    )
}

impl<'de> IntoDeserializer<'de, Diagnosis> for DiagnosticDeserializer<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for DiagnosticDeserializer<'de> {
    type Error = Diagnosis;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnosis> {
        match self.0 {
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Integer(number) => visitor.visit_i64(*number),
            Value::Float(number) => visitor.visit_f64(*number),
            Value::Boolean(value) => visitor.visit_bool(*value),
            Value::Datetime(datetime) => visitor.visit_string(datetime.to_string()),
            Value::Array(items) => visitor.visit_seq(SeqDeserializer::new(items.iter().map(Self))),
            Value::Table(table) => visitor.visit_map(create_map_access(table)),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnosis> {
        let result = self.deserialize_any(visitor);
        // `TypeId` requires `'static`, which `V::Value` need not be.
        if result.is_err() && type_name::<V::Value>() == type_name::<SocketAddr>() {
            return Err(Diagnosis::InvalidSocketAddress);
        }
        result
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnosis> {
        if self.0.is_table() {
            return Err(Diagnosis::TableInsteadOfArray);
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnosis> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Diagnosis> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Diagnosis> {
        if is_spanned(name) {
            return visitor.visit_map(SpannedDeserializer::new(self, 0..0));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Diagnosis> {
        match self.0 {
            Value::String(variant) => visitor.visit_enum(variant.as_str().into_deserializer()),
            Value::Table(table) => {
                visitor.visit_enum(MapAccessDeserializer::new(create_map_access(table)))
            }
            _ => Err(Diagnosis::Other),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char string bytes byte_buf unit
        unit_struct tuple tuple_struct map identifier ignored_any
    }
}
