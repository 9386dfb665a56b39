//! The per-event options of an agent loop or a gateway.

use serde_json::Value;
use varco_runtime::SpeculativeStartCallback;

/// Options for [`Interaction::handle`](crate::Interaction::handle). Policies do not see them.
#[derive(Clone, Copy, Default)]
pub struct Handling<'a> {
    /// The tool call has no side effects, so it does not wait for its audit record to be written.
    pub read_only: bool,
    /// The interaction ends with this event, so no tool result will follow.
    pub is_last_event: bool,
    /// The result is a substitute for a call that returned none, and that may have had its effect.
    pub is_uncertain: bool,
    /// The loop can continue without this content, such as a model's reasoning, so a hold creates
    /// no approval.
    pub is_optional: bool,
    /// The call goes to another agent or is not executed, so it may contain placeholders.
    pub accepts_placeholders: bool,
    /// The id of the approval that this event has waited for. If another request has consumed that
    /// approval, the event is blocked and no new approval is created.
    pub awaited_approval: Option<&'a str>,
    /// The prefix of this reply that a [`ReplyStream`](crate::ReplyStream) has released.
    pub streamed_text: &'a str,
    /// Called with the edited message when only policies with `beside_model` remain to be
    /// evaluated. The model's output must not be used before the decision.
    pub speculative_start: Option<&'a SpeculativeStartCallback>,
    /// Returns the loop's state if the event is held. The state is stored with the approval, and
    /// returned by [`Approvals::get_paused_run`](crate::approvals::Approvals::get_paused_run).
    pub export_loop_state: Option<&'a (dyn Fn() -> Value + Sync)>,
}
