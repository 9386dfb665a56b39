//! The entries of a vault, as a stack of shared segments whose sizes at least halve.
//!
//! Each event works on its own clone of the vault. A clone shares all segments, and an insertion
//! indexes only the newest one, so each value is copied and indexed O(log n) times in total.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use varco_contract::Decoded;

use super::placeholder::{OPAQUE_KIND, get_kind};
use super::value_finder::{Occurrence, ValueFinder};

/// What a placeholder stands for. Text that arrived in the form of a pseudonym maps to itself.
#[derive(Clone, PartialEq)]
pub struct Entry {
    pub value: String,
    /// Set if the placeholder replaced an encoded form of `value`.
    pub spelling: Option<Spelling>,
}

/// How a value was written where its placeholder replaced it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Spelling {
    pub source: String,
    /// The quote that was added on both sides of the placeholder of a bare JSON number.
    pub quote: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "StoredEntries", into = "StoredEntries")]
pub struct Entries {
    /// From the oldest to the newest. No placeholder is in two segments.
    segments: Vec<Arc<Segment>>,
    byte_count: usize,
}

#[derive(Default)]
struct Segment {
    entries: BTreeMap<String, Entry>,
    index: OnceLock<Option<Index>>,
    /// The union with the previous segment. It is cached, because the clone that computes it is
    /// discarded if its event is blocked.
    merged: OnceLock<Arc<Segment>>,
}

struct Index {
    finder: ValueFinder,
    /// The placeholder of each of the finder's values.
    placeholders: Vec<String>,
}

/// The stored form, by placeholder.
#[derive(Default, Serialize, Deserialize)]
struct StoredEntries {
    values: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    spellings: BTreeMap<String, Spelling>,
}

impl Entry {
    pub fn count_bytes(&self) -> usize {
        self.value.len() + self.spelling.as_ref().map_or(0, |spelling| spelling.source.len())
    }
}

impl Entries {
    pub fn count(&self) -> usize {
        self.segments.iter().map(|segment| segment.entries.len()).sum()
    }

    pub fn byte_count(&self) -> usize {
        self.byte_count
    }

    pub fn get(&self, placeholder: &str) -> Option<&Entry> {
        self.segments.iter().find_map(|segment| segment.entries.get(placeholder))
    }

    pub fn iter_cloned(&self) -> impl Iterator<Item = (String, Entry)> {
        self.segments.iter().flat_map(|segment| segment.entries.clone())
    }

    /// Whether `prefix` is a proper prefix of a placeholder.
    pub fn has_placeholder_prefix(&self, prefix: &str) -> bool {
        self.segments.iter().any(|segment| {
            let mut later =
                segment.entries.range::<str, _>((Bound::Excluded(prefix), Bound::Unbounded));
            later.next().is_some_and(|(placeholder, _)| placeholder.starts_with(prefix))
        })
    }

    /// `placeholder` must not have an entry yet.
    pub fn insert(&mut self, placeholder: String, entry: Entry) {
        self.byte_count += entry.count_bytes();
        if let Some(segment) = self.segments.last_mut().and_then(Arc::get_mut)
            && segment.index.get().is_none()
            && segment.merged.get().is_none()
        {
            segment.entries.insert(placeholder, entry);
            return;
        }
        self.merge_newest_segments();
        self.segments.push(Segment::from_entries([(placeholder, entry)].into()));
    }

    fn merge_newest_segments(&mut self) {
        while let [.., older, newer] = self.segments.as_slice()
            && older.entries.len() < 2 * newer.entries.len()
        {
            let merge_entries = || {
                let mut entries = older.entries.clone();
                entries.append(&mut newer.entries.clone());
                Segment::from_entries(entries)
            };
            let merged = newer.merged.get_or_init(merge_entries).clone();
            self.segments.truncate(self.segments.len() - 2);
            self.segments.push(merged);
        }
    }

    /// The occurrences of the values in `text` and in its `decoded` view, in order and disjoint,
    /// each with the placeholder of the value that starts first.
    pub fn find_values(&self, text: &str, decoded: Option<&Decoded>) -> Vec<(Occurrence, &str)> {
        let mut occurrences = Vec::new();
        for index in self.segments.iter().filter_map(|segment| segment.get_index()) {
            for occurrence in index.finder.find(text, decoded) {
                let placeholder = index.placeholders.get(occurrence.value_index);
                occurrences.push((occurrence, placeholder.map_or("", String::as_str)));
            }
        }
        occurrences.sort_by_key(|&(Occurrence { ref range, .. }, placeholder)| {
            (range.start, Reverse(range.end), rank_placeholder(placeholder))
        });
        occurrences.dedup_by(|(later, _), (earlier, _)| earlier.absorb(&later.range));
        occurrences
    }
}

/// Orders the placeholders of equal values. A value of two kinds counts as a secret, which the
/// fewest tools are granted.
fn rank_placeholder(placeholder: &str) -> (bool, &str) {
    (get_kind(placeholder) != OPAQUE_KIND, placeholder)
}

impl Segment {
    fn from_entries(entries: BTreeMap<String, Entry>) -> Arc<Self> {
        Arc::new(Self { entries, ..Self::default() })
    }

    fn get_index(&self) -> Option<&Index> {
        self.index.get_or_init(|| self.build_index()).as_ref()
    }

    fn build_index(&self) -> Option<Index> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.retain(|(placeholder, entry)| {
            **placeholder != entry.value && entry.spelling.is_none()
        });
        if entries.is_empty() {
            return None;
        }
        entries.sort_by_key(|&(placeholder, _)| rank_placeholder(placeholder));
        // `MAX_VAULT_BYTES` is far below the size at which building fails.
        let values = entries.iter().map(|(key, entry)| (entry.value.as_str(), get_kind(key)));
        let finder = ValueFinder::new(values).ok()?;
        let placeholders = entries.into_iter().map(|(key, _)| key.clone()).collect();
        Some(Index { finder, placeholders })
    }
}

impl FromIterator<(String, Entry)> for Entries {
    fn from_iter<I: IntoIterator<Item = (String, Entry)>>(entries: I) -> Self {
        let entries = BTreeMap::from_iter(entries);
        let byte_count = entries.values().map(Entry::count_bytes).sum();
        Self { segments: vec![Segment::from_entries(entries)], byte_count }
    }
}

impl From<StoredEntries> for Entries {
    fn from(StoredEntries { values, mut spellings }: StoredEntries) -> Self {
        let attach_spelling = |(placeholder, value): (String, String)| {
            let spelling = spellings.remove(&placeholder);
            (placeholder, Entry { value, spelling })
        };
        values.into_iter().map(attach_spelling).collect()
    }
}

impl From<Entries> for StoredEntries {
    fn from(entries: Entries) -> Self {
        let mut stored = Self::default();
        for (placeholder, Entry { value, spelling }) in entries.iter_cloned() {
            stored.spellings.extend(spelling.map(|spelling| (placeholder.clone(), spelling)));
            stored.values.insert(placeholder, value);
        }
        stored
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_is_indexed_a_logarithmic_number_of_times() {
        const VALUE_COUNT: usize = 1024;
        let mut entries = Entries::default();
        let mut indexed_count = 0;
        for index in 0..VALUE_COUNT {
            let mut clone = entries.clone();
            let value = format!("<{index}>");
            clone.insert(index.to_string(), Entry { value: value.clone(), spelling: None });
            for segment in clone.segments.iter().filter(|segment| segment.index.get().is_none()) {
                indexed_count += segment.entries.len();
            }
            assert_eq!(clone.find_values(&format!("<0> {value}"), None).len(), 2);
            entries = clone;
        }
        assert!(indexed_count <= VALUE_COUNT * VALUE_COUNT.ilog2() as usize, "{indexed_count}");
    }
}
