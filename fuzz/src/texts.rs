//! The markers that stand for detected content, and the layout of a text input.

/// `extract_inputs.py` has the same two markers.
pub const REDACTED_MARKER: &str = "redact me";
pub const BLOCKED_MARKER: &str = "block me";
/// `extract_inputs.py` prepends as many to each text seed.
const CONTROL_BYTE_COUNT: usize = 12;

/// Whether any key or string of `value` contains a marker.
pub fn has_marker(value: &serde_json::Value) -> bool {
    let mut is_found = false;
    varco_contract::walk(value, |_, _, _, text| {
        is_found |= text.contains(REDACTED_MARKER) || text.contains(BLOCKED_MARKER);
    });
    is_found
}

/// Splits `data` into the bytes that select a target's parameters, and a text.
pub fn split_control_bytes(data: &[u8]) -> Option<([u8; CONTROL_BYTE_COUNT], &str)> {
    let (control_bytes, text) = data.split_first_chunk()?;
    Some((*control_bytes, str::from_utf8(text).ok()?))
}
