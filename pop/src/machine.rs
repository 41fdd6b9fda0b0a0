//! What the operating system has counted, and whether it shows that the machine has spoilt the run.

use popmeter_cube::{Anchor, Row};
use serde::Serialize;

use crate::convention::{HELPER_THREAD, usage};
use crate::efficiency::{max, ratio};
use crate::fold::total;
use crate::units::percent;

/// A thread that waits for a core for more than this share of the run bends the figures.
const MOST_CORE_WAIT: f64 = 0.05;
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

    pub fn add(&mut self, metric: usize, row: &Row) {
        if let Some(input) = self.metrics.iter().position(|&known| known == Some(metric)) {
            self.by_location[input].iter_mut().zip(row.reals()).for_each(|(sum, value)| *sum += value);
        }
    }

    /// Also gives a warning, if one is due.
    pub fn finish(&self, anchor: &Anchor) -> Option<(Machine, Option<String>)> {
        self.metrics[1]?;
        let mut by_location = self.by_location.clone();
        for (location, _) in
            anchor.locations.iter().enumerate().filter(|(_, thread)| thread.name.starts_with(HELPER_THREAD))
        {
            by_location.iter_mut().for_each(|values| values[location] = 0.0);
        }
        let [time, cpu, core_wait, switches, forced, faults, memory] = by_location;
        let machine = Machine {
            cpu_time: total(&cpu),
            core_wait: total(&core_wait),
            context_switches: total(&switches) as u64,
            forced_context_switches: total(&forced) as u64,
            page_faults: total(&faults) as u64,
            peak_memory: max(memory) as u64,
        };
        let (worst, &waited) = core_wait.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
        let warning = ratio(waited, max(time)).filter(|&share| share > MOST_CORE_WAIT).map(|share| {
            let rank = anchor.groups[anchor.locations[worst].group].rank;
            format!(
                "A thread of rank {rank} had no core for {} of the run, so the figures show the machine as much as the code. Run \
                 with no more threads than cores, and with nothing else on them.",
                percent(share)
            )
        });
        Some((machine, warning))
    }
}
