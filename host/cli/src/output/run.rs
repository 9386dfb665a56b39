//! Formats the steps and the ending of an agent run.

use serde::Serialize;
use varco_agent::{Ending, Run, Step};
use varco_channels::internal::escape_control_characters;

use super::decision::format_verdicts;

/// The JSON form of a run.
#[derive(Serialize)]
pub struct RunOutput<'a> {
    #[serde(flatten)]
    ending: &'a Ending,
    steps: &'a [Step],
}

impl<'a> From<&'a Run> for RunOutput<'a> {
    fn from(run: &'a Run) -> Self {
        Self { ending: &run.ending, steps: &run.steps }
    }
}

pub fn format_step(step: &Step) -> String {
    let tool = escape_control_characters(step.tool.as_deref().unwrap_or_default());
    let label = format!("{} {tool}", step.layer);
    format!("  {label:<28} {}", format_verdicts(&step.report, "      "))
}

/// Describes the approval or the ticket that a run created, if any.
pub fn format_follow_up(ending: &Ending) -> Option<String> {
    match ending {
        Ending::Paused { approval, .. } => Some(format!("paused for approval {approval}")),
        Ending::HandedOver { cause, ticket: Some(ticket), .. } => {
            Some(format!("ticket {ticket}: {cause}"))
        }
        _ => None,
    }
}
