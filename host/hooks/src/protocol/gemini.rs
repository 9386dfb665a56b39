//! Gemini CLI's prompts, tool results and argument edits.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use varco::gateway::MediaKind;

use super::json::{InputError, parse_field};
use super::media::remove_media;

const ATTACHMENT_DELIMITER: &str = "\n--- Content from referenced files ---\n";

/// The fields of `tool_response` that the model reads. `returnDisplay` is for the user.
#[derive(Deserialize)]
struct ToolResponse<'a> {
    #[serde(borrow, rename = "llmContent")]
    content: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

/// Splits `prompt` into the user's message and the text of the files that it mentions with `@`.
pub fn split_prompt(prompt: &str) -> (&str, Option<&str>) {
    match prompt.split_once(ATTACHMENT_DELIMITER) {
        Some((message, attached_text)) => (message, Some(attached_text)),
        None => (prompt, None),
    }
}

/// Returns the text that the model would read, which is the only form that can replace a result,
/// and the kinds of media beside it.
pub fn parse_result(json: Option<&RawValue>) -> Result<(Value, BTreeSet<MediaKind>), InputError> {
    let json = json.ok_or(InputError::MissingField("tool_response"))?;
    let response: ToolResponse = serde_json::from_str(json.get())
        .map_err(|_| InputError::from_unexpected_value("tool_response", "an object"))?;
    let mut content = match (response.content, response.error) {
        (None, Some(_)) => Value::Null,
        (content, _) => parse_field("llmContent", content)?,
    };
    let media = remove_media(&mut content);
    let mut texts: Vec<String> = match content {
        Value::Array(parts) => parts.into_iter().filter_map(extract_text).collect(),
        part => extract_text(part).into_iter().collect(),
    };
    if response.error.is_some() {
        let error = parse_field("error", response.error)?;
        let message = extract_text(error.get("message").unwrap_or(&error).clone());
        texts.extend(message.filter(|message| !texts.iter().any(|text| text == message)));
    }
    Ok((texts.join("\n").into(), media))
}

/// Returns the text of a part that has no other field, and the JSON of any other part.
fn extract_text(part: Value) -> Option<String> {
    match part {
        Value::Null => None,
        Value::String(text) => Some(text),
        Value::Object(ref fields)
            if fields.len() == 1
                && let Some(Value::String(text)) = fields.get("text") =>
        {
            Some(text.clone())
        }
        _ => Some(part.to_string()),
    }
}

/// Sets each argument of `original` that `edited` lacks to `null`. The protocol merges an edit into
/// the arguments, so a removed argument would keep its value.
pub fn clear_removed_arguments(original: &Value, edited: &mut Value) {
    if let (Value::Object(original), Value::Object(edited)) = (original, edited) {
        for name in original.keys() {
            edited.entry(name).or_insert(Value::Null);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use serde_json::value::to_raw_value;

    use super::*;

    #[test]
    fn fields_beside_the_text_of_a_part_are_evaluated() {
        let part = json!({"text": "two", "functionResponse": {"response": "three"}});
        let response = to_raw_value(&json!({"llmContent": [{"text": "one"}, part]})).unwrap();
        assert_eq!(parse_result(Some(&response)).unwrap().0, format!("one\n{part}"));
    }
}
