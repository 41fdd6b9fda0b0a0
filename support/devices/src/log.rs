//! All that one process knows of its devices' work: the sums so far, and the latest activities.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use popmeter_primitives::FastMap;
use popmeter_recording::{
    BusyTime, DeviceIdentity, DeviceRecording, DeviceUse, DeviceWait, DeviceWork, GpuRecording, HostState, Interval,
    ROOT, SampledIntervals, TimedWork, WorkKind, WorkTotals,
};

use crate::kernel_names::{KernelNames, OTHER_KERNELS};
use crate::waits::{CLOCK_TOLERANCE_NANOS, WaitTotals};
use crate::{Activity, DeviceHandle, HostTimeline, HostWait};

/// The most activities, and the most waits, that are kept unsettled. An activity is in time if fewer than half as many
/// later ones have been reported before it.
pub(crate) const MAX_UNSETTLED: usize = 1 << 15;
/// The most pairs of a call path and a kernel that have sums of their own, for each device and for the waits.
const MAX_TOTALS: usize = 1 << 15;

const UNKNOWN_STATE: HostState = HostState { node: ROOT, is_inside: false };

#[derive(Clone, Default)]
struct DeviceTotals {
    work: FastMap<DeviceWork, WorkTotals>,
    /// The state is `None` for the time before the master has first reported one.
    busy: FastMap<Option<HostState>, BusyTime>,
    intervals: SampledIntervals<DeviceUse>,
}

#[derive(Clone)]
pub struct DeviceLog {
    /// When the measured window has opened. Work before that does not count.
    opened: u64,
    horizon: u64,
    devices: BTreeMap<DeviceHandle, DeviceTotals>,
    kernels: KernelNames,
    /// The activities that end after the horizon, and the waits that have not been attributed.
    pub(crate) activities: Vec<Activity>,
    pub(crate) waits: Vec<HostWait>,
    wait_totals: WaitTotals,
    /// The longest activities that have been settled, for the trace. Any that is shorter than `least_nanos` has been dropped.
    longest: Vec<Activity>,
    least_nanos: u64,
    first_state: Option<HostState>,
    is_sampled_by_path: bool,
    late_nanos: u64,
    unreported_since: Option<u64>,
    host_states: SampledIntervals<HostState>,
    /// The number of activities whose times are not known.
    pub lost: u64,
}

impl DeviceLog {
    pub fn new(opened: u64) -> Self {
        Self {
            opened,
            horizon: opened,
            devices: BTreeMap::new(),
            kernels: KernelNames::new(),
            activities: Vec::new(),
            waits: Vec::new(),
            wait_totals: WaitTotals::default(),
            longest: Vec::new(),
            least_nanos: 0,
            first_state: None,
            is_sampled_by_path: false,
            late_nanos: 0,
            unreported_since: None,
            host_states: SampledIntervals::default(),
            lost: 0,
        }
    }

    /// The kind of work that the kernel with this symbol is.
    pub fn kernel(&mut self, symbol: &[u8]) -> WorkKind {
        self.kernels.kind_of(symbol)
    }

    pub fn devices(&self) -> impl Iterator<Item = DeviceHandle> {
        self.devices.keys().copied()
    }

    /// Whether nothing is known of any work, not even that some is missing.
    pub fn is_empty(&self) -> bool {
        self.devices.is_empty() && self.lost == 0 && self.unreported_since.is_none()
    }

    /// Notes that work which was launched at this time, or later, is missing from the log.
    pub fn note_unreported_since(&mut self, time: u64) {
        self.unreported_since = Some(self.unreported_since.unwrap_or(time).min(time).max(self.opened));
    }

    /// Adds an activity. If the log is then full, [`Self::settle_older_half`] must follow.
    pub fn add(&mut self, mut activity: Activity) {
        if activity.start == 0 || activity.end < activity.start {
            self.lost += 1;
            return;
        }
        if activity.end <= self.opened {
            return;
        }
        activity.start = activity.start.max(self.opened);
        let sums = &mut self.devices.entry(activity.device).or_default().work;
        let mut work = activity.work;
        if sums.len() >= MAX_TOTALS && !sums.contains_key(&work) {
            let kind = match work.kind {
                WorkKind::Kernel(_) => WorkKind::Kernel(OTHER_KERNELS),
                WorkKind::Collective(_) => WorkKind::Collective(OTHER_KERNELS),
                transfer => transfer,
            };
            work = DeviceWork { launch: ROOT, kind };
        }
        let totals = sums.entry(work).or_default();
        totals.count += 1;
        totals.nanos += activity.end - activity.start;
        totals.bytes = totals.bytes.saturating_add(activity.bytes);
        self.late_nanos += activity.end.min(self.horizon).saturating_sub(activity.start);
        if activity.end > self.horizon {
            self.activities.push(activity);
        }
    }

    /// Whether the next [`Self::add_wait`] needs neither memory nor a long time.
    pub fn has_room_for_wait(&self) -> bool {
        self.waits.len() < self.waits.capacity().min(MAX_UNSETTLED)
    }

    /// Adds a wait. If there are too many, the shorter half is dropped, and so names no kernel.
    pub fn add_wait(&mut self, wait: HostWait) {
        if self.waits.len() == MAX_UNSETTLED {
            self.waits.select_nth_unstable_by_key(MAX_UNSETTLED / 2, |wait| Reverse(wait.end - wait.start));
            self.waits.truncate(MAX_UNSETTLED / 2);
        }
        self.waits.push(wait);
    }

    pub fn is_full(&self) -> bool {
        self.activities.len() >= MAX_UNSETTLED
    }

    /// Makes room in a log that is full. `timeline_before` is called with the new horizon.
    pub fn settle_older_half(&mut self, timeline_before: impl FnOnce(u64) -> HostTimeline) {
        self.activities.sort_unstable_by_key(|activity| activity.end);
        let horizon = self.activities[self.activities.len() / 2].end;
        self.settle(horizon, &timeline_before(horizon));
    }

    /// The activities must be sorted by their ends.
    fn settle(&mut self, horizon: u64, timeline: &HostTimeline) {
        self.first_state = self.first_state.or(timeline.first_state());
        self.is_sampled_by_path |= timeline.is_thinned;
        for (&handle, device) in &mut self.devices {
            let intervals = self.activities.iter().filter(|activity| activity.device == handle).map(|it| Interval {
                start: it.start.max(self.horizon),
                end: it.end.min(horizon),
                label: it.work.kind.device_use(),
            });
            for interval in Interval::union(intervals) {
                device.intervals.push(interval);
                for part in timeline.during(interval.start, interval.end) {
                    device.busy.entry(part.label).or_default().add(interval.label, part.end - part.start);
                }
            }
        }
        for Interval { start, end, label } in timeline.during(self.horizon, horizon) {
            self.host_states.push(Interval { start, end, label: label.unwrap_or(UNKNOWN_STATE) });
        }
        // A wait that spans the horizon is attributed now, while the activities at its start are still there.
        for wait in self.waits.extract_if(.., |wait| wait.start < horizon.saturating_add(CLOCK_TOLERANCE_NANOS)) {
            wait.attribute(&self.activities, &mut self.wait_totals, MAX_TOTALS);
        }
        let settled = self.activities.extract_if(.., |activity| activity.end <= horizon);
        self.longest.extend(settled.filter(|activity| activity.end - activity.start >= self.least_nanos));
        if self.longest.len() > MAX_UNSETTLED {
            let length = |activity: &Activity| activity.end - activity.start;
            let (_, middle, _) = self.longest.select_nth_unstable_by_key(MAX_UNSETTLED / 2, |it| Reverse(length(it)));
            self.least_nanos = length(middle) + 1;
            self.longest.truncate(MAX_UNSETTLED / 2);
        }
        self.horizon = horizon;
    }

    /// The results up to the time `closed`. `identify` tells which device a handle stands for, and `nodes` is the size of
    /// the recording's call tree. A running program may have added call paths since that was read, which become the root.
    pub fn finish(
        mut self,
        closed: u64,
        timeline: &HostTimeline,
        nodes: usize,
        identify: impl Fn(DeviceHandle) -> DeviceIdentity,
    ) -> GpuRecording {
        self.activities.sort_unstable_by_key(|activity| activity.end);
        self.settle(closed.max(self.horizon), timeline);
        let is_known = |node| (node as usize) < nodes;
        let state_or_root = |state: Option<HostState>| {
            let state = state.or(self.first_state).filter(|state| is_known(state.node));
            state.unwrap_or(UNKNOWN_STATE)
        };
        let in_tree = |work: DeviceWork| if is_known(work.launch) { work } else { DeviceWork { launch: ROOT, ..work } };
        let timed = |&Activity { device, stream, start, end, work, .. }: &Activity| TimedWork {
            device: self.devices.range(..device).count(),
            stream,
            work: in_tree(work),
            start: start - self.opened,
            end: end - self.opened,
        };
        let longest_work = self.longest.iter().map(timed).collect();
        let mut devices = Vec::new();
        for (handle, DeviceTotals { work, busy, intervals }) in self.devices {
            let mut work = Vec::from_iter(work.into_iter().map(|(work, totals)| (in_tree(work), totals)));
            let mut busy = Vec::from_iter(busy.into_iter().map(|(state, time)| (state_or_root(state), time)));
            work.sort_unstable_by_key(|&(work, _)| work);
            busy.sort_unstable_by_key(|&(state, _)| state);
            devices.push(DeviceRecording { identity: identify(handle), paradigm: handle.0, work, busy, intervals });
        }
        let mut waits = Vec::from_iter(self.wait_totals.into_iter().filter(|&((_, node, _), _)| is_known(node)));
        waits.sort_unstable();
        let wait = |((location_id, node, kernel), nanos)| DeviceWait { location_id, node, kernel, nanos };
        GpuRecording {
            devices,
            kernels: self.kernels.symbols,
            waits: waits.into_iter().map(wait).collect(),
            lost: self.lost,
            late_nanos: self.late_nanos,
            unreported_nanos: self.unreported_since.map_or(0, |since| closed.saturating_sub(since)),
            host_states: self.host_states.map(|state| state_or_root(Some(state))),
            is_sampled_by_path: self.is_sampled_by_path,
            longest_work,
            lacks_short_work: self.least_nanos > 0,
            unmeasured: None,
        }
    }
}
