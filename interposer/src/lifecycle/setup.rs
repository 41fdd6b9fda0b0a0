//! Reads the user's settings, and finds out what of them can be had on this machine.

use std::path::PathBuf;
use std::time::Duration;

use popmeter_callpath::loader;
use popmeter_counters::{CounterPlan, TimerKind, timer_kind};
use popmeter_primitives::{Mutex, address_space};
use popmeter_reduce::Destination;
use popmeter_settings::{SampleRate, Settings};

use crate::host::identity::{host_name, process_age, program_name};
use crate::host::stderr::say_once_per_job;
use crate::lifecycle::adapter::all_adapters;

pub struct MeasurementSetup {
    pub settings: Settings,
    pub destination: Destination,
    /// The hardware events to count. `None` if there are none.
    pub counters: Option<&'static CounterPlan>,
    /// Notes for the report.
    pub notes: Vec<String>,
    /// Those of the notes that are also printed at the start.
    pub printed_notes: Vec<String>,
}

impl MeasurementSetup {
    /// Also returns the messages to print at once, so that the user does not learn of a mistake only at the end of a
    /// long run.
    pub fn read() -> (Self, Vec<String>) {
        let (mut settings, problems) = Settings::read(std::env::vars_os());
        fit_into_address_space(&mut settings);
        let unusable = problems.iter().map(|problem| format!("{problem} {}", problem.fallback()));
        let mut messages: Vec<_> =
            unusable.chain(all_adapters().iter().filter_map(|adapter| adapter.check_settings(&settings))).collect();
        let (plan, notes) = CounterPlan::new(&settings.counters, loader::is_defined);
        // A user who has not asked for particular events need not hear at once that the machine has none.
        let printed_notes = if settings.counters == Settings::default().counters { Vec::new() } else { notes.clone() };
        messages.extend_from_slice(&printed_notes);
        let destination = Destination::new(settings.output.as_deref());
        let counters = (!plan.counters.is_empty()).then(|| &*Box::leak(plan.into()));
        (Self { settings, destination, counters, notes, printed_notes }, messages)
    }

    /// The directory for the snapshots of a run whose first rank is this process.
    pub fn own_directory(&self) -> PathBuf {
        let identity = format!("{} {}", host_name(), std::process::id());
        self.destination
            .for_pieces(Some(&program_name()), popmeter_replay::stable_hash(identity.bytes().map(u64::from)))
    }
}

/// The CPU time between two samples, in nanoseconds. `None` if no samples are to be taken.
pub fn sample_period(settings: &Settings) -> Option<u64> {
    let hertz = match settings.sample {
        // The portable unwinder may not run in a signal handler.
        _ if settings.portable => return None,
        SampleRate::Auto if timer_kind() != TimerKind::Interrupting => SampleRate::USUAL,
        SampleRate::Auto | SampleRate::Off => return None,
        SampleRate::Hertz(hertz) => hertz,
    };
    Some(1_000_000_000 / u64::from(hertz))
}

/// Under a limit on the address space, lowers the default sizes of the event log and of the call tree, so that they
/// thin out and pool before memory runs out. A size that the user has chosen stays, and adds to popmeter's share.
fn fit_into_address_space(settings: &mut Settings) {
    let (defaults, share) = (Settings::default(), address_space::share().map_or(u64::MAX, |share| share as u64));
    let mut chosen = 0u64;
    // The call tree takes several times its nominal size, with the caches and the totals of each thread.
    let sizes = [(&mut settings.memory, defaults.memory, 4), (&mut settings.path_memory, defaults.path_memory, 16)];
    for (size, default, part_of_share) in sizes {
        if *size == default {
            *size = default.min(share / part_of_share);
        } else {
            chosen = chosen.saturating_add(size.saturating_mul(part_of_share / 4));
        }
    }
    address_space::grant(chosen as usize);
}

/// Whether the run so far is worth a result, if `min_runtime` is the shortest that is.
pub fn has_run_for(min_runtime: Option<Duration>) -> bool {
    min_runtime.is_none_or(|min_runtime| process_age() >= min_runtime)
}

/// The messages that wait for the exit, when it is known whether the run was long enough.
static HELD_MESSAGES: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn is_long_enough() -> bool {
    has_run_for(Settings::read(std::env::vars_os()).0.min_runtime)
}

/// Prints a message once for the job. If the run is still shorter than `POPMETER_MIN_RUNTIME`, that waits for the exit.
pub fn say_unless_run_is_short(message: String) {
    if is_long_enough() { say_once_per_job(&message) } else { HELD_MESSAGES.lock().push(message) }
}

/// At the exit, prints what [`say_unless_run_is_short`] has held back, if the run has been long enough.
pub fn say_held_messages() {
    let messages = HELD_MESSAGES.try_lock().map(|mut messages| std::mem::take(&mut *messages));
    for message in messages.iter().flatten().filter(|_| is_long_enough()) {
        say_once_per_job(message);
    }
}
