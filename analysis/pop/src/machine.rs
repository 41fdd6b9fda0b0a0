//! What the operating system has counted, and whether it shows that the machine has spoilt the run.

use popmeter_cube::Anchor;
use serde::Serialize;

use crate::convention::{HELPER_THREAD, attribute, usage};
use crate::efficiency::{max, ratio};
use crate::sums::{accumulate, total};
use crate::units::percent;

/// A thread that waits for a core for more than this share of the run bends the figures.
pub(crate) const MOST_CORE_WAIT: f64 = 0.05;
const METRICS: [&str; 7] = [
    "time",
    usage::CPU_TIME,
    usage::CORE_WAIT,
    usage::SWITCHES,
    usage::FORCED_SWITCHES,
    usage::PAGE_FAULTS,
    usage::PEAK_MEMORY,
];

/// For the whole window, whatever the focus. Times and counts are summed over the threads that the efficiencies cover.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Machine {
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
pub(crate) struct Crowding {
    pub rank: u32,
    /// `None` if it is known only of a run that the profile was made from.
    pub waited: Option<f64>,
    /// Of the run.
    pub share: f64,
}

impl Crowding {
    fn stored(anchor: &Anchor) -> Option<Self> {
        let (rank, share) = anchor.attributes.get(attribute::CROWDING)?.split_once(' ')?;
        let share = share.parse().ok().filter(|&share: &f64| share.is_finite() && share > MOST_CORE_WAIT)?;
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
}

impl MachineFold {
    pub fn new(anchor: &Anchor) -> Self {
        Self {
            metrics: METRICS.map(|name| anchor.metric(name)),
            by_location: METRICS.map(|_| vec![0.0; anchor.locations.len()]),
        }
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.metrics.contains(&Some(metric))
    }

    pub fn add(&mut self, metric: usize, values: &[f64]) {
        if let Some(input) = self.metrics.iter().position(|&known| known == Some(metric)) {
            accumulate(&mut self.by_location[input], values);
        }
    }

    /// `None` if the run has no such counts.
    fn without_helpers(&self, anchor: &Anchor) -> Option<[Vec<f64>; METRICS.len()]> {
        self.metrics[1]?;
        let mut by_location = self.by_location.clone();
        for (location, _) in
            anchor.locations.iter().enumerate().filter(|(_, thread)| thread.name.starts_with(HELPER_THREAD))
        {
            by_location.iter_mut().for_each(|values| values[location] = 0.0);
        }
        Some(by_location)
    }

    pub fn finish(&self, anchor: &Anchor) -> Option<Machine> {
        let [_, cpu, core_wait, switches, forced, faults, memory] = self.without_helpers(anchor)?;
        Some(Machine {
            cpu_time: total(&cpu),
            core_wait: total(&core_wait),
            context_switches: total(&switches) as u64,
            forced_context_switches: total(&forced) as u64,
            page_faults: total(&faults) as u64,
            peak_memory: max(memory) as u64,
        })
    }

    pub fn crowding(&self, anchor: &Anchor) -> Option<Crowding> {
        let is_covered = |stored: &Crowding| anchor.groups.iter().any(|group| group.rank == stored.rank);
        self.counted_crowding(anchor).or_else(|| Crowding::stored(anchor).filter(is_covered))
    }

    fn counted_crowding(&self, anchor: &Anchor) -> Option<Crowding> {
        let [time, _, core_wait, ..] = self.without_helpers(anchor)?;
        let (worst, &waited) = core_wait.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
        let share = ratio(waited, max(time)).filter(|&share| share > MOST_CORE_WAIT)?;
        Some(Crowding { rank: anchor.groups[anchor.locations[worst].group].rank, waited: Some(waited), share })
    }
}
