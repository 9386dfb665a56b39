//! Finds regexes and phrases in text at the speed of a DFA, without blocking the executor.
//!
//! A library regex search cannot be interrupted, and its Unicode `\b` is a hundred times slower on
//! accented text. A search therefore has two passes:
//!
//! 1. One lazy DFA, which ignores assertions, finds the ranges that may match (`prefilter`).
//! 2. Only those ranges are searched exactly (`pike_vm` for regexes, `phrase_trie` for phrases).
//!
//! Both passes yield to the executor periodically, which lets the host enforce a timeout.

mod decoded;
mod error;
mod jump_table;
mod matcher;
mod nfa;
mod parsed_patterns;
mod phrase_trie;
mod pike_vm;
mod prefilter;
mod search;
mod streaming;
mod yield_budget;

pub use error::{CompileError, FindError, MATCH_ALLOWANCE};
pub use matcher::Matcher;
pub use streaming::{PartialMatches, StreamMatcher};
