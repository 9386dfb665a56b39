//! Indexes message content, which is a string or an array of parts, and unknown fields. One
//! implementation covers the part types of all formats.

use super::compaction;
use super::format::EDITED_SIGNATURE;
use super::node::{FormatError, Node, TextField};
use super::tool_definitions::index_tool_addition;
use super::unknown_fields::{
    contains_whitespace, extract_text, is_opaque_key, is_single_token_key,
};
use super::walker::{ContentIndex, ContentKind, FieldLocation};

/// The item type of a message from another agent, and the tool name under which it is evaluated.
pub const AGENT_MESSAGE: &str = "agent_message";
const COMMON_PART_KEYS: [&str; 3] = ["type", "cache_control", "prompt_cache_breakpoint"];
const DERIVED_KEYS: [&str; 3] = ["logprobs", "token_ids", "annotations"];
/// The encoded size of the shortest Fernet token, which is the format of OpenAI's ciphertexts.
const MIN_CIPHERTEXT_BYTES: usize = 100;

/// Maps a part type or a field name to its media kind in `allow_unread`.
pub fn get_media_kind(name: &str) -> Option<&'static str> {
    match name {
        "image" | "images" | "image_url" | "input_image" => Some("image"),
        "audio" | "input_audio" | "audio_url" => Some("audio"),
        "file" | "input_file" | "document" | "container_upload" => Some("file"),
        "video" | "video_url" | "input_video" => Some("video"),
        _ => None,
    }
}

/// Indexes the fields of the object `node` that are not in `known_keys`.
pub fn index_unknown_fields(
    index: &mut ContentIndex,
    node: &Node,
    known_keys: &[&str],
) -> Result<(), FormatError> {
    let fields = node.value.as_object().ok_or_else(|| node.create_error("is not an object"))?;
    let turn = index.turn;
    for (key, value) in fields {
        if known_keys.contains(&key.as_str()) {
            // Ollama's plaintext reasoning is indexed as its own item.
            let is_indexed = key == "encrypted_content" && value.is_string();
            if is_single_token_key(key)
                && !is_indexed
                && contains_whitespace(value)
                && let Some(Node { pointer, .. }) = node.get(key)
            {
                index.unknown_fields.push(FieldLocation { pointer, turn });
            }
            continue;
        }
        if key.contains(char::is_whitespace) {
            return Err(node.create_error("has a key with white space"));
        }
        // Go's JSON decoder matches keys case-insensitively.
        if known_keys.contains(&key.to_uppercase().to_lowercase().as_str()) {
            return Err(node.create_error("has a known key in another letter case"));
        }
        let Some(field) = node.get(key) else { continue };
        if value.as_array().is_some_and(Vec::is_empty) {
            continue;
        }
        if let Some(media_kind) = get_media_kind(key) {
            index.add_unreadable(media_kind, &field, None);
            continue;
        }
        if DERIVED_KEYS.contains(&key.as_str()) {
            index.derived_fields.push(FieldLocation { pointer: field.pointer.clone(), turn });
        }
        // A choice's `logprobs` repeat the tokens of its text, which is evaluated.
        let repeats_text = key == "logprobs" && index.is_reply && turn.is_some();
        if !repeats_text
            && (!is_opaque_key(key) || contains_whitespace(value))
            && !extract_text(value).is_empty()
        {
            index.unknown_fields.push(FieldLocation { pointer: field.pointer, turn });
        }
    }
    Ok(())
}

/// Returns the text fields of the content at `key`, and indexes each other part as its own item.
/// `text_type` is the format's `type` for a text part.
pub fn collect_text_fields(
    index: &mut ContentIndex,
    parent: &Node,
    key: &str,
    kind: &ContentKind,
    text_type: &'static str,
) -> Result<Vec<TextField>, FormatError> {
    let parts = match parent.get(key) {
        Some(content) if !content.value.is_string() => content.list_items()?,
        _ => return Ok(Vec::from_iter(parent.find_text_field(key)?)),
    };
    let mut fields = Vec::new();
    for part in &parts {
        fields.extend(index_part(index, part, kind, text_type)?);
    }
    Ok(fields)
}

/// Like [`collect_text_fields`], and adds the text fields as one item.
pub fn index_content(
    index: &mut ContentIndex,
    parent: &Node,
    key: &str,
    kind: ContentKind,
    text_type: &'static str,
) -> Result<(), FormatError> {
    let fields = collect_text_fields(index, parent, key, &kind, text_type)?;
    index.add_item(kind, parent, fields);
    Ok(())
}

fn index_unknown_part_fields(
    index: &mut ContentIndex,
    part: &Node,
    known_keys: &[&str],
) -> Result<(), FormatError> {
    index_unknown_fields(index, part, &[known_keys, &COMMON_PART_KEYS].concat())
}

fn index_text_part(
    index: &mut ContentIndex,
    part: &Node,
    key: &str,
) -> Result<Option<TextField>, FormatError> {
    index_unknown_part_fields(index, part, &[key])?;
    Ok(part.find_text_field(key)?.map(|field| TextField { is_in_part: true, ..field }))
}

/// Returns the text field of a text part. Any other part is added to `index`.
fn index_part(
    index: &mut ContentIndex,
    part: &Node,
    kind: &ContentKind,
    text_type: &'static str,
) -> Result<Option<TextField>, FormatError> {
    match part.get_str("type") {
        "text" | "input_text" | "output_text" | "summary_text" | "reasoning_text" => {
            return index_text_part(index, part, "text");
        }
        "refusal" => return index_text_part(index, part, "refusal"),
        "thinking" => index_thinking(index, part)?,
        "encrypted_content" if is_agent_message(kind) => index_encrypted_part(index, part, kind)?,
        "tool_addition" if *kind == ContentKind::System => {
            index_tool_addition(index, part)?;
            index_unknown_part_fields(index, part, &["tool"])?;
        }
        "tool_removal" if *kind == ContentKind::System => {
            index_unknown_part_fields(index, part, &[])?;
        }
        "compaction" => {
            compaction::index_block(index, part)?;
            for change in part.get_array("tool_changes")? {
                index_tool_addition(index, &change)?;
                index_unknown_part_fields(index, &change, &["tool"])?;
            }
            index_unknown_part_fields(index, part, compaction::BLOCK_KEYS)?;
        }
        // No ciphertext has white space, so such `data` is scanned as an unknown field.
        "redacted_thinking" if part.value.get("data").is_some_and(contains_whitespace) => {
            index_unknown_part_fields(index, part, &[])?;
        }
        "redacted_thinking" => index_unknown_part_fields(index, part, &["data"])?,
        "tool_reference" => index_unknown_part_fields(index, part, &["tool_name"])?,
        "tool_use" => {
            index.add_function_call(part, part, part.get_str("id"), "input", false)?;
            index_unknown_part_fields(index, part, &["id", "name", "input", "caller"])?;
        }
        "tool_result" if *kind == ContentKind::User => {
            let failed = part.value.get("is_error") == Some(&true.into())
                || part.get_str("status") == "failed";
            let id = part.get_str("tool_use_id").into();
            let result = ContentKind::ToolResult { id, name: String::new(), failed };
            index_content(index, part, "content", result, text_type)?;
            index_unknown_part_fields(
                index,
                part,
                &["tool_use_id", "content", "is_error", "status"],
            )?;
        }
        "search_result" => {
            index_attachment(index, part, &["source", "title", "content"], &["citations"], kind)?;
        }
        "document"
            if let Some(source) = part.get("source")
                && matches!(source.get_str("type"), "text" | "content") =>
        {
            index_attachment(index, &source, &["data", "content"], &["media_type"], kind)?;
            index_attachment(index, part, &["title", "context"], &["source", "citations"], kind)?;
        }
        "server_tool_use" => index.add_unreadable(part.get_str("name"), part, Some(text_type)),
        "" => return Err(part.create_error("has no `type`")),
        other => {
            index.add_unreadable(get_media_kind(other).unwrap_or(other), part, Some(text_type))
        }
    }
    Ok(None)
}

/// The value of `thinking` is a string at Anthropic, and an array of parts at Mistral.
fn index_thinking(index: &mut ContentIndex, part: &Node) -> Result<(), FormatError> {
    let signature_pointer = part.find_text_field("signature")?.map(|field| field.pointer);
    let kind = ContentKind::Reasoning { signature_pointer };
    index_content(index, part, "thinking", kind, "text")?;
    if part.get_str("signature") == EDITED_SIGNATURE {
        index.marker_pointers.push(part.pointer.clone());
    }
    index_unknown_part_fields(index, part, &["thinking", "signature"])
}

fn is_agent_message(kind: &ContentKind) -> bool {
    matches!(kind, ContentKind::ToolResult { id, name, .. } if id.is_empty() && name == AGENT_MESSAGE)
}

/// OpenAI encrypts the messages between agents. With other providers, Codex puts plaintext in the
/// same part, so only base64 text of a ciphertext's length is exempt from evaluation.
fn index_encrypted_part(
    index: &mut ContentIndex,
    part: &Node,
    kind: &ContentKind,
) -> Result<(), FormatError> {
    let fields = Vec::from_iter(part.find_text_field("encrypted_content")?);
    let text = part.get_str("encrypted_content");
    let is_ciphertext = text.len() >= MIN_CIPHERTEXT_BYTES
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/-_=".contains(&byte));
    if is_ciphertext {
        index.has_encrypted_message = true;
    } else {
        index.add_item(kind.clone(), part, fields);
    }
    index_unknown_part_fields(index, part, &["encrypted_content"])
}

/// Adds each of `keys` as a separate item, so that an edit cannot move text between fields.
fn index_attachment(
    index: &mut ContentIndex,
    node: &Node,
    keys: &[&str],
    other_known_keys: &[&str],
    kind: &ContentKind,
) -> Result<(), FormatError> {
    for key in keys.iter().filter(|key| node.get(key).is_some()) {
        index_content(index, node, key, kind.clone(), "text")?;
    }
    index_unknown_part_fields(index, node, &[keys, other_known_keys].concat())
}
