//! Builds Block Kit payloads. Text from a user or a model is always sent as `plain_text`, which
//! Slack does not parse as markup.

use serde_json::{Value, json};
use varco::approvals::{Approval, ApprovalStatus};

use crate::summary::Summary;

/// Slack's limit on the text of a section or an input, in UTF-16 code units.
const MAX_TEXT_LENGTH: usize = 3000;
/// Slack allows 50 blocks, but rejects a message with much more than 10,000 characters in total.
const MAX_SECTIONS: usize = 3;
/// The `block_id` and the `action_id` of the edit dialog's input.
pub const EDITOR_ID: &str = "content";

pub fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// A truncated message has no Approve button, so that nobody approves content that is not shown.
pub fn build_message(summary: &Summary, approval: Option<&Approval>) -> Vec<Value> {
    let sections = split_into_sections(&summary.format_body());
    let is_truncated = sections.len() > MAX_SECTIONS;
    let mut blocks = vec![json!({"type": "header", "text": build_plain_text(&summary.title)})];
    blocks.extend(sections.iter().take(MAX_SECTIONS).map(|text| build_section(text)));
    if is_truncated {
        blocks
            .push(build_section("This is too long to show whole. Read it with the varco command."));
    }
    if let Some(approval) = approval
        && approval.status == ApprovalStatus::Pending
    {
        let mut buttons = Vec::new();
        if !is_truncated {
            buttons.push(build_button("Approve", Some("primary"), approval));
        }
        buttons.push(build_button("Reject", Some("danger"), approval));
        if !is_truncated && approval.format_for_editing().encode_utf16().count() <= MAX_TEXT_LENGTH
        {
            buttons.push(build_button("Edit", None, approval));
        }
        blocks.push(json!({"type": "actions", "elements": buttons}));
    }
    blocks
}

pub fn build_edit_dialog(approval: &Approval) -> Value {
    let input = json!({
        "type": "plain_text_input",
        "action_id": EDITOR_ID,
        "multiline": true,
        "initial_value": approval.format_for_editing(),
    });
    let label = build_plain_text("What goes ahead");
    json!({
        "type": "modal",
        "callback_id": "edit",
        "private_metadata": approval.id,
        "title": build_plain_text("Edit and approve"),
        "submit": build_plain_text("Approve"),
        "close": build_plain_text("Cancel"),
        "blocks": [{"type": "input", "block_id": EDITOR_ID, "label": label, "element": input}],
    })
}

/// Escapes `text`, and splits it into parts of at most `MAX_TEXT_LENGTH`.
fn split_into_sections(text: &str) -> Vec<String> {
    let mut sections = Vec::<String>::new();
    let mut section_length = 0;
    for character in text.trim_end().chars() {
        let escaped = escape_markup(character.encode_utf8(&mut [0; 4]));
        let length = escaped.encode_utf16().count();
        if let Some(section) = sections.last_mut()
            && section_length + length < MAX_TEXT_LENGTH
        {
            section.push_str(&escaped);
            section_length += length;
        } else {
            // The ellipsis keeps the continuation of a user's line from being read as a field.
            let prefix = if sections.is_empty() { "" } else { "…" };
            sections.push(format!("{prefix}{escaped}"));
            section_length = length;
        }
    }
    sections
}

fn build_plain_text(text: &str) -> Value {
    json!({"type": "plain_text", "text": text, "emoji": false})
}

/// Without `expand`, Slack collapses a long section and hides content above the buttons.
fn build_section(text: &str) -> Value {
    json!({"type": "section", "text": build_plain_text(text), "expand": true})
}

fn build_button(label: &str, style: Option<&str>, approval: &Approval) -> Value {
    let mut fields = vec![
        ("type", json!("button")),
        ("text", build_plain_text(label)),
        ("action_id", json!(label.to_lowercase())),
        ("value", json!(approval.id)),
    ];
    if let Some(style) = style {
        fields.push(("style", json!(style)));
    }
    Value::from_iter(fields)
}
