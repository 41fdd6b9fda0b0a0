//! Divides an integer in given proportions.

/// Divides `total` into one part for each weight. The parts add up to `total` exactly, unless all weights are zero, in
/// which case so are all parts.
pub fn split(total: u64, weights: impl Iterator<Item = u64> + Clone) -> impl Iterator<Item = u64> {
    let all_weights: u128 = weights.clone().map(u128::from).sum();
    // Rounding the running total, and not each part, keeps the errors from adding up.
    weights.scan((0, 0), move |(weight_so_far, given_so_far), weight| {
        *weight_so_far += u128::from(weight);
        let due = (u128::from(total) * *weight_so_far / all_weights.max(1)) as u64;
        Some(due - std::mem::replace(given_so_far, due))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_add_up_exactly() {
        assert_eq!(split(10, [1, 1, 1, 0].into_iter()).collect::<Vec<_>>(), [3, 3, 4, 0]);
    }
}
