//! Reads the energy that the node has used: from Cray's counter if there is one, and else from RAPL, which Intel's and AMD's
//! processors have. RAPL is read through perf if that is allowed, and else from the files of Linux's powercap.

use std::path::{Path, PathBuf};

use super::system_events::{SystemEvents, listed_events};
use super::topology::entries;
use crate::perf::event::read;

/// No socket draws more than this. It tells how soon a counter can have wrapped around unseen.
const MAX_WATTS: f64 = 1000.0;
const CRAY: &str = "the whole node, by Cray's counter";

/// A file whose first word is a count of energy.
pub(super) struct CounterFile {
    path: PathBuf,
    joules_per_count: f64,
    /// The count at which it wraps around, if it does.
    range: Option<u64>,
    last: u64,
    last_read_at: u64,
    /// The joules since the start. `None` if some may have been missed.
    joules: Option<f64>,
}

fn first_number(file: &Path) -> Option<u64> {
    read(file)?.split_whitespace().next()?.parse().ok()
}

impl CounterFile {
    fn open(path: PathBuf, joules_per_count: f64, range: Option<u64>, now: u64) -> Option<Self> {
        Some(Self { last: first_number(&path)?, path, joules_per_count, range, last_read_at: now, joules: Some(0.0) })
    }

    /// Adds what has been used since the last reading. Returns whether the file could be read.
    fn poll(&mut self, now: u64) -> bool {
        let Some(count) = first_number(&self.path) else { return false };
        let most_joules = MAX_WATTS * now.saturating_sub(self.last_read_at) as f64 / 1e9;
        let step = match self.range {
            Some(range) if most_joules >= range as f64 * self.joules_per_count => None,
            Some(range) if count < self.last => (count + range).checked_sub(self.last),
            _ => count.checked_sub(self.last),
        };
        self.joules = self.joules.zip(step).map(|(joules, step)| joules + step as f64 * self.joules_per_count);
        (self.last, self.last_read_at) = (count, now);
        true
    }
}

enum EnergySource {
    Files(Vec<CounterFile>),
    Events(SystemEvents),
}

pub(super) struct EnergyMeter {
    source: EnergySource,
    /// What has used the energy, and who counts it.
    description: &'static str,
}

fn of_rapl(has_memory: bool) -> &'static str {
    if has_memory { "the processors and the memory, by RAPL" } else { "the processors alone, by RAPL" }
}

impl EnergyMeter {
    /// The error completes the sentence "It needs ...".
    pub fn open(sys: &Path, now: u64) -> Result<Self, String> {
        if let Some(file) = CounterFile::open(sys.join("cray/pm_counters/energy"), 1.0, None, now) {
            return Ok(Self { source: EnergySource::Files(vec![file]), description: CRAY });
        }
        let events = listed_events(sys, "power", &["energy-pkg", "energy-ram"]);
        if let Some(Ok(open)) = (!events.is_empty()).then(|| SystemEvents::open(sys, &events)) {
            return Ok(Self { source: EnergySource::Events(open), description: of_rapl(events.len() > 1) });
        }
        // The other zones, such as `core` and `psys`, overlap these.
        let zones = entries(&sys.join("class/powercap"), "intel-rapl:").into_iter();
        let named = zones.filter_map(|zone| Some((read(&zone.join("name"))?, zone)));
        let zones = Vec::from_iter(named.filter(|(name, _)| name.starts_with("package") || name == "dram"));
        if zones.is_empty() && events.is_empty() {
            return Err("a node with RAPL or Cray's pm_counters".into());
        }
        let open = |(_, zone): &(String, PathBuf)| {
            CounterFile::open(zone.join("energy_uj"), 1e-6, Some(first_number(&zone.join("max_energy_range_uj"))?), now)
        };
        let files = zones.iter().map(open).collect::<Option<Vec<_>>>().filter(|files| !files.is_empty());
        let files = files.ok_or("kernel.perf_event_paranoid=0, or the right to read /sys/class/powercap")?;
        Ok(Self {
            source: EnergySource::Files(files),
            description: of_rapl(zones.iter().any(|(name, _)| name == "dram")),
        })
    }

    pub fn restart(&mut self, now: u64) {
        match &mut self.source {
            EnergySource::Files(files) => files.iter_mut().for_each(|file| file.joules = file.poll(now).then_some(0.0)),
            EnergySource::Events(events) => events.restart(),
        }
    }

    pub fn wraps(&self) -> bool {
        matches!(&self.source, EnergySource::Files(files) if files.iter().any(|file| file.range.is_some()))
    }

    pub fn poll(&mut self, now: u64) {
        if let EnergySource::Files(files) = &mut self.source {
            for file in files {
                file.poll(now);
            }
        }
    }

    /// The joules up to `now`, with the meter's description.
    pub fn read(&mut self, now: u64) -> Result<(f64, String), String> {
        let joules = match &mut self.source {
            EnergySource::Events(events) => events.by_socket()?.iter().sum(),
            EnergySource::Files(files) => {
                let joules = files.iter_mut().map(|file| file.poll(now).then_some(file.joules)?).sum::<Option<f64>>();
                joules.ok_or("a reading every half minute, which the thread of POPMETER_SNAPSHOT takes")?
            }
        };
        (joules > 0.0)
            .then(|| (joules, self.description.to_owned()))
            .ok_or("a longer run, as the counter has not moved".into())
    }
}
