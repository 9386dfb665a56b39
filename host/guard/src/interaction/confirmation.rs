//! The text that asks the end user to confirm a tool call, and the parser for the reply.

use varco_contract::Event;
use varco_runtime::{EvaluationOptions, Failure, FailureKind};

use super::context::InteractionContext;
use super::evaluated_event::EvaluatedEvent;
use crate::types::approval::Approval;

const MAX_CONFIRMATION_BYTES: usize = 32;

/// Returns the code if `message` consists only of a confirmation keyword and a code.
pub(super) fn parse_confirmation_code(message: &str) -> Option<&str> {
    if message.len() > MAX_CONFIRMATION_BYTES {
        return None;
    }
    let message = message.trim_matches(|character: char| !character.is_alphanumeric());
    let (keyword, code) = message.split_once(char::is_whitespace)?;
    let is_confirmation =
        keyword.eq_ignore_ascii_case("confirm") || keyword.eq_ignore_ascii_case("conferma");
    is_confirmation.then_some(code.trim())
}

/// Formats the call of `approval` for the end user. A model generated the arguments, so the text
/// must pass the output layer.
pub(super) async fn describe_tool_call(
    context: &mut InteractionContext,
    approval: &Approval,
) -> Result<String, Failure> {
    if approval.caller.user.as_deref().is_none_or(str::is_empty) {
        let cause = "the hold needs the user's confirmation, and the event has no `user`";
        return Err(FailureKind::Approval.with_detail(cause));
    }
    let mut fields = Vec::new();
    if let Some(arguments) = approval.content.clone().into_value().as_object() {
        for (name, value) in arguments {
            fields.push(format!("{}: {value}", name.escape_debug()));
        }
    }
    let tool = approval.tool.as_deref().unwrap_or_default();
    let mut event = Event::output(format!("{} ({})", tool.escape_debug(), fields.join(", ")));
    context.attach_context(&mut event);
    let EvaluatedEvent { event, report, trace, .. } =
        context.run_chain(event, EvaluationOptions::default()).await;
    // The user must see the complete call in order to confirm it.
    if !report.outcome.passes() || trace.is_redacted {
        let reason = report.reason.as_deref().unwrap_or("a policy redacts the text");
        return Err(FailureKind::Approval.with_detail(format!(
            "the output layer does not allow the confirmation prompt for the call: {reason}"
        )));
    }
    Ok(event.text().trim_end_matches(" ()").into())
}
