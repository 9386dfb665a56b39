//! The values that policies detected in one interaction.
//!
//! Every record of a long interaction is redacted with all values so far. The records share
//! segments whose sizes at least halve, so each value is copied and indexed O(log n) times.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use varco_contract::{Decoded, Edit, head, tail};
use varco_runtime::ValueFinder;

use crate::audit::truncation::MARGIN_BYTES;

/// A longer value is searched for in chunks, so that it is found even if truncation splits it.
const CHUNK_BYTES: usize = MARGIN_BYTES / 4;
const MAX_DETECTED_BYTES: usize = 4 << 20;
const MAX_KIND_BYTES: usize = 32;
const NAME_KIND: &str = "person";
/// A shorter word of a name is an initial or a particle.
const MIN_NAME_WORD_BYTES: usize = 3;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct DetectedValues {
    /// From the oldest to the newest.
    #[serde(rename = "values")]
    #[serde(serialize_with = "serialize_segments", deserialize_with = "deserialize_segments")]
    segments: Vec<Arc<Segment>>,
    /// Includes the values that were discarded for exceeding [`MAX_DETECTED_BYTES`].
    #[serde(rename = "bytes")]
    pub byte_count: usize,
    /// Whether a detector failed, so that some values are unknown. Only the audit's writer sets it,
    /// after the record was journaled.
    #[serde(skip)]
    is_incomplete: bool,
}

struct Segment {
    /// Pairs of a value and its kind.
    values: Vec<(String, String)>,
    /// Holds `None` if building failed.
    index: OnceLock<Option<ValueIndex>>,
}

pub(super) struct ValueIndex {
    finder: ValueFinder,
    /// The replacement of each of the finder's values, such as `[EMAIL]`.
    replacements: Vec<String>,
}

impl DetectedValues {
    pub fn merge_values(&mut self, other: Self) {
        self.byte_count += other.byte_count;
        self.is_incomplete |= other.is_incomplete;
        self.segments.extend(other.segments);
    }

    pub fn add_values(&mut self, mut values: Vec<(String, String)>) {
        values.extend(list_name_variants(&values));
        for (value, kind) in &values {
            self.byte_count += value.len() + kind.len();
        }
        if values.is_empty() || self.byte_count > MAX_DETECTED_BYTES {
            return;
        }
        while let Some(older) = self.segments.pop_if(|older| older.values.len() < 2 * values.len())
        {
            let mut merged = Arc::try_unwrap(older)
                .map_or_else(|shared| shared.values.clone(), |owned| owned.values);
            merged.append(&mut values);
            values = merged;
        }
        self.segments.push(Segment::from_values(values));
    }

    /// Records that some values are unknown, so that redaction with these fails.
    pub fn mark_incomplete(&mut self) {
        self.is_incomplete = true;
    }

    /// Returns `None` if the indexes would not cover every value.
    pub(super) fn list_indexes(&self) -> Option<Vec<&ValueIndex>> {
        if self.is_incomplete || self.byte_count > MAX_DETECTED_BYTES {
            return None;
        }
        self.segments.iter().map(|segment| segment.get_index()).collect()
    }
}

impl Segment {
    fn from_values(values: Vec<(String, String)>) -> Arc<Self> {
        Arc::new(Self { values, index: OnceLock::new() })
    }

    fn get_index(&self) -> Option<&ValueIndex> {
        let build_index = || {
            let kinds_by_chunk = split_values(&self.values)?;
            let format_marker = |kind| format!("[{}]", head(kind, MAX_KIND_BYTES).to_uppercase());
            let chunks = kinds_by_chunk.iter().map(|(chunk, kind)| (*chunk, *kind));
            Some(ValueIndex {
                finder: ValueFinder::new(chunks).ok()?,
                replacements: kinds_by_chunk.into_values().map(format_marker).collect(),
            })
        };
        self.index.get_or_init(build_index).as_ref()
    }
}

impl ValueIndex {
    /// The edits that replace each value in `text`, or in its `decoded` view, with its kind.
    pub fn build_edits(&self, text: &str, decoded: &Decoded) -> Vec<Edit> {
        let mut edits = Vec::new();
        for occurrence in self.finder.find(text, Some(decoded)) {
            let replacement = self.replacements.get(occurrence.value_index).cloned();
            let span = occurrence.range.into();
            edits.push(Edit { span, replacement: replacement.unwrap_or_default() });
        }
        edits
    }
}

/// Returns each name among `values`, and each of its words, in the usual letter cases. The search
/// index ignores case and word order, so any of them would identify the person.
fn list_name_variants(values: &[(String, String)]) -> BTreeSet<(String, String)> {
    let mut variants = BTreeSet::new();
    for (name, kind) in values.iter().filter(|(_, kind)| kind.eq_ignore_ascii_case(NAME_KIND)) {
        let words = name.split_whitespace().filter(|word| word.len() >= MIN_NAME_WORD_BYTES);
        for text in words.chain([name.as_str()]) {
            let spellings =
                [text.into(), text.to_lowercase(), text.to_uppercase(), capitalize_word(text)];
            variants.extend(spellings.map(|spelling| (spelling, kind.clone())));
        }
    }
    variants
}

fn capitalize_word(word: &str) -> String {
    let mut characters = word.chars();
    let initial = characters.next().into_iter().flat_map(char::to_uppercase);
    initial.chain(characters.flat_map(char::to_lowercase)).collect()
}

/// Splits each value into chunks of at most [`CHUNK_BYTES`], and maps each chunk to its kind.
fn split_values(values: &[(String, String)]) -> Option<BTreeMap<&str, &str>> {
    let mut kinds_by_chunk = BTreeMap::new();
    for (value, kind) in values {
        let mut remainder = value.as_str();
        while !remainder.is_empty() {
            let prefix = head(remainder, CHUNK_BYTES);
            // A short last chunk would match unrelated text, so it overlaps the previous chunk.
            let chunk = if prefix == remainder { tail(value, CHUNK_BYTES) } else { prefix };
            kinds_by_chunk.entry(chunk).or_insert(kind.as_str());
            remainder = remainder.get(prefix.len()..)?;
        }
    }
    Some(kinds_by_chunk)
}

/// The stored form is one list of pairs.
fn serialize_segments<S: Serializer>(
    segments: &[Arc<Segment>],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(segments.iter().flat_map(|segment| &segment.values))
}

fn deserialize_segments<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Arc<Segment>>, D::Error> {
    Ok(vec![Segment::from_values(Vec::deserialize(deserializer)?)])
}
