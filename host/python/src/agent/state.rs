//! The state of one run.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use foldhash::fast::RandomState;
use parking_lot::Mutex;
use pyo3::prelude::*;
use serde_json::Value;
use varco::audit::InteractionStatus;
use varco::gateway::GatewaySession;
use varco::tools::ToolCatalog;
use varco::{Content, Decision, Event, Failure, Interaction, Ruling};

use super::part::{Part, SharedText};
use crate::conversion::Json;
use crate::decision::convert_decision;
use crate::errors::{convert_store_error, create_stop_error};
use crate::session::InteractionOwner;

/// Replaces content that must not reach the model.
pub const WITHHELD_TEXT: &str = "[withheld]";

const SYSTEM_PROMPT_FACT: &str = "system_prompt";

/// The catalogs of one guard, by the name of the MCP server.
pub type ToolCatalogs = Mutex<HashMap<String, Arc<ToolCatalog>>>;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct RunOptions {
    /// The operator to whom the framework's decisions are attributed. `None` ignores its approvals.
    pub approver: Option<String>,
    pub allow_unread: bool,
    pub facts: HashMap<String, Json>,
}

/// A call that passed the tool layer, and has no result yet.
pub struct RunningCall {
    pub tool: String,
    pub arguments: Value,
    /// The tool raised an error, which the framework will convert to a result.
    pub failed: bool,
}

pub struct RunState {
    pub session: GatewaySession,
    pub approver: Option<String>,
    pub allows_unread: bool,
    pub catalogs: Arc<ToolCatalogs>,
    /// The model's view of each evaluated part, or `None` if that is the part itself.
    pub model_views: HashMap<Part, Option<String>, RandomState>,
    /// The calls as the model generated them in this run, by id, until they are checked.
    pub generated_calls: HashMap<String, Part>,
    /// The calls of this run that wait for no approval, so that their holds need not be loaded.
    pub new_call_ids: HashSet<String>,
    /// The held calls for which the framework pauses.
    pub paused_call_ids: HashSet<String>,
    pub running_calls: HashMap<String, RunningCall>,
    /// The text that accompanied the latest tool calls.
    pub call_reason: Option<String>,
    /// The system messages so far, unless no policy can read the fact or it has another source.
    system_prompt: Option<String>,
    follows_history: bool,
}

impl InteractionOwner for RunState {
    fn interaction_mut(&mut self) -> &mut Interaction {
        &mut self.session
    }
}

/// The status would otherwise follow from the last event, which may be another call's result.
impl Drop for RunState {
    fn drop(&mut self) {
        if !self.paused_call_ids.is_empty() {
            self.session.set_status(InteractionStatus::Held, None);
        }
    }
}

impl RunState {
    pub fn new(
        mut interaction: Interaction,
        options: RunOptions,
        catalogs: Arc<ToolCatalogs>,
    ) -> Self {
        let policy_set = interaction.policy_set();
        let supplies_prompt = policy_set.uses_capability("facts")
            && !policy_set.has_fact(SYSTEM_PROMPT_FACT)
            && !options.facts.contains_key(SYSTEM_PROMPT_FACT);
        if supplies_prompt {
            interaction.set_fact(SYSTEM_PROMPT_FACT, "".into());
        }
        for (name, value) in options.facts {
            interaction.set_fact(name, value.0);
        }
        Self {
            session: GatewaySession::new(interaction),
            approver: options.approver,
            allows_unread: options.allow_unread,
            catalogs,
            model_views: HashMap::default(),
            generated_calls: HashMap::new(),
            new_call_ids: HashSet::new(),
            paused_call_ids: HashSet::new(),
            running_calls: HashMap::new(),
            call_reason: None,
            system_prompt: supplies_prompt.then(String::new),
            follows_history: false,
        }
    }

    /// Creates the vault, unless the run has one. Its placeholders depend only on the caller, so
    /// those in stored tool calls stay valid when the framework edits or trims the history.
    pub async fn follow_history(&mut self) -> PyResult<()> {
        if !self.follows_history {
            self.session.follow_history("").await.map_err(convert_store_error)?;
            self.follows_history = true;
        }
        Ok(())
    }

    /// Adds `text` to the fact that `prompt-leak` compares replies with.
    pub fn add_system_prompt(&mut self, text: &str) {
        if let Some(prompt) = &mut self.system_prompt {
            prompt.extend([text, "\n"]);
            self.session.set_fact(SYSTEM_PROMPT_FACT, prompt.as_str().into());
        }
    }

    /// Joins `texts` so that a value that spans two of them is found.
    pub async fn join_texts(
        &mut self,
        texts: &[SharedText],
        create_event: impl FnOnce(String) -> Event,
    ) -> SharedText {
        if let [text] = texts {
            return text.clone();
        }
        let texts: Vec<_> = texts.iter().map(|text| &**text).collect();
        // Boxed, so that this rare future does not enlarge those of its callers.
        let separators = Box::pin(self.session.select_separators(&texts, create_event)).await;
        let separators = std::iter::once("").chain(separators);
        let segments = separators.zip(texts).flat_map(|(separator, text)| [separator, text]);
        segments.collect::<String>().into()
    }

    /// Saves the model's `view` of `part`, whose joined text is `text`. Returns the text for the
    /// framework to store, unless that is `text`.
    pub fn add_checked_part(&mut self, part: &Part, text: &str, view: String) -> Option<String> {
        if view == text {
            self.model_views.insert(part.clone(), None);
            return None;
        }
        let stored_text = self.session.reveal(&view);
        let stored_part = part.replace_content(stored_text.clone(), self.allows_unread);
        self.model_views.insert(stored_part, (view != stored_text).then(|| view.clone()));
        self.model_views.insert(part.clone(), Some(view));
        (stored_text != text).then_some(stored_text)
    }

    /// Appends a notice to `view` if the unread blocks of `part` must be removed.
    pub fn withhold_unread(&mut self, part: &Part, view: &mut String) {
        if self.must_remove_unread(part) {
            *view += if view.is_empty() { "" } else { "\n" };
            *view += WITHHELD_TEXT;
        }
    }

    /// Records the unread blocks of `part` if they are allowed. Returns whether they must be
    /// removed instead.
    pub fn must_remove_unread(&mut self, part: &Part) -> bool {
        if self.allows_unread {
            for kind in &part.unread_kinds {
                self.session.record_unread_content(kind);
            }
        }
        !self.allows_unread && !part.unread_kinds.is_empty()
    }
}

/// Blocks `event` because of `failure`, and returns the exception that ends the run.
pub async fn reject_event(session: &mut GatewaySession, event: Event, failure: Failure) -> PyErr {
    let Decision { report, .. } = Box::pin(session.reject_event(event, failure)).await;
    let ruling = Ruling::Stop { message: String::new(), held: None };
    let decision = Decision { ruling, report, approval: None };
    convert_decision(decision, Value::Null).map_or_else(|error| error, create_stop_error)
}

/// Returns the text that `decision` passes, or else the exception that ends the run.
pub fn require_text(decision: Decision<Option<Content>>, original: &str) -> PyResult<String> {
    if decision.report.outcome.passes() {
        return Ok(extract_text(decision).unwrap_or_default());
    }
    Err(create_stop_error(convert_decision(decision, original.into())?))
}

/// Returns the text that `decision` passes, if any.
pub fn extract_text(decision: Decision<Option<Content>>) -> Option<String> {
    decision.ruling.into_result().ok().flatten().map(Content::into_text)
}
