//! Incremental NFA simulation, which tracks the start of the earliest partial match in a stream.
//! Every assertion is treated as true, so there may be false positives but no false negatives.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::ops::RangeInclusive;

use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::primitives::StateID;
use varco_contract::Pattern;

use crate::error::CompileError;
use crate::nfa::build_nfa;
use crate::parsed_patterns::ParsedPatterns;

const ASCII: RangeInclusive<u8> = 0..=0x7f;

thread_local! {
    /// The current generation, and for each NFA state the generation in which it was last visited.
    /// All streams on a thread share this set.
    static VISITED: RefCell<(u64, Vec<u64>)> = RefCell::default();
}

/// A set of patterns compiled for incremental matching.
pub struct StreamMatcher {
    nfa: NFA,
    /// The successors of the start state, indexed by input byte.
    start_transitions: Vec<Vec<StateID>>,
    stand_ins: Vec<(char, char)>,
}

/// The partial matches in one stream: pairs of a start offset and an NFA state, sorted by offset.
#[derive(Clone, Default)]
pub struct PartialMatches(Vec<(usize, StateID)>);

impl PartialMatches {
    /// Returns the smallest start offset. A complete match is included until the next character.
    pub fn earliest_start(&self) -> Option<usize> {
        self.0.first().map(|(start, _)| *start)
    }
}

impl StreamMatcher {
    /// Compiles `patterns`. A character in one of the inclusive ranges `stand_ins` matches as
    /// itself, as any ASCII character, and as the empty string.
    ///
    /// # Errors
    ///
    /// Returns a [`CompileError`] if a pattern is invalid or the set exceeds a size limit.
    pub fn new(patterns: &[Pattern], stand_ins: &[(char, char)]) -> Result<Self, CompileError> {
        let mut parsed = ParsedPatterns::default();
        for (index, pattern) in patterns.iter().enumerate() {
            parsed.add_pattern(index, pattern)?;
        }
        let nfa = build_nfa(&[parsed.regexes.expressions(), &[parsed.phrases.to_hir()]].concat())?;
        let mut matcher = Self { nfa, start_transitions: Vec::new(), stand_ins: stand_ins.into() };
        let start_states = matcher.compute_closure(vec![(0, matcher.nfa.start_anchored())]);
        for byte in 0..=u8::MAX {
            let mut successors = Vec::new();
            for &(_, state) in &start_states.0 {
                successors.extend(matcher.iter_successors(state, byte..=byte));
            }
            matcher.start_transitions.push(successors);
        }
        Ok(matcher)
    }

    /// Advances `partial` over `character`. A match that starts with it gets the start `offset`.
    pub fn advance_character(&self, partial: &mut PartialMatches, character: char, offset: usize) {
        let is_stand_in = !character.is_ascii()
            && self.stand_ins.iter().any(|&(first, last)| (first..=last).contains(&character));
        let alternatives = is_stand_in
            .then(|| [self.advance_states(partial, ASCII, Some(offset)).0, partial.0.clone()]);
        for (index, byte) in character.encode_utf8(&mut [0; 4]).bytes().enumerate() {
            *partial = self.advance_states(partial, byte..=byte, (index == 0).then_some(offset));
        }
        if let Some([as_ascii, as_empty]) = alternatives {
            let as_itself = std::mem::take(&mut partial.0);
            *partial = self.compute_closure([as_ascii, as_empty, as_itself].concat());
        }
    }

    /// Adds `other`, the partial matches in another decoding of the same stream, to `partial`.
    pub fn merge_partial_matches(&self, partial: &mut PartialMatches, mut other: PartialMatches) {
        other.0.append(&mut partial.0);
        *partial = self.compute_closure(other.0);
    }

    /// Returns the start offset of the earliest match that ends at the current position.
    pub fn find_completed_start(&self, partial: &PartialMatches) -> Option<usize> {
        self.find_affected_start(partial, &[])
    }

    /// Returns the start offset of the earliest match that ends at the current position or has a
    /// transition on one of `bytes`.
    pub fn find_affected_start(&self, partial: &PartialMatches, bytes: &[u8]) -> Option<usize> {
        let is_affected = |state| {
            matches!(self.nfa.state(state), State::Match { .. })
                || bytes
                    .iter()
                    .any(|&byte| self.iter_successors(state, byte..=byte).next().is_some())
        };
        partial.0.iter().find(|(_, state)| is_affected(*state)).map(|(start, _)| *start)
    }

    /// Iterates over the targets of the transitions from `state` on any of `bytes`.
    fn iter_successors(
        &self,
        state: StateID,
        bytes: RangeInclusive<u8>,
    ) -> impl Iterator<Item = StateID> {
        // The NFA compiler never emits `State::Dense`.
        let transitions = match self.nfa.state(state) {
            State::ByteRange { trans } => std::slice::from_ref(trans),
            State::Sparse(sparse) => &sparse.transitions,
            _ => &[],
        };
        let (first, last) = bytes.into_inner();
        transitions
            .iter()
            .skip_while(move |transition| transition.end < first)
            .take_while(move |transition| transition.start <= last)
            .map(|transition| transition.next)
    }

    /// Advances `partial` over any one of `bytes`, and starts new matches at `new_start` if set.
    fn advance_states(
        &self,
        partial: &PartialMatches,
        bytes: RangeInclusive<u8>,
        new_start: Option<usize>,
    ) -> PartialMatches {
        let mut next = Vec::with_capacity(partial.0.len() + 8);
        for &(start, state) in &partial.0 {
            next.extend(self.iter_successors(state, bytes.clone()).map(|state| (start, state)));
        }
        if let Some(start) = new_start {
            let successors = bytes.filter_map(|byte| self.start_transitions.get(usize::from(byte)));
            next.extend(successors.flatten().map(|&state| (start, state)));
        }
        self.compute_closure(next)
    }

    /// Computes the epsilon closure of `stack`. Each state keeps its smallest start offset.
    fn compute_closure(&self, mut stack: Vec<(usize, StateID)>) -> PartialMatches {
        stack.sort_unstable_by_key(|&(start, _)| Reverse(start));
        let mut closure = Vec::with_capacity(stack.len());
        VISITED.with_borrow_mut(|(generation, visited)| {
            *generation += 1;
            visited.resize(visited.len().max(self.nfa.states().len()), 0);
            while let Some((start, state)) = stack.pop() {
                match visited.get_mut(state.as_usize()) {
                    Some(last_visit) if *last_visit != *generation => *last_visit = *generation,
                    _ => continue,
                }
                match self.nfa.state(state) {
                    State::Look { next, .. } | State::Capture { next, .. } => {
                        stack.push((start, *next))
                    }
                    State::Union { alternates } => {
                        stack.extend(alternates.iter().map(|&alternate| (start, alternate)))
                    }
                    State::BinaryUnion { alt1, alt2 } => {
                        stack.extend([(start, *alt1), (start, *alt2)])
                    }
                    State::Fail => {}
                    _ => closure.push((start, state)),
                }
            }
        });
        PartialMatches(closure)
    }
}
