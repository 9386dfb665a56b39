//! State for `previous_response_id` and `item_reference` in the Responses API. A request may refer
//! only to responses that this proxy returned to the same caller.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use varco::Interaction;
use varco::internal::store::{self, Transaction, add_saturating};
use varco::internal::{ControlExt, GatewaySession, HistoryState};
use varco::store::{EntryMetadata, Key, StoreError};

use super::enforcement::{ToolCall, ToolCallHistory};
use crate::error::ApiError;
use crate::formats::{ContentIndex, ContentKind, Document, Format, Node, get_str};

// Both names are also prefixes of stored keys.
const PREVIOUS_RESPONSE_ID: &str = "previous_response_id";
const ITEM_REFERENCE: &str = "item_reference";

/// The ID of a response that a provider has stored, and the URL of that upstream.
pub type ProviderResponse = (String, String);

/// The stored state after one response. The serialized field names must not change.
#[derive(Default, Serialize, Deserialize)]
struct ChainRecord {
    /// The last response from which no text or tool call was removed.
    #[serde(rename = "at_provider")]
    provider_response: Option<ProviderResponse>,
    /// The policy state after that response.
    #[serde(rename = "memento")]
    history_state: Option<HistoryState>,
    /// The tool calls in that response.
    calls: ToolCallHistory,
    /// The input and output tokens of that response.
    #[serde(rename = "tokens")]
    context_tokens: u64,
    /// Later items, which the provider lacks or has in another version. They are sent as history.
    #[serde(rename = "unsent")]
    unsent_items: Vec<Value>,
}

/// The enforcement state that a request inherits from the response that it refers to.
#[derive(Default)]
pub struct InheritedHistory {
    pub state: Option<HistoryState>,
    pub calls: ToolCallHistory,
}

#[derive(Default)]
pub struct ResponseChain {
    /// `None` if this request's reply is not to be stored.
    record: Option<Box<ChainRecord>>,
    /// The URL of the upstream that has the previous response.
    pinned_upstream_url: Option<String>,
    context_tokens: u64,
}

impl ResponseChain {
    /// Inlines the stored items that `request` refers to, among its first `max_items` input items.
    pub async fn resolve_references(
        format: &dyn Format,
        request: &mut Document,
        interaction: &Interaction,
        max_items: usize,
    ) -> Result<(Self, InheritedHistory), ApiError> {
        if !format.supports_response_chains() {
            return Ok(Default::default());
        }
        let items = request.get("/input").as_array().into_iter().flatten().take(max_items);
        let references = items.enumerate().filter(|(_, item)| is_item_reference(item));
        let pointers: Vec<_> = references.map(|(index, _)| format!("/input/{index}")).collect();
        for pointer in pointers {
            let id = get_str(request.get(&pointer), "id");
            let item = load_entry(interaction, ITEM_REFERENCE, id).await?;
            request.set(&pointer, item);
        }
        let mut record = ChainRecord::default();
        if let Some(id) = request.value().get(PREVIOUS_RESPONSE_ID).filter(|id| !id.is_null()) {
            let id = id.as_str().unwrap_or_default();
            record = load_entry(interaction, PREVIOUS_RESPONSE_ID, id).await?;
            let provider_id = record.provider_response.as_ref().map(|(id, _)| id);
            request.set_field(PREVIOUS_RESPONSE_ID, json!(provider_id));
            if !record.unsent_items.is_empty() {
                let mut items = std::mem::take(&mut record.unsent_items);
                items.extend(list_input_items(request.value()));
                request.set_field("input", items.into());
            }
        }
        let history =
            InheritedHistory { state: record.history_state.clone(), calls: record.calls.clone() };
        let mut chain = Self {
            record: None,
            pinned_upstream_url: record.provider_response.as_ref().map(|(_, url)| url.clone()),
            context_tokens: record.context_tokens,
        };
        if request.get("/store").as_bool() != Some(false) {
            record.unsent_items = list_input_items(request.value());
            chain.record = Some(record.into());
        }
        Ok((chain, history))
    }

    pub fn allows_upstream(&self, url: &str) -> bool {
        self.pinned_upstream_url.as_ref().is_none_or(|pinned| pinned == url)
    }

    /// The input tokens that the provider adds to the request from its stored context.
    pub fn context_tokens(&self) -> u64 {
        self.context_tokens
    }

    pub fn stores_reply(&self) -> bool {
        self.record.is_some()
    }

    /// Stores `reply` for later requests. `origin` is `None` if Varco generated the reply, or
    /// removed text or tool calls from it. If the write fails, the reply is still sent, and a
    /// request that refers to it is rejected.
    pub async fn save_reply(
        &mut self,
        format: &dyn Format,
        reply: &Value,
        origin: Option<ProviderResponse>,
        interaction: &GatewaySession,
    ) {
        let Some(mut record) = self.record.take() else { return };
        let reply_id = get_str(reply, "id");
        let items = reply.get("output").and_then(Value::as_array).cloned().unwrap_or_default();
        if origin.is_some() {
            let usage = varco_llm::parse_usage(reply).unwrap_or_default().tokens;
            *record = ChainRecord {
                provider_response: origin,
                history_state: Some(interaction.export_history_state()),
                calls: collect_tool_calls(format, reply),
                context_tokens: usage.input_tokens.saturating_add(usage.output_tokens),
                unsent_items: Vec::new(),
            };
        } else {
            for mut item in
                items.iter().filter(|item| get_str(item, "type") != "reasoning").cloned()
            {
                if let Value::Object(fields) = &mut item {
                    fields.shift_remove("id");
                }
                record.unsent_items.push(item);
            }
        }
        let mut entries = Vec::new();
        for item in items {
            entries
                .push((derive_entry_key(interaction, ITEM_REFERENCE, get_str(&item, "id")), item));
        }
        entries
            .push((derive_entry_key(interaction, PREVIOUS_RESPONSE_ID, reply_id), json!(record)));
        if let Err(error) = save_entries(interaction, entries).await {
            tracing::warn!("cannot store the response for `previous_response_id`: {error}");
        }
    }
}

pub(super) fn derive_entry_key(interaction: &Interaction, prefix: &str, id: &str) -> Key {
    let caller = interaction.caller();
    let name = [prefix, id].concat();
    store::derive_key(("response", &caller.tenant, &caller.key, &caller.user, &caller.agent, name))
}

async fn load_entry<T: DeserializeOwned>(
    interaction: &Interaction,
    prefix: &str,
    id: &str,
) -> Result<T, ApiError> {
    let entry =
        interaction.control().store().get(derive_entry_key(interaction, prefix, id)).await?;
    entry.ok_or_else(|| {
        ApiError::bad_request(format!(
            "`{prefix}` is unknown or expired for this caller; \
             send the history"
        ))
    })
}

pub(super) async fn save_entries(
    interaction: &Interaction,
    entries: Vec<(Key, Value)>,
) -> Result<(), StoreError> {
    let caller = interaction.caller();
    let ttl = interaction.policy_set().conversations.keep.0;
    let owner = store::derive_owner_key(caller.tenant.as_deref(), caller.user.as_deref());
    let write = move |transaction: &mut Transaction| {
        let metadata = EntryMetadata::new(add_saturating(transaction.now, ttl)).with_owner(owner);
        for (key, value) in &entries {
            transaction.put(*key, value, metadata.clone())?;
        }
        Ok(())
    };
    interaction.control().store().update(Vec::new(), write).await
}

fn is_item_reference(item: &Value) -> bool {
    match item.get("type").and_then(Value::as_str) {
        Some(item_type) => item_type == ITEM_REFERENCE,
        None => item.get("role").is_none() && item.get("id").is_some(),
    }
}

fn list_input_items(request: &Value) -> Vec<Value> {
    match request.get("input") {
        Some(Value::Array(items)) => items.clone(),
        None | Some(Value::Null) => Vec::new(),
        Some(text) => vec![json!({"role": "user", "content": text})],
    }
}

fn collect_tool_calls(format: &dyn Format, reply: &Value) -> ToolCallHistory {
    let mut index = ContentIndex::for_reply();
    // Enforcement has already validated the reply.
    let _ = format.index_reply(&Node::from_root(reply), &mut index);
    let mut calls = ToolCallHistory::new();
    for item in index.items {
        if let ContentKind::ToolCall { id, name, encoding } = item.kind
            && let Some(field) = item.fields.first()
            && let Some(encoded_arguments) = reply.pointer(&field.pointer)
            && let Some(arguments) =
                (ToolCall { name: &name, encoded_arguments, encoding }).parse_arguments()
        {
            calls.insert(id, (name, arguments));
        }
    }
    calls
}
