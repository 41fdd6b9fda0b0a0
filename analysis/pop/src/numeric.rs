use std::borrow::Cow;

use popmeter_cube::Row;

pub(crate) const LISTED_CALL_PATHS: usize = 10;

const FEW: usize = 3;

pub(crate) fn ratio(numerator: f64, denominator: f64) -> Option<f64> {
    (denominator > 0.0).then(|| numerator / denominator)
}

pub(crate) fn max(values: impl IntoIterator<Item = f64>) -> f64 {
    // Faster than `f64::max`, and passes over NaN just as well.
    values.into_iter().fold(0.0, |most, value| if value > most { value } else { most })
}

pub(crate) fn reals(row: &Row) -> Cow<'_, [f64]> {
    match row {
        Row::Real(values) => Cow::Borrowed(values),
        Row::Count(counts) => counts.iter().map(|&count| count as f64).collect(),
    }
}

/// Empty sums stand for zeros.
pub(crate) fn accumulate(sums: &mut Vec<f64>, values: &[f64]) {
    if sums.is_empty() {
        return sums.extend_from_slice(values);
    }
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value;
    }
}

/// Unlike `sum`, this gives 0 for no values, not -0, and can use vector instructions.
pub(crate) fn total(values: &[f64]) -> f64 {
    let (chunks, rest) = values.as_chunks::<8>();
    let mut lanes = [0.0; 8];
    for chunk in chunks {
        lanes.iter_mut().zip(chunk).for_each(|(lane, value)| *lane += value);
    }
    lanes.iter().chain(rest).fold(0.0, |total, value| total + value)
}

/// The cnodes with the largest values, the largest first.
pub(crate) fn largest(values: impl Iterator<Item = f64>) -> impl Iterator<Item = usize> {
    let mut cnodes: Vec<_> = values.enumerate().filter(|&(_, value)| value > 0.0).collect();
    cnodes.sort_by(|a, b| b.1.total_cmp(&a.1));
    cnodes.into_iter().take(LISTED_CALL_PATHS).map(|(cnode, _)| cnode)
}

/// The indexs and values of the few largest, the largest first.
pub(crate) fn few_largest(values: impl Iterator<Item = f64>) -> Vec<(usize, f64)> {
    let (mut largest, mut least) = (Vec::<(usize, f64)>::new(), 0.0);
    for (index, value) in values.enumerate() {
        if value > least {
            largest.insert(largest.partition_point(|&(_, other)| other >= value), (index, value));
            largest.truncate(FEW);
            least = largest.get(FEW - 1).map_or(0.0, |&(_, value)| value);
        }
    }
    largest
}
