//! What the operating system has counted, and whether it shows that threads had to wait for a core.

use std::collections::BTreeSet;

use popmeter_cube::Anchor;
use popmeter_metrics::Metric;
use serde::Serialize;

use crate::convention::{START_UP, attribute};
use crate::format::units::percent;
use crate::input::call_tree::subtrees;
use crate::input::locations::counts_in_efficiencies;
use crate::input::metrics::KnownMetrics;
use crate::numeric::{accumulate, max, ratio, total};

/// If a thread waits for a core for more than this share of the run, the efficiencies say as much about the machine as
/// about the code.
pub(crate) const MAX_CORE_WAIT: f64 = 0.05;
/// The metrics that are summed for each location.
const METRICS: [Metric; 8] = [
    Metric::Time,
    Metric::CpuTime,
    Metric::KernelTime,
    Metric::CoreWait,
    Metric::ContextSwitches,
    Metric::ForcedContextSwitches,
    Metric::PageFaults,
    Metric::PeakMemory,
];

/// The operating system's counts for the whole measured window, whatever the focus. Times and counts are summed over
/// all masters and workers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct MachineSummary {
    /// The seconds for which threads had a core.
    pub cpu_time: f64,
    /// The part of that in the kernel. `None` in profiles of release 0.1.0.
    pub kernel_time: Option<f64>,
    /// The seconds for which threads could have run, but had no core.
    pub core_wait: f64,
    pub context_switches: u64,
    /// The context switches in which a thread lost its core although it could have gone on.
    pub forced_context_switches: u64,
    pub page_faults: u64,
    /// The most resident memory of any rank, in bytes.
    pub peak_memory: u64,
}

/// The thread that has waited longest for a core, in a run where that wait exceeds [`MAX_CORE_WAIT`].
#[derive(Clone, Copy)]
pub(crate) struct CoreContention {
    pub rank: u32,
    /// The seconds of the wait. `None` if the wait is known only of a run that this profile was made from.
    pub waited: Option<f64>,
    /// The wait as a share of the run.
    pub share: f64,
    /// Whether there are several ranks, and each has a thread that has waited at least half as long.
    pub on_all_ranks: bool,
}

impl CoreContention {
    /// The contention that a mean or a cut has inherited, in an attribute, from the runs that it was made from.
    fn stored(anchor: &Anchor) -> Option<Self> {
        let (rank, share) = anchor.attributes.get(attribute::CROWDING)?.split_once(' ')?;
        let share = share.parse().ok().filter(|&share: &f64| share.is_finite() && share > MAX_CORE_WAIT)?;
        Some(Self { rank: rank.parse().ok()?, waited: None, share, on_all_ranks: false })
    }

    /// The warning that a report shows for it.
    pub fn warning(&self, anchor: &Anchor) -> String {
        let about = match self.waited {
            Some(_) => "",
            None if anchor.attributes.contains_key(attribute::PARTIAL) => "Of the whole run: ",
            None => "Of one of its runs: ",
        };
        let who = match self.on_all_ranks {
            true => "Threads of all ranks had no core for up to".to_owned(),
            false => format!("A thread of rank {} had no core for", self.rank),
        };
        format!(
            "{about}{who} {} of the run, so the figures show the machine as much as the \
             code. Run with no more threads than cores, and with nothing else on them.",
            percent(self.share)
        )
    }
}

/// Sums rows into a [`MachineSummary`]. It is given all rows, in the focus or not, because the operating system's
/// counts are stored on the root of the call tree.
pub(crate) struct MachineFold {
    /// For each of [`METRICS`], its index in the profile.
    metrics: [Option<usize>; METRICS.len()],
    /// For each of [`METRICS`], its sum for each location.
    by_location: [Vec<f64>; METRICS.len()],
    has_os_usage: bool,
    /// For each cnode, whether it is in start-up, which the counts do not cover.
    is_start_up: Vec<bool>,
}

impl MachineFold {
    pub fn new(anchor: &Anchor, metrics: &KnownMetrics) -> Self {
        Self {
            metrics: METRICS.map(|metric| metrics.index_of(metric)),
            by_location: METRICS.map(|_| vec![0.0; anchor.locations.len()]),
            has_os_usage: metrics.has(Metric::CpuTime),
            is_start_up: subtrees(anchor, |cnode| anchor.region_of(cnode).name == START_UP),
        }
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.metrics.contains(&Some(metric))
    }

    /// Whether the profile has this one of [`METRICS`].
    pub fn has(&self, metric: Metric) -> bool {
        METRICS.iter().zip(self.metrics).any(|(&summed, index)| summed == metric && index.is_some())
    }

    pub fn add(&mut self, metric: usize, cnode: usize, values: &[f64]) {
        let position = self.metrics.iter().position(|&known| known == Some(metric));
        if let Some(position) = position.filter(|_| !self.is_start_up[cnode]) {
            accumulate(&mut self.by_location[position], values);
        }
    }

    /// Each location's sum for one of [`METRICS`], with zeros for helper threads. `None` if the profile has no counts
    /// of the operating system.
    pub fn without_helpers(&self, anchor: &Anchor, metric: Metric) -> Option<Vec<f64>> {
        if !self.has_os_usage {
            return None;
        }
        let values = &self.by_location[METRICS.iter().position(|&summed| summed == metric)?];
        let counted = |(&value, thread)| if counts_in_efficiencies(anchor, thread) { value } else { 0.0 };
        Some(values.iter().zip(&anchor.locations).map(counted).collect())
    }

    pub fn finish(&self, anchor: &Anchor) -> Option<MachineSummary> {
        let sum = |metric| Some(total(&self.without_helpers(anchor, metric)?));
        Some(MachineSummary {
            cpu_time: sum(Metric::CpuTime)?,
            kernel_time: sum(Metric::KernelTime).filter(|_| self.has(Metric::KernelTime)),
            core_wait: sum(Metric::CoreWait)?,
            context_switches: sum(Metric::ContextSwitches)? as u64,
            forced_context_switches: sum(Metric::ForcedContextSwitches)? as u64,
            page_faults: sum(Metric::PageFaults)? as u64,
            peak_memory: max(self.without_helpers(anchor, Metric::PeakMemory)?) as u64,
        })
    }

    /// The contention that this profile's own counts show, or else the one that it has inherited, if that is of a rank
    /// in the report.
    pub fn core_contention(&self, anchor: &Anchor) -> Option<CoreContention> {
        let is_covered = |stored: &CoreContention| anchor.groups.iter().any(|group| group.rank == stored.rank);
        self.measured_core_contention(anchor).or_else(|| CoreContention::stored(anchor).filter(is_covered))
    }

    fn measured_core_contention(&self, anchor: &Anchor) -> Option<CoreContention> {
        let time = self.without_helpers(anchor, Metric::Time)?;
        let core_wait = self.without_helpers(anchor, Metric::CoreWait)?;
        let (worst, &waited) = core_wait.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
        let share = ratio(waited, max(time)).filter(|&share| share > MAX_CORE_WAIT)?;
        let disturbed = anchor.locations.iter().zip(&core_wait).filter(|&(_, &wait)| wait >= 0.5 * waited);
        let ranks = BTreeSet::from_iter(disturbed.map(|(thread, _)| thread.group)).len();
        let rank = anchor.groups[anchor.locations[worst].group].rank;
        Some(CoreContention {
            rank,
            waited: Some(waited),
            share,
            on_all_ranks: ranks > 1 && ranks == anchor.groups.len(),
        })
    }
}
