use std::sync::OnceLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// A JSON document that is parsed or serialized lazily, and at most once.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(with = "Value", inline))]
pub struct Json {
    text: OnceLock<String>,
    value: OnceLock<Value>,
}

impl Json {
    /// Wraps text that the host wrote, and that is therefore valid.
    #[doc(hidden)]
    pub fn from_valid_text(text: String) -> Self {
        Self { text: text.into(), value: OnceLock::new() }
    }

    /// The document, parsed.
    pub fn value(&self) -> &Value {
        self.value.get_or_init(|| {
            self.text.get().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
        })
    }

    /// The document, serialized.
    pub fn text(&self) -> &str {
        self.text.get_or_init(|| self.value().to_string())
    }

    /// Takes the parsed document.
    pub fn into_value(self) -> Value {
        self.value();
        self.value.into_inner().unwrap_or_default()
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self { text: OnceLock::new(), value: value.into() }
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::from)
    }
}
