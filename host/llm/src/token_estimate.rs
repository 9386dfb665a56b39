//! An upper bound on the input tokens of a request, for budget reservations.

/// Covers the tool-use instructions that providers add to the prompt, and charge for.
const TOOL_INSTRUCTION_TOKENS: u64 = 1024;

/// Exceeds what any provider charges for one image or one provider-hosted tool.
const UNREAD_PART_TOKENS: u64 = 8192;

/// The measurements of a request that determine its maximum number of input tokens.
///
/// # Examples
///
/// ```
/// use varco_llm::InputSize;
///
/// let size = InputSize { byte_count: 500, message_count: 2, ..InputSize::default() };
/// assert!(size.estimate_max_tokens() > 500);
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct InputSize {
    /// The size of the text and the tool definitions, in bytes.
    pub byte_count: usize,
    /// The number of messages and tool definitions whose framing is not in `byte_count`.
    pub message_count: usize,
    /// The number of parts whose cost does not follow from their size, such as images.
    pub unread_part_count: usize,
    /// Whether the request defines any tool.
    pub has_tools: bool,
}

impl InputSize {
    /// Returns an upper bound on the input tokens that a provider can charge for the request.
    pub fn estimate_max_tokens(self) -> u64 {
        let text_tokens = varco::internal::estimate_max_tokens(self.byte_count, self.message_count);
        let unread_tokens = UNREAD_PART_TOKENS * self.unread_part_count as u64;
        let tool_tokens = if self.has_tools { TOOL_INSTRUCTION_TOKENS } else { 0 };
        text_tokens + unread_tokens + tool_tokens
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn estimate_covers_each_part_of_the_request() {
        let text = InputSize { byte_count: 100, message_count: 2, ..InputSize::default() };
        assert_eq!(text.estimate_max_tokens(), 148);
        assert_eq!(InputSize { has_tools: true, ..text }.estimate_max_tokens(), 148 + 1024);
        assert_eq!(InputSize { unread_part_count: 2, ..text }.estimate_max_tokens(), 148 + 16_384);
    }
}
