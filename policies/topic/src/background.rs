//! The built-in subjects, such as weather or parcel tracking, relative to which texts are encoded.
//!
//! Each paragraph of `background.txt` has the sentences of one subject.

use varco_sdk::inference::Embedder;

use crate::cholesky::CholeskyFactor;
use crate::kernel::{KernelIndex, TextFeatures};
use crate::ngrams::NgramFrequencies;
use crate::vector::{center_embedding, compute_mean, normalize_vector};

const BACKGROUND: &str = include_str!("background.txt");

/// Keeps each inference request well within the model's `timeout` on a slow or loaded machine.
const SENTENCES_PER_REQUEST: usize = 512;
/// Keeps the subjects' kernel matrix positive definite despite rounding.
const DIAGONAL_JITTER: f32 = 0.001;

pub struct EncodedText {
    pub features: TextFeatures,
    /// The kernel similarity to each subject.
    pub subject_similarities: Vec<f32>,
    /// The coefficients of the combination of subjects that best approximates the text, as a unit
    /// vector. Two texts on one subject have similar profiles, even if they are worded differently.
    pub profile: Vec<f32>,
}

pub struct Background {
    embedder: Embedder,
    mean_embedding: Vec<f32>,
    ngram_frequencies: NgramFrequencies,
    subject_index: KernelIndex,
    /// The factor of the subjects' kernel matrix.
    factor: CholeskyFactor,
}

impl Background {
    /// Returns the background and its subjects. A subject is encoded as one text, with the mean
    /// embedding and all the words of its sentences.
    pub fn load(embedder: Embedder) -> (Self, Vec<EncodedText>) {
        let lines: Vec<_> = BACKGROUND.lines().collect();
        let paragraphs: Vec<_> = lines.split(|line| line.is_empty()).collect();
        let sentences = paragraphs.concat();
        let embeddings: Vec<_> = sentences
            .chunks(SENTENCES_PER_REQUEST)
            .flat_map(|chunk| embedder.embed(chunk))
            .collect();
        let mut background = Self {
            embedder,
            mean_embedding: compute_mean(&embeddings),
            ngram_frequencies: NgramFrequencies::new(&sentences),
            subject_index: KernelIndex::default(),
            factor: CholeskyFactor::default(),
        };
        let mut embeddings = embeddings.into_iter();
        let mut subjects = Vec::new();
        for paragraph in paragraphs {
            let members: Vec<_> = embeddings.by_ref().take(paragraph.len()).collect();
            let subject = background.extract_features(&paragraph.join(" "), compute_mean(&members));
            let row = background.subject_index.compute_row(&subject);
            background.factor.push_row(&row, 1.0 + DIAGONAL_JITTER);
            background.subject_index.add_text(&subject);
            subjects.push(subject);
        }
        let subjects =
            subjects.into_iter().map(|subject| background.add_profile(subject)).collect();
        (background, subjects)
    }

    pub fn encode_texts(&self, texts: &[&str]) -> Vec<EncodedText> {
        let mut encoded_texts = Vec::new();
        for (text, embedding) in texts.iter().zip(self.embedder.embed(texts)) {
            encoded_texts.push(self.add_profile(self.extract_features(text, embedding)));
        }
        encoded_texts
    }

    fn extract_features(&self, text: &str, embedding: Vec<f32>) -> TextFeatures {
        TextFeatures {
            embedding: center_embedding(embedding, &self.mean_embedding),
            ngrams: self.ngram_frequencies.compute_unit_vector(text),
        }
    }

    fn add_profile(&self, features: TextFeatures) -> EncodedText {
        let subject_similarities = self.subject_index.compute_row(&features);
        let profile = normalize_vector(self.factor.solve_system(&subject_similarities));
        EncodedText { features, subject_similarities, profile }
    }
}
