//! Joins a message's text parts so that they are evaluated as one text, and maps edits back.

use std::borrow::Cow;

use varco::Event;
use varco::internal::GatewaySession;

use crate::formats::{Document, TextField};

pub struct JoinedText<'a> {
    fields: &'a [TextField],
    /// The separator between each pair of adjacent fields.
    separators: Vec<&'static str>,
}

impl<'a> JoinedText<'a> {
    /// Joins `fields` with the separators of [`GatewaySession::select_separators`].
    pub async fn new(
        interaction: &mut GatewaySession,
        document: &Document,
        fields: &'a [TextField],
        create_event: impl FnOnce(String) -> Event,
    ) -> Self {
        if fields.len() < 2 {
            return Self { fields, separators: Vec::new() };
        }
        let texts: Vec<_> = fields.iter().map(|field| document.get_text(field)).collect();
        let separators = Box::pin(interaction.select_separators(&texts, create_event)).await;
        Self { fields, separators }
    }

    pub fn get_text<'d>(&self, document: &'d Document) -> Cow<'d, str> {
        let [first, others @ ..] = self.fields else { return "".into() };
        let mut text = Cow::Borrowed(document.get_text(first));
        for (separator, field) in self.separators.iter().zip(others) {
            text.to_mut().extend([*separator, document.get_text(field)]);
        }
        text
    }

    /// Writes `edited` to the fields, and returns whether it differs from their text. Unchanged
    /// leading and trailing fields are kept, and the fields between them are merged into one. The
    /// first field keeps `streamed_text` as its prefix.
    pub fn apply_edit(&self, document: &mut Document, edited: &str, streamed_text: &str) -> bool {
        if self.get_text(document) == edited {
            return false;
        }
        let mut fields = self.fields;
        let mut separators = self.separators.as_slice();
        let mut remainder = edited;
        let mut min_length = streamed_text.len();
        while let [first, other_fields @ ..] = fields
            && let [separator, other_separators @ ..] = separators
            && document.get_text(first).len() >= min_length
            && let Some(suffix) = remainder.strip_prefix(document.get_text(first))
            && let Some(suffix) = suffix.strip_prefix(separator)
        {
            fields = other_fields;
            separators = other_separators;
            remainder = suffix;
            min_length = 0;
        }
        while let [other_fields @ .., last] = fields
            && let [other_separators @ .., separator] = separators
            && let Some(prefix) = remainder.strip_suffix(document.get_text(last))
            && let Some(prefix) = prefix.strip_suffix(separator)
            && prefix.len() >= min_length
        {
            fields = other_fields;
            separators = other_separators;
            remainder = prefix;
        }
        if remainder.is_empty() && fields.len() < self.fields.len() {
            // Anthropic rejects an empty text part.
            document.remove_texts(fields);
        } else {
            document.replace_texts(fields, remainder);
        }
        true
    }
}
