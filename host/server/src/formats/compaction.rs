//! Compactions: summaries by which a provider replaces the earlier part of a conversation.

use serde_json::Value;

use super::json::{get_array, get_str};
use super::node::{FormatError, Node};
use super::walker::{ContentIndex, ContentKind};

/// The known keys of an Anthropic `compaction` block.
pub const BLOCK_KEYS: &[&str] = &["content", "encrypted_content", "signature", "tool_changes"];
/// The known keys of an OpenAI `compaction` item.
pub const ITEM_KEYS: &[&str] = &["encrypted_content", "created_by"];
/// Policies evaluate a summary like reasoning, since the reply is usable without it.
const SUMMARY_KIND: ContentKind = ContentKind::Reasoning { signature_pointer: None };

/// Whether `value` is a compaction block or item. Codex also accepts `compaction_summary`.
pub fn is_compaction(value: &Value) -> bool {
    matches!(get_str(value, "type"), "compaction" | "compaction_summary")
}

/// Returns the JSON pointer and the value of each compaction in a complete `reply`.
pub fn iter_reply_compactions(reply: &Value) -> impl Iterator<Item = (String, &Value)> {
    ["content", "output"].into_iter().flat_map(move |key| {
        let entries = get_array(reply, key).iter().enumerate();
        entries
            .filter(|(_, entry)| is_compaction(entry))
            .map(move |(index, entry)| (format!("/{key}/{index}"), entry))
    })
}

/// Indexes the summary of an Anthropic block, which is plain text.
pub fn index_block(index: &mut ContentIndex, block: &Node) -> Result<(), FormatError> {
    index.add_item(SUMMARY_KIND, block, Vec::from_iter(block.find_text_field("content")?));
    index_plaintext(index, block)
}

/// Indexes an OpenAI item, whose summary is encrypted. In a request it is unreadable, unless the
/// proxy finds that it returned the item itself.
pub fn index_item(
    index: &mut ContentIndex,
    item: &Node,
    is_reply: bool,
) -> Result<(), FormatError> {
    if !is_reply {
        index.add_unreadable("compaction", item, None);
    }
    index_plaintext(index, item)
}

/// Indexes `encrypted_content` if it contains whitespace, which no ciphertext does.
fn index_plaintext(index: &mut ContentIndex, compaction: &Node) -> Result<(), FormatError> {
    if compaction.get_str("encrypted_content").contains(char::is_whitespace)
        && let Some(plaintext) = compaction.get("encrypted_content")
    {
        let fields = Vec::from_iter(compaction.find_text_field("encrypted_content")?);
        index.add_item(SUMMARY_KIND, &plaintext, fields);
    }
    Ok(())
}
