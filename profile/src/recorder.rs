//! The life cycle of a measurement, and what its threads share.

use std::any::Any;
use std::collections::BTreeMap;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};

use parking_lot::Mutex;
use popmeter_callpath::{End, forget_hits, is_runtime};
use popmeter_counters::{Clock, Plan, Stamp, TickRate, peak_memory, process_cpu_nanos};
use popmeter_eventlog::{Budget, Log};
use popmeter_metrics::{LocationKind, TimeClass};
use popmeter_primitives::{FastMap, OutOfMemory, StableMap, try_leak};
use popmeter_recording::{Address, Frame, LastSeen, NodeId, QualityFlags, Rate, Recording, Sample, ThreadRecording};

use crate::account::{Account, Slot, Window, node_and_slot};
use crate::ledger::Surroundings;
use crate::log::Logs;
use crate::observation::Observation;
use crate::tree::Tree;
use crate::{Team, slices};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub clock: Clock,
    pub path_memory: u64,
    pub check_paths: bool,
    /// The tick at which the slices start, if that is before the recorder does.
    pub origin: Option<u64>,
    /// Whether to unwind with the C runtime's unwinder.
    pub is_portable: bool,
    /// In nanoseconds of CPU time. The signal must have a handler that calls [`crate::sample`].
    pub sample_period: Option<u64>,
    pub counters: Option<&'static Plan>,
}

pub struct Recorder {
    pub(crate) options: Options,
    pub(crate) tree: Mutex<Tree>,
    /// Each with its thread's own slot.
    accounts: Mutex<Vec<(&'static Account, Slot, &'static Observation)>>,
    slots: Mutex<Slots>,
    pub(crate) teams: StableMap<Team, 3>,
    pub(crate) team_numbers: AtomicU32,
    pub(crate) logs: Mutex<Option<Logs>>,
    pub(crate) nested_teams: AtomicBool,
    pub(crate) deep_regions: AtomicBool,
    /// The slot of the thread that has started MPI.
    pub(crate) starter: OnceLock<Slot>,
    /// And of the first to fork a team.
    pub(crate) first_forker: OnceLock<Slot>,
    /// And of the first to mark a region.
    pub(crate) first_marker: OnceLock<Slot>,
    /// With the process's CPU time.
    start: OnceLock<(Stamp, u64)>,
    /// The panic that stopped it, or `None` if memory ran out.
    fault: Mutex<Option<Option<Box<dyn Any + Send>>>>,
}

/// A place in a team: how many teams its master already leads, that master's slot, and the thread number.
type Place = (u32, Slot, u32);

#[derive(Default)]
struct Slots {
    /// By slot; `None` for that of a thread outside any team.
    places: Vec<Option<Place>>,
    index: FastMap<Place, Slot>,
}

impl Slots {
    fn add(&mut self, place: Option<Place>) -> Result<Slot, OutOfMemory> {
        self.places.try_reserve(1)?;
        self.places.push(place);
        Ok(self.places.len() as Slot - 1)
    }

    /// The thread whose teams, or whose teams' teams, have this slot.
    fn founder(&self, slot: Slot) -> Slot {
        self.places[slot as usize].map_or(slot, |(_, master, _)| self.founder(master))
    }
}

impl Surroundings for Recorder {
    fn origin(&self) -> Option<u64> {
        self.options.origin.or(self.start.get().map(|(stamp, _)| stamp.ticks))
    }

    fn classes(&self, node: NodeId) -> [TimeClass; 2] {
        popmeter_recording::time_classes(&self.tree.lock().nodes, node)
    }

    fn events(&self) -> usize {
        self.options.counters.map_or(0, |plan| plan.counters.len())
    }
}

static RUNNING: AtomicPtr<Recorder> = AtomicPtr::new(ptr::null_mut());

impl Recorder {
    /// Makes a recorder and runs it in place of any other. With a budget, it keeps an event log.
    pub fn run(options: Options, log: Option<Budget>) -> &'static Self {
        let recorder = Box::leak(Box::new(Self {
            options,
            tree: Mutex::new(Tree::new(options.path_memory)),
            accounts: Mutex::default(),
            slots: Mutex::default(),
            teams: StableMap::new(),
            team_numbers: AtomicU32::new(0),
            logs: Mutex::new(log.map(Logs::new)),
            nested_teams: AtomicBool::new(false),
            deep_regions: AtomicBool::new(false),
            starter: OnceLock::new(),
            first_forker: OnceLock::new(),
            first_marker: OnceLock::new(),

            start: OnceLock::new(),
            fault: Mutex::default(),
        }));
        RUNNING.store(recorder, Ordering::SeqCst);
        forget_hits();
        recorder
    }

    /// Safe to call in a signal handler, and in the child of a `fork`.
    pub fn stop() {
        RUNNING.store(ptr::null_mut(), Ordering::SeqCst);
        forget_hits();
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

    #[cold]
    pub(crate) fn fail<T>(&self, panic: Option<Box<dyn Any + Send>>) -> Option<T> {
        Self::stop();
        self.fault.lock().get_or_insert(panic);
        None
    }

    /// Why the recorder stopped by itself, if it did.
    pub fn fault(&self) -> Option<String> {
        let fault = self.fault.lock();
        let Some(panic) = fault.as_ref()? else { return Some("memory ran out".to_owned()) };
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Some(format!("internal error: {}", text.unwrap_or("no description")))
    }

    /// The tick at which the measured window starts: that of the first call to this.
    pub fn start(&self) -> u64 {
        self.start_stamp().ticks
    }

    pub fn start_stamp(&self) -> Stamp {
        self.beginning().0
    }

    fn beginning(&self) -> (Stamp, u64) {
        *self.start.get_or_init(|| {
            let cpu_nanos = process_cpu_nanos();
            (self.options.clock.stamp(), cpu_nanos)
        })
    }

    pub(crate) fn open_account(&self) -> Result<(&'static Account, Slot, &'static Observation), OutOfMemory> {
        let (account, slot) = (&*try_leak(Account::default())?, self.slots.lock().add(None)?);
        let opened = (account, slot, &*try_leak(Observation::new(account, slot))?);
        let mut accounts = self.accounts.lock();
        accounts.try_reserve(1)?;
        accounts.push(opened);
        Ok(opened)
    }

    pub(crate) fn slot(&self, place: Place) -> Result<Slot, OutOfMemory> {
        let mut slots = self.slots.lock();
        if let Some(&slot) = slots.index.get(&place) {
            return Ok(slot);
        }
        slots.index.try_reserve(1)?;
        let slot = slots.add(Some(place))?;
        Ok(*slots.index.entry(place).or_insert(slot))
    }

    /// All totals up to now. The master is the thread that has started MPI, or else the first to fork a team or to mark.
    pub fn recording(&self) -> Option<Recording> {
        Some(self.read(self.master()?, self.options.clock.now()))
    }

    pub(crate) fn master(&self) -> Option<Slot> {
        self.starter.get().or(self.first_forker.get()).or(self.first_marker.get()).copied()
    }

    /// Ends the event log, if there is one.
    pub fn take_log(&self) -> Option<Log> {
        self.logs.lock().take().map(Logs::close)
    }

    pub fn clock(&self) -> Clock {
        self.options.clock
    }

    /// For good. It is not for a forked child, which has other timers under the same numbers.
    pub fn stop_sampling(&self) {
        self.accounts.lock().iter().for_each(|(.., observation)| observation.stop_sampling());
    }

    pub(crate) fn note_deep_regions(&self) {
        if !self.deep_regions.load(Ordering::Relaxed) {
            self.deep_regions.store(true, Ordering::Relaxed);
        }
    }

    fn add_observations(
        &self,
        rate: TickRate,
        observations: impl Iterator<Item = &'static Observation> + Clone,
        slots: &mut BTreeMap<Slot, ThreadRecording>,
    ) {
        for (slot, usage) in observations.clone().flat_map(Observation::usage) {
            slots.get_mut(&slot).into_iter().for_each(|thread| thread.usage.get_or_insert_default().add(usage.clone()));
        }
        let mut runtimes = FastMap::default();
        for popmeter_callpath::Sample { occasion, frames, end, count, has_latest, sums } in
            observations.flat_map(Observation::samples)
        {
            let (after, slot) = node_and_slot(occasion);
            let (base, in_openmp) = self.tree.lock().base_of(after);
            // A body's frames end at the runtime that has started it. The sample itself may lie in the runtime too.
            let mut is_runtime = |address: &Address| {
                in_openmp && *runtimes.entry(address.module).or_insert_with(|| is_runtime(address.module))
            };
            let frames = &frames[frames.iter().take_while(|address| is_runtime(address)).count()..];
            let (frames, end) =
                frames.iter().position(is_runtime).map_or((frames, end), |start| (&frames[..start], End::Runtime));
            if let Some((thread, Ok(node))) =
                slots.get_mut(&slot).map(|thread| (thread, self.tree.lock().insert(base, frames, end, Frame::Sample)))
            {
                // A computation that is shorter than the time between samples may not have had one.
                let is_in_it =
                    |seen: &&mut LastSeen| !seen.is_inside && seen.node == after && seen.nanos > 2 * sums[0] / count;
                thread
                    .last_seen
                    .iter_mut()
                    .filter(is_in_it)
                    .filter(|_| has_latest)
                    .for_each(|seen| seen.sample = Some(node));
                let rates = sums[1..].chunks(2).map(|sums| Rate { count: sums[0], nanos: rate.nanos(sums[1]) });
                thread.samples.push(Sample { after, node, count, nanos: sums[0], rates: rates.collect() });
            }
        }
    }

    /// Reads every thread, running or not.
    pub(crate) fn read(&self, master: Slot, end: u64) -> Recording {
        let start = self.start_stamp();
        let rate = TickRate::between(start, self.options.clock.stamp());
        let (accounts, origin) = (self.accounts.lock().clone(), self.options.origin.unwrap_or(start.ticks));
        let mut by_slot = BTreeMap::new();
        let cpu_nanos = process_cpu_nanos().saturating_sub(self.beginning().1);
        for &(account, slot, _) in &accounts {
            account.read(
                slot,
                slot == master,
                Window { origin, start: start.ticks, end, rate, events: self.events() },
                &mut by_slot,
            );
        }
        self.add_observations(rate, accounts.iter().map(|&(.., observation)| observation), &mut by_slot);
        let slots = self.slots.lock();
        let mut threads: Vec<_> = by_slot.into_iter().collect();
        for (slot, thread) in &mut threads {
            let is_worker = slots.founder(*slot) == master;
            thread.location_id = *slot;
            thread.kind = if *slot == master {
                LocationKind::Master
            } else if is_worker {
                LocationKind::Worker
            } else {
                LocationKind::Helper
            };
        }
        threads.sort_by_key(|(slot, thread)| (thread.kind, slots.places[*slot as usize]));
        let threads = threads.into_iter().map(|(_, thread)| thread).collect();

        // After the threads, so that it holds every node they name.
        let tree = self.tree.lock();
        let module_count = tree.nodes.iter().map(|node| match node.frame {
            Frame::Code(address) | Frame::Construct(_, address) => address.module + 1,
            _ => 0,
        });
        let modules = (0..module_count.max().unwrap_or(0)).map(popmeter_callpath::module).collect();
        let sum = |of: fn(&Account) -> u64| accounts.iter().map(|(account, ..)| of(account)).sum();
        let doubts = QualityFlags {
            folded_recursion: tree.folded_recursion || self.deep_regions.load(Ordering::Relaxed),
            longest_unknown: self.nested_teams.load(Ordering::Relaxed)
                || accounts.iter().any(|&(account, slot, _)| slot == master && account.open_regions.get() > 0),
            checked_paths: self.options.check_paths.then(|| sum(|account| account.checked_paths.get())),
            wrong_paths: sum(|account| account.wrong_paths.get()),
            abandoned_calls: sum(|account| account.abandoned_calls.get()),
            repaired_regions: sum(|account| account.repaired_regions.get()),
            has_unsampled_threads: accounts
                .iter()
                .any(|(.., observation)| observation.is_unsampled.load(Ordering::Relaxed)),
        };
        Recording {
            nodes: tree.nodes.clone(),
            modules,
            threads,
            quality: doubts,
            window: [start.ticks, end],
            sample_period: self.options.sample_period,
            sampling_nanos: accounts.iter().map(|(.., observation)| observation.sampling_nanos.get()).sum(),
            cpu_nanos,
            peak_memory: peak_memory(),
            counters: self.options.counters.map(|plan| plan.counters.clone()).unwrap_or_default(),
            has_counts_at_samples: self.options.counters.is_some_and(Plan::is_safe_in_handlers),
            slice_nanos: rate.nanos(slices::width(end.saturating_sub(origin))),
            muted: Vec::new(),
        }
    }
}
