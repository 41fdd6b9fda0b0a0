//! The recorder of a process: how it starts and stops, and what its threads share.

use std::any::Any;
use std::ops::Range;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};

use popmeter_callpath::invalidate_hits;
use popmeter_callpath::loader::own_code;
use popmeter_counters::{Clock, CounterPlan, Stamp, monotonic_nanos, process_cpu_nanos};
use popmeter_eventlog::{Budget, RecordedLog};
use popmeter_metrics::TimeClass;
use popmeter_primitives::{Mutex, OutOfMemory, describe_panic, keeping_errno, try_leak, try_on_own_stack};
use popmeter_recording::{HostState, NodeId};

use crate::accounting::counters::OwnCounts;
use crate::accounting::thread_profile::RecorderContext;
use crate::accounting::totals::{AfterAndInside, PublishedTotals};
use crate::event_log::SharedLog;
use crate::location::{LocationId, LocationTable, TeamPosition};
use crate::recorder::call_tree::SharedCallTree;
use crate::sampler::{SharedSampling, ThreadSampler};
use crate::started_threads::StartedThread;
use crate::throttle::budget::OverheadLimit;

/// How a [`Recorder`] measures.
#[derive(Clone, Copy, Debug)]
pub struct RecorderOptions {
    pub clock: Clock,
    /// The bytes that the call tree may take. New call paths beyond that are pooled.
    pub path_memory: u64,
    /// Whether to compare each cached call path with a fresh unwind.
    pub check_paths: bool,
    /// The tick at which time slice 0 starts, if that is before the window opens.
    pub origin: Option<u64>,
    /// Whether to unwind with the C runtime's unwinder instead of popmeter's own.
    pub is_portable: bool,
    /// The CPU time between two samples, in nanoseconds, or `None` for no samples. The timers' signal must have a
    /// handler that calls [`crate::sample`].
    pub sample_period: Option<u64>,
    /// This is called on each thread before its timer starts.
    pub before_sampling: fn(),
    /// The hardware events to count on each thread.
    pub counters: Option<&'static CounterPlan>,
    /// What is subtracted from each reading of those.
    pub own_counts: OwnCounts,
    /// What measuring may cost before calls are throttled and new call paths pooled. `None` for no limit.
    pub overhead_limit: Option<OverheadLimit>,
}

/// Tells the threads of runtimes, such as MPI's progress threads and OpenMP's workers, from those that are to be followed.
pub struct ThreadFilter {
    /// Threads that were started between these two times on the monotonic clock belong to a runtime.
    pub init_call: Range<u64>,
    /// Whether a thread that starts with the function at this address does.
    pub is_runtime_function: fn(usize) -> bool,
}

/// Where the recorder finds one thread's results, even after the thread has exited.
#[derive(Clone, Copy)]
pub(crate) struct RegisteredThread {
    pub totals: &'static PublishedTotals,
    /// The thread's own location, which it has outside any team.
    pub location: LocationId,
    pub sampler: &'static ThreadSampler,
}

/// Why a recorder has stopped by itself.
pub(crate) enum RecorderFault {
    /// What was recorded before stays valid.
    OutOfMemory,
    Panic(Box<dyn Any + Send>),
}

/// The state that all threads of one measurement share. It is never freed, since threads keep pointing to it after it
/// has stopped.
pub struct Recorder {
    pub(crate) options: RecorderOptions,
    /// The clock's ticks in a millisecond.
    pub(crate) millisecond: u64,
    pub(crate) tree: Mutex<SharedCallTree>,
    /// Every thread that has ever recorded.
    pub(super) threads: Mutex<Vec<RegisteredThread>>,
    pub(super) locations: Mutex<LocationTable>,
    pub(crate) sampling: SharedSampling,
    /// The addresses of popmeter's own code.
    pub(crate) own_code: Option<&'static Range<usize>>,
    /// This is set once threads are followed.
    pub(crate) thread_filter: OnceLock<ThreadFilter>,
    team_numbers: AtomicU32,
    /// `None` if there is no event log, or if it has been taken.
    pub(crate) logs: Mutex<Option<SharedLog>>,
    /// Set once a team of several threads has been forked inside another team.
    pub(crate) nested_teams: AtomicBool,
    /// Set once a region was nested too deeply to get a call path of its own.
    pub(crate) deep_regions: AtomicBool,
    /// The location of the thread whose init call, such as `MPI_Init`, has opened the window.
    pub(crate) init_caller: OnceLock<LocationId>,
    /// The location of the first thread to fork a team.
    pub(crate) first_to_fork: OnceLock<LocationId>,
    /// The location of the first thread to begin a user region or an instrumented function before any measured call, or to
    /// call a GPU runtime.
    pub(crate) first_to_mark: OnceLock<LocationId>,
    /// Is told whenever the master enters or leaves a call. It is set only in a program that uses a GPU.
    pub(crate) master_observer: OnceLock<fn(HostState)>,
    /// When the window opened, and the nanoseconds of CPU time that the process had used by then.
    start: OnceLock<(Stamp, u64)>,
    /// The first fault, which has stopped the recorder, and the tick at which it has come.
    fault: Mutex<Option<(RecorderFault, u64)>>,
}

impl RecorderContext for Recorder {
    fn origin(&self) -> Option<u64> {
        self.options.origin.or(self.start.get().map(|(stamp, _)| stamp.ticks))
    }

    fn classes(&self, node: NodeId) -> AfterAndInside<TimeClass> {
        let [after, inside] = popmeter_recording::time_classes(&self.tree.lock().nodes, node);
        AfterAndInside { after, inside }
    }

    fn events(&self) -> usize {
        self.options.counters.map_or(0, |plan| plan.counters.len())
    }
}

/// The recorder that threads report to, or null.
static RUNNING: AtomicPtr<Recorder> = AtomicPtr::new(ptr::null_mut());

impl Recorder {
    /// Makes a recorder, and runs it in place of any other. With a budget in `log`, it keeps an event log.
    pub fn run(options: RecorderOptions, log: Option<Budget>) -> &'static Self {
        let recorder = Box::leak(Box::new(Self {
            options,
            millisecond: options.clock.ticks_per_millisecond(),
            tree: Mutex::new(SharedCallTree::new(options.path_memory)),
            threads: Mutex::default(),
            locations: Mutex::default(),
            sampling: SharedSampling::default(),
            own_code: own_code(),
            thread_filter: OnceLock::new(),
            team_numbers: AtomicU32::new(0),
            logs: Mutex::new(log.map(|budget| SharedLog::new(budget, options.clock))),
            nested_teams: AtomicBool::new(false),
            deep_regions: AtomicBool::new(false),
            init_caller: OnceLock::new(),
            first_to_fork: OnceLock::new(),
            first_to_mark: OnceLock::new(),
            master_observer: OnceLock::new(),
            start: OnceLock::new(),
            fault: Mutex::default(),
        }));
        RUNNING.store(recorder, Ordering::SeqCst);
        // The fast path does not ask which recorder is running, so the cached call paths that it relies on are voided.
        invalidate_hits();
        recorder
    }

    /// Stops the running recorder, whose totals can still be read. Safe in a signal handler, and in the child of a
    /// `fork`.
    pub fn stop() {
        RUNNING.store(ptr::null_mut(), Ordering::SeqCst);
        invalidate_hits();
    }

    #[inline(always)]
    pub fn running() -> Option<&'static Self> {
        // SAFETY: the pointer is null or comes from `run`, and recorders are never freed.
        unsafe { RUNNING.load(Ordering::Acquire).as_ref() }
    }

    #[inline(always)]
    pub(crate) fn is_running(&self) -> bool {
        ptr::eq(RUNNING.load(Ordering::SeqCst), self)
    }

    /// Stops recording because of a fault. The program goes on.
    #[cold]
    #[inline(never)]
    pub(crate) fn fail(&self, fault: RecorderFault) {
        // This is false in the child of a `fork`, where another thread may have held the locks.
        let was_running = self.is_running();
        Self::stop();
        let fault = match fault {
            RecorderFault::Panic(panic) if panic.is::<OutOfMemory>() => RecorderFault::OutOfMemory,
            fault => fault,
        };
        keeping_errno(|| {
            self.fault.lock().get_or_insert((fault, self.options.clock.now()));
            if was_running {
                self.stop_sampling();
            }
        });
    }

    /// Why the recorder stopped by itself, if it did.
    pub fn fault(&self) -> Option<String> {
        self.fault.lock().as_ref().map(|(fault, _)| match fault {
            RecorderFault::OutOfMemory => OutOfMemory.to_string(),
            RecorderFault::Panic(panic) => describe_panic(&**panic),
        })
    }

    /// The tick up to which the totals are valid: the present, or the moment at which memory ran out. `None` after an
    /// internal error.
    pub(super) fn valid_until(&self) -> Option<u64> {
        match *self.fault.lock() {
            None => Some(self.options.clock.now()),
            Some((RecorderFault::OutOfMemory, tick)) => Some(tick),
            Some((RecorderFault::Panic(_), _)) => None,
        }
    }

    /// Opens the measured window if it is not open yet, and returns the tick at which it opened.
    pub fn start(&self) -> u64 {
        self.start_stamp().ticks
    }

    /// Like [`Self::start`], with the time on the monotonic clock too.
    pub fn start_stamp(&self) -> Stamp {
        let (stamp, _) = self.beginning();
        stamp
    }

    pub(super) fn beginning(&self) -> (Stamp, u64) {
        *self.start.get_or_init(|| {
            let cpu_nanos = process_cpu_nanos();
            self.sampling.opened.get_or_init(monotonic_nanos);
            (self.options.clock.stamp(), cpu_nanos)
        })
    }

    pub(crate) fn register_thread(&'static self) -> Result<RegisteredThread, OutOfMemory> {
        let totals = &*try_leak(PublishedTotals::default())?;
        let location = self.locations.lock().add_thread()?;
        let sampler = try_leak(ThreadSampler::new(totals, &self.sampling, location))?;
        let thread = RegisteredThread { totals, location, sampler };
        let mut threads = self.threads.lock();
        threads.try_reserve(1)?;
        threads.push(thread);
        Ok(thread)
    }

    pub(crate) fn worker_location(&self, position: TeamPosition) -> Result<LocationId, OutOfMemory> {
        self.locations.lock().worker(position)
    }

    /// Returns a new number by which the event log can tell a team from all others.
    pub(crate) fn new_team_number(&self) -> u32 {
        self.team_numbers.fetch_add(1, Ordering::Relaxed)
    }

    /// The location of the master thread: the one that made the init call, or else the first to fork a team, or else
    /// the first to mark a region or to call a GPU runtime.
    pub(crate) fn master(&self) -> Option<LocationId> {
        self.init_caller.get().or(self.first_to_fork.get()).or(self.first_to_mark.get()).copied()
    }

    /// Marks the start of the event log. `clock_offset` is what to add to this host's monotonic clock to get rank 0's.
    pub fn start_log(&self, clock_offset: i64) {
        if let Some(log) = self.logs.lock().as_mut() {
            log.start(clock_offset);
        }
    }

    /// Ends the event log and returns it, if there is one and no fault has left it incomplete.
    pub fn take_log(&self) -> Option<RecordedLog> {
        let log = self.logs.lock().take().filter(|_| self.fault().is_none())?;
        try_on_own_stack(|| Ok(log.close())).ok()
    }

    /// Converts a short time to ticks, to within a few per cent.
    pub(crate) fn ticks(&self, nanos: u64) -> u64 {
        (u128::from(nanos) * u128::from(self.millisecond) / 1_000_000) as u64
    }

    /// The inverse of [`Self::ticks`].
    pub(crate) fn nanos(&self, ticks: u64) -> u64 {
        (u128::from(ticks) * 1_000_000 / u128::from(self.millisecond.max(1))) as u64
    }

    pub fn clock(&self) -> Clock {
        self.options.clock
    }

    /// Stops the sampling timers of all threads for good.
    pub fn stop_sampling(&self) {
        for thread in self.threads.lock().iter() {
            thread.sampler.stop_sampling();
        }
        for (entry, _) in StartedThread::running() {
            entry.first_signal.stop();
        }
    }

    pub(crate) fn note_deep_regions(&self) {
        if !self.deep_regions.load(Ordering::Relaxed) {
            self.deep_regions.store(true, Ordering::Relaxed);
        }
    }
}
