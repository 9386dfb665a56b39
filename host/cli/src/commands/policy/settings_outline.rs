//! Formats a policy's settings schema as an indented list. The schema is untrusted and may be
//! recursive, so the depth and the total cost are limited.

use std::cell::Cell;

use serde_json::Value;

const MAX_DEPTH: usize = 5;
/// The limit on the bytes of output plus `STEP_COST` for each step of the traversal.
const MAX_COST: usize = 1 << 20;
const STEP_COST: usize = 32;

struct SchemaFormatter<'a> {
    root: &'a Value,
    cost: Cell<usize>,
}

pub fn format_settings(schema: &Value) -> String {
    let formatter = SchemaFormatter { root: schema, cost: Cell::new(0) };
    let mut text = String::new();
    formatter.write_settings(schema, 1, &mut text);
    if !formatter.charge_cost(0) {
        text += "  and more, which --json shows\n";
    }
    text
}

/// Returns the elements of an array, or any other value as a slice of one.
fn as_slice(value: Option<&Value>) -> &[Value] {
    match value {
        Some(Value::Array(elements)) => elements,
        Some(value) => std::slice::from_ref(value),
        None => &[],
    }
}

impl<'a> SchemaFormatter<'a> {
    /// Adds one step and `byte_count` to the cost. Returns whether the cost is below `MAX_COST`.
    fn charge_cost(&self, byte_count: usize) -> bool {
        self.cost.update(|cost| cost + STEP_COST + byte_count);
        self.cost.get() < MAX_COST
    }

    fn resolve_reference(&self, schema: &'a Value) -> &'a Value {
        let reference = schema.get("$ref").and_then(Value::as_str);
        let pointer = reference.and_then(|reference| reference.strip_prefix('#'));
        pointer.and_then(|pointer| self.root.pointer(pointer)).unwrap_or(schema)
    }

    /// Returns the members of `anyOf` or `oneOf`, or else `schema`, with references resolved.
    fn list_alternatives(&self, schema: &'a Value) -> impl Iterator<Item = &'a Value> {
        let resolved = self.resolve_reference(schema);
        let alternatives = resolved.get("anyOf").or(resolved.get("oneOf")).or(Some(schema));
        as_slice(alternatives).iter().map(|alternative| self.resolve_reference(alternative))
    }

    /// Returns the alternatives of `schema`, flattened through two levels.
    fn list_variants(&self, schema: &'a Value) -> Vec<&'a Value> {
        self.list_alternatives(schema)
            .flat_map(|alternative| self.list_alternatives(alternative))
            .take_while(|_| self.charge_cost(0))
            .collect()
    }

    fn format_type(&self, schema: &'a Value, depth: usize) -> String {
        let names: Vec<_> = self
            .list_variants(schema)
            .into_iter()
            .flat_map(|variant| self.list_type_names(variant, depth))
            .take_while(|name| self.charge_cost(name.len()))
            .filter(|name| name != "null")
            .collect();
        names.join(" or ")
    }

    fn list_type_names(&self, variant: &'a Value, depth: usize) -> Vec<String> {
        if let Some(constant) = variant.get("const") {
            return vec![constant.to_string()];
        }
        if let Some(Value::Array(choices)) = variant.get("enum") {
            return choices.iter().map(Value::to_string).collect();
        }
        if let Some(item_schema) = variant.get("items")
            && depth < MAX_DEPTH
        {
            return vec![format!("list of {}", self.format_type(item_schema, depth + 1))];
        }
        let names = as_slice(variant.get("type")).iter().filter_map(Value::as_str);
        names.map(|name| name.replace("object", "table")).collect()
    }

    fn write_settings(&self, schema: &'a Value, depth: usize, text: &mut String) {
        if depth >= MAX_DEPTH {
            return;
        }
        for variant in self.list_variants(schema) {
            let mut tables = vec![variant];
            if let Some(element) = variant.get("items").or(variant.get("additionalProperties")) {
                tables.extend(self.list_variants(element));
            }
            for table in tables {
                if !self.write_properties(table, depth, text) {
                    return;
                }
            }
        }
    }

    /// Returns `false` if the cost reached `MAX_COST`.
    fn write_properties(&self, table: &'a Value, depth: usize, text: &mut String) -> bool {
        let Some(Value::Object(properties)) = table.get("properties") else { return true };
        let required_names = as_slice(table.get("required"));
        let indent = "  ".repeat(depth * 2 - 1);
        for (name, setting) in properties {
            let suffix = match setting.get("default").filter(|default| !default.is_null()) {
                Some(default) => format!(", by default {default}"),
                None if required_names.iter().any(|required| required == name) => {
                    ", required".into()
                }
                None => String::new(),
            };
            let initial_length = text.len();
            *text += &format!("{indent}{name}: {}{suffix}\n", self.format_type(setting, 0));
            if let Some(description) = setting.get("description").and_then(Value::as_str) {
                *text += &format!("{indent}  {}\n", description.replace('\n', " "));
            }
            if !self.charge_cost(text.len() - initial_length + required_names.len()) {
                return false;
            }
            self.write_settings(setting, depth + 1, text);
        }
        true
    }
}

#[test]
fn recursive_schema_is_truncated() {
    let root_reference = serde_json::json!({"$ref": "#"});
    let schema = serde_json::json!({
        "anyOf": vec![&root_reference; 10],
        "items": root_reference,
        "properties": {"a": root_reference},
    });
    assert!(format_settings(&schema).ends_with("and more, which --json shows\n"));
}
