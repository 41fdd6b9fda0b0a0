//! What all GPU runtimes report to: the recorder for the host's calls, and the process's [`DeviceLog`] for the devices' work.
//!
//! Unlike the recorder, the log is shared by all threads, under a lock. That lock is never held while a runtime is called.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use popmeter_counters::monotonic_nanos;
use popmeter_devices::{Activity, DeviceHandle, DeviceLog, HostTimeline, HostWait};
use popmeter_metrics::Paradigm;
use popmeter_primitives::{Mutex, keeping_errno, on_own_stack};
use popmeter_profile::paradigms::gpu::{enter_gpu_call, launching_path, location_id};
use popmeter_profile::{EventSite, Visit, with_known_thread, with_thread};
use popmeter_recording::{DeviceIdentity, GpuRecording, HostState, NodeId, Operation, Recording};

/// A call that is shorter than this has not waited for a kernel to any extent.
const SHORTEST_WAIT_NANOS: u64 = 2_000;

static IS_SWITCHED_OFF: AtomicBool = AtomicBool::new(false);
static IS_MEASURING: AtomicBool = AtomicBool::new(false);
/// When the latest measurement's window has opened, on the monotonic clock.
static OPENED: AtomicU64 = AtomicU64::new(0);
/// This is made at its first use, so that a program without a GPU has none.
static LOG: Mutex<Option<DeviceLog>> = Mutex::new(None);
/// This has a lock of its own, so that the master's MPI calls do not wait while the log is settled.
static TIMELINE: Mutex<HostTimeline> = Mutex::new(HostTimeline::new());
/// The cause and the cure, if some work on a device is not measured.
static UNMEASURED: Mutex<Option<String>> = Mutex::new(None);
/// Set once memory has run out, or an internal error has occurred.
static HAS_FAILED: AtomicBool = AtomicBool::new(false);

pub fn switch_off() {
    IS_SWITCHED_OFF.store(true, Ordering::Relaxed);
}

/// Whether `POPMETER_GPU` is off.
pub fn is_switched_off() -> bool {
    IS_SWITCHED_OFF.load(Ordering::Relaxed)
}

/// Starts afresh, for a window that has opened at this time.
pub fn start(opened: u64) {
    *LOG.lock() = None;
    *TIMELINE.lock() = HostTimeline::new();
    OPENED.store(opened, Ordering::Relaxed);
    IS_MEASURING.store(!is_switched_off(), Ordering::Release);
}

/// This is async-signal-safe.
pub fn stop() {
    IS_MEASURING.store(false, Ordering::Release);
}

pub fn is_measuring() -> bool {
    IS_MEASURING.load(Ordering::Acquire)
}

/// A number that tells the present measurement from earlier ones, whose call paths mean nothing any more.
pub fn measurement_id() -> u64 {
    OPENED.load(Ordering::Relaxed)
}

/// Notes that the figures of the devices will be incomplete. The first reason is kept.
pub fn set_unmeasured(why: String) {
    UNMEASURED.lock().get_or_insert(why);
}

pub fn why_unmeasured() -> Option<String> {
    let failure = "Measuring the GPU has stopped, as popmeter ran out of memory or had an internal error. So the GPUs have \
                   no efficiencies. Check the limits of ulimit -v and -d.";
    UNMEASURED.lock().clone().or_else(|| HAS_FAILED.load(Ordering::Relaxed).then(|| failure.to_owned()))
}

/// Runs `work`, and keeps `errno`. A panic or a failed allocation in it ends the measurement of the devices.
#[inline]
pub fn contained<T>(work: impl FnOnce() -> T) -> Option<T> {
    let result = keeping_errno(|| catch_unwind(AssertUnwindSafe(work)).ok());
    if result.is_none() {
        HAS_FAILED.store(true, Ordering::Relaxed);
    }
    result
}

/// Runs `work` on the log, if a measurement is under way. It must need little stack, or switch to one of popmeter's.
pub fn with_log<T>(work: impl FnOnce(&mut DeviceLog) -> T) -> Option<T> {
    #[cold]
    #[inline(never)]
    fn create(log: &mut Option<DeviceLog>) {
        on_own_stack(|| *log = Some(DeviceLog::new(measurement_id())));
    }
    if !is_measuring() || HAS_FAILED.load(Ordering::Relaxed) {
        return None;
    }
    contained(|| {
        let mut log = LOG.lock();
        if log.is_none() {
            create(&mut log);
        }
        log.as_mut().map(work)
    })?
}

/// Adds a kernel, a copy or a memset to `log`.
pub fn add(log: &mut DeviceLog, activity: Activity) {
    log.add(activity);
    if log.is_full() {
        on_own_stack(|| log.settle_older_half(|horizon| TIMELINE.lock().take_before(horizon)));
    }
}

fn observe_master(state: HostState) {
    let (now, mut timeline) = (monotonic_nanos(), TIMELINE.lock());
    if timeline.has_room() {
        timeline.push(now, state);
    } else {
        contained(|| on_own_stack(|| timeline.push(now, state)));
    }
}

/// A call of a GPU runtime that has begun.
#[derive(Clone, Copy)]
pub struct GpuCall {
    /// `None` if it is made inside another measured call, which keeps the time.
    pub visit: Option<Visit>,
    /// The call path under which the work hangs that it gives a device.
    pub launch: NodeId,
}

/// `None` if nothing is being measured.
#[inline]
pub fn enter(site: &EventSite) -> Option<GpuCall> {
    if !is_measuring() {
        return None;
    }
    with_thread(|thread| {
        Ok(GpuCall { visit: enter_gpu_call(thread, site, observe_master)?, launch: launching_path(thread) })
    })
}

/// Leaves a call that has begun at the time `start`.
pub fn leave(visit: Visit, operation: &Operation, start: u64) {
    let end = if operation.class.may_wait_for_device() { monotonic_nanos() } else { start };
    if end.saturating_sub(start) >= SHORTEST_WAIT_NANOS
        && let Some(location_id) = with_known_thread(|thread| Ok(location_id(thread)))
    {
        let wait = HostWait { location_id, node: visit.node(), start, end };
        with_log(|log| if log.has_room_for_wait() { log.add_wait(wait) } else { on_own_stack(|| log.add_wait(wait)) });
    }
    popmeter_profile::leave(visit);
}

/// Runs `work`, which is popmeter's own and follows a call, and counts its time as overhead.
pub fn as_overhead(work: impl FnOnce()) {
    let mut work = Some(work);
    with_known_thread(|thread| {
        if thread.is_computing() {
            thread.as_overhead(|| work.take().map(contained));
        }
        Ok(())
    });
    work.map(contained);
}

pub fn has_work_of(paradigm: Paradigm) -> bool {
    LOG.lock().as_ref().is_some_and(|log| log.devices().any(|(of, _)| of == paradigm))
}

/// Whether nothing is known of any GPU, not even why it is not measured.
pub fn is_empty() -> bool {
    why_unmeasured().is_none() && LOG.lock().as_ref().is_none_or(DeviceLog::is_empty)
}

/// The devices' part of `recording`, up to the end of that.
pub fn results(
    recording: &Recording,
    unreported_since: Option<u64>,
    identify: impl Fn(DeviceHandle) -> DeviceIdentity,
) -> GpuRecording {
    let mut log = if HAS_FAILED.load(Ordering::Relaxed) { None } else { LOG.lock().clone() };
    if let Some(time) = unreported_since {
        log.get_or_insert_with(|| DeviceLog::new(measurement_id())).note_unreported_since(time);
    }
    let window = recording.threads.first().map_or(0, |master| master.nanos().saturating_sub(recording.lead_nanos));
    let finish = |log: DeviceLog| {
        let timeline = TIMELINE.lock().clone();
        log.finish(measurement_id() + window, &timeline, recording.nodes.len(), identify)
    };
    GpuRecording { unmeasured: why_unmeasured(), ..log.map(finish).unwrap_or_default() }
}
