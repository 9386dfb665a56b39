//! Converts a [`Prompt`] to a genai request.

use std::collections::HashSet;

use genai::ModelIden;
use genai::adapter::AdapterKind;
use genai::chat::{self, ChatMessage, ChatRequest, MessageContent, ToolResponse};
use serde::Deserialize;

use super::reasoning::{SignatureScope, SignedReasoning};
use crate::message::{Exchange, Message};
use crate::model::Prompt;
use crate::tools::is_portable_identifier;

/// Returns the request for `prompt`, and the scope of any signature in the reply of `model`.
pub fn build_request(prompt: Prompt, model: &ModelIden) -> (ChatRequest, SignatureScope) {
    let mut request =
        ChatRequest { system: prompt.system.map(String::from), ..ChatRequest::default() };
    // `request.tools` stays `None` if there are no tools, because OpenAI rejects an empty list.
    for tool in prompt.tools {
        let definition = chat::Tool::new(&*tool.name)
            .with_description(&tool.description)
            .with_schema(tool.schema.clone());
        request = request.append_tool(definition);
    }
    let adapter = model.adapter_kind;
    let mut scope = SignatureScope::new(model, &request);
    let mut used_ids = HashSet::new();
    for message in prompt.messages {
        let start_index = request.messages.len();
        match message {
            Message::User(text) | Message::Note(text) => {
                request.messages.push(ChatMessage::user(text));
            }
            Message::Assistant(text) => request.messages.push(ChatMessage::assistant(text)),
            Message::Tools(exchanges) => {
                request.messages.extend(convert_exchanges(
                    exchanges,
                    adapter,
                    scope,
                    &mut used_ids,
                ));
            }
        }
        scope =
            scope.with_messages(adapter, request.messages.get(start_index..).unwrap_or_default());
    }
    (request, scope)
}

/// Returns an assistant message with the calls of `exchanges`, followed by their results. Reasoning
/// is included only if it was signed in `scope`.
fn convert_exchanges(
    exchanges: &[Exchange],
    adapter: AdapterKind,
    scope: SignatureScope,
    used_ids: &mut HashSet<String>,
) -> Vec<ChatMessage> {
    let mut assistant_parts = Vec::new();
    let mut results = Vec::new();
    for Exchange { call, result, .. } in exchanges {
        if let Some(value) = &call.reasoning
            && let Ok(reasoning) = SignedReasoning::deserialize(value)
            && reasoning.scope == scope
        {
            assistant_parts.extend(reasoning.parts);
        }
        let call_id = match adapter {
            AdapterKind::Anthropic => assign_unique_id(&call.id, used_ids),
            _ => call.id.clone(),
        };
        let call = chat::ToolCall {
            call_id,
            fn_name: call.tool.clone(),
            fn_arguments: call.arguments.clone(),
            thought_signatures: None,
        };
        results.push(ToolResponse::from_tool_call(&call, result));
        assistant_parts.push(call.into());
    }
    let mut messages = vec![ChatMessage::assistant(MessageContent::from_parts(assistant_parts))];
    match adapter {
        // genai sends only the last result of a message to Ollama.
        AdapterKind::Ollama => messages.extend(results.into_iter().map(ChatMessage::from)),
        _ => messages.push(results.into()),
    }
    messages
}

/// Returns `id`, or a generated id if Anthropic would reject it as malformed or duplicate. Such ids
/// come from other providers, after a failover.
fn assign_unique_id(id: &str, used_ids: &mut HashSet<String>) -> String {
    let unique_id = if is_portable_identifier(id) && !used_ids.contains(id) {
        id.to_owned()
    } else {
        format!("varco_{}", used_ids.len())
    };
    used_ids.insert(unique_id.clone());
    unique_id
}
