//! The similarity of two texts, by their embeddings and their n-grams.

use std::collections::BTreeMap;

use varco_sdk::inference::compute_similarity;

use crate::ngrams::Ngram;

/// The rate at which the kernel decays as the similarity of two embeddings falls.
const KERNEL_DECAY: f32 = 3.0;
/// The share of n-gram similarity in the kernel. It covers terms that the model does not know.
const LEXICAL_WEIGHT: f32 = 0.35;

/// A text as two unit vectors.
pub struct TextFeatures {
    pub embedding: Vec<f32>,
    pub ngrams: Vec<(Ngram, f32)>,
}

/// Compares a text with each of a list of texts.
#[derive(Default)]
pub struct KernelIndex {
    embeddings: Vec<Vec<f32>>,
    /// For each n-gram, the index of each text that contains it, and its weight in that text.
    postings: BTreeMap<Ngram, Vec<(usize, f32)>>,
}

impl KernelIndex {
    pub fn add_text(&mut self, features: &TextFeatures) {
        for &(ngram, weight) in &features.ngrams {
            self.postings.entry(ngram).or_default().push((self.embeddings.len(), weight));
        }
        self.embeddings.push(features.embedding.clone());
    }

    /// Returns the similarity of `features` to each text of the index, from 0 to 1.
    pub fn compute_row(&self, features: &TextFeatures) -> Vec<f32> {
        let mut row = Vec::with_capacity(self.embeddings.len());
        for embedding in &self.embeddings {
            let cosine = compute_similarity(&features.embedding, embedding);
            row.push((1.0 - LEXICAL_WEIGHT) * (KERNEL_DECAY * (cosine - 1.0)).exp());
        }
        for (ngram, weight) in &features.ngrams {
            for &(index, other_weight) in self.postings.get(ngram).into_iter().flatten() {
                if let Some(similarity) = row.get_mut(index) {
                    *similarity += LEXICAL_WEIGHT * weight * other_weight;
                }
            }
        }
        row
    }
}
