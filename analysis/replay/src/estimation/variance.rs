//! The variance of a weighted sum over windows, from the differences between neighbouring ones.
//!
//! Each period of the run has only one window, so the spread within a period cannot be seen. That between one period and
//! the next is at least as large. Unlike the spread of all windows, it does not count a run's phases as noise.

use serde::{Deserialize, Serialize};

/// The edges of windows cause small errors that are alike in all windows, so their spread does not show them. No error
/// is stated as less than this share of the time in MPI for the ideal runtime, or of its own time for a wait state.
pub const LEAST_ERROR: f64 = 0.001;

/// What each window contributes to the error of one estimate: its weight, times how far it is from the estimated share.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Residuals(pub Vec<f64>);

impl Residuals {
    pub fn add(&mut self, window: usize, residual: f64) {
        if self.0.len() <= window {
            self.0.resize(window + 1, 0.0);
        }
        self.0[window] += residual;
    }

    pub fn add_all(&mut self, other: &Self) {
        for (window, &residual) in other.0.iter().enumerate().rev() {
            self.add(window, residual);
        }
    }

    /// Half of the sum of the squared differences. Windows beyond the end of the list have no residual.
    pub fn variance(&self) -> f64 {
        let squares: f64 = self.0.iter().map(|residual| residual * residual).sum();
        (squares - self.0.array_windows().map(|[a, b]| a * b).sum::<f64>()).max(0.0)
    }
}

/// The factor on a window's residual. A window that covers all of its period leaves nothing to chance.
pub fn residual_weight(weight: f64) -> f64 {
    (weight * (weight - 1.0).max(0.0)).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_counts_and_phases_count_only_at_their_edges() {
        assert_eq!(Residuals([2.0, -2.0].repeat(50)).variance(), 796.0);
        assert_eq!(Residuals([[2.0; 50], [-2.0; 50]].concat()).variance(), 12.0);
        assert_eq!([1.0, 2.0].map(residual_weight), [0.0, 2f64.sqrt()]);
    }
}
