//! The threads whose time between measured calls is useful only while they compute: those outside OpenMP that were
//! followed, and the master of a rank with a pool of them. Nothing marks where such a thread starts to wait, so samples and
//! the operating system's counts have to tell.

use popmeter_metrics::LocationKind;
use popmeter_recording::{Recording, ThreadRecording};

/// What is known of how long such a thread has run.
pub struct OnCpu {
    /// The nanoseconds for which it has run, and for which it was ready to but had no core.
    running: u64,
    without_core: u64,
    /// The most nanoseconds for which it can have done neither, if that is known.
    most_off_cpu: Option<u64>,
}

impl OnCpu {
    /// `None` for a thread whose time between calls is all useful.
    pub fn of(recording: &Recording, thread: &ThreadRecording) -> Option<Self> {
        let usage = thread.usage.as_ref();
        let [running, without_core] = usage.map_or([0; 2], |it| [it.cpu_nanos, it.core_wait_nanos.unwrap_or(0)]);
        let off_cpu = |before: u64| usage.map(|_| thread.nanos().saturating_sub(before + running + without_core));
        let most_off_cpu = match thread.kind {
            LocationKind::Master if recording.count(LocationKind::Pool) > 0 => off_cpu(recording.lead_nanos),
            // Its CPU time includes the periods in which the measurement was stopped, and its samples do not.
            LocationKind::Pool => None,
            LocationKind::Helper if thread.is_followed => off_cpu(0),
            _ => return None,
        };
        Some(Self { running, without_core, most_off_cpu })
    }

    /// Adds to a CPU time its share of the waiting for a core. That counts as useful on all other threads too.
    pub fn with_waits_for_a_core(&self, cpu_nanos: u64) -> u64 {
        cpu_nanos + (u128::from(cpu_nanos) * u128::from(self.without_core) / u128::from(self.running.max(1))) as u64
    }

    /// For how long the thread has not run, apart from the time that it is known to have been `blocked`. `wall` is all its
    /// time between calls, and `sampled` the CPU time of its samples.
    pub fn off_cpu(&self, wall: u64, blocked: u64, sampled: u64) -> u64 {
        let by_samples = (wall - blocked).saturating_sub(self.with_waits_for_a_core(sampled));
        self.most_off_cpu.map_or(by_samples, |most| by_samples.min(most.saturating_sub(blocked)))
    }
}
