//! An upper bound on a prompt's tokens, for budget reservations.

/// Returns the maximum token count of a prompt. A tokenizer produces at most one token per byte,
/// and providers add a few framing tokens to each message.
pub fn estimate_max_tokens(byte_count: usize, message_count: usize) -> u64 {
    (byte_count + 16 * (message_count + 1)) as u64
}
