//! Scores a text against each class of examples, by kernel ridge regression fitted at load and by
//! the text's nearest neighbors.
//!
//! The background subjects that belong to no topic are negative examples for every class, so a score
//! measures what distinguishes a class from requests in general.

use varco_sdk::inference::{Embedder, compute_similarity};

use crate::background::{Background, EncodedText};
use crate::cholesky::CholeskyFactor;
use crate::kernel::KernelIndex;
use crate::neighbors::NearestNeighbors;

/// The share of profile similarity in the kernel, if the background covers the topics.
const MAX_PROFILE_WEIGHT: f32 = 0.25;
/// The examples' mean similarity to their nearest subjects at which profiles begin to count.
const MIN_COVERAGE: f32 = 0.15;
/// The mean similarity from which profiles have `MAX_PROFILE_WEIGHT`.
const FULL_COVERAGE: f32 = 0.22;
/// A subject belongs to a topic if the similarities of the examples that are nearest to it add up to
/// this, which takes about two.
const MEMBERSHIP_SIMILARITY: f32 = 0.6;
/// For a topic with fewer examples, `MEMBERSHIP_SIMILARITY` is reduced in proportion.
const MEMBERSHIP_EXAMPLE_COUNT: f32 = 4.0;
const EXAMPLE_REGULARIZATION: f32 = 0.25;
/// A subject is the mean of several sentences, and so less noisy than an example.
const SUBJECT_REGULARIZATION: f32 = 0.02;
/// Scores are scaled by the leave-one-out score of the class's examples at this quantile, so that
/// one threshold suits narrow and broad classes.
const CALIBRATION_QUANTILE: f32 = 0.15;
/// Bounds the scaling for a class of few or unrelated examples.
const MIN_CALIBRATION_SCORE: f32 = 0.2;
/// Makes false acceptances and false rejections about equally frequent at a score of 0.5.
const SCORE_DIVISOR: f32 = 1.2;

/// The training samples, with which a text is compared.
struct SampleSet {
    kernel_index: KernelIndex,
    profiles: Vec<Vec<f32>>,
    /// The class of each sample. The background has the index after the last class.
    class_indices: Vec<usize>,
    profile_weight: f32,
}

impl SampleSet {
    fn add_sample(&mut self, sample: EncodedText, class_index: usize) {
        self.kernel_index.add_text(&sample.features);
        self.profiles.push(sample.profile);
        self.class_indices.push(class_index);
    }

    /// Returns the similarity of `text` to each sample.
    fn compute_row(&self, text: &EncodedText) -> Vec<f32> {
        let mut row = self.kernel_index.compute_row(&text.features);
        for (value, profile) in row.iter_mut().zip(&self.profiles) {
            let profile_similarity = compute_similarity(&text.profile, profile);
            *value = blend_similarities(*value, profile_similarity, self.profile_weight);
        }
        row
    }
}

/// The regression of one class.
struct ClassModel {
    /// The weight of each training sample.
    weights: Vec<f32>,
    /// The divisor that calibrates the class's scores.
    scale: f32,
}

pub struct Scorer {
    background: Background,
    samples: SampleSet,
    class_models: Vec<ClassModel>,
}

impl Scorer {
    /// Fits one class for `small_talk`, and then one for each of `topics`. Each is a list of examples.
    pub fn fit(embedder: Embedder, small_talk: &[&str], topics: &[Vec<&str>]) -> Self {
        let (background, subjects) = Background::load(embedder);
        let topics: Vec<_> = topics.iter().map(|texts| background.encode_texts(texts)).collect();
        let profile_weight = compute_profile_weight(&topics);
        let other_subjects = remove_topic_subjects(subjects, &topics, profile_weight);
        let mut classes = vec![background.encode_texts(small_talk)];
        classes.extend(topics);
        let class_count = classes.len();
        let mut labeled_samples: Vec<_> = other_subjects
            .into_iter()
            .map(|subject| (subject, class_count, SUBJECT_REGULARIZATION))
            .collect();
        for (class_index, examples) in classes.into_iter().enumerate() {
            let add_label = |example| (example, class_index, EXAMPLE_REGULARIZATION);
            labeled_samples.extend(examples.into_iter().map(add_label));
        }

        let mut samples = SampleSet {
            kernel_index: KernelIndex::default(),
            profiles: Vec::new(),
            class_indices: Vec::new(),
            profile_weight,
        };
        let mut factor = CholeskyFactor::default();
        let mut sample_neighbors = Vec::<NearestNeighbors>::new();
        for (sample, class_index, regularization) in labeled_samples {
            let row = samples.compute_row(&sample);
            factor.push_row(&row, 1.0 + regularization);
            for (neighbors, &similarity) in sample_neighbors.iter_mut().zip(&row) {
                neighbors.add_sample(class_index, similarity);
            }
            let neighbors = NearestNeighbors::from_row(&row, &samples.class_indices, class_count);
            sample_neighbors.push(neighbors);
            samples.add_sample(sample, class_index);
        }
        let fit_class = |class_index| {
            ClassModel::fit(class_index, &factor, &samples.class_indices, &sample_neighbors)
        };
        let class_models = (0..class_count).map(fit_class).collect();
        Self { background, samples, class_models }
    }

    /// Returns, for each of `texts`, its score in each class, from 0 to 1.
    pub fn score_texts(&self, texts: &[&str]) -> Vec<Vec<f32>> {
        self.background.encode_texts(texts).iter().map(|text| self.score_text(text)).collect()
    }

    fn score_text(&self, text: &EncodedText) -> Vec<f32> {
        let row = self.samples.compute_row(text);
        let class_count = self.class_models.len();
        let neighbors = NearestNeighbors::from_row(&row, &self.samples.class_indices, class_count);
        let mut scores = Vec::new();
        for (class_index, model) in self.class_models.iter().enumerate() {
            let score =
                compute_similarity(&model.weights, &row) + neighbors.compute_margin(class_index);
            scores.push((score / model.scale).clamp(0.0, 1.0));
        }
        scores
    }
}

impl ClassModel {
    /// Fits the weights that map the samples of `class_index` to 1 and all others to 0.
    /// `class_indices` and `sample_neighbors` have one element for each sample.
    fn fit(
        class_index: usize,
        factor: &CholeskyFactor,
        class_indices: &[usize],
        sample_neighbors: &[NearestNeighbors],
    ) -> Self {
        let targets: Vec<_> =
            class_indices.iter().map(|&class| f32::from(class == class_index)).collect();
        let weights = factor.solve_system(&targets);
        let mut held_out_scores = Vec::new();
        let samples = class_indices.iter().zip(&weights).zip(sample_neighbors);
        for (index, ((&class, weight), neighbors)) in samples.enumerate() {
            if class == class_index {
                let regression = 1.0 - weight / factor.compute_inverse_diagonal(index);
                held_out_scores.push(regression + neighbors.compute_margin(class_index));
            }
        }
        held_out_scores.sort_by(f32::total_cmp);
        let rank = (held_out_scores.len() as f32 * CALIBRATION_QUANTILE) as usize;
        let typical_score = held_out_scores.get(rank).copied().unwrap_or(1.0);
        // The square root halves the correction, since the quantile of a few examples is noisy.
        let scale = SCORE_DIVISOR * typical_score.clamp(MIN_CALIBRATION_SCORE, 1.0).sqrt();
        Self { weights, scale }
    }
}

fn blend_similarities(kernel_similarity: f32, profile_similarity: f32, profile_weight: f32) -> f32 {
    kernel_similarity + profile_weight * (profile_similarity - kernel_similarity)
}

/// Returns the share of profile similarity in the kernel. It is zero for topics that the background
/// does not cover, since their profiles would confuse them with the nearest subjects.
fn compute_profile_weight(topics: &[Vec<EncodedText>]) -> f32 {
    let mut nearest_similarities = Vec::new();
    for example in topics.iter().flatten() {
        nearest_similarities.push(example.subject_similarities.iter().copied().fold(0.0, f32::max));
    }
    let coverage = nearest_similarities.iter().sum::<f32>() / nearest_similarities.len() as f32;
    let fraction = (coverage - MIN_COVERAGE) / (FULL_COVERAGE - MIN_COVERAGE);
    MAX_PROFILE_WEIGHT * fraction.clamp(0.0, 1.0)
}

/// Returns the `subjects` that belong to none of `topics`.
fn remove_topic_subjects(
    subjects: Vec<EncodedText>,
    topics: &[Vec<EncodedText>],
    profile_weight: f32,
) -> Vec<EncodedText> {
    let mut totals = vec![0.0; subjects.len()];
    for examples in topics {
        let example_weight = (MEMBERSHIP_EXAMPLE_COUNT / examples.len() as f32).max(1.0);
        for example in examples {
            // A subject's profile has a single coefficient, its own.
            let pairs = example.subject_similarities.iter().zip(&example.profile);
            let similarities = pairs
                .map(|(&kernel, &profile)| blend_similarities(kernel, profile, profile_weight));
            let nearest = similarities.zip(&mut totals).max_by(|a, b| a.0.total_cmp(&b.0));
            if let Some((similarity, total)) = nearest {
                *total += example_weight * similarity;
            }
        }
    }
    let retain_subject = |(subject, total)| (total < MEMBERSHIP_SIMILARITY).then_some(subject);
    subjects.into_iter().zip(totals).filter_map(retain_subject).collect()
}
