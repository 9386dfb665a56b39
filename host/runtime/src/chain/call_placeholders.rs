//! Rejects a tool call that would receive a placeholder instead of a real value.

use varco_contract::{Decoded, Event, Layer};

use super::policy::Policy;
use super::policy_set::PolicySet;
use crate::failure::{Failure, FailureKind};
use crate::vault::{
    Placeholder, Vault, find_placeholders, find_pseudonym_names, parse_placeholder,
};

/// Returns a failure if the call in `event` must not run. It reads the arguments before
/// restoration.
pub fn find_unrestorable_placeholder(
    set: &PolicySet,
    event: &Event,
    vault: Option<&Vault>,
) -> Option<Failure> {
    let tool = &event.tool.as_ref().filter(|_| event.layer == Layer::ToolCall)?.name;
    if set.pseudonyms.accepts_placeholders(tool) {
        return None;
    }
    let cause = event.texts.iter().find_map(|text| {
        let decoded = Decoded::new(&text.value);
        let mut placeholders = find_placeholders(decoded.text());
        placeholders
            .find_map(|placeholder| explain_placeholder(set, event, vault, tool, &placeholder))
            .or_else(|| explain_altered_pseudonym(vault?, &text.value, &decoded))
    })?;
    Some(FailureKind::Placeholder.with_detail(format!(
        "{cause}; or, if the tool needs no real values, \
         list it in `accept_placeholders` under [pseudonyms]"
    )))
}

/// Returns the cause and the fix, unless `placeholder` will be restored or is ordinary text.
fn explain_placeholder(
    set: &PolicySet,
    event: &Event,
    vault: Option<&Vault>,
    tool: &str,
    placeholder: &Placeholder,
) -> Option<String> {
    let kind = placeholder.kind;
    let setting = kind.to_ascii_lowercase();
    if let Some(vault) = vault {
        if vault.is_literal(placeholder) {
            return None;
        }
        if vault.get_value(placeholder).is_some() {
            if set.pseudonyms.is_granted(tool, kind) {
                return None;
            }
            return Some(format!(
                "the arguments contain a pseudonym of kind `{setting}`, which the tool is not \
                 granted: add `TOOL = [\"{setting}\"]` under [pseudonyms.tools]"
            ));
        }
        if !placeholder.is_pseudonym && vault.has_redacted(kind) {
            return Some(format!(
                "the arguments contain `[{kind}]`, whose value was redacted because the \
                 vault was full: read less at once"
            ));
        }
    }
    let mut policies =
        set.policies.iter().filter(|policy| replaces_kind_in_model_input(policy, event, kind));
    if placeholder.is_pseudonym {
        return policies.any(Policy::creates_pseudonyms).then(|| {
            format!(
                "the arguments contain a pseudonym of kind `{setting}` that is not in this \
                 conversation's vault: give every event the same `user` and `conversation`"
            )
        });
    }
    // A policy that runs on tool calls inserts its replacement deliberately.
    let mut policies = policies.filter(|policy| !policy.info.layers.contains(&Layer::ToolCall));
    let is_reversible = vault.is_some() && !set.pseudonyms.redacts_kind(kind);
    let policy = policies.find(|policy| !(policy.creates_pseudonyms() && is_reversible))?;
    Some(format!(
        "the arguments contain `[{kind}]`, which policy `{}` put in place of a value that cannot be \
         restored: pseudonymize the kind `{setting}` and grant it under [pseudonyms.tools]",
        policy.info.name
    ))
}

/// Finds a pseudonym that would not be restored because the model encoded it, changed its letter
/// case or dropped its brackets.
fn explain_altered_pseudonym(vault: &Vault, text: &str, decoded: &Decoded) -> Option<String> {
    find_pseudonym_names(decoded.text()).find_map(|(range, canonical)| {
        let placeholder = parse_placeholder(&canonical, 0)?;
        vault.get_value(&placeholder)?;
        let start = decoded.source_range(range).start.checked_sub(1);
        let written = start.and_then(|start| parse_placeholder(text, start));
        written.is_none_or(|written| written.text != canonical).then(|| {
            let kind = placeholder.kind.to_ascii_lowercase();
            format!(
                "the arguments contain an altered pseudonym of kind `{kind}`: tell the model to copy \
                 placeholders exactly"
            )
        })
    })
}

/// Whether `policy` replaces values with `[KIND]` in what the calling agent's model reads.
fn replaces_kind_in_model_input(policy: &Policy, event: &Event, kind: &str) -> bool {
    let edits_model_input =
        policy.info.layers.iter().any(|layer| matches!(layer, Layer::Input | Layer::ToolResult));
    let is_marker = |replacement: &String| {
        parse_placeholder(replacement, 0)
            .is_some_and(|marker| marker.text == replacement && marker.kind == kind)
    };
    policy.is_enforced()
        && edits_model_input
        && !policy.exempt_agents.contains(&event.caller.agent)
        && policy
            .get_streaming()
            .is_some_and(|streaming| streaming.replacements.iter().any(is_marker))
}
