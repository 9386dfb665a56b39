//! The agent loop: see [`RunExecutor::run_loop`]. The sibling modules implement its steps.

use std::sync::Arc;

use varco::approvals::ApprovalError;
use varco::audit::InteractionStatus;
use varco::internal::BoxFuture;
use varco::tickets::Cause;
use varco::{Content, Decision, Event, FailureKind, Handling, Interaction, Layer, Ruling};

use super::ending::{Ending, Step};
use super::fallback_text::{AWAITING_APPROVAL, get_unfinished_message};
use super::pending_turn::PendingTurn;
use super::streaming::TextSink;
use super::transcript::Transcript;
use crate::agent::Agent;
use crate::conversation;
use crate::model::Reply;
use crate::toolset::Toolset;

/// The result of a step of the loop. `Err` ends the run without a reply from the model.
pub type StepResult<T> = Result<T, Ending>;

/// The decision on an event that is not held.
pub enum Checked {
    /// The event passed. This is its content, with the policies' edits.
    Passed(Option<Content>),
    /// The event was blocked, with this message.
    Blocked(String),
}

/// The state of one run.
pub struct RunExecutor<'a> {
    /// The agent that received the user's message.
    pub main_agent: &'a Agent,
    /// The agent that takes the next turn.
    pub active_agent: &'a Agent,
    /// The tools of `active_agent`, as of its latest turn.
    pub toolset: Arc<Toolset>,
    /// Whether `toolset` has been updated since `active_agent` became active.
    pub is_toolset_current: bool,
    pub interaction: &'a mut Interaction,
    pub transcript: Transcript,
    /// The user's unchecked message, for a ticket that is opened before the input layer passes it.
    pub raw_message: String,
    /// The first model turn, if it started concurrently with a slow input policy.
    pub speculative_turn: Option<PendingTurn<'a>>,
    /// Receives the reply's text, if the run is streamed.
    pub sink: Option<TextSink<'a>>,
    /// The prefix of the current reply that `sink` has received.
    pub streamed_text: String,
    /// The audit record's status if the run ends as [`Ending::Unavailable`].
    pub unavailable_status: InteractionStatus,
    steps: Vec<Step>,
}

impl<'a> RunExecutor<'a> {
    /// Runs the four layers around the model, and returns the reply to the user. A resumed run has
    /// no new `message`.
    async fn run_loop(&mut self, message: Option<String>) -> StepResult<String> {
        if let Some(message) = message {
            // 1. The perimeter.
            self.check_event(Event::perimeter(message.len())).await?;
            self.load_history().await?;

            // 2. The input layer. The message may be the confirmation that a paused run awaits.
            let input = self.check_input(message).await;
            if let Some(approval_id) = self.interaction.confirmed_approval().map(String::from) {
                if let Some(reply) = self.restore_confirmed_run(approval_id).await? {
                    return Ok(reply);
                }
            } else {
                self.accept_user_message(input?).await?;
            }
        }

        while self.transcript.consume_turn() {
            let Reply { text, calls, .. } = self.call_model().await?;

            // 3. The tool layer. Calls run only if a turn remains to report their results.
            if !calls.is_empty() {
                if self.transcript.remaining_turns > 0 {
                    self.transcript.pending_calls = calls;
                    self.check_streamed_preamble(&text).await?;
                    self.run_tool_calls(&text).await?;
                }
                continue;
            }

            // 4. The output layer. A consulted agent's reply becomes a tool result instead.
            let reply = self.check_output(text).await?;
            if let Some(reply) = self.route_reply(reply).await? {
                return Ok(reply);
            }
        }
        Err(self.hand_over(Cause::OutOfTurns, None).await)
    }

    pub fn new(
        main_agent: &'a Agent,
        interaction: &'a mut Interaction,
        sink: Option<TextSink<'a>>,
    ) -> Self {
        let requested_name = interaction.caller().agent.clone();
        // A subagent's policies are written for its own tools, so a caller that names it gets both.
        let first_agent = main_agent.find_agent(requested_name.as_deref()).unwrap_or(main_agent);
        let mut transcript =
            Transcript::new(interaction.id(), main_agent.max_turns, requested_name);
        if first_agent.name != main_agent.name {
            transcript.active_frame_mut().agent_name.clone_from(&first_agent.name);
        }
        let mut executor = Self {
            main_agent,
            active_agent: first_agent,
            toolset: first_agent.get_static_toolset(),
            is_toolset_current: false,
            interaction,
            transcript,
            raw_message: String::new(),
            speculative_turn: None,
            sink,
            streamed_text: String::new(),
            unavailable_status: InteractionStatus::StoreFailed,
            steps: Vec::new(),
        };
        executor.activate_agent(first_agent);
        executor
    }

    pub fn start_run(mut self, message: String) -> BoxFuture<'a, (Ending, Vec<Step>)> {
        Box::pin(async move {
            let result = self.run_loop(Some(message)).await;
            self.finish_run(result).await
        })
    }

    /// Continues the run that is paused on `approval_id`.
    ///
    /// # Errors
    ///
    /// Returns an error, and leaves the approval unused, if the run cannot be restored.
    pub async fn resume_run(
        mut self,
        approval_id: &str,
    ) -> Result<(Ending, Vec<Step>), ApprovalError> {
        let result = match self.restore_paused_run(approval_id).await? {
            Ok(Some(reply)) => Ok(reply),
            Ok(None) => Box::pin(self.run_loop(None)).await,
            Err(ending) => Err(ending),
        };
        Ok(self.finish_run(result).await)
    }

    async fn load_history(&mut self) -> StepResult<()> {
        let history =
            conversation::load_conversation(self.interaction.control(), self.interaction.caller())
                .await
                .map_err(|error| self.report_unavailable(error))?;
        self.transcript.set_history(history);
        Ok(())
    }

    /// Adds the checked `message` to the transcript, and hands over if the user requests an
    /// operator.
    pub async fn accept_user_message(&mut self, message: String) -> StepResult<()> {
        let is_first_message = self.transcript.get_user_message().is_empty();
        let requests_handover =
            is_first_message && self.interaction.is_handover_requested(&message).await;
        self.transcript.set_user_message(message);
        if requests_handover {
            return Err(self.hand_over(Cause::Requested, None).await);
        }
        Ok(())
    }

    /// Checks a perimeter, input or output `event`, and returns its edited text. A block or a hold
    /// ends the run.
    pub async fn check_event(&mut self, event: Event) -> StepResult<String> {
        let export_state = || self.transcript.export_paused_run(None);
        let handling = Handling {
            export_loop_state: Some(&export_state),
            streamed_text: &self.streamed_text,
            ..Handling::default()
        };
        let decision = self.interaction.handle(event, handling).await;
        self.apply_decision(decision).await
    }

    /// Returns the edited text if `decision` passes the event, or else the run's ending.
    pub async fn apply_decision(
        &mut self,
        decision: Decision<Option<Content>>,
    ) -> StepResult<String> {
        let report = &decision.report;
        let layer = report.layer;
        let has_own_message = report.has_own_message;
        let budget_error = report
            .errors
            .iter()
            .find(|error| error.failure.kind == FailureKind::Budget)
            .map(|error| error.failure.detail.clone());
        match self.record_decision(None, decision)? {
            Checked::Passed(content) => Ok(content.map(Content::into_text).unwrap_or_default()),
            Checked::Blocked(_) if budget_error.is_some() => {
                Err(self.hand_over(Cause::BudgetSpent, budget_error).await)
            }
            Checked::Blocked(message) if layer == Layer::Output => {
                let ending = self.hand_over(Cause::ReplyBlocked, None).await;
                Err(ending.with_handover_reply(has_own_message.then_some(message)))
            }
            Checked::Blocked(reply) => Err(Ending::Refused { layer, reply }),
        }
    }

    /// Appends `decision` to the run's steps. `tool_name` is the model's name for the tool. A
    /// hold pauses the run.
    pub fn record_decision(
        &mut self,
        tool_name: Option<&str>,
        decision: Decision<Option<Content>>,
    ) -> StepResult<Checked> {
        let Decision { ruling, report, approval } = decision;
        let tool = tool_name.map(|name| self.toolset.resolve_policy_name(name).into());
        self.steps.push(Step { layer: report.layer, tool, report });
        match (ruling, approval) {
            (Ruling::Stop { message, held: Some(_) }, Some(approval)) => {
                Err(Ending::Paused { approval, reply: message })
            }
            (ruling, _) => Ok(ruling.into_result().map_or_else(Checked::Blocked, Checked::Passed)),
        }
    }

    /// Opens a ticket, and returns the handover ending.
    pub async fn hand_over(&mut self, cause: Cause, reason: Option<String>) -> Ending {
        let question = match self.transcript.get_user_message() {
            "" => &self.raw_message,
            checked_message => checked_message,
        };
        let handover =
            Box::pin(self.interaction.hand_over(cause, question, reason.as_deref())).await;
        Ending::HandedOver { cause, ticket: handover.ticket, reply: handover.message }
    }

    /// Logs `error`, and returns the ending for it.
    pub fn report_unavailable(&self, error: impl std::fmt::Display) -> Ending {
        tracing::warn!("{error}");
        Ending::Unavailable {
            error: error.to_string(),
            reply: get_unfinished_message(&self.interaction.resolve_language()).into(),
        }
    }

    /// Converts `result` to an ending, and saves the run's messages if the next run needs them.
    async fn finish_run(mut self, result: StepResult<String>) -> (Ending, Vec<Step>) {
        self.speculative_turn = None;
        let ending = match result {
            Ok(reply) => Ending::Answered { reply },
            Err(ending) => ending,
        };
        self.record_status(&ending);
        if matches!(ending, Ending::Refused { .. }) {
            self.transcript.mark_consultation_refused();
        }
        let (should_save, stored_reply) = match &ending {
            Ending::Answered { reply } => (true, reply.as_str()),
            // The actual reply may contain a confirmation code, which the model must not see.
            Ending::Paused { .. } => {
                (!self.transcript.get_user_message().is_empty(), AWAITING_APPROVAL)
            }
            other => (false, other.text()),
        };
        if std::mem::take(&mut self.transcript.must_save) || should_save {
            self.save_messages(stored_reply).await;
        }
        (ending, std::mem::take(&mut self.steps))
    }

    fn record_status(&mut self, ending: &Ending) {
        let (status, error) = match ending {
            Ending::Answered { .. } => (InteractionStatus::Answered, None),
            Ending::Refused { .. } => (InteractionStatus::Blocked, None),
            Ending::Paused { .. } => (InteractionStatus::Held, None),
            Ending::Unavailable { error, .. } => (self.unavailable_status, Some(&**error)),
            // `Interaction::hand_over` sets the status from the cause.
            Ending::HandedOver { .. } => return,
        };
        self.interaction.set_status(status, error);
    }

    /// Saves this run's messages in the conversation, followed by `reply`. A failure is only
    /// logged.
    pub async fn save_messages(&mut self, reply: &str) {
        let write = conversation::save_run(self.interaction, || {
            self.transcript.to_run_messages(self.interaction.conceal(reply))
        });
        if let Some(write) = write
            && let Err(error) = write.await
        {
            tracing::warn!("cannot save the run's messages in the conversation: {error}");
        }
    }
}

/// A cancelled run still saves the tool calls that it started.
impl Drop for RunExecutor<'_> {
    fn drop(&mut self) {
        if self.transcript.must_save {
            let reply = get_unfinished_message("en");
            let build_run = || self.transcript.to_run_messages(reply.into());
            drop(conversation::save_run(self.interaction, build_run));
        }
    }
}
