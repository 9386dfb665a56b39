use std::collections::BTreeMap;

use serde::Deserialize;

const DEFAULT_LANGUAGE: &str = "en";

/// A message for the end user: one text, or a map from ISO 639-1 language code to text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(from = "MessageConfig")]
pub struct Message(pub BTreeMap<String, String>);

#[derive(Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(
    untagged,
    expecting = "expected a text, or a table of texts such as { en = \"…\", it = \"…\" }"
)]
enum MessageConfig {
    One(String),
    ByLanguage(BTreeMap<String, String>),
}

impl Message {
    /// The text in `language`. Falls back to English, and then to the first language.
    pub fn in_language(&self, language: &str) -> Option<&str> {
        let text = self.0.get(language).or_else(|| self.0.get(DEFAULT_LANGUAGE));
        text.or_else(|| self.0.values().next()).map(String::as_str)
    }
}

impl From<MessageConfig> for Message {
    fn from(config: MessageConfig) -> Self {
        match config {
            MessageConfig::One(text) => text.into(),
            MessageConfig::ByLanguage(texts) => Self(texts),
        }
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self([(DEFAULT_LANGUAGE.into(), text)].into())
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// Pairs of a language and its text.
impl<const N: usize> From<[(&str, &str); N]> for Message {
    fn from(texts: [(&str, &str); N]) -> Self {
        Self(texts.map(|(language, text)| (language.into(), text.into())).into())
    }
}
