//! Solves linear systems whose matrix is symmetric and positive definite.

use varco_sdk::inference::compute_similarity;

/// The lower triangular factor `L` of a matrix `L Lᵀ`. Row `i` has `i + 1` elements.
#[derive(Default)]
pub struct CholeskyFactor(Vec<Vec<f32>>);

impl CholeskyFactor {
    /// Extends the matrix by one row and column. `off_diagonal` has one element for each existing
    /// row.
    pub fn push_row(&mut self, off_diagonal: &[f32], diagonal: f32) {
        let mut row = self.substitute_forward(0, off_diagonal.iter().copied());
        let remainder = diagonal - compute_similarity(&row, &row);
        row.push(remainder.max(f32::EPSILON).sqrt());
        self.0.push(row);
    }

    /// Returns the `x` for which `L Lᵀ x` equals `targets`.
    pub fn solve_system(&self, targets: &[f32]) -> Vec<f32> {
        let mut residuals = self.substitute_forward(0, targets.iter().copied());
        let mut solution = Vec::new();
        for (diagonal, row) in self.0.iter().rev().filter_map(|row| row.split_last()) {
            let value = residuals.pop().unwrap_or_default() / diagonal;
            for (residual, element) in residuals.iter_mut().zip(row) {
                *residual -= element * value;
            }
            solution.push(value);
        }
        solution.reverse();
        solution
    }

    /// Returns the diagonal element at `index` of the matrix's inverse.
    pub fn compute_inverse_diagonal(&self, index: usize) -> f32 {
        let unit_vector = std::iter::once(1.0).chain(std::iter::repeat(0.0));
        let column = self.substitute_forward(index, unit_vector);
        compute_similarity(&column, &column)
    }

    /// Solves `L x = b`, where `b` is zero before `start` and continues with `targets`. Returns the
    /// elements of `x` from `start` on.
    fn substitute_forward(&self, start: usize, targets: impl Iterator<Item = f32>) -> Vec<f32> {
        let mut solution = Vec::new();
        for (row, target) in self.0.iter().skip(start).zip(targets) {
            if let Some((diagonal, row)) = row.get(start..).and_then(<[f32]>::split_last) {
                solution.push((target - compute_similarity(row, &solution)) / diagonal);
            }
        }
        solution
    }
}
