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

/// Takes `total` out of some times, each of which comes with a measure of how much of it is to stay. Returns what is taken
/// from each. `total` must not exceed the sum of the times.
pub fn take_from_rest(total: u64, times: &[(u64, u64)]) -> Vec<u64> {
    let staying = times.iter().map(|&(time, _)| time).sum::<u64>().saturating_sub(total);
    let to_stay = split(staying, times.iter().map(|&(_, measure)| measure));
    let rests = Vec::from_iter(times.iter().zip(to_stay).map(|(&(time, _), stay)| time.saturating_sub(stay)));
    split(total, rests.iter().copied()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_add_up_exactly() {
        assert_eq!(split(10, [1, 1, 1, 0].into_iter()).collect::<Vec<_>>(), [3, 3, 4, 0]);
    }

    #[test]
    fn time_is_taken_from_where_least_is_to_stay_and_never_beyond_a_time() {
        assert_eq!(take_from_rest(150, &[(100, 2), (100, 1), (100, 0)]), [0, 50, 100]);
        assert_eq!(take_from_rest(100, &[(10, 9), (100, 0), (100, 0)]), [0, 50, 50]);
        assert_eq!(take_from_rest(30, &[(10, 0), (20, 0)]), [10, 20]);
    }
}
