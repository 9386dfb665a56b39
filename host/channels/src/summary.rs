//! The human-readable form of a notification, shared by the terminal, email, Slack and web pages.

use std::fmt;

use serde_json::Value;
use varco::approvals::{Approval, ApprovalStatus, Attribution};
use varco::budget::{BudgetUsage, SpendReport, SpendSummary};
use varco::notices::{Notice, VerdictNotice};
use varco::tickets::Ticket;
use varco::{Caller, Content, Control, Hold, Layer, Outcome};

use crate::escape::escape_invisible_characters;

/// A title, and named values whose invisible characters are escaped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// Contains no text from a user or a model.
    pub title: String,
    /// Names and values. A value may contain untrusted text, and may have several lines.
    pub fields: Vec<(&'static str, String)>,
}

/// Formats a string without quotes, and any other value as indented JSON.
pub fn format_json_value(value: &Value) -> String {
    value.as_str().map_or_else(|| format!("{value:#}"), String::from)
}

/// Returns `None` for a ticket with one incident.
fn format_incident_count(ticket: &Ticket) -> Option<String> {
    match (ticket.count_incidents(), ticket.omitted_incidents) {
        (1, _) => None,
        (count, 0) => Some(count.to_string()),
        (count, omitted) => Some(format!("{count}, of which {omitted} are only in the audit")),
    }
}

impl Summary {
    fn new(title: String) -> Self {
        Self { title, fields: Vec::new() }
    }

    /// Adds a field called `name` for each of `values`.
    fn with_field(
        mut self,
        name: &'static str,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        for value in values {
            self.fields.push((name, escape_invisible_characters(value.as_ref())));
        }
        self
    }

    fn with_caller(self, caller: &Caller) -> Self {
        self.with_field("User", &caller.user)
            .with_field("Tenant", &caller.tenant)
            .with_field("Agent", &caller.agent)
    }

    fn with_attribution(self, name: &'static str, attribution: Option<&Attribution>) -> Self {
        let Some(attribution) = attribution else { return self };
        self.with_field(name, [&attribution.by]).with_field("Note", &attribution.note)
    }

    /// Summarizes `notice`. Times are in the time zone of `control`.
    pub fn from_notice(notice: &Notice, control: &Control) -> Self {
        match notice {
            Notice::Approval(_, approval) => Self::from_approval(approval, control),
            Notice::Ticket(ticket) => Self::from_ticket(ticket, control),
            Notice::Report(report) => Self::from_report(report),
            Notice::Verdict(verdict) => Self::from_verdict(verdict),
            Notice::Budget(usage) => Self::new("A budget is nearly spent".into())
                .with_field("Budget", [format_budget_usage(usage)]),
            Notice::Skipped(topic, count) => {
                let topic = format!("{topic:?}").to_lowercase();
                Self::new(format!(
                    "{count} more notices on {topic} were not sent, because of the rate limit"
                ))
                .with_field("See", ["varco tickets, varco audit or varco report"])
            }
        }
    }

    fn from_verdict(verdict: &VerdictNotice) -> Self {
        let outcome = if verdict.outcome == Outcome::Block { "Blocked" } else { "Flagged" };
        Self::new(format!("{outcome} at the {} layer", verdict.layer))
            .with_field("Action", &verdict.tool)
            .with_caller(&verdict.caller)
            .with_field("Policy", &verdict.policy)
            .with_field("Reason", &verdict.reason)
            .with_field("Content", verdict.content.as_ref().map(format_json_value))
            .with_field("Interaction", [&verdict.interaction])
    }

    /// Summarizes `approval`, with every field that an approver needs to decide.
    pub fn from_approval(approval: &Approval, control: &Control) -> Self {
        let Approval { id, status, layer, tool, content, edited, holds, .. } = approval;
        let title = match status {
            ApprovalStatus::Pending if approval.needs_user_confirmation() => {
                format!("Approval {id} waits for the end user")
            }
            ApprovalStatus::Pending => format!("Approval needed: {id}"),
            ApprovalStatus::Unknown => format!("Approval {id}: the action may or may not have run"),
            status => format!("Approval {id}: {status}"),
        };
        let (action, content_label) = match (layer, tool) {
            (Layer::ToolCall, Some(tool)) => (tool.clone(), "Arguments"),
            (_, Some(tool)) => (format!("let the model read what {tool} returned"), "Result"),
            (Layer::Input, _) => ("let the model read this message".into(), "Message"),
            _ => ("send this reply".into(), "Reply"),
        };
        let format_content = |content: &Content| format_json_value(&content.clone().into_value());
        let is_open = matches!(status, ApprovalStatus::Pending | ApprovalStatus::Approved);
        let mut summary = Self::new(title)
            .with_field("Action", [action])
            .with_caller(&approval.caller)
            .with_field(content_label, [format_content(content)]);
        for edit in &approval.earlier_edits {
            summary = summary
                .with_field("Before the edit", [format_content(&edit.original)])
                .with_attribution("Edited by", Some(&edit.editor));
        }
        summary
            .with_field("Edited to", edited.as_ref().map(format_content))
            .with_field("Agent's reason", &approval.agent_reason)
            .with_field("Held by", holds.iter().map(format_hold))
            .with_field("Expires", is_open.then(|| control.format_local_time(approval.expires)))
            .with_attribution("Decided by", approval.decided.as_ref())
            .with_field("Blocked by", &approval.blocked_because)
    }

    /// Summarizes `ticket` and each of its incidents.
    pub fn from_ticket(ticket: &Ticket, control: &Control) -> Self {
        let mut summary = Self::new(format!("Ticket {}: {}", ticket.id, ticket.cause))
            .with_caller(&ticket.caller)
            .with_field("Conversation", &ticket.caller.conversation)
            .with_field("Messages", format_incident_count(ticket));
        for incident in std::iter::once(&ticket.first).chain(&ticket.later) {
            summary = summary
                .with_field("At", [control.format_local_time(incident.at)])
                .with_field("Question", &incident.question)
                .with_field("Withheld reply", &incident.withheld_reply)
                .with_field("Reason", &incident.reasons)
                .with_field("Interaction", [&incident.interaction]);
        }
        for closure in &ticket.earlier_closures {
            summary = summary
                .with_attribution("Closed earlier by", Some(closure))
                .with_field("Closed at", [control.format_local_time(closure.at)]);
        }
        summary.with_attribution("Closed by", ticket.closed.as_ref())
    }

    fn from_report(report: &SpendReport) -> Self {
        let unit = format_currency_suffix(report.currency.as_deref());
        let format_spend = |spend: &SpendSummary| {
            format!("{}{unit} in {} calls, {} each", spend.cost, spend.calls, spend.mean_cost)
        };
        let format_group = |group: &[SpendSummary]| {
            let mut lines = Vec::new();
            for spend in group {
                let name = spend.name.as_deref().unwrap_or("(none)");
                lines.push(format!("{name}: {}", format_spend(spend)));
            }
            (!lines.is_empty()).then(|| lines.join("\n"))
        };
        Self::new(format!("Spend from {} to {}", report.from, report.to))
            .with_field("Total", [format_spend(&report.total)])
            .with_field("By model", format_group(&report.by_model))
            .with_field("By agent", format_group(&report.by_agent))
            .with_field("By action", format_group(&report.by_action))
            .with_field("Budget", report.budgets.iter().map(format_budget_usage))
    }

    /// Formats the fields. Each line of a multi-line value gets a prefix, so that untrusted text
    /// cannot imitate a field.
    pub fn format_body(&self) -> String {
        let mut body = String::new();
        for (name, value) in &self.fields {
            if value.contains('\n') {
                body += &format!("{name}:\n│ {}\n", value.replace('\n', "\n│ "));
            } else {
                body += &format!("{name}: {value}\n");
            }
        }
        body
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}\n{}", self.title, self.format_body())
    }
}

fn format_hold(hold: &Hold) -> String {
    let reason = hold.reason.as_deref().unwrap_or("no reason given");
    let findings = hold.findings.join(", ");
    if findings.is_empty() {
        format!("{}: {reason}", hold.policy)
    } else {
        format!("{}: {reason} [{findings}]", hold.policy)
    }
}

fn format_budget_usage(usage: &BudgetUsage) -> String {
    let BudgetUsage { used, cap, left, currency, .. } = usage;
    let unit = format_currency_suffix(currency.as_deref());
    format!("{} has {used} used and {left} left of {cap}{unit}", usage.describe_budget())
}

fn format_currency_suffix(currency: Option<&str>) -> String {
    currency.map(|currency| format!(" {currency}")).unwrap_or_default()
}
