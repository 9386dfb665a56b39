//! The first pass: a lazy DFA that may report false positives but no false negatives.

use std::collections::BTreeMap;
use std::ops::Range;

use regex_automata::MatchKind;
use regex_automata::hybrid::LazyStateID;
pub use regex_automata::hybrid::dfa::Cache;
use regex_automata::hybrid::dfa::DFA;
use regex_automata::util::start;
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::error::{CompileError, FindError};
use crate::jump_table::{JumpTable, SEGMENT_BYTES};
use crate::nfa::build_nfa;
use crate::yield_budget::YieldBudget;

const CACHE_BYTES: usize = 16 << 20;
/// The number of bytes that one jump table covers. They stay in the CPU's first-level cache.
const CHUNK_BYTES: usize = 16 << 10;
/// The yield budget cost of one cached transition or one match outside the fast loop.
const SLOW_PATH_COST: usize = 20;

/// Maps an expression's index to disjoint ranges, one of which contains each of its matches.
pub type CandidateRanges = BTreeMap<usize, Vec<Range<usize>>>;

pub struct DfaPrefilter {
    dfa: DFA,
    /// Indexed by expression.
    bounds: Vec<MatchBounds>,
}

impl DfaPrefilter {
    pub fn new<'a>(expressions: impl Iterator<Item = &'a Hir>) -> Result<Self, CompileError> {
        let mut relaxed_expressions = Vec::new();
        let mut bounds = Vec::new();
        for expression in expressions {
            let max_length = expression.properties().maximum_len().unwrap_or(usize::MAX);
            let mut match_bounds = MatchBounds { alphabet: [false; 256], max_length };
            relaxed_expressions.push(remove_assertions(expression, &mut match_bounds));
            bounds.push(match_bounds);
        }
        let config = DFA::config()
            .match_kind(MatchKind::All)
            .cache_capacity(CACHE_BYTES)
            .skip_cache_capacity_check(true);
        let dfa = DFA::builder()
            .configure(config)
            .build_from_nfa(build_nfa(&relaxed_expressions)?)
            .map_err(|_| CompileError::TooLarge)?;
        Ok(Self { dfa, bounds })
    }

    pub fn create_cache_factory(&self) -> impl Fn() -> Cache + use<> {
        let dfa = self.dfa.clone();
        move || dfa.create_cache()
    }

    pub fn memory_usage(&self) -> usize {
        self.dfa.get_nfa().memory_usage() + size_of_val(self.bounds.as_slice())
    }

    pub async fn find_candidates(
        &self,
        cache: &mut Cache,
        jump_table: &mut JumpTable,
        text: &[u8],
        budget: &mut YieldBudget,
    ) -> Result<CandidateRanges, FindError> {
        let mut candidates = CandidateRanges::new();
        let start_state =
            self.dfa.start_state(cache, &start::Config::new()).map_err(|_| FindError::GaveUp)?;
        let initial_clear_count = cache.clear_count();
        let mut state = start_state;
        for (chunk_index, chunk) in text.chunks(CHUNK_BYTES).enumerate() {
            if cache.clear_count() == initial_clear_count {
                jump_table.scan_chunk(&self.dfa, cache, start_state, chunk);
            }
            budget.consume(chunk.len()).await;
            let mut offset = self.skip_untagged_states(cache, jump_table, &mut state, chunk, 0);
            while offset < chunk.len() {
                let text_offset = chunk_index * CHUNK_BYTES + offset;
                let cost = self.read_byte(cache, &mut state, text, text_offset, &mut candidates)?;
                if cache.clear_count() != initial_clear_count {
                    jump_table.clear();
                }
                budget.consume(cost).await;
                offset =
                    self.skip_untagged_states(cache, jump_table, &mut state, chunk, offset + 1);
            }
        }
        let cost = self.read_byte(cache, &mut state, text, text.len(), &mut candidates)?;
        budget.consume(cost).await;
        Ok(candidates)
    }

    /// Advances `state` over the byte at `offset`, or over the end of `text`, and adds any matches
    /// to `candidates`. Returns the cost for the yield budget.
    fn read_byte(
        &self,
        cache: &mut Cache,
        state: &mut LazyStateID,
        text: &[u8],
        offset: usize,
        candidates: &mut CandidateRanges,
    ) -> Result<usize, FindError> {
        let byte = text.get(offset).copied();
        let previous_cache_size = cache.memory_usage();
        let is_known_transition = byte.is_none_or(|byte| {
            state.is_tagged() || !self.dfa.next_state_untagged(cache, *state, byte).is_unknown()
        });
        *state = match byte {
            Some(byte) => self.dfa.next_state(cache, *state, byte),
            None => self.dfa.next_eoi_state(cache, *state),
        }
        .map_err(|_| FindError::GaveUp)?;
        // Computing an uncached transition visits every NFA state in the worst case.
        let was_cached = is_known_transition && previous_cache_size == cache.memory_usage();
        let mut cost = if was_cached { SLOW_PATH_COST } else { self.dfa.get_nfa().states().len() };
        // The DFA reports a match one byte late, so this match ends at `offset`.
        if state.is_match() {
            for match_index in 0..self.dfa.match_len(cache, *state) {
                let index = self.dfa.match_pattern(cache, *state, match_index).as_usize();
                if let Some(bounds) = self.bounds.get(index) {
                    let ranges = candidates.entry(index).or_default();
                    cost += SLOW_PATH_COST + bounds.extend_ranges(text, offset, ranges);
                }
            }
        }
        Ok(cost)
    }

    /// Follows cached transitions from `offset` until the next state is tagged (a match, or not yet
    /// computed), and returns the offset that it reached in `chunk`.
    #[inline(never)]
    fn skip_untagged_states(
        &self,
        cache: &Cache,
        jump_table: &JumpTable,
        state: &mut LazyStateID,
        chunk: &[u8],
        mut offset: usize,
    ) -> usize {
        let mut current = *state;
        if current.is_tagged() {
            return offset;
        }
        'segments: while offset < chunk.len() {
            if offset.is_multiple_of(SEGMENT_BYTES)
                && let Some(target) = jump_table.find_target(offset / SEGMENT_BYTES, current)
            {
                current = target;
                offset += SEGMENT_BYTES;
                continue;
            }
            let segment_end = chunk.len().min((offset + 1).next_multiple_of(SEGMENT_BYTES));
            for &byte in chunk.get(offset..segment_end).unwrap_or_default() {
                let next = self.dfa.next_state_untagged(cache, current, byte);
                if next.is_tagged() {
                    break 'segments;
                }
                current = next;
                offset += 1;
            }
        }
        *state = current;
        offset
    }
}

/// The properties of an expression that bound the start of a match, given its end.
struct MatchBounds {
    /// The bytes that a match can contain.
    alphabet: [bool; 256],
    max_length: usize,
}

impl MatchBounds {
    /// Extends `ranges` to contain any match that ends at `end`, and returns the number of bytes
    /// read. The backward scan stops at the previous range, so no byte is read twice.
    fn extend_ranges(&self, text: &[u8], end: usize, ranges: &mut Vec<Range<usize>>) -> usize {
        let previous_end = ranges.last().map_or(0, |last| last.end);
        let min_start = previous_end.max(end.saturating_sub(self.max_length));
        let preceding = text.get(min_start..end).unwrap_or_default().iter().rev();
        let length = preceding
            .take_while(|&&byte| self.alphabet.get(usize::from(byte)) == Some(&true))
            .count();
        match ranges.last_mut() {
            Some(last) if last.end == end - length => last.end = end,
            _ => ranges.push(end - length..end),
        }
        length
    }

    fn add_byte_range(&mut self, first: u8, last: u8) {
        if let Some(bytes) = self.alphabet.get_mut(usize::from(first)..=usize::from(last)) {
            bytes.fill(true);
        }
    }
}

/// Returns `expression` without its assertions, which matches a superset of its strings. Also adds
/// the bytes that a match can contain to `bounds`.
fn remove_assertions(expression: &Hir, bounds: &mut MatchBounds) -> Hir {
    match expression.kind() {
        HirKind::Empty | HirKind::Look(_) => Hir::empty(),
        HirKind::Capture(group) => remove_assertions(&group.sub, bounds),
        HirKind::Repetition(repetition) => {
            Hir::repetition(repetition.with(remove_assertions(&repetition.sub, bounds)))
        }
        HirKind::Concat(parts) => {
            Hir::concat(parts.iter().map(|part| remove_assertions(part, bounds)).collect())
        }
        HirKind::Alternation(parts) => {
            Hir::alternation(parts.iter().map(|part| remove_assertions(part, bounds)).collect())
        }
        HirKind::Literal(literal) => {
            for &byte in &literal.0 {
                bounds.add_byte_range(byte, byte);
            }
            expression.clone()
        }
        HirKind::Class(Class::Bytes(class)) => {
            for range in class.iter() {
                bounds.add_byte_range(range.start(), range.end());
            }
            expression.clone()
        }
        HirKind::Class(Class::Unicode(class)) => {
            let to_ascii = |c: char| u8::try_from(c).ok().filter(u8::is_ascii);
            for range in class.iter() {
                let first = to_ascii(range.start()).unwrap_or(0x80);
                let last = to_ascii(range.end()).unwrap_or(u8::MAX);
                bounds.add_byte_range(first, last);
            }
            expression.clone()
        }
    }
}
