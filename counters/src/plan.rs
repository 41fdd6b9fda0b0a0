//! Finds out which of the requested events this machine can count, and opens those for each thread.
//!
//! Only trying tells whether an event can be counted: that depends on the processor, the hypervisor, the kernel's
//! settings and the other events. So a [`CounterPlan`] opens every event once, and keeps those that work.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_int};

use popmeter_primitives::try_on_own_stack;
use popmeter_recording::{Counter, MAX_EVENTS};

use crate::clock::thread_cpu_nanos;
use crate::papi::{self, PapiEventSet, PapiLibrary};
use crate::perf::event::{DEVICES, PerfEvent, core_device};
use crate::perf::groups::PerfGroups;
use crate::reading::CounterReading;
use crate::requests::{CpuFamily, EventSpec, requests};
use crate::usage::forced_switches;

/// The running counters of one thread. This is a trait so that tests can fake them.
pub trait ThreadCounters {
    /// Fills in one reading for each event, in the order of the plan. Returns `None` if they cannot be read. It may
    /// change `errno`.
    fn read(&mut self, readings: &mut [CounterReading; MAX_EVENTS]) -> Option<()>;
    /// Whether a signal handler may call `read`. That is so unless PAPI counts some event.
    fn is_safe_in_handlers(&self) -> bool;
    /// The thread's CPU time in nanoseconds, and how often it has been preempted.
    fn core_use(&self) -> (u64, u64);
}

/// An event as perf or PAPI opens it.
#[derive(Clone, Copy, Debug)]
enum ResolvedEvent {
    Perf(PerfEvent),
    /// PAPI's code for the event.
    Papi(c_int),
}

/// The events that this process counts.
#[derive(Debug, Default)]
pub struct CounterPlan {
    /// The names of the events, in the order of their readings.
    pub counters: Vec<Counter>,
    /// How to open each of `counters`.
    sources: Vec<ResolvedEvent>,
}

/// The events that one thread has open, through both perf and PAPI.
#[derive(Default)]
struct OpenCounters {
    groups: PerfGroups,
    set: Option<PapiEventSet>,
}

impl OpenCounters {
    /// Opens one more event, whose readings will have the index `position`. The error is a message for the user.
    fn add(&mut self, source: ResolvedEvent, position: usize) -> Result<(), String> {
        match source {
            ResolvedEvent::Perf(event) => self.groups.add(event, position).map_err(|error| explain(event, &error)),
            ResolvedEvent::Papi(code) => match &mut self.set {
                Some(set) => set.add(code, position),
                None => {
                    let mut set = PapiEventSet::new(PapiLibrary::get()?)?;
                    set.add(code, position)?;
                    self.set = Some(set);
                    Ok(())
                }
            },
        }
    }
}

impl ThreadCounters for OpenCounters {
    fn read(&mut self, readings: &mut [CounterReading; MAX_EVENTS]) -> Option<()> {
        self.groups.read(readings)?;
        if let Some(set) = &self.set {
            try_on_own_stack(|| Ok(set.read(readings))).ok()??;
        }
        Some(())
    }

    fn is_safe_in_handlers(&self) -> bool {
        self.set.is_none()
    }

    fn core_use(&self) -> (u64, u64) {
        let preemptions = forced_switches();
        (thread_cpu_nanos(), preemptions)
    }
}

/// Tells the user why `perf_event_open` has failed for `event`, and what to do about it.
fn explain(event: PerfEvent, error: &std::io::Error) -> String {
    let has_pmu = core_device(DEVICES.as_ref()).is_some();
    match error.raw_os_error().unwrap_or(0) {
        libc::EACCES | libc::EPERM | libc::ENOSYS => {
            let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or("unknown".into());
            let (level, needed) = (level.trim(), if event.in_kernel { 1 } else { 2 });
            format!(
                "perf_event_open is refused. It needs kernel.perf_event_paranoid at {needed} or less (it is {level}), and in a container a seccomp profile that allows it"
            )
        }
        libc::EMFILE | libc::ENFILE => "too few file descriptors are left. Raise \"ulimit -n\"".into(),
        _ if event.is_hardware() && !has_pmu => {
            "this machine has no PMU. If it is virtual, its host can give it one".into()
        }
        _ => format!("the kernel refuses that event ({error}). \"perf list\" shows those that it has"),
    }
}

impl CounterPlan {
    /// Tries the events in `names`, which is the value of `POPMETER_COUNTERS`, on the calling thread. Returns the plan,
    /// and one message for each cause that has left events out. `is_defined` tells whether the process has a symbol.
    pub fn new(names: &[String], is_defined: fn(&CStr) -> bool) -> (Self, Vec<String>) {
        let is_default = names == ["auto"];
        if let Some(library) = papi::used_by_program(is_defined)
            && is_default
        {
            let message = format!(
                "No hardware counters: they are left to the program, which uses {library}. POPMETER_COUNTERS=instructions,cycles takes them anyway."
            );
            return (Self::default(), vec![message]);
        }
        let mut plan = Self::default();
        // The events stay open until all have been tried, since some can be counted alone but not together.
        let mut opened = OpenCounters::default();
        let mut titles_by_cause = BTreeMap::<_, Vec<_>>::new();
        for request in requests(names, CpuFamily::of_this_machine()) {
            let source = match &request.event {
                _ if plan.sources.len() == MAX_EVENTS => {
                    Err(format!("{MAX_EVENTS} events are the most. Ask for the rest in another run"))
                }
                EventSpec::Perf(event) => Ok(ResolvedEvent::Perf(*event)),
                EventSpec::Missing => Err("this processor has no such event, although the kernel may accept it".into()),
                EventSpec::Papi(name) => {
                    PapiLibrary::get().and_then(|library| library.code(name)).map(ResolvedEvent::Papi)
                }
            };
            match source.and_then(|source| opened.add(source, plan.sources.len()).map(|()| source)) {
                Ok(source) => {
                    plan.sources.push(source);
                    plan.counters.push(Counter { metric: request.metric, title: request.title });
                }
                Err(cause) => titles_by_cause.entry(cause).or_default().push(request.title),
            }
        }
        let message = |(cause, titles): (String, Vec<String>)| match is_default && plan.sources.is_empty() {
            true => format!("No hardware counters: {cause}."),
            false => format!("Cannot count {}: {cause}.", titles.join(", ")),
        };
        let messages = titles_by_cause.into_iter().map(message).collect();
        (plan, messages)
    }

    /// Starts counting all events for the calling thread. Only that thread may read and drop the result. This function
    /// may change `errno`.
    pub fn open(&self) -> Option<Box<dyn ThreadCounters>> {
        let mut opened = OpenCounters::default();
        for (position, &source) in self.sources.iter().enumerate() {
            opened.add(source, position).ok()?;
        }
        opened.groups.start();
        if let Some(set) = &opened.set {
            set.start()?;
        }
        Some(Box::new(opened))
    }

    /// Whether a signal handler may read the counters that [`Self::open`] returns.
    pub fn is_safe_in_handlers(&self) -> bool {
        self.sources.iter().all(|source| matches!(source, ResolvedEvent::Perf(_)))
    }
}

/// Tries the events in `names`, for `popmeter doctor`. Returns the titles of those that can be counted, and messages
/// that say why the others cannot and what to do about it.
pub fn diagnose(names: &[String]) -> (Vec<String>, Vec<String>) {
    let (plan, messages) = CounterPlan::new(names, |_| false);
    (plan.counters.into_iter().map(|counter| counter.title).collect(), messages)
}
