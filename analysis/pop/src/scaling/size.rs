//! Groups runs by their size, and averages the figures of the repeats.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use popmeter_metrics::TimeClass;

use super::runs::{ProblemGrowth, ScalingError, ScalingRun};
use super::table::{RepeatRange, ScalingCell, ScalingColumn};
use crate::convention::counter;
use crate::numeric::ratio;
use crate::report::Report;

/// Hardware counts that cover a smaller share of the useful time are not scaled up to all of it.
const MIN_COVERAGE: f64 = 0.95;

/// The size of a run in short: `4x2` for 4 ranks of 2 threads each, and `4r7t` for 4 ranks with 7 threads among them.
pub fn label(report: &Report) -> String {
    let Report { ranks, locations, .. } = *report;
    match locations.checked_rem(ranks) {
        Some(0) => format!("{ranks}x{}", locations / ranks),
        _ => format!("{ranks}r{locations}t"),
    }
}

/// All runs that have the same numbers of ranks, threads and devices.
pub(super) struct RunsOfSize<'a> {
    pub label: String,
    pub ranks: usize,
    /// The threads of all ranks together.
    pub threads: usize,
    /// `threads` as a multiple of the reference's.
    pub factor: f64,
    /// The same for the devices if those tell runs apart, and else `factor`.
    pub growth: f64,
    /// The size of the problem as a multiple of the reference's.
    pub work: f64,
    /// The runs, grouped by configuration and with the preferred configuration first.
    pub runs: Vec<&'a ScalingRun>,
}

impl<'a> RunsOfSize<'a> {
    /// Groups the runs by size. The result is ordered by the number of threads, so the reference is first.
    pub fn all(runs: &'a [ScalingRun], problem: &ProblemGrowth) -> Result<Vec<Self>, ScalingError> {
        let devices_of = |run: &ScalingRun| run.report.gpu.as_ref()?.devices;
        let mut by_size: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let host_size = |run: &ScalingRun| (run.report.locations, run.report.ranks);
        // The devices are a part of the size only if they tell any runs apart.
        let counted = BTreeSet::from_iter(runs.iter().filter_map(|run| Some((host_size(run), devices_of(run)?))));
        let by_devices = counted.len() > BTreeSet::from_iter(counted.iter().map(|&(size, _)| size)).len();
        for run in runs {
            by_size.entry((host_size(run), devices_of(run).filter(|_| by_devices))).or_default().push(run);
        }
        let &((least, _), fewest_devices) = by_size.keys().next().ok_or(ScalingError::NoRuns)?;
        let size = |(((threads, ranks), devices), mut runs): ((_, Option<usize>), Vec<&'a ScalingRun>)| {
            let with_waits = runs.iter().filter(|run| run.report.wait_states.is_some());
            let replayed: BTreeSet<_> = with_waits.map(|run| run.configuration).collect();
            runs.sort_by_key(|run| Reverse((replayed.contains(&run.configuration), run.configuration)));
            let factor = threads as f64 / least.max(1) as f64;
            let growth = devices.zip(fewest_devices).and_then(|(own, fewest)| ratio(own as f64, fewest as f64));
            let growth = growth.unwrap_or(factor);
            let work = if *problem == ProblemGrowth::Weak { growth } else { 1.0 };
            let label = label(&runs[0].report) + &devices.map(|count| format!("+{count}gpu")).unwrap_or_default();
            Self { label, ranks, threads, factor, growth, work, runs }
        };
        let mut sizes: Vec<_> = by_size.into_iter().map(size).collect();
        if let ProblemGrowth::Stated(work) = problem {
            if work.len() != sizes.len() || !work.iter().all(|&amount| amount.is_normal() && amount > 0.0) {
                return Err(ScalingError::Work(sizes.into_iter().map(|size| size.label).collect()));
            }
            for (size, amount) in sizes.iter_mut().zip(work) {
                size.work = amount / work[0];
            }
        }
        Ok(sizes)
    }

    pub fn column(&self) -> ScalingColumn {
        let runs = self.runs.iter().map(|run| run.name.clone()).collect();
        ScalingColumn { label: self.label.clone(), ranks: self.ranks, threads: self.threads, work: self.work, runs }
    }

    /// A figure of each repeat that has it. Only the first configuration in which any run has the figure is used.
    pub fn each<T>(&self, of: impl Fn(&'a Report) -> Option<T>) -> Vec<T> {
        let configurations = self.runs.chunk_by(|a, b| a.configuration == b.configuration);
        let mut found = configurations.map(|runs| Vec::from_iter(runs.iter().filter_map(|run| of(&run.report))));
        found.find(|values| !values.is_empty()).unwrap_or_default()
    }

    /// The mean numerator over the repeats, divided by the mean denominator. `parts` gives the two for one run.
    pub fn quotient(&self, parts: impl Fn(&Report) -> Option<(f64, f64)>) -> Option<ScalingCell> {
        let parts = self.each(|report| parts(report).filter(|&(_, denominator)| denominator > 0.0));
        let (numerator, denominator) = parts.iter().fold((0.0, 0.0), |sum, part| (sum.0 + part.0, sum.1 + part.1));
        let values = || parts.iter().map(|(numerator, denominator)| numerator / denominator);
        let (min, max) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
        let spread = (parts.len() > 1).then_some(RepeatRange { min, max });
        Some(ScalingCell { value: ratio(numerator, denominator)?, repeats: parts.len(), spread, grade: None })
    }

    /// The mean of a figure over the repeats.
    pub fn mean(&self, of: impl Fn(&Report) -> Option<f64>) -> Option<ScalingCell> {
        self.quotient(|report| Some((of(report)?, 1.0)))
    }
}

impl ScalingCell {
    /// The least and the most of the repeats. For a single run, both are its value.
    pub(super) fn range(&self) -> RepeatRange {
        self.spread.unwrap_or(RepeatRange { min: self.value, max: self.value })
    }

    /// Applies a function to the value and to the ends of its range. The function must be monotonic.
    pub(super) fn map(self, function: impl Fn(f64) -> Option<f64>) -> Option<Self> {
        let ends = |RepeatRange { min, max }| {
            let (a, b) = (function(min)?, function(max)?);
            Some(RepeatRange { min: a.min(b), max: a.max(b) })
        };
        Some(Self { value: function(self.value)?, spread: self.spread.and_then(ends), ..self })
    }
}

/// The runtime, unless the profile lacks some ranks.
pub(super) fn runtime(report: &Report) -> Option<f64> {
    report.complete.then_some(report.runtime)
}

/// The useful time of all threads. `None` if the profile lacks some ranks or threads, since such a sum cannot be
/// compared with another.
pub(super) fn useful(report: &Report) -> Option<f64> {
    (report.complete && report.time.get(TimeClass::OpenMp).is_some()).then_some(report.time.useful())
}

/// The count of a hardware event, scaled up from the time that was counted to all useful time.
fn event_total(report: &Report, event: &str) -> Option<f64> {
    let counters = useful(report).and(report.counters.as_ref())?;
    Some(counters.event(event)? / counters.coverage.filter(|&share| share >= MIN_COVERAGE)?)
}

pub(super) fn instructions(report: &Report) -> Option<f64> {
    event_total(report, counter::INSTRUCTIONS)
}

pub(super) fn cycles(report: &Report) -> Option<f64> {
    event_total(report, counter::CYCLES)
}
