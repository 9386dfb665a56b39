/// The longest prefix of `text` that has at most `max_bytes` and ends at a character boundary.
pub fn head(text: &str, max_bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(max_bytes)).unwrap_or_default()
}

/// The longest suffix of `text` that has at most `max_bytes` and starts at a character boundary.
pub fn tail(text: &str, max_bytes: usize) -> &str {
    text.get(text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..).unwrap_or_default()
}
