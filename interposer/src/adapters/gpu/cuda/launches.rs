//! Remembers the call path of each recent CUDA call that may have given a device work, by its correlation id.

use popmeter_primitives::{FastMap, Mutex};
use popmeter_recording::{NodeId, ROOT};

/// A launch is remembered for at least this many later ones. CUPTI hands its buffers over far more often.
const GENERATION: usize = 28_000;

/// The newer and the older launches. One launch of a graph has many records, so none can be forgotten at its first.
static LAUNCHES: Mutex<Option<[FastMap<u32, NodeId>; 2]>> = Mutex::new(None);

pub fn remember(correlation: u32, launch: NodeId) {
    let mut launches = LAUNCHES.lock();
    let [newer, older] = launches.get_or_insert_default();
    if newer.len() == GENERATION {
        std::mem::swap(newer, older);
        newer.clear();
    }
    newer.insert(correlation, launch);
}

/// The root stands for a launch that is not known.
pub fn call_path_of(correlation: u32) -> NodeId {
    LAUNCHES.lock().iter().flatten().find_map(|launches| launches.get(&correlation).copied()).unwrap_or(ROOT)
}

/// To be called when a measurement starts, since call paths are numbered anew.
pub fn forget_launches() {
    *LAUNCHES.lock() = None;
}
