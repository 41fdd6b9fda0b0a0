//! Opens and reads the calling thread's perf events.
//!
//! Events are opened in groups. The kernel schedules all events of a group together, and one `read` of the group's
//! leader returns all their counts.
//!
//! `read` is made as a raw system call. The C library's function is a cancellation point, and popmeter exports one of
//! that name itself, to measure the program's file I/O.

use std::io::Result;

use perf_event_open_sys::bindings::{
    PERF_FORMAT_GROUP, PERF_FORMAT_TOTAL_TIME_ENABLED, PERF_FORMAT_TOTAL_TIME_RUNNING, perf_event_attr,
};
use perf_event_open_sys::ioctls;

use popmeter_recording::MAX_EVENTS;

use crate::clock::monotonic_nanos;
use crate::perf::descriptor::PerfDescriptor;
use crate::perf::event::PerfEvent;
use crate::perf::rdpmc::RdpmcPage;
use crate::reading::CounterReading;

/// The most hardware events in one group. A group is counted whole or not at all, and this many fit on any processor,
/// even while the kernel's NMI watchdog occupies one counter.
const MOST_HARDWARE_IN_GROUP: usize = 3;
/// The kernel's answer to a `read` has the number of events, the time enabled and the time running, and then the counts.
const HEADER_WORDS: usize = 3;

/// Opens `event` for the calling thread, in the group of `leader`, or else as the disabled leader of a new group.
fn open_event(event: PerfEvent, leader: Option<&PerfDescriptor>) -> Result<PerfDescriptor> {
    let mut attributes = perf_event_attr { type_: event.kind, ..Default::default() };
    [attributes.config, attributes.config1, attributes.config2] = event.config;
    if event.is_hardware() {
        attributes.config1 |= popmeter_arch::PERF_USER_ACCESS;
    }
    attributes.read_format =
        (PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING).into();
    attributes.set_exclude_user((!event.in_user).into());
    attributes.set_exclude_kernel((!event.in_kernel).into());
    attributes.set_exclude_hv((!event.in_kernel).into());
    attributes.set_disabled(leader.is_none().into());
    PerfDescriptor::open(attributes, 0, leader)
}

/// One event of a group.
struct GroupedEvent {
    descriptor: PerfDescriptor,
    /// The event's index in the array of readings.
    position: usize,
}

/// Events that the kernel schedules together.
struct PerfGroup {
    leader_event: PerfEvent,
    /// The first member is the group's leader.
    members: Vec<GroupedEvent>,
    /// One page for each member if the group is read with `rdpmc`. Empty if it is read by system call.
    pages: Vec<RdpmcPage>,
    /// The buffer for `read`. It is kept here, and not on the program's stack.
    answer: [u64; HEADER_WORDS + MAX_EVENTS],
}

impl PerfGroup {
    /// Whether `event` may join. Hardware events share a group up to its limit, and other events with those of their
    /// type.
    fn has_room_for(&self, event: PerfEvent) -> bool {
        match event.is_hardware() {
            true => self.leader_event.is_hardware() && self.members.len() < MOST_HARDWARE_IN_GROUP,
            false => self.leader_event.kind == event.kind,
        }
    }

    /// This is inlined, like its callers in this crate, so that a reading takes one frame of the program's stack.
    #[inline(always)]
    fn read(&mut self, readings: &mut [CounterReading]) -> Option<()> {
        if self.pages.is_empty() {
            return self.read_by_system_call(readings);
        }
        for (member, page) in self.members.iter().zip(&self.pages) {
            let Some(count) = page.count() else {
                // The event is being multiplexed or has lost its register. Only the kernel knows for how long it has
                // run, so from now on the group is read by system call.
                self.pages.clear();
                return None;
            };
            readings[member.position] = CounterReading { count, enabled: 0, running: 0 };
        }
        Some(())
    }

    fn leader(&self) -> &PerfDescriptor {
        &self.members[0].descriptor
    }

    #[inline(always)]
    fn read_by_system_call(&mut self, readings: &mut [CounterReading]) -> Option<()> {
        let (leader, words) = (&self.members[0].descriptor, &mut self.answer);
        if !leader.is_ours() {
            return None;
        }
        // SAFETY: the kernel writes at most the given size, which is that of `words`.
        let length = unsafe { libc::syscall(libc::SYS_read, leader.number, words.as_mut_ptr(), size_of_val(words)) };
        if length as usize != 8 * (HEADER_WORDS + self.members.len()) {
            return None;
        }
        let &mut [_, enabled, running, ref counts @ ..] = words;
        for (member, &count) in self.members.iter().zip(counts) {
            readings[member.position] = CounterReading { count, enabled, running };
        }
        Some(())
    }

    /// Times both ways of reading the group, and keeps the faster. `rdpmc` usually wins, but a hypervisor may trap it,
    /// and it then costs more than the system call.
    fn choose_faster_read_method(&mut self) {
        let cost = |group: &mut Self| {
            let once = |_| {
                let start = monotonic_nanos();
                group.read(&mut [CounterReading::default(); MAX_EVENTS]).map(|()| monotonic_nanos() - start)
            };
            (0..4).map(once).min().flatten()
        };
        let by_kernel = cost(self);
        let pages = self.members.iter().map(|member| RdpmcPage::map(member.descriptor.number));
        self.pages = pages.collect::<Option<_>>().unwrap_or_default();
        if cost(self).zip(by_kernel).is_none_or(|(by_register, by_kernel)| by_register >= by_kernel) {
            self.pages.clear();
        }
    }
}

/// All perf events of one thread.
#[derive(Default)]
pub struct PerfGroups(Vec<PerfGroup>);

impl PerfGroups {
    /// Opens `event` in the first group that accepts it, or else in a new one. Its readings get the index `position`.
    pub fn add(&mut self, event: PerfEvent, position: usize) -> Result<()> {
        for group in self.0.iter_mut().filter(|group| group.has_room_for(event)) {
            if let Ok(descriptor) = open_event(event, Some(group.leader())) {
                group.members.push(GroupedEvent { descriptor, position });
                return Ok(());
            }
        }
        let leader = GroupedEvent { descriptor: open_event(event, None)?, position };
        self.0.push(PerfGroup {
            leader_event: event,
            members: vec![leader],
            pages: Vec::new(),
            answer: Default::default(),
        });
        Ok(())
    }

    /// Starts counting.
    pub fn start(&mut self) {
        for group in &mut self.0 {
            // SAFETY: the descriptor has just been opened, and the request takes no pointer.
            unsafe { ioctls::ENABLE(group.leader().number, 0) };
            if group.leader_event.is_hardware() {
                group.choose_faster_read_method();
            }
        }
    }

    /// Fills in the readings of all events. This function is async-signal-safe, but it may change `errno`.
    #[inline(always)]
    pub fn read(&mut self, readings: &mut [CounterReading]) -> Option<()> {
        self.0.iter_mut().try_for_each(|group| group.read(readings))
    }
}
