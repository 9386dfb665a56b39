//! Responses requests and complete replies.

use serde_json::{Value, json};

use super::retry::ResponsesRetryCodec;
use super::stream::ResponsesCodec;
use super::{built_in_tools, tool_updates};
use crate::formats::compaction::{self, is_compaction};
use crate::formats::content::{
    AGENT_MESSAGE, collect_text_fields, index_content, index_unknown_fields,
};
use crate::formats::format::{Format, StreamCodec};
use crate::formats::json::{ensure_array, ensure_field, get_array, get_str};
use crate::formats::node::{FormatError, Node};
use crate::formats::retry::RetryCodec;
use crate::formats::routing::index_routing_fields;
use crate::formats::tool_definitions::index_hosted_tools;
use crate::formats::walker::{ContentIndex, ContentKind, get_qualified_name};

pub struct OpenAiResponses;

/// Request keys, most of which a reply repeats.
#[rustfmt::skip]
const SETTING_KEYS: &[&str] = &[
    "instructions", "model", "stream", "stream_options", "max_output_tokens", "tools",
    "tool_choice", "text", "reasoning", "include", "store", "metadata", "user", "safety_identifier",
    "truncation", "service_tier", "moderation", "prompt_cache_key", "prompt_cache_options",
    "prompt_cache_retention", "previous_response_id", "conversation", "prompt", "background",
    "image", "access_programs",
];
const REPLY_KEYS: &[&str] =
    &["id", "object", "status", "output", "usage", "incomplete_details", "billing", "tool_usage"];
const COMMON_ITEM_KEYS: [&str; 5] = ["type", "id", "status", "caller", "namespace"];
/// The ID prefix of messages that Varco generates.
const VARCO_MESSAGE_PREFIX: &str = "msg_varco_";

fn index_reasoning(index: &mut ContentIndex, item: &Node) -> Result<(), FormatError> {
    let kind = ContentKind::Reasoning { signature_pointer: None };
    let mut fields = collect_text_fields(index, item, "summary", &kind, "summary_text")?;
    fields.extend(collect_text_fields(index, item, "content", &kind, "reasoning_text")?);
    index.add_item(kind.clone(), item, fields);
    // Ollama puts plaintext reasoning in `encrypted_content`.
    if item.get_str("encrypted_content").contains(char::is_whitespace)
        && let Some(plaintext) = item.get("encrypted_content")
    {
        let fields = Vec::from_iter(item.find_text_field("encrypted_content")?);
        index.add_item(kind, &plaintext, fields);
    }
    Ok(())
}

pub(super) fn index_item(
    index: &mut ContentIndex,
    item: &Node,
    is_reply: bool,
) -> Result<(), FormatError> {
    let call_id = item.get_str("call_id");
    index.is_model_output = true;
    if let Some(known_keys) = built_in_tools::index_call(index, item) {
        return index_unknown_fields(
            index,
            item,
            &[known_keys.as_slice(), &COMMON_ITEM_KEYS].concat(),
        );
    }
    let known_keys: &[_] = match item.get_str("type") {
        "message" | "" => {
            let kind = if is_reply { ContentKind::Assistant } else { index.parse_role(item)? };
            let text_type =
                if kind == ContentKind::Assistant { "output_text" } else { "input_text" };
            index_content(index, item, "content", kind, text_type)?;
            &["role", "content", "phase"]
        }
        "reasoning" => {
            index_reasoning(index, item)?;
            &["summary", "content", "encrypted_content"]
        }
        _ if is_compaction(item.value) => {
            compaction::index_item(index, item, is_reply)?;
            compaction::ITEM_KEYS
        }
        "compaction_trigger" if !is_reply => &[],
        "function_call" => {
            index.add_function_call(item, item, call_id, "arguments", false)?;
            &["call_id", "name", "arguments"]
        }
        "custom_tool_call" => {
            index.add_function_call(item, item, call_id, "input", true)?;
            &["call_id", "name", "input"]
        }
        "function_call_output" | "custom_tool_call_output" if !is_reply => {
            index.is_model_output = false;
            let name = get_qualified_name(item)?.into();
            let kind = ContentKind::ToolResult { id: call_id.into(), name, failed: false };
            index_content(index, item, "output", kind, "input_text")?;
            &["call_id", "name", "output"]
        }
        // Another agent may have read untrusted text, so its message is not the user's.
        AGENT_MESSAGE if !is_reply => {
            index.is_model_output = false;
            let name = AGENT_MESSAGE.into();
            let kind = ContentKind::ToolResult { id: String::new(), name, failed: false };
            index_content(index, item, "content", kind, "input_text")?;
            &["content"]
        }
        "additional_tools" if !is_reply => {
            index.is_model_output = false;
            tool_updates::index_additional_tools(index, item)?
        }
        "tool_search_output" if !is_reply => {
            index.is_model_output = item.get_str("execution") == "server";
            tool_updates::index_search_output(index, item)?
        }
        "configuration_update" if !is_reply => {
            index.is_model_output = false;
            tool_updates::index_configuration_update(index, item)?
        }
        _ if !is_reply && let Some(tool) = built_in_tools::find_result_tool(item) => {
            index.is_model_output = false;
            built_in_tools::index_result(index, item, tool)?;
            &["call_id", "output"]
        }
        other => {
            built_in_tools::reject_ambiguous_call(item)?;
            index.is_model_output = !other.ends_with("_output");
            index.add_unreadable(other, item, None);
            return Ok(());
        }
    };
    index_unknown_fields(index, item, &[known_keys, &COMMON_ITEM_KEYS].concat())
}

impl Format for OpenAiResponses {
    fn path(&self) -> &'static str {
        "/responses"
    }

    fn stream_codec(&self) -> &'static dyn StreamCodec {
        &ResponsesCodec
    }

    fn retry_codec(&self) -> Option<&'static dyn RetryCodec> {
        Some(&ResponsesRetryCodec)
    }

    fn index_request(&self, request: &Node, index: &mut ContentIndex) -> Result<(), FormatError> {
        for key in ["conversation", "prompt", "background"] {
            if let Some(setting) = request.get(key)
                && setting.value.as_bool() != Some(false)
            {
                return Err(setting.create_error(
                    "keeps content at the provider, where policies cannot evaluate it; \
                     send the history or `previous_response_id`",
                ));
            }
        }
        index_unknown_fields(index, request, &[SETTING_KEYS, &["input"]].concat())?;
        index_routing_fields(index, request)?;
        index_hosted_tools(index, request, built_in_tools::is_client_tool)?;
        index.detect_json_output(request, "/text/format/type");
        index_content(index, request, "instructions", ContentKind::System, "input_text")?;
        index.turn = Some(0);
        let items = match request.get("input") {
            Some(input) if !input.value.is_string() => input.list_items()?,
            _ => return index_content(index, request, "input", ContentKind::User, "input_text"),
        };
        let mut reasoning_count = 0;
        for (turn, item) in items.iter().enumerate() {
            index.turn = Some(turn);
            index_item(index, item, false)?;
            // OpenAI rejects an ID that it did not issue, and reasoning without its following item.
            if item.get_str("id").starts_with(VARCO_MESSAGE_PREFIX) {
                let reasoning_items = items.get(turn - reasoning_count..turn).unwrap_or_default();
                index
                    .marker_pointers
                    .extend(reasoning_items.iter().map(|item| item.pointer.clone()));
                index.marker_pointers.push(format!("{}/id", item.pointer));
            }
            let is_reasoning = item.get_str("type") == "reasoning";
            reasoning_count = if is_reasoning { reasoning_count + 1 } else { 0 };
        }
        Ok(())
    }

    fn index_reply(&self, reply: &Node, index: &mut ContentIndex) -> Result<(), FormatError> {
        index_unknown_fields(index, reply, &[SETTING_KEYS, REPLY_KEYS].concat())?;
        index.turn = Some(0);
        for item in reply.get_required("output")?.list_items()? {
            index_item(index, &item, true)?;
        }
        Ok(())
    }

    fn repair_payload(&self, payload: &mut Value) {
        if let Some(Value::Array(history)) = payload.get_mut("input") {
            for item in history {
                built_in_tools::repair_call(item);
            }
        }
        if let Some(Value::Array(items)) = payload.get_mut("output") {
            items.retain(|item| {
                get_str(item, "type") != "message" || !get_array(item, "content").is_empty()
            });
        }
    }

    fn create_empty_reply(&self, id: &str, request: &Value, timestamp: i64) -> Value {
        json!({
            "id": format!("resp_varco_{id}"),
            "object": "response",
            "created_at": timestamp,
            "model": request.get("model"),
            "output": [],
            "parallel_tool_calls": true,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": 0,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": 0,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": 0,
            },
        })
    }

    fn add_text(&self, reply: &mut Value, _: usize, text: &str) {
        let id_suffix = get_str(reply, "id").rsplit('_').next().unwrap_or_default();
        let message = json!({
            "id": format!("{VARCO_MESSAGE_PREFIX}{id_suffix}"),
            "type": "message",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        });
        // Appended last, because a tool call must directly follow its reasoning.
        ensure_array(reply, "output").push(message);
    }

    /// The status is not `incomplete`, for which openai-agents raises an error.
    fn mark_stopped(&self, reply: &mut Value, _: usize) {
        *ensure_field(reply, "status") = "completed".into();
        *ensure_field(reply, "incomplete_details") = Value::Null;
    }

    fn max_tokens_keys(&self) -> &'static [&'static str] {
        &["max_output_tokens"]
    }

    fn supports_response_chains(&self) -> bool {
        true
    }
}
