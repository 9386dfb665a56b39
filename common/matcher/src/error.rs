//! Compile and search errors, and the limits that their messages state.

/// The number of matches that one search may report, in addition to one for each byte searched.
pub const MATCH_ALLOWANCE: usize = 100_000;
pub const MAX_SOURCE_BYTES: usize = 1 << 20;
pub const MAX_AUTOMATON_BYTES: usize = 32 << 20;
pub const MAX_PHRASE_CHARS: usize = 200;

/// An error from compiling a set of patterns.
#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    /// A regex is invalid or unsupported.
    #[error("regex `{regex}`: {problem}")]
    Regex {
        /// The first 80 characters of the regex.
        regex: String,
        /// A description of the error.
        problem: String,
    },
    /// A phrase is blank or too long.
    #[error("a phrase must have between 1 and {MAX_PHRASE_CHARS} characters")]
    PhraseLength,
    /// The whole set exceeds a size limit.
    #[error("the patterns are too large: the limit is 1 MiB of source and 32 MiB compiled")]
    TooLarge,
}

/// An error from a search.
#[derive(Debug, thiserror::Error)]
pub enum FindError {
    /// The match count exceeds the number of bytes searched by more than [`MATCH_ALLOWANCE`].
    #[error("the patterns exceed the limit of {MATCH_ALLOWANCE} matches plus one for each byte")]
    TooManyMatches,
    /// The regex engine returned an error, which its configuration rules out.
    #[error("the pattern search failed with an internal error of the regex engine")]
    GaveUp,
}
