//! Conversions between the generated WIT types and the SDK's public types.

use std::sync::Arc;

use super::bindings::varco::policy::{counters, patterns, types};
use crate::{Caller, Claim, Event, Json, Match, Pattern, Text, Tool, Verdict, Window};

varco_contract::mirror_types!(types, counters);

impl From<types::Event> for Event {
    fn from(event: types::Event) -> Self {
        let types::Caller { tenant, user, key, roles, agent, conversation, language, attributes } =
            event.caller;
        let attributes = attributes.map(Json::from_valid_text);
        let texts = event.texts.into_iter();
        Self {
            layer: event.layer.into(),
            caller: Arc::new(Caller {
                tenant,
                user,
                key,
                roles,
                agent,
                conversation,
                language,
                attributes,
            }),
            labels: event.labels.into_iter().collect(),
            texts: texts.map(|text| Text { kind: text.kind.into(), value: text.value }).collect(),
            bytes: usize::try_from(event.bytes).unwrap_or(usize::MAX),
            failed: event.tool.as_ref().is_some_and(|tool| tool.failed),
            user_message: event.user_message.map(Into::into),
            tool: event.tool.map(|tool| Tool {
                name: tool.name,
                arguments: Json::from_valid_text(tool.arguments),
                result: tool.result.map(Json::from_valid_text),
            }),
            relayed: event.relayed,
            reason: event.reason,
            confidence: event.confidence,
        }
    }
}

impl From<Verdict> for types::Verdict {
    fn from(verdict: Verdict) -> Self {
        let findings = verdict.findings.into_iter().map(|finding| types::Finding {
            kind: finding.kind,
            span: finding.span.map(Into::into),
            score: finding.score,
            detail: finding.detail,
            quotable: finding.quotable,
        });
        let edits = verdict.edits.into_iter();
        let edits =
            edits.map(|edit| types::Edit { span: edit.span.into(), replacement: edit.replacement });
        Self {
            outcome: verdict.outcome.into(),
            decider: verdict.decider.into(),
            reason: verdict.reason,
            message: verdict.message.0.into_iter().collect(),
            retry_after: verdict.retry_after.map(|delay| delay.as_millis() as u64),
            findings: findings.collect(),
            edits: edits.collect(),
            labels: verdict.labels.into_iter().collect(),
        }
    }
}

impl From<Pattern> for patterns::Pattern {
    fn from(pattern: Pattern) -> Self {
        match pattern {
            Pattern::Regex(source) => Self::Regex(source),
            Pattern::Phrase(source) => Self::Phrase(source),
        }
    }
}

impl From<patterns::Match> for Match {
    fn from(matched: patterns::Match) -> Self {
        Self { span: matched.span.into(), pattern: matched.pattern as usize }
    }
}

impl From<Claim> for counters::Claim {
    fn from(Claim { name, scope, window, amount, limit, floor }: Claim) -> Self {
        let window = match window {
            Window::Seconds(seconds) => counters::Window::Seconds(seconds),
            Window::Calendar(period) => counters::Window::Calendar(period.into()),
        };
        Self { name, scope: scope.into(), window, amount, limit, floor }
    }
}
