//! The calling thread's events, through `perf_event_open`.
//!
//! All system calls are raw: the C library's would act on a cancellation, and would come back to popmeter's exports.

use std::ffi::c_int;
use std::io::{Error, Result};
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings::{
    PERF_FLAG_FD_CLOEXEC, PERF_FORMAT_GROUP, PERF_FORMAT_TOTAL_TIME_ENABLED, PERF_FORMAT_TOTAL_TIME_RUNNING,
    perf_event_attr,
};
use perf_event_open_sys::{ioctls, perf_event_open};

use popmeter_recording::MAX_EVENTS;

use crate::events::Event;
use crate::rdpmc::Page;
use crate::{Reading, monotonic_nanos};

/// A group runs whole or not at all. This many fit on any processor, even beside a watchdog.
const MOST_HARDWARE_IN_GROUP: usize = 3;
/// The kernel's table grows to the highest number in use.
const LATEST_START: u64 = 4096;

static OPEN_DESCRIPTORS: AtomicU64 = AtomicU64::new(0);

struct Descriptor {
    number: c_int,
    /// The program may close the descriptor, and get its number for a file.
    id: u64,
}

fn close(number: c_int) {
    // SAFETY: the descriptor is ours.
    unsafe { libc::syscall(libc::SYS_close, number) };
}

fn id(number: c_int) -> Option<u64> {
    let mut id = 0;
    // SAFETY: other kinds of files refuse this request.
    (unsafe { ioctls::ID(number, &mut id) } == 0).then_some(id)
}

impl Descriptor {
    /// Takes at most a quarter of the descriptors that the process may have, and none of the low numbers.
    fn open(event: Event, leader: Option<&Self>) -> Result<Self> {
        let mut attributes = perf_event_attr::default();
        (attributes.size, attributes.type_) = (size_of::<perf_event_attr>() as u32, event.kind);
        [attributes.config, attributes.config1, attributes.config2] = event.config;
        attributes.read_format =
            (PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING).into();
        attributes.set_exclude_user((!event.in_user).into());
        attributes.set_exclude_kernel((!event.in_kernel).into());
        attributes.set_exclude_hv((!event.in_kernel).into());
        attributes.set_disabled(leader.is_none().into());
        let (mut limit, too_many) =
            (libc::rlimit { rlim_cur: 0, rlim_max: 0 }, || Error::from_raw_os_error(libc::EMFILE));
        // SAFETY: all structures are initialised, and the descriptors are ours.
        let number = unsafe {
            libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
            if OPEN_DESCRIPTORS.load(Ordering::Relaxed) >= limit.rlim_cur / 4 {
                return Err(too_many());
            }
            let leader = leader.map_or(-1, |leader| leader.number);
            let low = perf_event_open(&mut attributes, 0, -1, leader, PERF_FLAG_FD_CLOEXEC.into());
            if low < 0 {
                return Err(Error::last_os_error());
            }
            let high = libc::fcntl(low, libc::F_DUPFD_CLOEXEC, (limit.rlim_cur / 4 * 3).min(LATEST_START) as c_int);
            close(low);
            high
        };
        let id = id(number).ok_or_else(too_many)?;
        OPEN_DESCRIPTORS.fetch_add(1, Ordering::Relaxed);
        Ok(Self { number, id })
    }

    fn is_ours(&self) -> bool {
        id(self.number) == Some(self.id)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        OPEN_DESCRIPTORS.fetch_sub(1, Ordering::Relaxed);
        if self.is_ours() {
            close(self.number);
        }
    }
}

struct Group {
    first: Event,
    /// With each event's place in a reading. The first is the leader.
    members: Vec<(Descriptor, usize)>,
    /// One for each member, or none.
    pages: Vec<Page>,
}

impl Group {
    fn has_room_for(&self, event: Event) -> bool {
        match event.is_hardware() {
            true => self.first.is_hardware() && self.members.len() < MOST_HARDWARE_IN_GROUP,
            false => self.first.kind == event.kind,
        }
    }

    fn read(&mut self, readings: &mut [Reading]) -> Option<()> {
        if self.pages.is_empty() {
            return self.ask_kernel(readings);
        }
        let read = self.members.iter().zip(&self.pages).try_for_each(|((_, place), page)| {
            readings[*place] = Reading { count: page.count()?, enabled: 0, running: 0 };
            Some(())
        });
        // Only the kernel knows for how long a shared counter has run.
        if read.is_none() {
            self.pages.clear();
        }
        read
    }

    fn ask_kernel(&self, readings: &mut [Reading]) -> Option<()> {
        let leader = Some(&self.members[0].0).filter(|leader| leader.is_ours())?;
        let mut words = [0u64; 3 + MAX_EVENTS];
        // SAFETY: the size is that of the buffer.
        let length = unsafe { libc::syscall(libc::SYS_read, leader.number, words.as_mut_ptr(), size_of_val(&words)) };
        let [_, enabled, running, counts @ ..] = words;
        (length as usize == 8 * (3 + self.members.len())).then(|| {
            for ((_, place), count) in self.members.iter().zip(counts) {
                readings[*place] = Reading { count, enabled, running };
            }
        })
    }

    /// A hypervisor may trap `rdpmc`, which then costs more than the system call.
    fn choose_cheaper_way(&mut self) {
        let cost = |group: &mut Self| {
            let once = |_| {
                let start = monotonic_nanos();
                group.read(&mut [Reading::default(); MAX_EVENTS]).map(|()| monotonic_nanos() - start)
            };
            (0..4).map(once).min().flatten()
        };
        let by_kernel = cost(self);
        let pages = self.members.iter().map(|(member, _)| Page::map(member.number));
        self.pages = pages.collect::<Option<_>>().unwrap_or_default();
        if cost(self).zip(by_kernel).is_none_or(|(by_register, by_kernel)| by_register >= by_kernel) {
            self.pages.clear();
        }
    }
}

#[derive(Default)]
pub struct Groups(Vec<Group>);

impl Groups {
    pub fn add(&mut self, event: Event, place: usize) -> Result<()> {
        for group in self.0.iter_mut().filter(|group| group.has_room_for(event)) {
            if let Ok(member) = Descriptor::open(event, Some(&group.members[0].0)) {
                group.members.push((member, place));
                return Ok(());
            }
        }
        self.0.push(Group { first: event, members: vec![(Descriptor::open(event, None)?, place)], pages: Vec::new() });
        Ok(())
    }

    pub fn start(&mut self) {
        for group in &mut self.0 {
            // SAFETY: the descriptor is ours, and the request takes no pointer.
            unsafe { ioctls::ENABLE(group.members[0].0.number, 0) };
            if group.first.is_hardware() {
                group.choose_cheaper_way();
            }
        }
    }

    /// Safe in a signal handler, but it may change `errno`.
    pub fn read(&mut self, readings: &mut [Reading]) -> Option<()> {
        self.0.iter_mut().try_for_each(|group| group.read(readings))
    }
}
