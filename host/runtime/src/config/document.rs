//! `varco.toml`, parsed once. Each crate deserializes its own top-level keys from the result.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::{DeserializeOwned, Error as _, Visitor, value};
use toml::Spanned;
use toml::de::{DeTable, Deserializer};

use super::diagnosis::format_hint;
use super::error::LoadError;
use super::source::SourceReader;
use super::suggestions::format_suggestion;
use super::values::convert_toml_to_json;

type RootTable<'text> = Spanned<DeTable<'text>>;

self_cell::self_cell!(
    struct ParsedText {
        owner: String,
        #[covariant]
        dependent: RootTable,
    }
);

/// One version of `varco.toml`, with the source position of each key and value.
pub struct ConfigDocument {
    name: String,
    directory: Option<PathBuf>,
    parsed: ParsedText,
    pub(crate) bundle_document: Option<Box<Self>>,
}

impl ConfigDocument {
    /// Reads and parses the `varco.toml` of `reader`, without its bundle.
    pub(crate) fn read(reader: &mut SourceReader) -> Result<Self, LoadError> {
        let name = reader.source.name();
        let text = reader.read_config().map_err(|error| LoadError::from_cause(&name, error))?;
        Self::parse(name, reader.source.get_directory(), text)
    }

    pub(crate) fn parse(
        name: String,
        directory: Option<PathBuf>,
        text: String,
    ) -> Result<Self, LoadError> {
        let parsed = ParsedText::try_new(text, |text| {
            DeTable::parse(text).map_err(|error| convert_error(&name, text, &error))
        })?;
        Ok(Self { name, directory, parsed, bundle_document: None })
    }

    /// Deserializes the top-level keys that are fields of the struct `Tables`, and ignores the
    /// rest. `Tables` must not use `#[serde(flatten)]`, which hides its field names.
    ///
    /// # Errors
    ///
    /// Returns an error with the source position if a value does not match its field's type.
    pub fn deserialize<Tables: DeserializeOwned>(&self) -> Result<Tables, LoadError> {
        let keys = list_top_level_keys::<Tables>();
        Tables::deserialize(self.select_keys(keys)).map_err(|cause| {
            let mut error = convert_error(&self.name, self.text(), &cause);
            if let Ok(value) = toml::Value::deserialize(self.select_keys(keys)) {
                error.message += &format_hint::<Tables>(&value);
            }
            error
        })
    }

    /// Returns the top-level `keys` as a JSON object, in which every object's keys are sorted.
    pub(crate) fn convert_to_json(&self, keys: &[&str]) -> Result<serde_json::Value, LoadError> {
        let tables = toml::Value::deserialize(self.select_keys(keys))
            .map_err(|cause| convert_error(&self.name, self.text(), &cause))?;
        let mut json = convert_toml_to_json(&tables).map_err(|error| self.create_error(error))?;
        json.sort_all_objects();
        Ok(json)
    }

    fn select_keys(&self, keys: &[&str]) -> Deserializer<'_> {
        let root = self.parsed.borrow_dependent();
        let mut selected = DeTable::new();
        for name in keys {
            if let Some((key, value)) = root.get_ref().get_key_value(*name) {
                selected.insert(key.clone(), value.clone());
            }
        }
        Deserializer::from(Spanned::new(root.span(), selected))
    }

    /// Checks that each top-level key is one of `known_keys`.
    ///
    /// # Errors
    ///
    /// Returns an error at the first unknown key.
    #[doc(hidden)]
    pub fn reject_unknown_keys(&self, known_keys: &[&str]) -> Result<(), LoadError> {
        let unknown_key = self
            .root_table()
            .keys()
            .filter(|key| !known_keys.contains(&key.get_ref().as_ref()))
            .min_by_key(|key| key.span().start);
        let Some(key) = unknown_key else { return Ok(()) };
        let expected = known_keys.join("`, `");
        let name = key.get_ref();
        let suggestion = format_suggestion(name, known_keys.iter().copied());
        let message = format!("unknown field `{name}`, expected one of `{expected}`{suggestion}");
        Err(self.create_error_at(key.span(), message))
    }

    /// Creates an error about the whole document, with no source position.
    pub fn create_error(&self, cause: impl Display) -> LoadError {
        LoadError::from_cause(&self.name, cause)
    }

    pub(crate) fn create_error_at(&self, span: Range<usize>, cause: impl Display) -> LoadError {
        self.create_error(cause).at(self.text(), Some(span))
    }

    /// The base directory of relative paths, or `None` for a source in memory.
    pub fn directory(&self) -> Option<&Path> {
        self.directory.as_deref()
    }

    /// The configuration of the source's bundle, which has only the keys `policy` and `cases`.
    pub fn bundle_document(&self) -> Option<&Self> {
        self.bundle_document.as_deref()
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn text(&self) -> &str {
        self.parsed.borrow_owner()
    }

    pub(crate) fn root_table(&self) -> &DeTable<'_> {
        self.parsed.borrow_dependent().get_ref()
    }
}

fn convert_error(name: &str, text: &str, error: &toml::de::Error) -> LoadError {
    LoadError::from_cause(name, error.message()).at(text, error.span())
}

/// Returns the serde field names of the struct `Tables`.
pub fn list_top_level_keys<Tables: DeserializeOwned>() -> &'static [&'static str] {
    let mut field_names: &[&str] = &[];
    // The recorder always returns an error, since it has no values to supply.
    let _ = Tables::deserialize(FieldNameRecorder(&mut field_names));
    field_names
}

/// Records the field names that a derived `Deserialize` passes to `deserialize_struct`.
struct FieldNameRecorder<'a>(&'a mut &'static [&'static str]);

impl<'de> serde::Deserializer<'de> for FieldNameRecorder<'_> {
    type Error = value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _visitor: V) -> Result<V::Value, Self::Error> {
        Err(value::Error::custom("`FieldNameRecorder` supplies no values"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
