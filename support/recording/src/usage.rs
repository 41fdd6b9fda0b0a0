//! What the operating system has counted for a thread.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The kernel's accounting for one thread, over some period.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The CPU time in user space and in the kernel, in nanoseconds.
    pub cpu_nanos: u64,
    /// The nanoseconds of CPU time in the kernel. They are coarser than `cpu_nanos`, and so may exceed those a little.
    /// Release 0.1.0 did not read them.
    pub kernel_nanos: Option<u64>,
    /// The nanoseconds for which the thread was ready to run but had no core, if the kernel keeps that statistic.
    pub core_wait_nanos: Option<u64>,
    /// The number of context switches in which the thread gave up its core, to sleep or to wait.
    pub voluntary_switches: u64,
    /// The number of context switches in which the kernel took the core away.
    pub forced_switches: u64,
    /// The number of minor and major page faults.
    pub page_faults: u64,
    /// The logical CPUs on which the thread may run, by its affinity mask.
    pub cores: BTreeSet<u32>,
}

impl Usage {
    /// The usage between the reading `earlier` and this one. A time that `earlier` lacks counts as 0, because the
    /// kernel may have no statistics yet for a thread that has only just started.
    pub fn since(self, earlier: &Self) -> Self {
        Self {
            cpu_nanos: self.cpu_nanos.saturating_sub(earlier.cpu_nanos),
            kernel_nanos: self.kernel_nanos.map(|nanos| nanos.saturating_sub(earlier.kernel_nanos.unwrap_or(0))),
            core_wait_nanos: self
                .core_wait_nanos
                .map(|nanos| nanos.saturating_sub(earlier.core_wait_nanos.unwrap_or(0))),
            voluntary_switches: self.voluntary_switches.saturating_sub(earlier.voluntary_switches),
            forced_switches: self.forced_switches.saturating_sub(earlier.forced_switches),
            page_faults: self.page_faults.saturating_sub(earlier.page_faults),
            cores: self.cores,
        }
    }

    pub fn add(&mut self, other: Self) {
        self.cpu_nanos += other.cpu_nanos;
        if let Some(nanos) = other.kernel_nanos {
            *self.kernel_nanos.get_or_insert(0) += nanos;
        }
        if let Some(nanos) = other.core_wait_nanos {
            *self.core_wait_nanos.get_or_insert(0) += nanos;
        }
        self.voluntary_switches += other.voluntary_switches;
        self.forced_switches += other.forced_switches;
        self.page_faults += other.page_faults;
        self.cores.extend(other.cores);
    }
}
