//! The meters of a whole compute node: the energy that it uses, and the traffic through its memory controllers.
//!
//! `energy` reads Cray's counters or RAPL. `system_events` counts perf events that belong to no thread, and `traffic` chooses
//! those of the memory controllers. `topology` lists the node's cores and memory domains. All of them take the directory
//! `/sys` as an argument, so that tests can plant one.

mod energy;
mod system_events;
#[cfg(test)]
mod tests;
pub mod topology;
mod traffic;

use std::path::{Path, PathBuf};

use popmeter_recording::NodeReadings;

use self::energy::EnergyMeter;
use self::system_events::SystemEvents;

/// The meters of this node. Where one cannot be had, the error completes the sentence "It needs ...".
pub struct NodeMeters {
    sys: PathBuf,
    /// When counting has started, in nanoseconds. All times come from the caller, on one clock.
    started: u64,
    energy: Result<EnergyMeter, String>,
    traffic: Result<SystemEvents, String>,
}

impl NodeMeters {
    /// Opens the meters, which count from `now` on.
    pub fn open(sys: &Path, now: u64) -> Self {
        Self { sys: sys.to_owned(), started: now, energy: EnergyMeter::open(sys, now), traffic: traffic::open(sys) }
    }

    /// Forgets what has been counted up to `now`.
    pub fn restart(&mut self, now: u64) {
        self.started = now;
        self.energy.iter_mut().for_each(|energy| energy.restart(now));
        self.traffic.iter_mut().for_each(SystemEvents::restart);
    }

    /// Whether [`Self::poll`] has to be called every half minute or so, since a counter wraps around.
    pub fn needs_polling(&self) -> bool {
        self.energy.as_ref().is_ok_and(EnergyMeter::wraps)
    }

    /// Reads the counters that wrap around. It opens files, but uses no descriptor that is open already.
    pub fn poll(&mut self, now: u64) {
        self.energy.iter_mut().for_each(|energy| energy.poll(now));
    }

    /// What has been counted up to `now`.
    pub fn read(&mut self, now: u64) -> NodeReadings {
        NodeReadings {
            nanos: now.saturating_sub(self.started),
            cores: if self.energy.is_ok() || self.traffic.is_ok() { topology::cores(&self.sys) } else { Vec::new() },
            energy: self.energy.as_mut().map_err(|needs| needs.clone()).and_then(|energy| energy.read(now)),
            traffic: self.traffic.as_ref().map_err(String::clone).and_then(SystemEvents::by_socket),
        }
    }
}
