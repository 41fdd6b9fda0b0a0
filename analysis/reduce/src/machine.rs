//! The code or the machine? Places the operating system's counts, and warns of what spoils a run's figures.

use std::collections::BTreeSet;

use popmeter_pop::convention::usage;
use popmeter_recording::Recording;

use crate::calltree::ROOT;
use crate::metrics;
use crate::placement::Placed;

/// Other threads are worth a word from this share of one core on.
const BUSY_PERCENT: u64 = 20;

pub fn place(recording: &Recording, placed: &mut Placed) {
    for (usage, thread) in
        recording.threads.iter().zip(0..).filter_map(|(totals, thread)| Some((totals.usage.as_ref()?, thread)))
    {
        let values = [
            (usage::CPU_TIME, usage.cpu_nanos),
            (usage::CORE_WAIT, usage.core_wait_nanos.unwrap_or(0)),
            (usage::SWITCHES, usage.voluntary_switches),
            (usage::FORCED_SWITCHES, usage.forced_switches),
            (usage::PAGE_FAULTS, usage.page_faults),
            (usage::CORES, usage.cores.len() as u64),
        ];
        values.into_iter().for_each(|(name, value)| placed.add(metrics::named(name), ROOT, thread, value));
    }
    placed.add(metrics::named(usage::PEAK_MEMORY), ROOT, 0, recording.peak_memory.unwrap_or(0));
}

/// Whether the system has told all of these for the master.
pub fn is_known(recording: &Recording) -> bool {
    let master = recording.threads.first().and_then(|master| master.usage.as_ref());
    recording.peak_memory.is_some() && master.is_some_and(|usage| usage.core_wait_nanos.is_some())
}

pub fn warnings(recording: &Recording) -> Vec<String> {
    let team: Vec<_> = recording
        .threads
        .iter()
        .filter(|thread| thread.kind.counts_in_efficiencies())
        .filter_map(|thread| thread.usage.as_ref())
        .collect();
    let cores: BTreeSet<_> = team.iter().flat_map(|usage| &usage.cores).collect();
    let crowded = (team.len() > cores.len()).then(|| {
        format!(
            "{} threads of a rank may use only {}, which slows them while the efficiencies can stay high. Give each a core: with \
             Open MPI, --bind-to none or --map-by slot:PE={0}; with Slurm, --cpus-per-task={0}.",
            team.len(),
            popmeter_pop::units::count(cores.len() as u64, "core"),
        )
    });
    let window = recording.threads.first().map_or(0, |master| master.nanos());
    let others = recording.cpu_nanos.saturating_sub(team.iter().map(|usage| usage.cpu_nanos).sum());
    let is_busy = !team.is_empty() && window > 100_000_000 && others > window / 100 * BUSY_PERCENT;
    let busy = is_busy.then(|| {
        format!("Threads that belong to no OpenMP team were busy for over {BUSY_PERCENT}% of the run. Their work is not in the efficiencies.")
    });
    crowded.into_iter().chain(busy).collect()
}
