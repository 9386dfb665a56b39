//! The invariants of a format's walker, and of edits to the fields that it finds.

use serde_json::Value;
use varco::internal::json_api::append_pointer;
use varco_contract::{Step, TextKind, walk};
use varco_server::fuzzing::{ContentIndex, ContentKind, Document, Format, Node, extract_text};

/// The top-level keys that have a conversation's content. Others are the app's parameters.
const CONTENT_KEYS: [&str; 5] = ["messages", "system", "input", "choices", "output"];
const REPLACEMENT: &str = "edited text";

#[derive(Clone, Copy, PartialEq)]
pub enum PayloadKind {
    Request,
    Reply,
}

/// Returns `None` if the format refuses `value`.
pub fn index_payload(
    format: &dyn Format,
    kind: PayloadKind,
    value: &Value,
) -> Option<ContentIndex> {
    let mut index = match kind {
        PayloadKind::Request => ContentIndex::default(),
        PayloadKind::Reply => ContentIndex::for_reply(),
    };
    let result = match kind {
        PayloadKind::Request => format.index_request(&Node::from_root(value), &mut index),
        PayloadKind::Reply => format.index_reply(&Node::from_root(value), &mut index),
    };
    result.ok().map(|()| index)
}

pub fn check_document(format: &dyn Format, kind: PayloadKind, document: &Document) {
    let Some(index) = index_payload(format, kind, document.value()) else { return };
    assert_texts_are_indexed(format, kind, &index, document);
    assert_edits_replace_texts(format, kind, &index, document.clone());
}

fn format_pointer(path: &[Step]) -> String {
    let format_step = |step: &Step| match step {
        Step::Key(key, _) => append_pointer("", key),
        Step::Index(index) => format!("/{index}"),
    };
    path.iter().map(format_step).collect()
}

/// Each key or string that has white space is evaluated, or belongs to unreadable content.
fn assert_texts_are_indexed(
    format: &dyn Format,
    payload_kind: PayloadKind,
    index: &ContentIndex,
    document: &Document,
) {
    walk(document.value(), |_, path, kind, text| {
        let is_content = matches!(path, [Step::Key(key, _), ..]
            if CONTENT_KEYS.contains(key) || *key == "content" || key.starts_with("x"));
        if !is_content || !text.contains(char::is_whitespace) {
            return;
        }
        let pointer = format_pointer(path);
        let is_under = |parent: &str| {
            pointer
                .strip_prefix(parent)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let is_in_item = index.items.iter().any(|item| match item.kind {
            ContentKind::Unreadable { .. } => is_under(&item.pointer),
            _ => item.fields.iter().any(|field| is_under(&field.pointer)),
        });
        let is_in_unknown_field = index.unknown_fields.iter().any(|field| {
            is_under(&field.pointer) && extract_text(document.get(&field.pointer)).contains(&*text)
        });
        let is_literal = kind == TextKind::Key
            && index.definition_literals.iter().any(|literal| literal.pointer == pointer);
        // These repeat the tokens of a text that is evaluated, and an edit removes them.
        let is_logprob = matches!(payload_kind, PayloadKind::Reply)
            && index
                .derived_fields
                .iter()
                .any(|field| field.pointer.ends_with("/logprobs") && is_under(&field.pointer));
        assert!(
            is_in_item || is_in_unknown_field || is_literal || is_logprob,
            "{} does not index {pointer} in {}",
            format.path(),
            document.value()
        );
    });
}

/// After each item's text is replaced, the forwarded bytes have no other text in any item.
fn assert_edits_replace_texts(
    format: &dyn Format,
    kind: PayloadKind,
    index: &ContentIndex,
    mut document: Document,
) {
    let list_text_items = |index: &ContentIndex| {
        let mut items = index.items.clone();
        items.retain(|item| !matches!(item.kind, ContentKind::ToolCall { .. }));
        items
    };
    for item in list_text_items(index) {
        document.replace_texts(&item.fields, REPLACEMENT);
    }
    format.finalize_document(&mut document);
    if document.revision() == 0 {
        return;
    }
    let forwarded = Document::parse(document.to_bytes()).unwrap();
    assert_eq!(forwarded.value(), document.value());
    let Some(index) = index_payload(format, kind, forwarded.value()) else { return };
    for field in list_text_items(&index).iter().flat_map(|item| &item.fields) {
        let text = forwarded.get_text(field);
        assert!([REPLACEMENT, "[withheld]"].contains(&text), "{text:?} in {}", forwarded.value());
    }
}
