//! Runs the lazy DFA speculatively over several parts of a text at once.
//!
//! Each transition needs the result of the previous one, so one scan leaves the CPU idle during
//! most of each load. Independent scans, called lanes, overlap their loads. A lane starts from a
//! guessed state, but the DFA of an unanchored search forgets its past within a few bytes, so most
//! of what a lane records also applies to the sequential scan.

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};

pub const SEGMENT_BYTES: usize = 16;
const LANE_COUNT: usize = 8;
/// The first segment of a lane is usually mispredicted, so a shorter lane gains nothing.
const MIN_LANE_SEGMENTS: usize = 3;

/// The transitions over one segment, all of which are cached and none of which is a match.
#[derive(Clone, Copy)]
struct Jump {
    source: LazyStateID,
    target: LazyStateID,
}

/// At most one jump for each segment of a chunk of text.
#[derive(Default)]
pub struct JumpTable {
    jumps: Vec<Option<Jump>>,
}

impl JumpTable {
    /// Call this when the DFA's cache is cleared, which invalidates every state.
    pub fn clear(&mut self) {
        self.jumps.clear();
    }

    /// Returns the state after the segment at `segment_index`, if it was scanned from `state`.
    pub fn find_target(&self, segment_index: usize, state: LazyStateID) -> Option<LazyStateID> {
        let jump = (*self.jumps.get(segment_index)?)?;
        (jump.source == state).then_some(jump.target)
    }

    /// Replaces the jumps with those of `chunk`. Each lane starts at `start_state`, and returns to
    /// it after a match or an uncached transition.
    #[inline(never)]
    pub fn scan_chunk(&mut self, dfa: &DFA, cache: &Cache, start_state: LazyStateID, chunk: &[u8]) {
        self.jumps.clear();
        let (segments, _) = chunk.as_chunks::<SEGMENT_BYTES>();
        let lane_length = segments.len().div_ceil(LANE_COUNT);
        if lane_length < MIN_LANE_SEGMENTS || start_state.is_tagged() {
            return;
        }
        self.jumps.resize(segments.len(), None);
        let mut states = [start_state; LANE_COUNT];
        for step in 0..lane_length {
            let get_segment_index = |lane_index: usize| lane_index * lane_length + step;
            let mut lane_segments = [[0; SEGMENT_BYTES]; LANE_COUNT];
            for (lane_index, lane_segment) in lane_segments.iter_mut().enumerate() {
                if let Some(segment) = segments.get(get_segment_index(lane_index)) {
                    *lane_segment = *segment;
                }
            }
            let sources = states;
            let tagged_lanes = advance_lanes(dfa, cache, start_state, &mut states, &lane_segments);
            for (lane_index, (source, target)) in sources.into_iter().zip(states).enumerate() {
                if tagged_lanes & 1 << lane_index == 0
                    && let Some(jump) = self.jumps.get_mut(get_segment_index(lane_index))
                {
                    *jump = Some(Jump { source, target });
                }
            }
        }
    }
}

/// Advances each of `states` over its segment. Returns a bit for each lane that met a tagged state.
fn advance_lanes(
    dfa: &DFA,
    cache: &Cache,
    start_state: LazyStateID,
    states: &mut [LazyStateID; LANE_COUNT],
    segments: &[[u8; SEGMENT_BYTES]; LANE_COUNT],
) -> u32 {
    let mut tagged_lanes = 0;
    for offset in 0..SEGMENT_BYTES {
        for (lane_index, (state, segment)) in states.iter_mut().zip(segments).enumerate() {
            let byte = segment.get(offset).copied().unwrap_or_default();
            *state = dfa.next_state_untagged(cache, *state, byte);
            if state.is_tagged() {
                std::hint::cold_path();
                tagged_lanes |= 1 << lane_index;
                *state = start_state;
            }
        }
    }
    tagged_lanes
}
