//! Thompson NFA construction.

use regex_automata::nfa::thompson::{self, NFA, WhichCaptures};
use regex_syntax::hir::Hir;

use crate::error::{CompileError, MAX_AUTOMATON_BYTES};

/// Builds one NFA in which each pattern ID is an index into `expressions`.
pub fn build_nfa(expressions: &[Hir]) -> Result<NFA, CompileError> {
    let config = thompson::Config::new()
        .which_captures(WhichCaptures::None)
        .nfa_size_limit(Some(MAX_AUTOMATON_BYTES));
    thompson::Compiler::new()
        .configure(config)
        .build_many_from_hir(expressions)
        .map_err(|_| CompileError::TooLarge)
}
