//! Represents a text by its character n-grams, weighted by inverse document frequency.

use std::collections::BTreeMap;

use varco_sdk::text::words;

use crate::vector::normalize_vector;

const NGRAM_LENGTH: usize = 4;

pub type Ngram = [char; NGRAM_LENGTH];

/// The number of documents that contain each n-gram.
pub struct NgramFrequencies {
    frequencies: BTreeMap<Ngram, u16>,
    document_count: usize,
}

impl NgramFrequencies {
    pub fn new(documents: &[&str]) -> Self {
        let mut frequencies = BTreeMap::new();
        for ngram in documents.iter().flat_map(|text| count_ngrams(text).into_keys()) {
            *frequencies.entry(ngram).or_default() += 1;
        }
        Self { frequencies, document_count: documents.len() }
    }

    /// Returns the n-grams of `text` as a sparse unit vector, in which rare ones weigh more.
    pub fn compute_unit_vector(&self, text: &str) -> Vec<(Ngram, f32)> {
        let counts = count_ngrams(text);
        let mut weights = Vec::new();
        for (ngram, count) in &counts {
            let frequency = self.frequencies.get(ngram).copied().unwrap_or_default();
            let rarity = ((self.document_count + 1) as f32 / f32::from(frequency + 1)).ln();
            weights.push(count.sqrt() * rarity * rarity);
        }
        counts.into_keys().zip(normalize_vector(weights)).collect()
    }
}

/// Counts the n-grams of the lowercased words of `text`, each padded with spaces. The counts of one
/// word add up to 1, so a long word weighs no more than a short one.
fn count_ngrams(text: &str) -> BTreeMap<Ngram, f32> {
    let mut counts = BTreeMap::new();
    for (_, word) in words(text) {
        let lowercase = word.chars().flat_map(char::to_lowercase);
        let padded: Vec<_> = [' '].into_iter().chain(lowercase).chain([' ']).collect();
        let ngrams = padded.windows(NGRAM_LENGTH);
        let share = 1.0 / ngrams.len() as f32;
        for ngram in ngrams.filter_map(|window| Ngram::try_from(window).ok()) {
            *counts.entry(ngram).or_default() += share;
        }
    }
    counts
}
