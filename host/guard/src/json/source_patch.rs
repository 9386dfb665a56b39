//! Writes edits of a parsed JSON document back into the text that it was parsed from.

use std::ops::Range;

use serde_json::Value;
use varco_contract::{Edit, Event, replace_texts, splice};

/// Replaces each key, string and number in `source` that differs between `original` (the parsed
/// `source`) and `edited`. All other bytes are preserved. `write_token` receives each such token
/// and its edited text, and may return the replacement token.
///
/// Returns `None` if the two documents differ in structure.
pub(crate) fn patch_source(
    source: &str,
    original: &Value,
    edited: &Value,
    mut write_token: impl FnMut(&str, &str) -> Option<String>,
) -> Option<String> {
    let list_texts = |document: &Value| Event::tool_call("", document.clone()).texts;
    let mut edited_texts = list_texts(edited);
    if replace_texts(original, &mut edited_texts.iter_mut()) != *edited {
        return None;
    }
    let mut edits = Vec::new();
    let mut offset = 0;
    for (before, after) in list_texts(original).iter().zip(&edited_texts) {
        let token = find_next_token(source.as_bytes(), offset)?;
        offset = token.end;
        if before != after {
            let replacement = write_token(source.get(token.clone())?, &after.value)
                .unwrap_or_else(|| Value::from(after.value.as_str()).to_string());
            edits.push(Edit { span: token.into(), replacement });
        }
    }
    Some(splice(source, &edits, |_, _| {}))
}

/// The first string or number of valid `json` at or after `offset`.
fn find_next_token(json: &[u8], offset: usize) -> Option<Range<usize>> {
    let is_start = |byte: &u8| matches!(byte, b'"' | b'-' | b'0'..=b'9');
    let start = offset + json.get(offset..)?.iter().position(is_start)?;
    let mut values = serde_json::Deserializer::from_slice(json.get(start..)?)
        .into_iter::<serde::de::IgnoredAny>();
    values.next()?.ok()?;
    Some(start..start + values.byte_offset())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SOURCE: &str =
        "{\r\n  \"a\\u00e9\": [1e2, null, \"x\\/y\", -7],\r\n  \"b\": 100000000000000000001\r\n}\n";

    #[test]
    fn only_edited_tokens_change() {
        let original: Value = serde_json::from_str(SOURCE).unwrap();
        let mut edited = original.clone();
        edited["aé"][3] = json!("\"X\"");
        let patched = patch_source(SOURCE, &original, &edited, |_, _| None);
        assert_eq!(patched, Some(SOURCE.replace("-7", r#""\"X\"""#)));
    }

    #[test]
    fn a_document_of_another_structure_is_not_patched() {
        let original: Value = serde_json::from_str(SOURCE).unwrap();
        assert_eq!(patch_source(SOURCE, &original, &json!({"aé": []}), |_, _| None), None);
    }
}
