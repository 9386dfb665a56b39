//! A configured and compiled policy, and the triggers that decide whether to instantiate it.

use std::sync::Arc;

use tokio::sync::OnceCell;
use varco_contract::{DecodedTexts, Event};
use varco_matcher::{Matcher, StreamMatcher};

use super::bindings::types;
use super::executable::ExecutableSlot;
use super::instance_state::{TriggerMatches, get_matcher};
use super::manifest::{Manifest, Trigger};
use crate::failure::{Failure, FailureKind};

/// The matchers of a list of pattern sets. All programs with those patterns share it. It is empty
/// after a load from the code cache, until [`Program::get_matchers`] is called.
pub(super) type MatcherCell = OnceCell<Arc<[Matcher]>>;

/// One policy file with one value of its settings. All policy sets that use both share it.
pub(super) struct Program {
    pub manifest: Manifest,
    pub matchers: Arc<MatcherCell>,
    /// Compiled when the first stream needs it.
    pub stream_matcher: OnceCell<Option<Arc<StreamMatcher>>>,
    pub executable: Arc<ExecutableSlot>,
}

pub(super) enum TriggerResult {
    NotFired,
    /// Includes the matches if a pattern trigger computed them.
    Fired(Option<TriggerMatches>),
}

impl Program {
    /// Returns the matcher of each pattern set. The first call may compile them.
    pub async fn get_matchers(&self) -> Result<&Arc<[Matcher]>, Failure> {
        match self.matchers.get() {
            Some(matchers) => Ok(matchers),
            // Boxed, so that this rare case does not enlarge the future of every check.
            None => Box::pin(self.matchers.get_or_try_init(|| self.compile_matchers())).await,
        }
    }

    async fn compile_matchers(&self) -> Result<Arc<[Matcher]>, Failure> {
        let mut matchers = Vec::new();
        for patterns in &self.manifest.patterns {
            let matcher = Matcher::new(patterns).await;
            matchers
                .push(matcher.map_err(|error| FailureKind::Trap.with_detail(error.to_string()))?);
        }
        Ok(matchers.into())
    }

    /// Converts `event` for the guest. A tool gets the name of the trigger that it fires, so a policy
    /// for `read` also restricts `files.read`.
    pub fn convert_event(&self, event: &Event) -> types::Event {
        let mut guest_event = types::Event::from(event);
        let trigger_names = self.manifest.triggers.iter().filter_map(|trigger| match trigger {
            Trigger::Tool(name) => Some(name.as_str()),
            Trigger::Matches(_) | Trigger::LargerThan(_) => None,
        });
        if let (Some(tool), Some(guest_tool)) = (&event.tool, &mut guest_event.tool)
            && let Some(name) = tool.select_name(trigger_names)
        {
            guest_tool.name = name.into();
        }
        guest_event
    }

    /// A policy that has no triggers fires on every event.
    pub async fn evaluate_triggers(
        &self,
        matchers: &[Matcher],
        event: &Event,
        decoded: Option<&DecodedTexts>,
    ) -> Result<TriggerResult, Failure> {
        if self.manifest.triggers.is_empty() {
            return Ok(TriggerResult::Fired(None));
        }
        for trigger in &self.manifest.triggers {
            let has_fired = match trigger {
                Trigger::LargerThan(max_bytes) => event.bytes as u64 > *max_bytes,
                Trigger::Tool(name) => event.tool.as_ref().is_some_and(|tool| tool.has_name(name)),
                &Trigger::Matches(set_id) => {
                    let matcher = get_matcher(matchers, set_id)?;
                    if let Some(decoded) = decoded.filter(|decoded| !decoded.is_empty()) {
                        // The guest searches decoded text itself, so the first match is sufficient.
                        Box::pin(matcher.has_match_with_decoded(&event.texts, decoded)).await?
                    } else {
                        let matches = matcher.find(&event.texts).await?;
                        if matches.is_empty() {
                            continue;
                        }
                        return Ok(TriggerResult::Fired(Some(TriggerMatches { set_id, matches })));
                    }
                }
            };
            if has_fired {
                return Ok(TriggerResult::Fired(None));
            }
        }
        Ok(TriggerResult::NotFired)
    }

    /// Returns `None` if the policy does not stream, or its streaming patterns are invalid.
    pub fn compile_stream_matcher(&self) -> Option<Arc<StreamMatcher>> {
        let streaming = self.manifest.streaming.as_ref()?;
        match StreamMatcher::new(&streaming.reach, &streaming.stand_ins) {
            Ok(matcher) => Some(Arc::new(matcher)),
            Err(error) => {
                let policy = &self.manifest.name;
                tracing::warn!(policy, "invalid streaming patterns; replies are buffered: {error}");
                None
            }
        }
    }
}
