//! Encoder models that the host runs locally. Requires the `inference` grant.
//!
//! Open a model in [`Configure::configure`](crate::Configure::configure), and use it there or in a
//! check. The host rejects the configuration if the model is missing or does not support the task.
//!
//! In a check, the host runs a request by stopping the check and running it again from the start,
//! so pass all texts in one call. If inference fails, the check fails.
//!
//! ```
//! use varco_sdk::inference::Classifier;
//! use varco_sdk::{Configure, Event, Result, Setup, Verdict, settings};
//!
//! #[settings]
//! struct Settings {
//!     model: String,
//! }
//!
//! struct Politeness(Classifier);
//!
//! impl Configure for Politeness {
//!     type Settings = Settings;
//!
//!     fn configure(settings: Settings, _: &mut Setup) -> Result<Self> {
//!         Ok(Self(Classifier::open(&settings.model)))
//!     }
//! }
//!
//! fn check(Politeness(classifier): &Politeness, event: &Event) -> Verdict {
//!     let predictions = classifier.classify(&[event.text()]).concat();
//!     if predictions.iter().flat_map(|window| &window.scores).any(|&score| score > 0.9) {
//!         Verdict::block("a label's score is above 0.9")
//!     } else {
//!         Verdict::allow()
//!     }
//! }
//! ```

use crate::host::{LocalModel, Task};
pub use crate::prediction::Prediction;

/// A model that maps texts to vectors.
#[derive(Clone)]
pub struct Embedder(LocalModel);

impl Embedder {
    /// Opens the built-in model or the `[local_models]` entry called `name`.
    pub fn open(name: &str) -> Self {
        Self(LocalModel::open(name, Task::Embed))
    }

    /// Returns a unit vector for each of `texts`.
    pub fn embed(&self, texts: &[impl AsRef<str>]) -> Vec<Vec<f32>> {
        self.0.embed(&copy_texts(texts))
    }
}

/// A sequence classifier.
#[derive(Clone)]
pub struct Classifier(LocalModel);

impl Classifier {
    /// Opens the built-in model or the `[local_models]` entry called `name`.
    pub fn open(name: &str) -> Self {
        Self(LocalModel::open(name, Task::Classify))
    }

    /// The model's labels, in the order of [`Prediction::scores`].
    pub fn labels(&self) -> &[String] {
        &self.0.labels
    }

    /// Returns, for each of `texts`, one prediction for each window that the model read.
    pub fn classify(&self, texts: &[impl AsRef<str>]) -> Vec<Vec<Prediction>> {
        self.0.classify(&copy_texts(texts))
    }
}

/// A token classifier, such as a named entity recognizer.
#[derive(Clone)]
pub struct Tagger(LocalModel);

impl Tagger {
    /// Opens the built-in model or the `[local_models]` entry called `name`.
    pub fn open(name: &str) -> Self {
        Self(LocalModel::open(name, Task::Tag))
    }

    /// The model's labels, in the order of [`Prediction::scores`].
    pub fn labels(&self) -> &[String] {
        &self.0.labels
    }

    /// Returns, for each of `texts`, one prediction for each token, in order of position.
    pub fn tag(&self, texts: &[impl AsRef<str>]) -> Vec<Vec<Prediction>> {
        self.0.tag(&copy_texts(texts))
    }
}

/// Returns the dot product of `left` and `right`, which for unit vectors is their cosine
/// similarity, from -1 to 1. The extra elements of a longer vector are ignored.
pub fn compute_similarity(left: &[f32], right: &[f32]) -> f32 {
    let length = left.len().min(right.len());
    let (left_chunks, left_tail) = left.split_at(length).0.as_chunks::<4>();
    let (right_chunks, right_tail) = right.split_at(length).0.as_chunks::<4>();
    // The CPU can overlap the additions of independent sums.
    let mut sums = [0.0; 4];
    for (left, right) in left_chunks.iter().zip(right_chunks) {
        sums[0] += left[0] * right[0];
        sums[1] += left[1] * right[1];
        sums[2] += left[2] * right[2];
        sums[3] += left[3] * right[3];
    }
    left_tail.iter().zip(right_tail).map(|(left, right)| left * right).chain(sums).sum()
}

fn copy_texts(texts: &[impl AsRef<str>]) -> Vec<String> {
    texts.iter().map(|text| text.as_ref().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::compute_similarity;

    #[test]
    fn similarity_is_the_dot_product_of_the_common_prefix() {
        let values: Vec<f32> = (1..=11_u8).map(f32::from).collect();
        for length in 0..=values.len() {
            let prefix = &values[..length];
            let expected: f32 = prefix.iter().map(|value| value * value).sum();
            assert!((compute_similarity(prefix, &values) - expected).abs() < f32::EPSILON);
            assert!((compute_similarity(&values, prefix) - expected).abs() < f32::EPSILON);
        }
    }
}
