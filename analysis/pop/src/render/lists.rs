//! The short lists of the summary: the longest kernels, the functions that compute most, the parallel regions that lose most, and the MPI
//! calls that take longest.

use std::fmt::{self, Formatter};

use super::report_text::{ReportText, View};
use crate::format::call_paths::PathToLabel;
use crate::format::names::file_name;
use crate::format::units::{grouped, seconds};
use crate::numeric::LISTED_CALL_PATHS;
use crate::report::{MpiCallPath, Report};
use crate::sections::computation::hot_functions::HotFunction;
use crate::sections::devices::{DeviceCallPath, Gpu};

/// The length of the list of MPI calls, if the report has no parallel regions and no delays to list too.
const SHOWN_CALL_PATHS: usize = 5;
/// The length of each list otherwise.
const SHOWN_OF_EACH: usize = 3;
/// A sampled function with fewer samples is not listed, since its time is mostly noise.
pub(super) const FEWEST_SAMPLES: u64 = 5;

impl<'a> ReportText<'a> {
    pub fn lists(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.device_work(f)?;
        self.computation(f)?;
        self.regions(f)?;
        self.call_paths(f)
    }

    /// Prints the kernels and transfers that take the devices longest.
    fn device_work(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut paths = self.report.gpu.as_ref().map(Gpu::longest_work).unwrap_or_default();
        paths.truncate(if self.view == View::Summary { SHOWN_OF_EACH } else { LISTED_CALL_PATHS });
        let Some(most_calls) = paths.iter().map(|path| path.calls).max() else { return Ok(()) };
        let width = grouped(most_calls).len().max("calls".len());
        self.heading(f, &format!("GPU time  balance  {:>width$}  kernel or copy (sums over devices)", "calls"))?;
        let row = |path: &'a DeviceCallPath| {
            let balance = path.balance.map_or("-".into(), |balance| format!("{balance:.2}"));
            let figures = format!("{:>8}  {balance:>7}  {:>width$}", seconds(path.time), grouped(path.calls));
            (figures, PathToLabel { keep: Some(&path.function), ..PathToLabel::of(&path.path) })
        };
        self.rows(f, paths.into_iter().map(row))?;
        writeln!(f)
    }

    fn computation(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let spots = self
            .report
            .hot_functions
            .iter()
            .flatten()
            .filter(|spot| spot.samples == 0 || spot.samples >= FEWEST_SAMPLES);
        let spots: Vec<_> = spots.take(SHOWN_OF_EACH).collect();
        if spots.is_empty() {
            return Ok(());
        }
        let has_ipc = spots.iter().any(|spot| spot.ipc.is_some());
        let samples = if spots[0].samples > 0 { "  samples" } else { "" };
        self.heading(
            f,
            &format!("  useful  balance{samples}{}  function{}", if has_ipc { "   IPC" } else { "" }, self.summed()),
        )?;
        let row = |spot: &'a HotFunction| {
            let [balance, ipc] =
                [spot.balance, spot.ipc].map(|value| value.map_or("-".into(), |value| format!("{value:.2}")));
            let mut figures = format!("{:>8}  {balance:>7}", seconds(spot.time));
            if spot.samples > 0 {
                figures += &format!("  {:>7}", grouped(spot.samples));
            }
            if has_ipc {
                figures += &format!("  {ipc:>4}");
            }
            (figures, PathToLabel { keep: Some(&spot.function), ..PathToLabel::of(&spot.path) })
        };
        self.rows(f, spots.into_iter().map(row))?;
        writeln!(f)
    }

    fn regions(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.report.parallel_regions.is_empty() {
            return Ok(());
        }
        self.heading(f, &format!("    lost   share  parallel region{}", self.summed()))?;
        let regions = self.report.parallel_regions.iter().take(SHOWN_OF_EACH);
        let figures = |lost| format!("{:>8}  {:>6}", seconds(lost), self.share(lost));
        self.rows(f, regions.map(|region| (figures(region.lost), PathToLabel::of(&region.path))))?;
        writeln!(f)
    }

    fn call_paths(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Report { parallel_regions, causes, mpi_call_paths, .. } = self.report;
        let shown = if parallel_regions.is_empty() && causes.is_none() { SHOWN_CALL_PATHS } else { SHOWN_OF_EACH };
        let paths = &mpi_call_paths[..mpi_call_paths.len().min(shown)];
        let Some(most_calls) = paths.iter().map(|path| path.calls).max() else { return Ok(()) };
        let width = grouped(most_calls).len().max("calls".len());
        let second = if paths[0].waiting.is_some() { "waiting" } else { "share" };
        self.heading(f, &format!("MPI time  {second:>7}  {:>width$}  call path{}", "calls", self.summed()))?;
        let row = |path: &'a MpiCallPath| {
            let second = path.waiting.map_or_else(|| self.share(path.time), seconds);
            let figures = format!("{:>8}  {second:>7}  {:>width$}", seconds(path.time), grouped(path.calls));
            let file = path.file.as_deref().map(file_name);
            let site = file.zip(path.line).map(|(file, line)| format!(" ({file}:{line})"));
            (figures, PathToLabel { path: &path.path, keep: Some(&path.function), suffix: site.unwrap_or_default() })
        };
        self.rows(f, paths.iter().map(row))?;
        writeln!(f)
    }
}
