//! The generated bindings, and the conversions between their types and the contract's.

use std::time::Duration;

use varco_contract::{
    Claim, Edit, Event, Finding, Json, Match, Message, Pattern, Question, Verdict, Window,
};
use wasmtime::component::{Component, ComponentExportIndex};

pub use self::exports::varco::policy::policy::{Description, Trigger};
pub use self::varco::policy::{
    clock, counters, facts, inference, log, memory, model, patterns, types,
};

wasmtime::component::bindgen!({
    world: "guardrail",
    imports: {
        "varco:policy/patterns": async | trappable,
        // These await the in-memory store, which is always ready.
        "varco:policy/counters": async | trappable,
        "varco:policy/memory.get": async | trappable,
        "varco:policy/inference": async | trappable,
        default: trappable,
    },
    exports: { default: async },
});

varco_contract::mirror_types!(types, counters);

/// Wasmtime also matches the earlier minor versions of the interface.
pub fn find_check_export(component: &Component) -> Option<ComponentExportIndex> {
    let interface = component.get_export_index(None, "varco:policy/policy@1.1.0")?;
    component.get_export_index(Some(&interface), "check")
}

impl From<&Event> for types::Event {
    fn from(event: &Event) -> Self {
        let caller = &event.caller;
        let serialize_json = |json: &Json| json.text().to_owned();
        let texts = event.texts.iter();
        Self {
            layer: event.layer.into(),
            caller: types::Caller {
                tenant: caller.tenant.clone(),
                user: caller.user.clone(),
                key: caller.key.clone(),
                language: caller.language.clone(),
                roles: caller.roles.clone(),
                agent: caller.agent.clone(),
                conversation: caller.conversation.clone(),
                attributes: caller.attributes.as_ref().map(serialize_json),
            },
            labels: event.labels.clone().into_iter().collect(),
            texts: texts
                .map(|text| types::Text { kind: text.kind.into(), value: text.value.clone() })
                .collect(),
            bytes: event.bytes as u64,
            tool: event.tool.as_ref().map(|tool| types::Tool {
                name: tool.name.clone(),
                arguments: serialize_json(&tool.arguments),
                result: tool.result.as_ref().map(serialize_json),
                failed: event.failed,
            }),
            user_message: event.user_message.as_deref().map(Into::into),
            relayed: event.relayed,
            reason: event.reason.clone(),
            confidence: event.confidence,
        }
    }
}

impl From<types::Verdict> for Verdict {
    fn from(verdict: types::Verdict) -> Self {
        let types::Verdict {
            outcome,
            decider,
            reason,
            message,
            retry_after,
            findings,
            edits,
            labels,
        } = verdict;
        let convert_finding = |types::Finding { kind, span, score, detail, quotable }| Finding {
            quotable,
            kind,
            span: span.map(Into::into),
            score,
            detail,
        };
        let convert_edit =
            |types::Edit { span, replacement }| Edit { span: span.into(), replacement };
        Self {
            outcome: outcome.into(),
            decider: decider.into(),
            reason,
            message: Message(message.into_iter().collect()),
            retry_after: retry_after.map(Duration::from_millis),
            findings: findings.into_iter().map(convert_finding).collect(),
            edits: edits.into_iter().map(convert_edit).collect(),
            labels: labels.into_iter().collect(),
        }
    }
}

impl From<patterns::Pattern> for Pattern {
    fn from(pattern: patterns::Pattern) -> Self {
        match pattern {
            patterns::Pattern::Regex(source) => Self::Regex(source),
            patterns::Pattern::Phrase(source) => Self::Phrase(source),
        }
    }
}

impl From<Match> for patterns::Match {
    fn from(matched: Match) -> Self {
        Self { span: matched.span.into(), pattern: matched.pattern as u32 }
    }
}

impl From<counters::Claim> for Claim {
    fn from(
        counters::Claim { name, scope, window, amount, limit, floor }: counters::Claim,
    ) -> Self {
        let window = match window {
            counters::Window::Seconds(seconds) => Window::Seconds(seconds),
            counters::Window::Calendar(period) => Window::Calendar(period.into()),
        };
        Self { name, scope: scope.into(), window, amount, limit, floor }
    }
}

impl From<model::Question> for Question {
    fn from(
        model::Question { model, instructions, text, schema, wait_ms }: model::Question,
    ) -> Self {
        Self { model, instructions, text, schema, wait: Duration::from_millis(wait_ms.into()) }
    }
}
