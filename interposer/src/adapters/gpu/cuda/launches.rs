//! Remembers each recent CUDA call that may have given a device work, by its correlation id.

use popmeter_counters::monotonic_nanos;
use popmeter_primitives::{FastMap, Mutex};
use popmeter_recording::NodeId;

/// A launch is remembered for at least this many later ones. CUPTI hands its buffers over far more often.
const GENERATION: usize = 28_000;

#[derive(Clone, Copy)]
pub struct Launch {
    pub call_path: NodeId,
    pub time: u64,
}

#[derive(Default)]
struct Launches {
    /// One launch of a graph has many records, so none can be forgotten at its first.
    newer: FastMap<u32, Launch>,
    older: FastMap<u32, Launch>,
    /// The time of the latest launch that has had a record, or of the first one since all records were collected.
    unreported_since: Option<u64>,
}

static LAUNCHES: Mutex<Option<Launches>> = Mutex::new(None);

pub fn remember(correlation: u32, call_path: NodeId) {
    let (time, mut launches) = (monotonic_nanos(), LAUNCHES.lock());
    let Launches { newer, older, unreported_since } = launches.get_or_insert_default();
    if newer.len() == GENERATION {
        std::mem::swap(newer, older);
        newer.clear();
    }
    newer.insert(correlation, Launch { call_path, time });
    unreported_since.get_or_insert(time);
}

/// The launch that a record belongs to, if that is still known.
pub fn of_record(correlation: u32) -> Option<Launch> {
    let mut launches = LAUNCHES.lock();
    let Launches { newer, older, unreported_since } = launches.as_mut()?;
    let launch = *newer.get(&correlation).or_else(|| older.get(&correlation))?;
    *unreported_since = unreported_since.map(|since| since.max(launch.time));
    Some(launch)
}

/// From when on CUPTI may still hold records.
pub fn unreported_since() -> Option<u64> {
    LAUNCHES.lock().as_ref()?.unreported_since
}

pub fn note_all_reported() {
    LAUNCHES.lock().iter_mut().for_each(|launches| launches.unreported_since = None);
}

/// To be called when a measurement starts, since call paths are numbered anew.
pub fn forget_launches() {
    *LAUNCHES.lock() = None;
}
