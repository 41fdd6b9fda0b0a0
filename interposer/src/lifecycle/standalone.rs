//! Measurements that a process makes and writes by itself, with no messages to other processes.
//!
//! A program that forks a team or marks a region before any init call gets an *implicit* measurement, which lasts until
//! the exit. If an init call such as `MPI_Init` comes after all, the implicit measurement is abandoned for a new one.

use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_primitives::{Mutex, address_space, on_own_stack};
use popmeter_profile::with_thread;
use popmeter_reduce::pieces::PiecePath;
use popmeter_reduce::{ProcessInput, ReductionScope};
use popmeter_replay::ClockOffset;
use popmeter_transport::{attempt, simulate};

use crate::host::guard::{guarded_on_large_stack, without_write_signals};
use crate::lifecycle::adapter::{InitCall, all_adapters};
use crate::lifecycle::measurement::{
    ActiveMeasurement, check_destination, claim_process, explain_missing_profile, steps_aside, stop_recording,
};
use crate::lifecycle::setup::{MeasurementSetup, say_unless_run_is_short};
use crate::lifecycle::snapshots::{self, SnapshotSource};

static IMPLICIT: Mutex<Option<&ActiveMeasurement>> = Mutex::new(None);
/// Set once an implicit measurement has been started, or an init call has been seen.
static IS_IMPLICIT_RULED_OUT: AtomicBool = AtomicBool::new(false);

/// Starts a measurement of this process alone. With `init`, the process is part of a job whose other processes cannot
/// be reached, as with MPI sessions.
pub fn start(init: Option<InitCall>) -> &'static ActiveMeasurement {
    let (mut setup, messages) = MeasurementSetup::read();
    // The replay needs the logs of all processes.
    setup.settings.replay &= init.is_none();
    if init.is_some() || !all_adapters().iter().any(|adapter| adapter.expects_init_call()) {
        messages.into_iter().for_each(say_unless_run_is_short);
        // The check creates the directory, which a short run must not leave behind.
        if setup.settings.min_runtime.is_none() {
            check_destination(&setup.destination);
        }
    }
    let scope = if init.is_some() { ReductionScope::Fragment } else { ReductionScope::Alone };
    let snapshot_path = PiecePath { directory: setup.own_directory(), rank: 0, size: 1, scope }.unused();
    ActiveMeasurement::start(setup, snapshot_path, init, ClockOffset::default)
}

pub fn may_start_implicitly() -> bool {
    !IS_IMPLICIT_RULED_OUT.load(Ordering::Relaxed)
}

/// Starts the implicit measurement, unless that is ruled out. To be called at an event that finds no recorder running.
pub fn start_implicitly() {
    if !may_start_implicitly() || IS_IMPLICIT_RULED_OUT.swap(true, Ordering::Relaxed) {
        return;
    }
    if steps_aside() {
        return;
    }
    let try_start = || {
        claim_process();
        match attempt(0, || start(None)) {
            Ok(measurement) => *IMPLICIT.lock() = Some(measurement),
            Err(failure) => {
                stop_recording();
                snapshots::stop();
                let cause = failure.reason;
                address_space::as_essential(|| {
                    say_unless_run_is_short(format!("nothing is measured: {cause}. The program is not affected."))
                });
            }
        }
    };
    // The first switch blocks signals, whose handlers might otherwise leave a measurement half started.
    on_own_stack(|| guarded_on_large_stack(try_start));
}

/// To be called as soon as an init call is seen.
pub fn rule_out_implicit() {
    IS_IMPLICIT_RULED_OUT.store(true, Ordering::Relaxed);
}

/// Discards the implicit measurement, if there is one, since an init call is about to start another.
pub fn abandon_implicit() {
    if let Some(measurement) = IMPLICIT.lock().take() {
        measurement.abandon();
    }
}

/// Ends the implicit measurement and writes its profile. Returns `false` if there is none.
pub fn write_results_at_exit() -> bool {
    let Some(measurement) = IMPLICIT.try_lock().and_then(|mut measurement| measurement.take()) else { return false };
    with_thread(|thread| {
        thread.close_counters();
        thread.flush()
    });
    stop_recording();
    let results = attempt(0, || measurement.results_so_far(None));
    conclude(measurement, results.unwrap_or_else(|failure| measurement.process(Err(failure.reason))));
    true
}

/// Turns the results of a standalone measurement into a profile, by running the reduction as a job of one rank. If that
/// fails, they are saved as a piece.
pub fn conclude(measurement: &ActiveMeasurement, results: ProcessInput) {
    if !measurement.is_worth_saving() {
        return measurement.discard_snapshot();
    }
    let results = snapshots::set_final_results(results);
    let reduce =
        || simulate(1, 0, async |transport| measurement.conclude(&transport, results).await).results.pop()??;
    let outcome = attempt(0, || without_write_signals(reduce)).and_then(Option::transpose);
    if outcome == Ok(Some(true)) {
        return measurement.discard_snapshot();
    }
    address_space::as_essential(|| {
        snapshots::stop();
        let is_saved = snapshots::save_final(&measurement.snapshot_path, results).is_ok();
        explain_missing_profile(outcome.err(), is_saved.then_some(&measurement.snapshot_path));
    });
}
