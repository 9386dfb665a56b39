//! Indexes tool definitions, both in a request's `tools` and within its conversation.

use serde_json::Value;
use varco::internal::json_api::append_pointer;

use super::node::{FormatError, Node, TextField};
use super::unknown_fields::is_keyword;
use super::walker::{ContentIndex, ContentKind, DefinitionLiteral};

/// Whether the client executes a tool whose `type` the provider defines.
pub type ClientToolPredicate = fn(&Node) -> bool;

/// Type prefixes of the tools that Anthropic defines and the client executes.
const ANTHROPIC_CLIENT_TOOL_PREFIXES: [&str; 7] = [
    "bash_2",
    "text_editor_2",
    "computer_2",
    "memory_2",
    "computer_toolset_2",
    "browser_toolset_2",
    "wait_2",
];

pub fn is_anthropic_client_tool(tool: &Node) -> bool {
    ANTHROPIC_CLIENT_TOOL_PREFIXES.iter().any(|prefix| tool.get_str("type").starts_with(prefix))
}

/// Applies [`index_hosted_tool`] to the `tools` array of `parent`.
pub fn index_hosted_tools(
    index: &mut ContentIndex,
    parent: &Node,
    is_client_tool: ClientToolPredicate,
) -> Result<(), FormatError> {
    for tool in parent.get_array("tools")? {
        index_hosted_tool(index, &tool, is_client_tool)?;
    }
    Ok(())
}

/// Indexes `tool` as unreadable if the provider executes it, because it runs before any verdict.
pub fn index_hosted_tool(
    index: &mut ContentIndex,
    tool: &Node,
    is_client_tool: ClientToolPredicate,
) -> Result<(), FormatError> {
    match tool.get_str("type") {
        "namespace" => index_hosted_tools(index, tool, is_client_tool)?,
        "" | "function" | "custom" => {}
        _ if is_client_tool(tool) => {}
        other => index.add_unreadable(other, tool, None),
    }
    Ok(())
}

/// Adds each string under `node`, except keywords, as a separate item of `kind`, so that an edit
/// leaves the definition's structure intact. Keys and numbers become definition literals.
pub fn index_definition_texts(index: &mut ContentIndex, node: &Node, kind: &ContentKind) {
    match node.value {
        Value::String(text) if !is_keyword(text) => {
            let field = TextField { pointer: node.pointer.clone(), is_in_part: false };
            index.add_item(kind.clone(), node, vec![field]);
        }
        Value::Array(_) => {
            for item in node.list_items().unwrap_or_default() {
                index_definition_texts(index, &item, kind);
            }
        }
        Value::Object(fields) => {
            for (key, value) in fields {
                let field = Node { value, pointer: append_pointer(&node.pointer, key) };
                add_literal(index, &field, key, kind);
                index_definition_texts(index, &field, kind);
            }
        }
        Value::Number(number) => add_literal(index, node, &number.to_string(), kind),
        _ => {}
    }
}

fn add_literal(index: &mut ContentIndex, node: &Node, text: &str, kind: &ContentKind) {
    if !is_keyword(text) {
        index.definition_literals.push(DefinitionLiteral {
            pointer: node.pointer.clone(),
            text: text.into(),
            is_search_result: *kind != ContentKind::System,
        });
    }
}

/// Indexes the `tool` of an Anthropic `tool_addition` block.
pub fn index_tool_addition(index: &mut ContentIndex, block: &Node) -> Result<(), FormatError> {
    let tool = block.get_required("tool")?;
    match tool.get_str("type") {
        "tool_reference" => {}
        "tool_definition" => {
            let definition = tool.get_required("definition")?;
            index_hosted_tool(index, &definition, is_anthropic_client_tool)?;
        }
        other => index.add_unreadable(other, &tool, None),
    }
    index_definition_texts(index, &tool, &ContentKind::System);
    Ok(())
}
