//! Reads the two runs that `popmeter diff` compares, each narrowed to the focus.

use std::path::Path;

use popmeter_cube::Location;
use popmeter_cube::algebra::{AlgebraPlan, is_difference};
use popmeter_metrics::{LocationKind, Metric};
use popmeter_pop::{Error, Report, Selection, covered, location_kind, matches, rests_on_samples};

use crate::common::error::CommandError;
use crate::common::input::profile::{self, error_for};

/// One of the two runs.
pub struct ComparedRun<'a> {
    pub path: &'a Path,
    /// The report on the focus. Its `focus` has only the patterns that match in this run.
    pub report: Report,
    /// For each cnode of the difference, its exclusive time in seconds, as a mean over the threads. It is zero outside
    /// the focus.
    pub times: Vec<f64>,
    /// For each cnode of the difference, the samples of all threads.
    pub samples: Vec<f64>,
    /// Whether the focus begins at a function that samples have found, so that its times are estimates.
    pub is_estimate: bool,
}

impl<'a> ComparedRun<'a> {
    /// Reads the run that is this `operand` of `plan`. Gives `None` if the profile holds no run, as a difference does
    /// not. A function may have been renamed between the runs, so one matching pattern of the `focus` is enough.
    pub fn read(
        path: &'a Path,
        plan: &AlgebraPlan,
        operand: usize,
        focus: &[String],
    ) -> Result<Option<Self>, CommandError> {
        let profile = profile::open(path)?;
        let anchor = profile.anchor();
        let own: Vec<_> = focus.iter().filter(|pattern| matches(anchor, pattern).is_ok()).cloned().collect();
        if own.is_empty()
            && let Some(error) = focus.iter().find_map(|pattern| matches(anchor, pattern).err())
        {
            let message = format!(
                "the focus is not in {path:?}, so there is nothing to compare: {error}. If the runs name the function \
                 differently, give --focus for each name."
            );
            return Err(CommandError::new(1, message));
        }
        let covered = covered(anchor, &Selection { focus: own.clone(), whole: false }).map_err(error_for(path))?;
        let report = match profile.report(&Selection { focus: own, ..Selection::default() }) {
            _ if is_difference(anchor) => return Ok(None),
            Err(Error::NoTime | Error::NoThreads) => return Ok(None),
            report => report.map_err(error_for(path))?,
        };
        let is_counted =
            |location: &Location| location_kind(anchor, location).is_some_and(LocationKind::counts_in_efficiencies);
        let counted: Vec<_> = anchor.locations.iter().map(is_counted).collect();
        let sums = |metric: Metric, divisor: usize| {
            let mut sums = vec![0.0; plan.anchor.cnodes.len()];
            let Some(metric) = anchor.metric(metric.name()) else { return Ok(sums) };
            let read = profile.rows(metric, |cnode, row| {
                if let Some(in_difference) = plan.cnodes_of(operand)[cnode].filter(|_| covered[cnode]) {
                    let values = row.reals().zip(&counted).filter(|(_, is_counted)| **is_counted);
                    sums[in_difference] += values.map(|(value, _)| value).sum::<f64>() / divisor as f64;
                }
            });
            read.map(|()| sums).map_err(error_for(path))
        };
        Ok(Some(Self {
            path,
            times: sums(Metric::Time, report.locations)?,
            samples: sums(Metric::Samples, 1)?,
            is_estimate: !focus.is_empty() && rests_on_samples(anchor, &covered),
            report,
        }))
    }
}
