//! Configurable word lists.

use varco_sdk::text::any_of;

/// Returns the `configured` list, or the comma-separated `defaults` if it is unset.
pub fn resolve_word_list(configured: &Option<Vec<String>>, defaults: &str) -> Vec<String> {
    configured.clone().unwrap_or_else(|| defaults.split(", ").map(Into::into).collect())
}

/// Returns a regex for the words that start with one of `prefixes`, so that "refund" matches
/// "refunded". Returns an empty string if `prefixes` is empty.
pub fn build_prefix_regex(prefixes: &[String]) -> String {
    if prefixes.is_empty() {
        return String::new();
    }
    format!(r"(?i)\b{}\p{{Latin}}*", any_of(prefixes))
}
