//! What the operating system has counted for a thread.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub cpu_nanos: u64,
    /// The time that the thread could have run, but had no core.
    pub core_wait_nanos: Option<u64>,
    pub voluntary_switches: u64,
    pub forced_switches: u64,
    pub page_faults: u64,
    /// Those that it may run on.
    pub cores: BTreeSet<u32>,
}

impl Usage {
    /// A thread that has only just started may not have had its first times counted.
    pub fn since(self, earlier: &Self) -> Self {
        Self {
            cpu_nanos: self.cpu_nanos.saturating_sub(earlier.cpu_nanos),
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
        self.core_wait_nanos = self.core_wait_nanos.into_iter().chain(other.core_wait_nanos).reduce(|a, b| a + b);
        self.voluntary_switches += other.voluntary_switches;
        self.forced_switches += other.forced_switches;
        self.page_faults += other.page_faults;
        self.cores.extend(other.cores);
    }
}
