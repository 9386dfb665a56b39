//! The output layer for a streamed reply.

use varco_contract::{Event, Layer};
use varco_runtime::store::StoreError;
use varco_runtime::{Report, StreamEvaluator, limits};

use super::evaluate::extract_text;
use super::evaluated_event::EvaluatedEvent;
use super::handling::Handling;
use super::state::Interaction;
use crate::decision::{Decision, Ruling};

/// A reply that is evaluated as it is generated. If the complete reply passes, the released text is
/// a prefix of it.
///
/// # Examples
///
/// ```no_run
/// # async fn stream_reply(interaction: &mut varco::Interaction) -> Result<(), String> {
/// let mut reply = interaction.begin_reply().await;
/// for chunk in ["Your order ", "has shipped."] {
///     print!("{}", reply.push(chunk).await);
/// }
/// print!("{}", interaction.end_reply(reply).await.ruling.into_result()?);
/// # Ok(())
/// # }
/// ```
#[must_use = "pass the stream to `Interaction::end_reply` to get the rest of the reply"]
pub struct ReplyStream {
    /// `None` if no text may be released before the reply is complete.
    evaluator: Option<StreamEvaluator>,
    received_text: String,
    released_text: String,
}

impl ReplyStream {
    /// Appends the model's next `chunk`, and returns the newly released text, which may be empty.
    pub async fn push(&mut self, chunk: &str) -> &str {
        let previous_length = self.released_text.len();
        // An oversized reply is blocked by `end_reply`, so further chunks are discarded.
        if self.received_text.len() <= limits::MAX_EVENT_BYTES {
            self.received_text += chunk;
            if let Some(evaluator) = &mut self.evaluator {
                self.released_text += &evaluator.push(chunk).await;
            }
        }
        self.released_text.get(previous_length..).unwrap_or_default()
    }

    /// All text that has been released so far.
    pub fn released(&self) -> &str {
        &self.released_text
    }
}

impl Interaction {
    /// Starts a reply that is evaluated incrementally.
    pub async fn begin_reply(&mut self) -> ReplyStream {
        let mut event = Event::output("");
        self.context.attach_context(&mut event);
        let mut evaluator = None;
        // After a store error nothing is released, and `end_reply` reports the error.
        if self.prepare_streaming().await.is_ok() {
            let vault = self.context.pseudonyms.vault.clone();
            evaluator = Some(StreamEvaluator::new(self.policy_set().clone(), event, vault).await);
        }
        ReplyStream { evaluator, received_text: String::new(), released_text: String::new() }
    }

    /// Evaluates the complete reply. If it passes, the content is the part that is not yet
    /// released.
    pub async fn end_reply(&mut self, reply: ReplyStream) -> Decision<String> {
        let ReplyStream { received_text, released_text, .. } = reply;
        let handling = Handling { streamed_text: &released_text, ..Handling::default() };
        let mut decision =
            self.evaluate_event(Event::output(received_text), &handling, extract_text).await;
        if let Ruling::Pass(text) = &mut decision.ruling {
            *text = text.strip_prefix(&released_text).unwrap_or(text).into();
        }
        decision
    }

    /// Records the released text of an incomplete reply, such as after the model or client
    /// disconnected.
    pub fn abandon_reply(&mut self, reply: ReplyStream) {
        if !reply.released_text.is_empty() {
            let event = Event::output(reply.released_text);
            let original = self.context.capture_original(&event);
            if let Some(builder) = &mut self.context.record_builder {
                let evaluated = EvaluatedEvent::from_report(event, Report::new(Layer::Output));
                builder.add_step(&self.context.config, original, &evaluated);
            }
        }
        self.set_undelivered();
    }

    /// Waits for capacity in the audit queue, and loads the vault.
    async fn prepare_streaming(&mut self) -> Result<(), StoreError> {
        let context = &mut self.context;
        if context.is_recorded() {
            context.config.services().audit.writer.wait_for_capacity().await?;
        }
        if context.config.policy_set.uses_pseudonyms() && context.pseudonyms.vault.is_none() {
            context.pseudonyms.load_vault(&context.config, &context.caller).await?;
        }
        Ok(())
    }
}
