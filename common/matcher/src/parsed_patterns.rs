//! The intermediate form of a pattern set, shared by the batch and streaming matchers.

use varco_contract::Pattern;

use crate::error::{CompileError, MAX_SOURCE_BYTES};
use crate::phrase_trie::PhraseTrie;
use crate::pike_vm::ParsedRegexes;

#[derive(Default)]
pub struct ParsedPatterns {
    pub regexes: ParsedRegexes,
    pub phrases: PhraseTrie,
    source_bytes: usize,
}

impl ParsedPatterns {
    /// Parses `pattern`, and returns the length of its source in bytes.
    pub fn add_pattern(&mut self, index: usize, pattern: &Pattern) -> Result<usize, CompileError> {
        let (Pattern::Regex(source) | Pattern::Phrase(source)) = pattern;
        self.source_bytes += source.len();
        if self.source_bytes > MAX_SOURCE_BYTES {
            return Err(CompileError::TooLarge);
        }
        match pattern {
            Pattern::Regex(_) => self.regexes.add_regex(index, source)?,
            Pattern::Phrase(_) => self.phrases.add_phrase(index, source)?,
        }
        Ok(source.len())
    }
}
