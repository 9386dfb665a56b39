//! The exact pass for regexes: a Pike VM over a `regex-automata` NFA. That crate's own engines
//! cannot be interrupted during a search.

use std::ops::Range;

use regex_automata::PatternID;
use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::look::Look;
use regex_automata::util::primitives::StateID;
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::error::{CompileError, FindError, MAX_AUTOMATON_BYTES};
use crate::nfa::build_nfa;
use crate::search::RangeSearch;
use crate::yield_budget::EXACT_STEP_COST;

/// Parsing one regex cannot be interrupted, and two bytes of source can expand to a large class.
const MAX_REGEX_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct ParsedRegexes {
    expressions: Vec<Hir>,
    /// For each expression, its index in the whole pattern set.
    pattern_indices: Vec<usize>,
    estimated_bytes: usize,
}

impl ParsedRegexes {
    pub fn add_regex(&mut self, pattern_index: usize, source: &str) -> Result<(), CompileError> {
        let build_error = |problem: &dyn ToString| CompileError::Regex {
            regex: source.chars().take(80).collect(),
            problem: problem.to_string(),
        };
        if source.len() > MAX_REGEX_BYTES {
            return Err(build_error(&format_args!(
                "the regex has {} bytes (limit {MAX_REGEX_BYTES}); split it, or use phrases",
                source.len()
            )));
        }
        if source.contains('\u{8}') {
            let problem = "the regex contains a backspace (U+0008), which is what `\\b` means \
                in a double-quoted string; use single quotes";
            return Err(build_error(&problem));
        }
        let expression = regex_syntax::parse(source).map_err(|error| match &error {
            regex_syntax::Error::Parse(error) => build_error(error.kind()),
            regex_syntax::Error::Translate(error) => build_error(error.kind()),
            _ => build_error(&error),
        })?;
        if expression.properties().minimum_len().is_none_or(|min_length| min_length == 0) {
            return Err(build_error(&"every match must contain at least one character"));
        }
        self.estimated_bytes += estimate_size(&expression);
        if self.estimated_bytes > MAX_AUTOMATON_BYTES {
            return Err(CompileError::TooLarge);
        }
        self.expressions.push(expression);
        self.pattern_indices.push(pattern_index);
        Ok(())
    }

    pub fn expressions(&self) -> &[Hir] {
        &self.expressions
    }

    pub fn compile(self) -> Result<PikeVm, CompileError> {
        Ok(PikeVm { nfa: build_nfa(&self.expressions)?, pattern_indices: self.pattern_indices })
    }
}

/// Returns the approximate heap size of `expression`, in bytes.
fn estimate_size(expression: &Hir) -> usize {
    let node_bytes = match expression.kind() {
        HirKind::Class(Class::Unicode(class)) => size_of_val(class.ranges()),
        _ => size_of::<Hir>(),
    };
    node_bytes + expression.kind().subs().iter().map(estimate_size).sum::<usize>()
}

pub struct PikeVm {
    nfa: NFA,
    pattern_indices: Vec<usize>,
}

/// The VM's threads in priority order. Each is an NFA state and the start offset of its match.
#[derive(Default)]
pub struct ThreadLists {
    current: Vec<(StateID, usize)>,
    next: Vec<(StateID, usize)>,
    /// The work list of the epsilon closure.
    stack: Vec<StateID>,
    /// For each NFA state, the generation in which it was last visited.
    visited: Vec<u64>,
    generation: u64,
    /// The number of states visited that are not yet charged to the yield budget.
    step_count: usize,
}

impl PikeVm {
    pub fn regex_count(&self) -> usize {
        self.pattern_indices.len()
    }

    pub fn memory_usage(&self) -> usize {
        self.nfa.memory_usage()
    }

    pub async fn find_matches(
        &self,
        regex_index: usize,
        threads: &mut ThreadLists,
        mut search: RangeSearch<'_>,
    ) -> Result<(), FindError> {
        let id = PatternID::new(regex_index).map_err(|_| FindError::GaveUp)?;
        let start_state = self.nfa.start_pattern(id).ok_or(FindError::GaveUp)?;
        let &pattern_index = self.pattern_indices.get(regex_index).ok_or(FindError::GaveUp)?;
        threads.visited.resize(self.nfa.states().len(), 0);
        while let Some(range) = self.find_leftmost(start_state, threads, &mut search).await {
            search.range.start = range.end;
            search.collector.add_match(pattern_index, range)?;
        }
        Ok(())
    }

    async fn find_leftmost(
        &self,
        start_state: StateID,
        threads: &mut ThreadLists,
        search: &mut RangeSearch<'_>,
    ) -> Option<Range<usize>> {
        let text = search.text.as_bytes();
        let mut best_match = None;
        threads.next.clear();
        threads.generation += 1;
        for offset in search.range.start..=search.range.end {
            if best_match.is_none() {
                self.add_threads(threads, start_state, offset, text, offset);
            } else if threads.next.is_empty() {
                break;
            }
            let byte = text.get(offset).copied().filter(|_| offset < search.range.end);
            best_match = self.advance_threads(threads, byte, text, offset).or(best_match);
            let step_count = std::mem::take(&mut threads.step_count);
            search.budget.consume(step_count * EXACT_STEP_COST).await;
        }
        best_match
    }

    /// Advances every thread over `byte`. A thread that matches discards those of lower priority.
    fn advance_threads(
        &self,
        threads: &mut ThreadLists,
        byte: Option<u8>,
        text: &[u8],
        offset: usize,
    ) -> Option<Range<usize>> {
        let empty_list = std::mem::take(&mut threads.current);
        let mut current = std::mem::replace(&mut threads.next, empty_list);
        threads.generation += 1;
        let mut matched = None;
        for (state, match_start) in current.drain(..) {
            let next = match (self.nfa.state(state), byte) {
                (State::Match { .. }, _) => {
                    matched = Some(match_start..offset);
                    break;
                }
                (State::ByteRange { trans }, Some(byte)) => {
                    trans.matches_byte(byte).then_some(trans.next)
                }
                (State::Sparse(transitions), Some(byte)) => transitions.matches_byte(byte),
                (State::Dense(transitions), Some(byte)) => transitions.matches_byte(byte),
                _ => None,
            };
            if let Some(next) = next {
                self.add_threads(threads, next, match_start, text, offset + 1);
            }
        }
        threads.current = current;
        matched
    }

    fn matches_assertion(&self, look: Look, text: &[u8], offset: usize) -> bool {
        // Between two ASCII bytes, `\b` equals the ASCII word boundary, which is faster to test.
        let is_ascii_boundary = look == Look::WordUnicode
            && text.get(offset.wrapping_sub(1)..=offset).is_some_and(<[u8]>::is_ascii);
        let look = if is_ascii_boundary { Look::WordAscii } else { look };
        self.nfa.look_matcher().matches(look, text, offset)
    }

    /// Adds a thread to `threads.next` for each state in the epsilon closure of `state`.
    fn add_threads(
        &self,
        threads: &mut ThreadLists,
        state: StateID,
        match_start: usize,
        text: &[u8],
        offset: usize,
    ) {
        threads.stack.push(state);
        while let Some(state) = threads.stack.pop() {
            threads.step_count += 1;
            let generation = threads.generation;
            match threads.visited.get_mut(state.as_usize()) {
                Some(last_visit) if *last_visit != generation => *last_visit = generation,
                _ => continue,
            }
            match self.nfa.state(state) {
                State::Look { look, next } => {
                    if self.matches_assertion(*look, text, offset) {
                        threads.stack.push(*next);
                    }
                }
                State::Union { alternates } => threads.stack.extend(alternates.iter().rev()),
                State::BinaryUnion { alt1, alt2 } => threads.stack.extend([alt2, alt1]),
                State::Capture { next, .. } => threads.stack.push(*next),
                _ => threads.next.push((state, match_start)),
            }
        }
    }
}
