//! What the efficiencies are computed from: a few sums over call paths for each location.

use std::borrow::Cow;

use popmeter_cube::Row;

use crate::convention::{self, IDEAL_METRICS, counter};
use crate::waits::{KNOWN_TO_CUBE, WAIT_STATES};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Input {
    Time,
    Useful,
    Mpi,
    Io,
    MpiIo,
    OpenMp,
    Idle,
    Overhead,
    OtherRuntimes,
    Longest,
    Ideal,
    IdealEager,
    IdealOutsideRegions,
    /// The wait states of Cube's formula.
    CubeWaits,
    Samples,
    Instructions,
    Cycles,
}

const INPUTS: usize = Input::Cycles as usize + 1;
/// The first inputs are also summed over parallel regions alone.
const SPLIT_INPUTS: usize = Input::Io as usize + 1;

impl Input {
    pub fn of(metric: &str) -> Option<Self> {
        Some(match metric {
            "time" => Self::Time,
            "comp" => Self::Useful,
            "mpi" => Self::Mpi,
            convention::io::TIME => Self::Io,
            "mpi_io" => Self::MpiIo,
            "omp_time" => Self::OpenMp,
            "omp_idle_threads" => Self::Idle,
            "overhead" => Self::Overhead,
            convention::LONGEST_COMPUTATION_METRIC => Self::Longest,
            convention::SAMPLES_METRIC => Self::Samples,
            counter::INSTRUCTIONS => Self::Instructions,
            counter::CYCLES => Self::Cycles,
            _ if metric == IDEAL_METRICS[0] => Self::Ideal,
            _ if metric == IDEAL_METRICS[1] => Self::IdealEager,
            _ if metric == IDEAL_METRICS[2] => Self::IdealOutsideRegions,
            _ if convention::OTHER_RUNTIME_METRICS.contains(&metric) => Self::OtherRuntimes,
            _ if WAIT_STATES[..KNOWN_TO_CUBE].contains(&metric) => Self::CubeWaits,
            _ => return None,
        })
    }
}

/// By input and location. An input that is zero everywhere takes no room.
#[derive(Clone, Default)]
pub(crate) struct Sums {
    all: [Vec<f64>; INPUTS],
    in_regions: [Vec<f64>; SPLIT_INPUTS],
}

impl Sums {
    pub fn add(&mut self, input: Input, is_in_region: bool, values: &[f64]) {
        accumulate(&mut self.all[input as usize], values);
        if let Some(sums) = self.in_regions.get_mut(input as usize).filter(|_| is_in_region) {
            accumulate(sums, values);
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        let pairs = self.all.iter_mut().zip(&other.all).chain(self.in_regions.iter_mut().zip(&other.in_regions));
        pairs.for_each(|(sums, values)| accumulate(sums, values));
    }

    #[inline]
    pub fn at(&self, input: Input, location: usize) -> f64 {
        self.all[input as usize].get(location).copied().unwrap_or(0.0)
    }

    #[inline]
    pub fn in_regions(&self, input: Input, location: usize) -> f64 {
        self.in_regions[input as usize].get(location).copied().unwrap_or(0.0)
    }

    /// Empty if all are zero.
    pub fn of(&self, input: Input) -> &[f64] {
        &self.all[input as usize]
    }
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
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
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
