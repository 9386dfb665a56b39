//! Locates the setting that a policy's `configure` rejected, and suggests a correction from the
//! policy's JSON Schema.

use std::ops::Range;

use serde_json::Value;
use toml::de::{DeTable, DeValue};

use super::suggestions::format_suggestion;

/// Bounds the work on an untrusted schema, whose references may be cyclic.
const MAX_SUBSCHEMAS: usize = 1024;

/// The keys and array indices that lead from a policy's `settings` to one setting.
pub struct SettingPath<'a>(Vec<&'a str>);

impl<'a> SettingPath<'a> {
    /// Reads the path that a policy's error `message` begins with by convention, as in
    /// `rules[0].when: …`. The path may be in backticks instead. It is empty if there is none.
    pub fn from_message(message: &'a str) -> Self {
        let prefix = match message.strip_prefix('`') {
            Some(rest) => rest.split_once('`'),
            None => message.split_once(": "),
        };
        let path = prefix.map_or("", |(path, _)| path);
        Self(path.split(['.', '[', ']']).filter(|segment| !segment.is_empty()).collect())
    }

    /// Returns the span of the deepest existing key on this path, in the `[[policy]]` table whose
    /// `use` is at `source_span`. Returns `None` if that table has no `settings`.
    pub fn find_span(
        &self,
        document: &DeTable,
        source_span: &Range<usize>,
    ) -> Option<Range<usize>> {
        let entries = document.get("policy")?.get_ref().as_array()?;
        let entry = entries.iter().find(|entry| {
            entry.get_ref().get("use").is_some_and(|source| source.span() == *source_span)
        })?;
        let (mut span, mut value) = find_child(entry.get_ref(), "settings")?;
        for segment in &self.0 {
            let Some(child) = find_child(value, segment) else { break };
            (span, value) = child;
        }
        Some(span)
    }

    /// Returns a "did you mean" suffix if this path leads to a key or a string of `settings` that
    /// `schema` does not list.
    pub fn suggest_correction(&self, settings: &Value, schema: &Value) -> Option<String> {
        let mut value = settings;
        let mut subschemas = expand_subschemas(schema, vec![schema]);
        for &segment in &self.0 {
            let children: Vec<_>;
            if let Value::Array(items) = value {
                value = items.get(segment.parse::<usize>().ok()?)?;
                children = subschemas.iter().filter_map(|parent| parent.get("items")).collect();
            } else {
                value = value.get(segment)?;
                children =
                    subschemas.iter().filter_map(|parent| find_property(parent, segment)).collect();
                if children.is_empty() {
                    return Some(format_suggestion(segment, list_property_names(&subschemas)));
                }
            }
            subschemas = expand_subschemas(schema, children);
        }
        let text = value.as_str()?;
        let variants = list_string_variants(&subschemas);
        (!variants.contains(&text)).then(|| format_suggestion(text, variants))
    }
}

/// Returns the child of `parent` at the key or index `segment`, with the span of its key or item.
fn find_child<'a, 'text>(
    parent: &'a DeValue<'text>,
    segment: &str,
) -> Option<(Range<usize>, &'a DeValue<'text>)> {
    match parent {
        DeValue::Table(table) => {
            let (key, value) = table.get_key_value(segment)?;
            Some((key.span(), value.get_ref()))
        }
        DeValue::Array(items) => {
            let item = items.get(segment.parse::<usize>().ok()?)?;
            Some((item.span(), item.get_ref()))
        }
        _ => None,
    }
}

/// Adds to `subschemas` all that they reach through `$ref`, `allOf`, `anyOf` and `oneOf`.
fn expand_subschemas<'a>(root: &'a Value, mut subschemas: Vec<&'a Value>) -> Vec<&'a Value> {
    let mut index = 0;
    while subschemas.len() < MAX_SUBSCHEMAS
        && let Some(&subschema) = subschemas.get(index)
    {
        if let Some(reference) = subschema.get("$ref").and_then(Value::as_str)
            && let Some(pointer) = reference.strip_prefix('#')
        {
            subschemas.extend(root.pointer(pointer));
        }
        for keyword in ["allOf", "anyOf", "oneOf"] {
            if let Some(Value::Array(alternatives)) = subschema.get(keyword) {
                subschemas.extend(alternatives);
            }
        }
        index += 1;
    }
    subschemas.truncate(MAX_SUBSCHEMAS);
    subschemas
}

fn find_property<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    let declared = schema.get("properties").and_then(|properties| properties.get(name));
    declared.or_else(|| schema.get("additionalProperties").filter(|schema| **schema != false))
}

fn list_property_names<'a>(subschemas: &[&'a Value]) -> Vec<&'a str> {
    let mut names = Vec::new();
    for subschema in subschemas {
        if let Some(Value::Object(properties)) = subschema.get("properties") {
            names.extend(properties.keys().map(String::as_str));
        }
    }
    names
}

fn list_string_variants<'a>(subschemas: &[&'a Value]) -> Vec<&'a str> {
    let mut variants = Vec::new();
    for subschema in subschemas {
        variants.extend(subschema.get("const").and_then(Value::as_str));
        if let Some(Value::Array(values)) = subschema.get("enum") {
            variants.extend(values.iter().filter_map(Value::as_str));
        }
    }
    variants
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cyclic_schema_reference_terminates() {
        let schema = json!({"$ref": "#", "properties": {"limit": {}}});
        let suggestion = SettingPath::from_message("limt: unknown field")
            .suggest_correction(&json!({"limt": 1}), &schema);
        assert_eq!(suggestion.unwrap(), "; did you mean `limit`?");
    }
}
