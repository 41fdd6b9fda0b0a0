//! Tests of reports on whole profiles: generated ones, whose figures are known exactly, and real ones of other tools.

mod advice;
mod counters;
mod focus;
mod generated;
mod io;
mod lines;
mod other_tools;
mod overhead;
mod patterns;
mod places;
mod properties;
mod samples;
mod slices;
mod text;
mod time_classes;
mod trees;
mod waits;

/// Asserts that the values are equal but for floating-point rounding.
#[track_caller]
fn assert_same<const N: usize>(actual: [impl Into<Option<f64>>; N], expected: [f64; N]) {
    assert_within(1e-12, actual, expected);
}

#[track_caller]
fn assert_within<const N: usize>(tolerance: f64, actual: [impl Into<Option<f64>>; N], expected: [f64; N]) {
    let actual = actual.map(Into::into);
    let is_near = |(actual, expected): (&Option<f64>, f64)| actual.is_some_and(|it| (it - expected).abs() <= tolerance);
    assert!(actual.iter().zip(expected).all(is_near), "{actual:?} is not {expected:?}");
}
