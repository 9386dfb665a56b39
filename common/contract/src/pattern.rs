use serde::{Deserialize, Serialize};

use crate::Span;

/// A search pattern.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pattern {
    /// In the syntax of the `regex` crate. It must not match empty text.
    Regex(String),
    /// Whole words, in any letter case, with any white space between them.
    Phrase(String),
}

/// One occurrence of a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Match {
    /// The matched range.
    pub span: Span,
    /// An index into the list that was compiled.
    pub pattern: usize,
}

/// Lets the host stream a reply before it is complete. The policy guarantees that its verdict depends
/// only on the text that `reach` matches, the character after it, and the 512 bytes before.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Streaming {
    /// Assertions such as `\b` are ignored. If this is empty, no text is buffered for the policy.
    pub reach: Vec<Pattern>,
    /// Ranges of other characters that the policy reads as some ASCII character, or as none.
    pub stand_ins: Vec<(char, char)>,
    /// The prefix of each replacement that the policy can make.
    pub replacements: Vec<String>,
}
