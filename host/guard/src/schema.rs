//! A JSON Schema for `varco.toml`.

use std::sync::Arc;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, json_schema};
use serde_json::{Map, Value, json};
use varco_runtime::{Description, REFERENCE_PREFIX, RuntimeTables};

use crate::config::GuardTables;
use crate::extension::DynExtension;

pub(crate) fn generate_config_schema<'a>(
    extensions: &[Arc<dyn DynExtension>],
    policies: impl IntoIterator<Item = (&'a str, &'a Description)>,
) -> Value {
    // Draft 7 has the best support in editors' TOML plug-ins.
    let mut generator = SchemaSettings::draft07().for_deserialize().into_generator();
    let mut table_schemas =
        vec![RuntimeTables::json_schema(&mut generator), GuardTables::json_schema(&mut generator)];
    for extension in extensions {
        table_schemas.push(extension.generate_schema(&mut generator));
    }
    let mut properties = Map::new();
    for mut schema in table_schemas {
        if let Some(Value::Object(own_properties)) = schema.remove("properties") {
            properties.extend(own_properties);
        }
    }
    let mut root = json_schema!({
        "$schema": generator.settings().meta_schema,
        "title": "varco.toml",
        "type": "object",
        "properties": properties,
        "additionalProperties": false,
    });
    for transform in generator.transforms_mut() {
        transform.transform(&mut root);
    }
    let mut definitions = generator.take_definitions(true);
    add_policy_definitions(&mut definitions, policies);
    root.insert("definitions".into(), definitions.into());
    root.to_value()
}

/// Defines the settings of each policy, and makes `use` in a `[[policy]]` table select among them.
fn add_policy_definitions<'a>(
    definitions: &mut Map<String, Value>,
    policies: impl IntoIterator<Item = (&'a str, &'a Description)>,
) {
    let mut conditions = Vec::new();
    let mut allowed_names = Vec::new();
    for (name, policy) in policies {
        let reference = format!("#/definitions/{name}");
        let rebased =
            policy.settings.to_string().replace("\"$ref\":\"#", &format!("\"$ref\":\"{reference}"));
        let mut settings: Map<_, _> = serde_json::from_str(&rebased).unwrap_or_default();
        settings.remove("$schema");
        definitions.insert(name.into(), settings.into());
        conditions.push(json!({
            "if": {"properties": {"use": {"const": name}}, "required": ["use"]},
            "then": {"properties": {"settings": {"$ref": reference}}},
        }));
        allowed_names.push(json!({"const": name, "description": policy.summary}));
    }
    allowed_names.push(json!({"pattern": r"\.[wW][aA][sS][mM]$"}));
    allowed_names.push(json!({"pattern": format!("^{REFERENCE_PREFIX}")}));
    let Some(Value::Object(policy_table)) = definitions.get_mut("PolicyConfig") else { return };
    policy_table.insert("allOf".into(), conditions.into());
    let use_key = policy_table.get_mut("properties").and_then(|keys| keys.get_mut("use"));
    if let Some(Value::Object(use_key)) = use_key {
        use_key.insert("anyOf".into(), allowed_names.into());
    }
}
