//! The kernels and copies that have been enqueued and whose times have not been read yet. Each holds a reference to its event.
//!
//! Completed commands are collected on the program's own threads, mostly after it has waited for the device. A runtime may
//! call the program back while it holds an event's lock, so nothing is collected in a call that may come from such a callback.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};

use popmeter_devices::Activity;
use popmeter_metrics::Paradigm;
use popmeter_primitives::Mutex;
use popmeter_profile::entry::call;
use popmeter_recording::{DeviceWork, ROOT, WorkKind};

use super::devices;
use super::library::OpenCl;
use crate::adapters::gpu::recording;

pub const EXECUTION_STATUS: u32 = 0x11D3;
const COMPLETE: i32 = 0;
/// The properties for the times at which a command was queued, has started and has ended.
const TIMES: [u32; 3] = [0x1280, 0x1282, 0x1283];

/// The most commands that are kept for one queue. The times of further ones are lost.
const MAX_PENDING: usize = 1 << 18;
/// A program that does not wait has its commands collected whenever it has enqueued this many more.
const COLLECTED_EVERY: usize = 256;

#[derive(Clone, Copy)]
pub struct Queue {
    pub opencl: &'static OpenCl,
    pub device: usize,
    pub handle: usize,
}

pub struct Command {
    pub queue: Queue,
    pub event: usize,
    pub work: DeviceWork,
    pub bytes: u64,
    /// When the host has entered and left the call that has enqueued it.
    pub call: [u64; 2],
    /// The [`recording::measurement_id`] that the call path and the kernel's number in `work` belong to.
    pub measurement: u64,
}

/// The commands of each queue that has any, the oldest first.
static PENDING: Mutex<BTreeMap<usize, VecDeque<Command>>> = Mutex::new(BTreeMap::new());
static ADDED_SINCE_COLLECTING: AtomicUsize = AtomicUsize::new(0);
/// The latest threads that have made a call which OpenCL forbids in callbacks.
static PROGRAM_THREADS: Mutex<[libc::pthread_t; 64]> = Mutex::new([0; 64]);

fn this_thread() -> libc::pthread_t {
    // SAFETY: the function takes no arguments, and cannot fail.
    unsafe { libc::pthread_self() }
}

/// Notes that the calling thread is one of the program's, and not one on which the runtime runs callbacks.
pub fn note_program_thread() {
    let mut threads = PROGRAM_THREADS.lock();
    if !threads.contains(&this_thread()) {
        threads.rotate_right(1);
        threads[0] = this_thread();
    }
}

pub fn is_program_thread() -> bool {
    PROGRAM_THREADS.lock().contains(&this_thread())
}

/// Takes over the command's reference to its event.
pub fn add(command: Command) {
    ADDED_SINCE_COLLECTING.fetch_add(1, Ordering::Relaxed);
    let mut pending = PENDING.lock();
    let commands = pending.entry(command.queue.handle).or_default();
    if commands.len() < MAX_PENDING {
        return commands.push_back(command);
    }
    drop(pending);
    command.finish(false);
}

pub fn are_many_uncollected() -> bool {
    ADDED_SINCE_COLLECTING.load(Ordering::Relaxed) >= COLLECTED_EVERY
}

/// Reads the times of each queue's commands, up to its first that has not completed.
pub fn collect_completed() {
    collect(false);
}

/// Reads the times of all commands, as the measurement ends. The log is told of those that have not completed.
pub fn collect_all() {
    // In the child of a `fork`, nothing is measured and the runtime must not be called.
    if recording::is_measuring() {
        collect(true);
    }
}

/// When the oldest command was enqueued whose times have not been read.
pub fn unreported_since() -> Option<u64> {
    PENDING.lock().values().filter_map(|commands| Some(commands.front()?.call[0])).min()
}

/// Takes the oldest command of the first queue whose handle is `first` or higher.
fn take_oldest(first: usize) -> Option<Command> {
    let mut pending = PENDING.lock();
    let (&handle, commands) = pending.range_mut(first..).next()?;
    let command = commands.pop_front();
    if commands.is_empty() {
        pending.remove(&handle);
    }
    command
}

fn collect(is_last_time: bool) {
    ADDED_SINCE_COLLECTING.store(0, Ordering::Relaxed);
    let mut first = 0;
    while let Some(command) = take_oldest(first) {
        // SAFETY: the command holds a reference to its event, and the status is a `cl_int`. A negative one is an error.
        let status = unsafe { command.queue.opencl.event_info.get::<i32>(command.event, EXECUTION_STATUS) };
        if status > Some(COMPLETE) && !is_last_time {
            first = command.queue.handle + 1;
            PENDING.lock().entry(command.queue.handle).or_default().push_front(command);
        } else if status > Some(COMPLETE) {
            recording::with_log(|log| log.note_unreported_since(command.call[0]));
            command.release();
        } else {
            command.finish(status == Some(COMPLETE));
        }
    }
}

impl Command {
    /// Its start and its end on the host's clock.
    fn times(&self) -> Option<[u64; 2]> {
        // SAFETY: the command holds a reference to its event, and each time is a `cl_ulong`.
        let [queued, start, end] = TIMES.map(|time| unsafe { self.queue.opencl.profiling_info.get(self.event, time) });
        devices::on_host_clock(self.queue.device, self.call, queued?, [start.filter(|&start| start > 0)?, end?])
    }

    fn release(&self) {
        // SAFETY: the reference is this command's, and each caller drops the command afterwards.
        unsafe { call(self.queue.opencl.release_event, [self.event]) };
    }

    /// Reports the command, and gives up the reference to its event.
    fn finish(self, has_completed: bool) {
        let [start, end] = has_completed.then(|| self.times()).flatten().unwrap_or_default();
        self.release();
        let Self { queue: Queue { device, handle, .. }, mut work, bytes, measurement, .. } = self;
        recording::with_log(|log| {
            if measurement != recording::measurement_id() {
                let kind = if work.kind.symbol().is_some() { WorkKind::UNNAMED_KERNEL } else { work.kind };
                work = DeviceWork { launch: ROOT, kind };
            }
            recording::add(
                log,
                Activity { device: (Paradigm::OpenCl, device), stream: handle, start, end, work, bytes },
            );
        });
    }
}
