//! Adds the operating system's counts, such as CPU time and page faults, and warns if they show that the way in which
//! the job was run distorts its efficiencies.

use std::collections::BTreeSet;

use popmeter_metrics::Metric;
use popmeter_recording::Recording;

use super::profile::{MASTER, RankProfile};
use crate::paths::tree::ROOT_PATH;

/// Threads that do not count in the efficiencies get a warning if together they have used more than this share of one core.
const BUSY_PERCENT: u64 = 20;
/// A run that is no longer than this gets no such warning.
const SHORT_RUN_NANOS: u64 = 100_000_000;

/// Adds the counts at the root of the call tree, since they are read only for the whole window.
pub fn add(recording: &Recording, profile: &mut RankProfile) {
    for (recorded, thread) in recording.threads.iter().zip(0..) {
        let Some(usage) = &recorded.usage else { continue };
        let kernel_nanos = usage.kernel_nanos.unwrap_or(0).min(usage.cpu_nanos);
        let values = [
            // The time in the kernel is a sub-metric, and so is added to the CPU time later.
            (Metric::CpuTime, usage.cpu_nanos - kernel_nanos),
            (Metric::KernelTime, kernel_nanos),
            (Metric::CoreWait, usage.core_wait_nanos.unwrap_or(0)),
            // The forced switches are a sub-metric, and so are added to these later.
            (Metric::ContextSwitches, usage.voluntary_switches),
            (Metric::ForcedContextSwitches, usage.forced_switches),
            (Metric::PageFaults, usage.page_faults),
            (Metric::AllowedCores, usage.cores.len() as u64),
        ];
        for (metric, value) in values {
            profile.add(metric, ROOT_PATH, thread, value);
        }
    }
    profile.add(Metric::PeakMemory, ROOT_PATH, MASTER, recording.peak_memory.unwrap_or(0));
}

/// Whether the operating system has given all of the counts, at least for the master thread.
pub fn is_complete(recording: &Recording) -> bool {
    let master = recording.threads.first().and_then(|master| master.usage.as_ref());
    recording.peak_memory.is_some() && master.is_some_and(|usage| usage.core_wait_nanos.is_some())
}

/// Whether each thread that has a CPU time also has the part of it that was spent in the kernel.
pub fn has_kernel_time(recording: &Recording) -> bool {
    recording.threads.iter().filter_map(|thread| thread.usage.as_ref()).all(|usage| usage.kernel_nanos.is_some())
}

/// The warnings for the user: of more threads than cores, and of busy threads that the efficiencies do not cover.
pub fn warnings(recording: &Recording) -> Vec<String> {
    let mut warnings = Vec::new();
    let team_threads = recording.threads.iter().filter(|thread| thread.kind.counts_in_efficiencies());
    let team: Vec<_> = team_threads.filter_map(|thread| thread.usage.as_ref()).collect();

    let cores: BTreeSet<_> = team.iter().flat_map(|usage| &usage.cores).collect();
    if team.len() > cores.len() {
        warnings.push(format!(
            "{} threads of a rank may use only {}, which slows them while the efficiencies can stay high. Give each a \
             core: with Open MPI, --bind-to none or --map-by slot:PE={0}; with Slurm, --cpus-per-task={0}.",
            team.len(),
            popmeter_pop::units::count(cores.len() as u64, "core"),
        ));
    }

    let window_nanos = recording.threads.first().map_or(0, |master| master.nanos());
    let other_cpu_nanos = recording.cpu_nanos.saturating_sub(team.iter().map(|usage| usage.cpu_nanos).sum());
    // The threads of a CPU device are covered by the devices' efficiencies.
    let has_cpu_device = recording.gpu.devices.iter().any(|device| device.identity.is_cpu);
    if !team.is_empty()
        && !has_cpu_device
        && window_nanos > SHORT_RUN_NANOS
        && other_cpu_nanos > window_nanos / 100 * BUSY_PERCENT
    {
        warnings.push(format!(
            "Other threads were busy for over {BUSY_PERCENT}% of the run. They belong to a runtime, only wait, or were not \
             sampled, so their work is not in the efficiencies."
        ));
    }
    warnings
}
