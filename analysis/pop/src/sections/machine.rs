//! What the operating system has counted, and whether it shows that the machine has spoilt the run.

use popmeter_cube::Anchor;
use popmeter_metrics::Metric;
use serde::Serialize;

use crate::convention::attribute;
use crate::format::units::percent;
use crate::input::locations::counts_in_efficiencies;
use crate::input::metrics::KnownMetrics;
use crate::numeric::{accumulate, max, ratio, total};

/// A thread that waits for a core for more than this share of the run bends the figures.
pub(crate) const MAX_CORE_WAIT: f64 = 0.05;
const METRICS: [Metric; 7] = [
    Metric::Time,
    Metric::CpuTime,
    Metric::CoreWait,
    Metric::ContextSwitches,
    Metric::ForcedContextSwitches,
    Metric::PageFaults,
    Metric::PeakMemory,
];

/// For the whole window, whatever the focus. Times and counts are summed over the threads that the efficiencies cover.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct MachineSummary {
    pub cpu_time: f64,
    pub core_wait: f64,
    pub context_switches: u64,
    pub forced_context_switches: u64,
    pub page_faults: u64,
    /// Of any rank, in bytes.
    pub peak_memory: u64,
}

/// The thread that has waited longest for a core, if that is too long.
#[derive(Clone, Copy)]
pub(crate) struct CoreContention {
    pub rank: u32,
    /// `None` if it is known only of a run that the profile was made from.
    pub waited: Option<f64>,
    /// Of the run.
    pub share: f64,
}

impl CoreContention {
    fn stored(anchor: &Anchor) -> Option<Self> {
        let (rank, share) = anchor.attributes.get(attribute::CROWDING)?.split_once(' ')?;
        let share = share.parse().ok().filter(|&share: &f64| share.is_finite() && share > MAX_CORE_WAIT)?;
        Some(Self { rank: rank.parse().ok()?, waited: None, share })
    }

    pub fn warning(&self, anchor: &Anchor) -> String {
        let about = match self.waited {
            Some(_) => "",
            None if anchor.attributes.contains_key(attribute::PARTIAL) => "Of the whole run: ",
            None => "Of one of its runs: ",
        };
        format!(
            "{about}A thread of rank {} had no core for {} of the run, so the figures show the machine as much as the code. Run \
             with no more threads than cores, and with nothing else on them.",
            self.rank,
            percent(self.share)
        )
    }
}

pub(crate) struct MachineFold {
    metrics: [Option<usize>; METRICS.len()],
    by_location: [Vec<f64>; METRICS.len()],
    has_os_usage: bool,
}

impl MachineFold {
    pub fn new(anchor: &Anchor, metrics: &KnownMetrics) -> Self {
        Self {
            metrics: METRICS.map(|metric| metrics.index_of(metric)),
            by_location: METRICS.map(|_| vec![0.0; anchor.locations.len()]),
            has_os_usage: metrics.has(Metric::CpuTime),
        }
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.metrics.contains(&Some(metric))
    }

    pub fn add(&mut self, metric: usize, values: &[f64]) {
        if let Some(position) = self.metrics.iter().position(|&known| known == Some(metric)) {
            accumulate(&mut self.by_location[position], values);
        }
    }

    fn without_helpers(&self, anchor: &Anchor, metric: Metric) -> Option<Vec<f64>> {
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
            core_wait: sum(Metric::CoreWait)?,
            context_switches: sum(Metric::ContextSwitches)? as u64,
            forced_context_switches: sum(Metric::ForcedContextSwitches)? as u64,
            page_faults: sum(Metric::PageFaults)? as u64,
            peak_memory: max(self.without_helpers(anchor, Metric::PeakMemory)?) as u64,
        })
    }

    pub fn core_contention(&self, anchor: &Anchor) -> Option<CoreContention> {
        let is_covered = |stored: &CoreContention| anchor.groups.iter().any(|group| group.rank == stored.rank);
        self.measured_core_contention(anchor).or_else(|| CoreContention::stored(anchor).filter(is_covered))
    }

    fn measured_core_contention(&self, anchor: &Anchor) -> Option<CoreContention> {
        let time = self.without_helpers(anchor, Metric::Time)?;
        let core_wait = self.without_helpers(anchor, Metric::CoreWait)?;
        let (worst, &waited) = core_wait.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
        let share = ratio(waited, max(time)).filter(|&share| share > MAX_CORE_WAIT)?;
        Some(CoreContention { rank: anchor.groups[anchor.locations[worst].group].rank, waited: Some(waited), share })
    }
}
