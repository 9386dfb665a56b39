//! Vector arithmetic.

use varco_sdk::inference::compute_similarity;

pub fn compute_mean(vectors: &[Vec<f32>]) -> Vec<f32> {
    let mut mean = vec![0.0; vectors.first().map_or(0, Vec::len)];
    for vector in vectors {
        for (total, value) in mean.iter_mut().zip(vector) {
            *total += value / vectors.len() as f32;
        }
    }
    mean
}

/// Scales `vector` to unit length. A zero vector stays zero.
pub fn normalize_vector(mut vector: Vec<f32>) -> Vec<f32> {
    let norm = compute_similarity(&vector, &vector).sqrt().max(f32::EPSILON);
    for value in &mut vector {
        *value /= norm;
    }
    vector
}

/// Subtracts `mean`, which removes what all sentences have in common, and normalizes the result.
pub fn center_embedding(mut embedding: Vec<f32>, mean: &[f32]) -> Vec<f32> {
    for (value, mean_value) in embedding.iter_mut().zip(mean) {
        *value -= mean_value;
    }
    normalize_vector(embedding)
}
