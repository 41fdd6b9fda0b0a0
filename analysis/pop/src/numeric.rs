//! Arithmetic on rows of values, which the formulas and the sections of a report share.

use std::borrow::Cow;

use popmeter_cube::Row;

/// The most call paths in any one list of a report.
pub(crate) const LISTED_CALL_PATHS: usize = 10;

/// The most entries that [`few_largest`] returns.
const FEW: usize = 3;

/// The quotient, or `None` unless the denominator is positive. A report shows `None` as not available.
pub(crate) fn ratio(numerator: f64, denominator: f64) -> Option<f64> {
    (denominator > 0.0).then(|| numerator / denominator)
}

/// The largest of the values, or 0 if none is positive.
pub(crate) fn max(values: impl IntoIterator<Item = f64>) -> f64 {
    // This comparison is faster than `f64::max`, and skips NaN just as well.
    values.into_iter().fold(0.0, |most, value| if value > most { value } else { most })
}

/// The values of a row as floating-point numbers. Only a row of counts is copied.
pub(crate) fn reals(row: &Row) -> Cow<'_, [f64]> {
    match row {
        Row::Real(values) => Cow::Borrowed(values),
        Row::Count(counts) => counts.iter().map(|&count| count as f64).collect(),
    }
}

/// Adds `values` to `sums`, element by element. An empty `sums` stands for zeros, and takes the length of `values`.
pub(crate) fn accumulate(sums: &mut Vec<f64>, values: &[f64]) {
    if sums.is_empty() {
        return sums.extend_from_slice(values);
    }
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value;
    }
}

/// The sum of the values. Unlike `Iterator::sum`, this gives 0 and not -0 for no values, and its eight independent
/// partial sums let the compiler use vector instructions.
pub(crate) fn total(values: &[f64]) -> f64 {
    let (chunks, rest) = values.as_chunks::<8>();
    let mut lanes = [0.0; 8];
    for chunk in chunks {
        for (lane, value) in lanes.iter_mut().zip(chunk) {
            *lane += value;
        }
    }
    lanes.iter().chain(rest).fold(0.0, |total, value| total + value)
}

/// Given a value for each cnode, the cnodes with the largest positive values, the largest first.
pub(crate) fn largest(values: impl Iterator<Item = f64>) -> impl Iterator<Item = usize> {
    let mut cnodes: Vec<_> = values.enumerate().filter(|&(_, value)| value > 0.0).collect();
    cnodes.sort_by(|a, b| b.1.total_cmp(&a.1));
    cnodes.into_iter().take(LISTED_CALL_PATHS).map(|(cnode, _)| cnode)
}

/// The indexes and values of the [`FEW`] largest positive values, the largest first. It sorts nothing else, since it is
/// called on each row of delay costs, which has a value for every rank.
pub(crate) fn few_largest(values: impl Iterator<Item = f64>) -> Vec<(usize, f64)> {
    let mut largest = Vec::<(usize, f64)>::new();
    let mut least = 0.0;
    for (index, value) in values.enumerate() {
        if value > least {
            largest.insert(largest.partition_point(|&(_, other)| other >= value), (index, value));
            largest.truncate(FEW);
            least = largest.get(FEW - 1).map_or(0.0, |&(_, value)| value);
        }
    }
    largest
}
