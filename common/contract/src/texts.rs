//! Turns JSON into the texts that policies read, and edited texts back into JSON.

use std::borrow::Cow;

use serde_json::{Map, Value};

/// The role of a text in its message or JSON document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextKind {
    /// A message, or a JSON string.
    Prose,
    /// The key of a JSON object. The texts of its value come next.
    Key,
    /// A JSON number.
    Number,
}

/// One decoded piece of an event's content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text {
    /// The role of the text in its message or JSON document.
    pub kind: TextKind,
    /// The text itself.
    pub value: String,
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        &self.value
    }
}

/// One segment of the path from a document's root to a text.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    /// A key, with its own index among the document's texts.
    Key(&'a str, usize),
    /// A position in an array.
    Index(usize),
}

/// Visits every key, string and number in document order, with its index and path. A card number
/// leaks as well from a key or a number as from a string.
pub fn walk<'a>(
    document: &'a Value,
    visit: impl FnMut(usize, &[Step<'a>], TextKind, Cow<'a, str>),
) {
    Walker { visit, path: Vec::new(), count: 0 }.visit_value(document);
}

struct Walker<'a, F> {
    visit: F,
    path: Vec<Step<'a>>,
    count: usize,
}

impl<'a, F: FnMut(usize, &[Step<'a>], TextKind, Cow<'a, str>)> Walker<'a, F> {
    fn visit_value(&mut self, value: &'a Value) {
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::Number(number) => self.visit_text(TextKind::Number, number.to_string().into()),
            Value::String(text) => self.visit_text(TextKind::Prose, text.into()),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.path.push(Step::Index(index));
                    self.visit_value(item);
                    self.path.pop();
                }
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.path.push(Step::Key(key, self.count));
                    self.visit_text(TextKind::Key, key.into());
                    self.visit_value(field);
                    self.path.pop();
                }
            }
        }
    }

    fn visit_text(&mut self, kind: TextKind, text: Cow<'a, str>) {
        (self.visit)(self.count, &self.path, kind, text);
        self.count += 1;
    }
}

/// The document with its texts replaced, in the order of [`walk`]. An edited number becomes a
/// string. Keys that an edit made equal are numbered, in `texts` too, so that no value is lost.
///
/// Without serde_json's `preserve_order`, an edited key may move, so that the result is no longer in
/// the order of `texts`.
pub fn replace_texts<'a>(
    document: &Value,
    texts: &mut impl Iterator<Item = &'a mut Text>,
) -> Value {
    match document {
        Value::Null | Value::Bool(_) => document.clone(),
        Value::Number(_) | Value::String(_) => match (document, texts.next()) {
            (Value::Number(number), Some(text)) if number.to_string() == text.value => {
                document.clone()
            }
            (_, Some(text)) => {
                text.kind = TextKind::Prose;
                Value::String(text.value.clone())
            }
            (_, None) => Value::Null,
        },
        Value::Array(items) => items.iter().map(|item| replace_texts(item, texts)).collect(),
        Value::Object(fields) => {
            let mut edited = Map::new();
            for (position, field) in fields.values().enumerate() {
                let Some(key) = texts.next() else { break };
                while edited.contains_key(&key.value) {
                    key.value += &format!(" ({})", position + 1);
                }
                edited.insert(key.value.clone(), replace_texts(field, texts));
            }
            Value::Object(edited)
        }
    }
}
