//! Reads the user's settings, and finds out what of them can be had on this machine.

use std::path::PathBuf;

use popmeter_counters::{CounterPlan, timers_never_interrupt};
use popmeter_reduce::Destination;
use popmeter_settings::{SampleRate, Settings};

use crate::host::identity::{host_name, program_name};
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
        let (settings, problems) = Settings::read(std::env::vars_os());
        let unusable = problems.iter().map(|problem| format!("{problem} {}", problem.fallback()));
        let mut messages: Vec<_> =
            unusable.chain(all_adapters().iter().filter_map(|adapter| adapter.check_settings(&settings))).collect();
        let (plan, notes) = CounterPlan::new(&settings.counters);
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
        SampleRate::Auto if timers_never_interrupt() => SampleRate::USUAL,
        SampleRate::Auto | SampleRate::Off => return None,
        SampleRate::Hertz(hertz) => hertz,
    };
    Some(1_000_000_000 / u64::from(hertz))
}
