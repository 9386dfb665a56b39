//! The nearest-neighbor term of a score. Regression alone underrates a text that resembles only one
//! or two of a broad class's examples.

/// The weight of the nearest sample in the scored class.
const MEMBER_WEIGHT: f32 = 0.7;
/// The weight of the nearest sample in any other class, or in the background.
const NON_MEMBER_WEIGHT: f32 = 0.3;

/// A text's highest similarity to a sample of each class, and then to one of the background.
pub struct NearestNeighbors(Vec<f32>);

impl NearestNeighbors {
    /// `row` has the text's similarity to each sample, and `class_indices` that sample's class, which
    /// is `class_count` for the background.
    pub fn from_row(row: &[f32], class_indices: &[usize], class_count: usize) -> Self {
        let mut neighbors = Self(vec![0.0; class_count + 1]);
        for (&similarity, &class_index) in row.iter().zip(class_indices) {
            neighbors.add_sample(class_index, similarity);
        }
        neighbors
    }

    pub fn add_sample(&mut self, class_index: usize, similarity: f32) {
        if let Some(highest) = self.0.get_mut(class_index)
            && similarity > *highest
        {
            *highest = similarity;
        }
    }

    /// Returns the weighted similarity to `class_index`, minus that to the nearest other class.
    pub fn compute_margin(&self, class_index: usize) -> f32 {
        let member = self.0.get(class_index).copied().unwrap_or_default();
        let others = self.0.iter().enumerate().filter(|(index, _)| *index != class_index);
        let non_member = others.map(|(_, &similarity)| similarity).fold(0.0, f32::max);
        MEMBER_WEIGHT * member - NON_MEMBER_WEIGHT * non_member
    }
}
