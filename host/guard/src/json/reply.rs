//! Presents a structured reply to the output layer, which reads text.

use serde_json::Value;
use varco_contract::{Event, Text, replace_texts};

/// A JSON reply as its decoded keys and values, one per line, so that an edit cannot produce
/// invalid JSON.
pub struct JsonReply {
    json: Value,
    leaves: Vec<Text>,
    text: String,
}

/// An edit that cannot be mapped to the keys and values of a [`JsonReply`].
#[derive(Debug, thiserror::Error)]
#[error("an edit changes the line count, so it cannot be applied to the JSON reply")]
pub struct LineCountError;

impl JsonReply {
    /// Extracts the keys and values of `json`.
    pub fn new(json: Value) -> Self {
        let leaves = Event::tool_call("", json.clone()).texts;
        let text = leaves.iter().map(|leaf| leaf.value.as_str()).collect::<Vec<_>>().join("\n");
        Self { json, leaves, text }
    }

    /// The text of the output event.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the JSON with the keys and values of `edited_text`.
    ///
    /// # Errors
    ///
    /// Returns an error if `edited_text` and [`Self::text`] differ in their number of lines.
    pub fn apply_edit(mut self, edited_text: &str) -> Result<Value, LineCountError> {
        if edited_text.matches('\n').count() != self.text.matches('\n').count() {
            return Err(LineCountError);
        }
        let mut lines = edited_text.split('\n');
        for leaf in &mut self.leaves {
            let line_count = leaf.value.split('\n').count();
            leaf.value = lines.by_ref().take(line_count).collect::<Vec<_>>().join("\n");
        }
        Ok(replace_texts(&self.json, &mut self.leaves.iter_mut()))
    }
}
