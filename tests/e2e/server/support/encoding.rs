//! Encodes conversation items as the request and reply bodies of each wire format.

use serde_json::{Value, json};

use super::decoding::{get_array, get_string};
use super::{Item, WireFormat};

impl WireFormat {
    pub fn build_request(self, items: &[Item], is_streaming: bool) -> Value {
        let mut request = json!({"model": self.model_name(), "stream": is_streaming});
        if self == Self::Messages {
            request["max_tokens"] = 100.into();
        }
        let mut messages = Vec::new();
        for (index, item) in items.iter().enumerate() {
            match (self, item) {
                (Self::Messages, Item::System(text)) => request["system"] = json!(text),
                _ => messages.push(self.encode_item(item, index)),
            }
        }
        let messages_key = if self == Self::Responses { "input" } else { "messages" };
        request[messages_key] = messages.into();
        request
    }

    /// Builds a reply that reports 10 input tokens and 5 output tokens. Item IDs are numbered
    /// from `100 * reply_id`.
    pub fn build_reply(self, items: &[Item], reply_id: usize) -> Value {
        let encoded_items: Vec<_> = items
            .iter()
            .enumerate()
            .map(|(index, item)| self.encode_item(item, 100 * reply_id + index))
            .collect();
        let has_tool_calls = items.iter().any(|item| matches!(item, Item::ToolCall(..)));
        match self {
            Self::Chat => json!({
                "id": format!("chatcmpl-{reply_id}"),
                "object": "chat.completion",
                "created": 1,
                "model": "gpt",
                "choices": [{
                    "index": 0,
                    "message": merge_chat_messages(&encoded_items),
                    "finish_reason": if has_tool_calls { "tool_calls" } else { "stop" },
                }],
                "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
            }),
            Self::Responses => json!({
                "id": format!("resp_{reply_id}"),
                "object": "response",
                "created_at": 1,
                "model": "gpt",
                "status": "completed",
                "output": encoded_items,
                "parallel_tool_calls": true,
                "tool_choice": "auto",
                "tools": [],
                "usage": {
                    "input_tokens": 10,
                    "output_tokens": 5,
                    "total_tokens": 15,
                    "input_tokens_details": {"cached_tokens": 0},
                    "output_tokens_details": {"reasoning_tokens": 0},
                },
            }),
            Self::Messages => json!({
                "id": format!("msg_{reply_id}"),
                "type": "message",
                "role": "assistant",
                "model": "claude",
                "content": Vec::from_iter(encoded_items.iter().map(|item| &item["content"][0])),
                "stop_sequence": null,
                "stop_reason": if has_tool_calls { "tool_use" } else { "end_turn" },
                "usage": {"input_tokens": 10, "output_tokens": 5},
            }),
        }
    }

    fn encode_item(self, item: &Item, item_id: usize) -> Value {
        use WireFormat::{Chat, Messages, Responses};
        let build_message = |role, content| json!({"role": role, "content": content});
        match (self, item) {
            (_, Item::System(text)) => build_message("system", json!(text)),
            (_, Item::User(parts)) if parts.len() == 1 => build_message("user", json!(parts[0])),
            (_, Item::User(parts)) => {
                let part_type = if self == Responses { "input_text" } else { "text" };
                let content = parts.iter().map(|part| json!({"type": part_type, "text": part}));
                build_message("user", content.collect())
            }
            (Chat, Item::Image) => build_message(
                "user",
                json!([{"type": "image_url", "image_url": {"url": "data:PIXELS"}}]),
            ),
            (Chat, Item::Assistant(text)) => build_message("assistant", json!(text)),
            (Chat, Item::Reasoning(text)) => {
                json!({"role": "assistant", "reasoning_content": text})
            }
            (Chat, Item::ToolCall(name, arguments)) => json!({
                "role": "assistant",
                "tool_calls": [{
                    "id": name,
                    "type": "function",
                    "function": {"name": name, "arguments": arguments},
                }],
            }),
            (Chat, Item::ToolResult(call_id, text)) => {
                json!({"role": "tool", "tool_call_id": call_id, "content": text})
            }
            (Responses, Item::Image) => {
                build_message("user", json!([{"type": "input_image", "image_url": "data:PIXELS"}]))
            }
            (Responses, Item::Assistant(text)) => json!({
                "type": "message",
                "id": format!("msg_{item_id}"),
                "role": "assistant",
                "status": "completed",
                "content": [{"type": "output_text", "text": text, "annotations": []}],
            }),
            (Responses, Item::Reasoning(text)) => json!({
                "type": "reasoning",
                "id": format!("rs_{item_id}"),
                "summary": [{"type": "summary_text", "text": text}],
                "encrypted_content": "c2VhbGVk",
            }),
            (Responses, Item::ToolCall(name, arguments)) => json!({
                "type": "function_call",
                "id": format!("fc_{item_id}"),
                "call_id": name,
                "name": name,
                "arguments": arguments,
                "status": "completed",
            }),
            (Responses, Item::ToolResult(call_id, text)) => {
                json!({"type": "function_call_output", "call_id": call_id, "output": text})
            }
            (Messages, Item::Image) => build_message(
                "user",
                json!([{"type": "image", "source": {"type": "base64", "data": "PIXELS"}}]),
            ),
            (Messages, Item::Assistant(text)) => {
                build_message("assistant", json!([{"type": "text", "text": text}]))
            }
            (Messages, Item::Reasoning(text)) => build_message(
                "assistant",
                json!([{"type": "thinking", "thinking": text, "signature": "c2lnbmVk"}]),
            ),
            (Messages, Item::ToolCall(name, arguments)) => {
                let tool_input = arguments.parse().unwrap_or(json!(arguments));
                build_message(
                    "assistant",
                    json!([{"type": "tool_use", "id": name, "name": name, "input": tool_input}]),
                )
            }
            (Messages, Item::ToolResult(call_id, text)) => build_message(
                "user",
                json!([{"type": "tool_result", "tool_use_id": call_id, "content": text}]),
            ),
        }
    }
}

/// Concatenates the text fields and the tool calls of `messages` into one assistant message.
fn merge_chat_messages(messages: &[Value]) -> Value {
    let mut merged = json!({"role": "assistant"});
    for (key, value) in messages.iter().flat_map(|message| message.as_object().unwrap()) {
        if key == "role" {
            continue;
        }
        merged[key] = match value {
            Value::Array(tool_calls) => [get_array(&merged[key]), tool_calls].concat().into(),
            text => [get_string(&merged[key]), get_string(text)].concat().into(),
        };
    }
    merged
}
