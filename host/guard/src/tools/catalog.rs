//! The definitions that one MCP server currently offers, with their pins and verdicts.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde_json::{Value, json};
use varco_runtime::BoxFuture;
use varco_runtime::store::StoreError;

use super::definition::{DefinitionError, compute_version, extract_pinned_fields, parse_tool_name};
use super::verdicts::{CheckedDefinition, DefinitionVerdict};
use crate::interaction::Interaction;
use crate::tool_pins::{PinObservation, PinState, RevisionTracker};

/// The key of the server's instructions. No tool has an empty name.
const INSTRUCTIONS_KEY: &str = "";

/// Checks and pins the tool definitions and the instructions of one MCP server. It caches what the
/// server last listed, so keep one catalog for each server, across requests and reloads.
///
/// # Examples
///
/// ```no_run
/// use serde_json::{Value, json};
/// use varco::tools::{CallAuthorization, ToolCatalog};
/// use varco::{Caller, Guard};
///
/// # async fn call_tool(guard: &Guard, definitions: Vec<Value>) -> anyhow::Result<()> {
/// let catalog = ToolCatalog::new("files");
/// let mut interaction = guard.begin(Caller::user("u-1"));
/// let definitions_for_model = catalog.review_tools(&interaction, definitions).await?;
///
/// let arguments = json!({"path": "notes.txt"});
/// let authorization = catalog.authorize_call(&mut interaction, "read_file", &arguments).await?;
/// if authorization == CallAuthorization::Allowed {
///     let decision = interaction.tool_call("read_file", arguments).await;
/// }
/// # Ok(())
/// # }
/// ```
pub struct ToolCatalog {
    server_name: String,
    entries: Mutex<HashMap<String, CatalogEntry>>,
    /// The number of calls to [`ToolCatalog::invalidate`].
    generation: AtomicU64,
}

/// Whether a tool's definition permits a call. The call must still pass the tool layer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum CallAuthorization {
    /// The definition is pinned, and the policies pass it.
    Allowed,
    /// The definition has changed, or a policy blocks it. The audit records the refused call.
    Withheld {
        /// The message for the model and the end user.
        message: String,
    },
    /// The catalog has no current definition. Pass the server's tools to
    /// [`ToolCatalog::review_tools`] and ask again, or refuse the call.
    Unknown,
}

#[derive(Clone)]
struct CatalogEntry {
    definition: Arc<CheckedDefinition>,
    pin: PinState,
    /// The tracker of the guard whose store has `pin`.
    tracker: Arc<RevisionTracker>,
    /// The latest generation of the catalog in which the server listed the definition.
    generation: u64,
}

impl CatalogEntry {
    /// Whether the definition is pinned, and no pin has changed since. A changed definition is read
    /// again on each use, so that its acceptance applies immediately.
    fn has_valid_pin(&self, tracker: &Arc<RevisionTracker>) -> bool {
        self.pin.is_pinned
            && Arc::ptr_eq(&self.tracker, tracker)
            && self.pin.read_revision >= tracker.get_latest()
    }
}

impl ToolCatalog {
    /// Creates an empty catalog. `server_name` identifies the server's pins in the store, so it
    /// must come from the operator and not from the server.
    pub fn new(server_name: impl Into<String>) -> Self {
        Self { server_name: server_name.into(), entries: Mutex::default(), generation: 0.into() }
    }

    /// Pins and checks `definitions`, which are the `tools` of a `tools/list` result. Returns those
    /// that the caller of `interaction` may see, in order and with the policies' edits.
    ///
    /// A tool is omitted if its definition is invalid, differs from its pin, or is blocked or held,
    /// or if the caller can never call it. No counter, approval or policy memory changes.
    ///
    /// # Errors
    ///
    /// Returns an error if a pin is not cached and the store fails.
    pub async fn review_tools(
        &self,
        interaction: &Interaction,
        definitions: Vec<Value>,
    ) -> Result<Vec<Value>, StoreError> {
        self.review_listing(interaction, definitions, self.generation()).await
    }

    /// Like [`Self::review_tools`], for `definitions` that were requested in `generation`. If the
    /// catalog has been invalidated since, they do not make their tools callable.
    ///
    /// # Errors
    ///
    /// Returns an error if a pin is not cached and the store fails.
    pub async fn review_listing(
        &self,
        interaction: &Interaction,
        definitions: Vec<Value>,
        generation: u64,
    ) -> Result<Vec<Value>, StoreError> {
        let definitions = self.assign_names(definitions);
        let mut reviewed = self.review_definitions(interaction, definitions, generation).await?;
        if interaction.is_access_denied(interaction.caller().agent.as_deref()).await {
            return Ok(Vec::new());
        }
        let names: Vec<_> = reviewed.iter().map(|(name, _)| name.as_str()).collect();
        let denied_names = interaction.find_denied_tools(&names).await;
        reviewed.retain(|(name, _)| !denied_names.contains(name));
        Ok(reviewed.into_iter().map(|(_, definition)| definition).collect())
    }

    /// Pins and checks the server's `instructions`. Returns them with the policies' edits, or
    /// `None` if they are withheld.
    ///
    /// # Errors
    ///
    /// Returns an error if the pin is not cached and the store fails.
    pub async fn review_instructions(
        &self,
        interaction: &Interaction,
        instructions: &str,
    ) -> Result<Option<String>, StoreError> {
        let definition = (INSTRUCTIONS_KEY.into(), json!({"instructions": instructions}));
        let reviewed =
            self.review_definitions(interaction, vec![definition], self.generation()).await?;
        let text = reviewed.first().and_then(|(_, value)| value.get("instructions")?.as_str());
        Ok(text.map(String::from))
    }

    /// Returns whether the definition of `tool_name` permits a call. For a pinned tool, this reads
    /// the store only after a pin has changed. `arguments` is for the audit record of a refusal.
    ///
    /// # Errors
    ///
    /// Returns an error if the pin is not cached and the store fails.
    pub async fn authorize_call(
        &self,
        interaction: &mut Interaction,
        tool_name: &str,
        arguments: &Value,
    ) -> Result<CallAuthorization, StoreError> {
        let server = &self.server_name;
        let Some(entry) = self.load_current_entry(interaction, tool_name).await? else {
            return Ok(CallAuthorization::Unknown);
        };
        let cause = if entry.pin.is_pinned {
            match entry.definition.get_verdict(interaction, server).await {
                DefinitionVerdict::Blocked => "did not pass the policies",
                _ => return Ok(CallAuthorization::Allowed),
            }
        } else {
            "has changed, and no operator has accepted it"
        };
        let reason = format!("the tool's definition on the MCP server `{server}` {cause}");
        let message =
            Box::pin(interaction.reject_withheld_call(tool_name, arguments.clone(), reason)).await;
        Ok(CallAuthorization::Withheld { message })
    }

    /// Makes every tool [`CallAuthorization::Unknown`] until it is listed again. Call this when the
    /// server announces a new list, or restarts.
    pub fn invalidate(&self) {
        self.generation.fetch_add(1, Ordering::SeqCst);
    }

    /// A number that each [`Self::invalidate`] increases. Read it before requesting a list from the
    /// server, and pass it to [`Self::review_listing`].
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::SeqCst)
    }

    /// Returns the entry of `tool_name`, unless its pin has changed since the tool was listed.
    async fn load_current_entry(
        &self,
        interaction: &Interaction,
        tool_name: &str,
    ) -> Result<Option<CatalogEntry>, StoreError> {
        let service = &interaction.control().services().tool_pins;
        let entry = self.entries.lock().get(tool_name).cloned();
        let Some(entry) = entry.filter(|entry| {
            entry.generation == self.generation()
                && entry.definition.tool.is_some()
                && Arc::ptr_eq(&entry.tracker, &service.tracker)
        }) else {
            return Ok(None);
        };
        if entry.has_valid_pin(&service.tracker) {
            return Ok(Some(entry));
        }
        let read_revision = service.tracker.get_latest();
        let pin_revision = service.load_pin_revision(&self.server_name, tool_name).await?;
        if pin_revision != Some(entry.pin.pin_revision) {
            return Ok(None);
        }
        if let Some(cached) = self.entries.lock().get_mut(tool_name)
            && cached.pin.pin_revision == entry.pin.pin_revision
        {
            cached.pin.read_revision = read_revision;
        }
        Ok(Some(entry))
    }

    /// Pairs each of `definitions` with its name, and omits those with no valid and unique name.
    fn assign_names(&self, definitions: Vec<Value>) -> Vec<(String, Value)> {
        let mut named_definitions = Vec::new();
        let mut seen_names = HashSet::new();
        let mut duplicate_names = HashSet::new();
        for definition in definitions {
            match parse_tool_name(&definition).map(String::from) {
                Ok(name) if seen_names.insert(name.clone()) => {
                    named_definitions.push((name, definition));
                }
                Ok(name) => {
                    self.discard_entry(&name, &DefinitionError::DuplicateName);
                    duplicate_names.insert(name);
                }
                Err(error) => self.log_invalid_definition(&error),
            }
        }
        named_definitions.retain(|(name, _)| !duplicate_names.contains(name));
        named_definitions
    }

    /// Returns the `definitions` that are pinned and that the policies pass, with their edits.
    fn review_definitions<'a>(
        &'a self,
        interaction: &'a Interaction,
        definitions: Vec<(String, Value)>,
        generation: u64,
    ) -> BoxFuture<'a, Result<Vec<(String, Value)>, StoreError>> {
        Box::pin(async move {
            let pinned_definitions =
                self.update_entries(interaction, &definitions, generation).await?;
            let mut reviewed = Vec::new();
            for (key, value) in definitions {
                let Some(definition) = pinned_definitions.get(&key) else { continue };
                match definition.get_verdict(interaction, &self.server_name).await {
                    DefinitionVerdict::Unchanged => reviewed.push((key, value)),
                    DefinitionVerdict::Edited(edited) => {
                        reviewed.push((key, Value::clone(&edited)))
                    }
                    DefinitionVerdict::Blocked => {}
                }
            }
            Ok(reviewed)
        })
    }

    /// Makes `definitions` the current entries, and returns those that are pinned.
    async fn update_entries(
        &self,
        interaction: &Interaction,
        definitions: &[(String, Value)],
        generation: u64,
    ) -> Result<HashMap<String, Arc<CheckedDefinition>>, StoreError> {
        let service = &interaction.control().services().tool_pins;
        let mut pinned_definitions = HashMap::new();
        let mut uncached_definitions = Vec::new();
        let mut observations = Vec::new();
        for (key, value) in definitions {
            let entry = self.relist_entry(key, value, generation);
            if let Some(entry) = &entry
                && entry.has_valid_pin(&service.tracker)
            {
                pinned_definitions.insert(key.clone(), entry.definition.clone());
                continue;
            }
            let pinned_fields = match extract_pinned_fields(value) {
                Ok(pinned_fields) => pinned_fields,
                Err(error) => {
                    self.discard_entry(key, &error);
                    continue;
                }
            };
            let tool = (key != INSTRUCTIONS_KEY).then(|| key.clone());
            observations.push(PinObservation {
                tool: tool.clone(),
                version: compute_version(&pinned_fields),
                definition: pinned_fields,
                is_new: entry.is_none(),
            });
            let definition = match entry {
                Some(entry) => entry.definition,
                None => Arc::new(CheckedDefinition::new(tool, value.clone())),
            };
            uncached_definitions.push((key, definition));
        }
        let states = service.apply_observations(&self.server_name, &observations).await?;
        let mut entries = self.entries.lock();
        for ((key, mut definition), state) in uncached_definitions.into_iter().zip(states) {
            let Some(pin) = state else { continue };
            let mut generation = generation;
            // A concurrent request may have inserted the same definition, with its verdicts.
            if let Some(entry) = entries.get(key)
                && entry.definition.value == definition.value
            {
                definition = entry.definition.clone();
                generation = generation.max(entry.generation);
            }
            if pin.is_pinned {
                pinned_definitions.insert(key.clone(), definition.clone());
            }
            let tracker = service.tracker.clone();
            entries.insert(key.clone(), CatalogEntry { definition, pin, tracker, generation });
        }
        Ok(pinned_definitions)
    }

    /// Returns the entry of `key` if it has the definition `value`. An entry with another
    /// definition is removed, so that its tool is not callable if the store then fails.
    fn relist_entry(&self, key: &str, value: &Value, generation: u64) -> Option<CatalogEntry> {
        let mut entries = self.entries.lock();
        let entry = entries.get_mut(key)?;
        if entry.definition.value != *value {
            entries.remove(key);
            return None;
        }
        entry.generation = generation.max(entry.generation);
        Some(entry.clone())
    }

    fn discard_entry(&self, key: &str, error: &DefinitionError) {
        self.entries.lock().remove(key);
        self.log_invalid_definition(error);
    }

    fn log_invalid_definition(&self, error: &DefinitionError) {
        tracing::warn!(server = self.server_name, "a definition is withheld, because {error}");
    }
}
