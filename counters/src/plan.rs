//! Which of the events that were asked for this machine can count. That is known only by trying.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::path::Path;

use popmeter_recording::{Counter, MAX_EVENTS};

use crate::events::{DEVICES, Event};
use crate::papi::{self, EventSet, Library};
use crate::perf::Groups;
use crate::sets::{Family, Way, wishes};

/// One event so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub count: u64,
    /// The times for which it was to count, and for which it had a counter. Both stay 0 if those are the same.
    pub enabled: u64,
    pub running: u64,
}

/// A thread's events.
pub trait Counters {
    /// Fills in the first readings, one for each event. It may change `errno`.
    fn read(&mut self, readings: &mut [Reading; MAX_EVENTS]) -> Option<()>;
    fn is_safe_in_handlers(&self) -> bool;
}

#[derive(Clone, Copy, Debug)]
enum Source {
    Perf(Event),
    Papi(c_int),
}

#[derive(Debug, Default)]
pub struct Plan {
    pub counters: Vec<Counter>,
    sources: Vec<Source>,
}

#[derive(Default)]
struct Opened {
    groups: Groups,
    set: Option<EventSet>,
}

impl Opened {
    fn add(&mut self, source: Source, place: usize) -> Result<(), String> {
        match source {
            Source::Perf(event) => self.groups.add(event, place).map_err(|error| explain(event, &error)),
            Source::Papi(code) => match &mut self.set {
                Some(set) => set.add(code, place),
                None => {
                    let mut set = EventSet::new(Library::get()?)?;
                    set.add(code, place).map(|()| self.set = Some(set))
                }
            },
        }
    }
}

impl Counters for Opened {
    fn read(&mut self, readings: &mut [Reading; MAX_EVENTS]) -> Option<()> {
        self.groups.read(readings)?;
        self.set.iter().try_for_each(|set| set.read(readings))
    }

    fn is_safe_in_handlers(&self) -> bool {
        self.set.is_none()
    }
}

/// The cause, and then the cure.
fn explain(event: Event, error: &std::io::Error) -> String {
    let has_pmu = ["cpu", "cpu_core"].iter().any(|device| Path::new(DEVICES).join(device).exists());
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

impl Plan {
    /// Also gives a message for each cause that leaves events out.
    pub fn new(names: &[String]) -> (Self, Vec<String>) {
        let is_default = names == ["auto"];
        if let Some(library) = papi::of_the_program().filter(|_| is_default) {
            let message = format!(
                "No hardware counters: they are left to the program, which uses {library}. POPMETER_COUNTERS=instructions,cycles takes them anyway."
            );
            return (Self::default(), vec![message]);
        }
        let (mut plan, mut opened, mut refused) = (Self::default(), Opened::default(), BTreeMap::<_, Vec<_>>::new());
        for wish in wishes(names, Family::of_this_machine()) {
            let source = match &wish.way {
                _ if plan.sources.len() == MAX_EVENTS => {
                    Err(format!("{MAX_EVENTS} events are the most. Ask for the rest in another run"))
                }
                Way::Perf(event) => Ok(Source::Perf(*event)),
                Way::Papi(name) => Library::get().and_then(|library| library.code(name)).map(Source::Papi),
            };
            match source.and_then(|source| opened.add(source, plan.sources.len()).map(|()| source)) {
                Ok(source) => {
                    plan.sources.push(source);
                    plan.counters.push(Counter { metric: wish.metric, title: wish.title });
                }
                Err(cause) => refused.entry(cause).or_default().push(wish.title),
            }
        }
        let message = |(cause, titles): (String, Vec<String>)| match is_default && plan.sources.is_empty() {
            true => format!("No hardware counters: {cause}."),
            false => format!("Cannot count {}: {cause}.", titles.join(", ")),
        };
        let messages = refused.into_iter().map(message).collect();
        (plan, messages)
    }

    /// Starts all events for the calling thread, which alone may read and drop them. It may change `errno`.
    pub fn open(&self) -> Option<Box<dyn Counters>> {
        let mut opened = Opened::default();
        self.sources.iter().enumerate().try_for_each(|(place, &source)| opened.add(source, place)).ok()?;
        opened.groups.start();
        opened.set.iter().try_for_each(EventSet::start)?;
        Some(Box::new(opened))
    }

    /// Whether a signal handler may read them.
    pub fn is_safe_in_handlers(&self) -> bool {
        self.sources.iter().all(|source| matches!(source, Source::Perf(_)))
    }
}

/// The events that can be counted, and a message with cause and cure for each gap.
pub fn diagnose(names: &[String]) -> (Vec<String>, Vec<String>) {
    let (plan, messages) = Plan::new(names);
    (plan.counters.into_iter().map(|counter| counter.title).collect(), messages)
}
