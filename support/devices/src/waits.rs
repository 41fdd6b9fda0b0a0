//! Finds the kernels that a host thread has waited for.
//!
//! A wait is taken to be for the stream whose work was the last to end before the call returned. Each kernel of that stream
//! gets the part of the call during which it ran. The rest stays the call's own time.

use popmeter_primitives::FastMap;
use popmeter_recording::NodeId;

use crate::Activity;

/// By how much a device's times may be off on the host's clock, so that work can seem to end after the wait for it.
pub(crate) const CLOCK_TOLERANCE_NANOS: u64 = 5_000;

/// A call in which a host thread may have waited for a device.
#[derive(Clone, Copy, Debug)]
pub struct HostWait {
    pub location_id: u32,
    pub node: NodeId,
    pub start: u64,
    pub end: u64,
}

/// The nanoseconds of waiting, by the thread's location, its call path, and the index of the kernel's symbol.
pub(crate) type WaitTotals = FastMap<(u32, NodeId, u32), u64>;

impl HostWait {
    /// Adds this wait to `totals`. `activities` must be sorted by their ends.
    pub(crate) fn attribute(&self, activities: &[Activity], totals: &mut WaitTotals, max_totals: usize) {
        let ended_by = |time| activities.partition_point(|activity| activity.end <= time);
        let during = &activities[ended_by(self.start)..ended_by(self.end + CLOCK_TOLERANCE_NANOS)];
        let Some(last) = during.last() else { return };
        // Kernels of an out-of-order queue may overlap, and the later one then gets the time.
        let mut until = self.end;
        for activity in during.iter().rev().filter(|it| (it.device, it.stream) == (last.device, last.stream)) {
            let from = activity.start.max(self.start).min(until);
            if let Some(kernel) = activity.work.kind.symbol() {
                let key = (self.location_id, self.node, kernel);
                if totals.len() < max_totals || totals.contains_key(&key) {
                    *totals.entry(key).or_default() += activity.end.min(until).saturating_sub(from);
                }
            }
            until = from;
        }
    }
}
