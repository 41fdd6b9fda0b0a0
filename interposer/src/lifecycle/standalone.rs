//! Measurements that a process makes and writes by itself, with no messages to other processes.
//!
//! A program that forks a team or marks a region before any init call gets an *implicit* measurement, which lasts until
//! the exit. If an init call such as `MPI_Init` comes after all, the implicit measurement is abandoned for a new one.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use popmeter_profile::with_thread;
use popmeter_reduce::pieces::PiecePath;
use popmeter_reduce::{ProcessInput, ReductionScope};
use popmeter_replay::ClockOffset;
use popmeter_transport::simulate;

use crate::host::guard::{guarded, on_large_stack, without_write_signals};
use crate::host::stderr::{say, say_once_per_job};
use crate::lifecycle::adapter::{InitCall, all_adapters};
use crate::lifecycle::measurement::{ActiveMeasurement, check_destination, claim_process, no_profile, stop_recording};
use crate::lifecycle::setup::MeasurementSetup;
use crate::lifecycle::snapshots;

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
        for message in &messages {
            say_once_per_job(message);
        }
        check_destination(&setup.destination);
    }
    let scope = if init.is_some() { ReductionScope::Fragment } else { ReductionScope::Alone };
    let snapshot_path = PiecePath { directory: setup.own_directory(), rank: 0, size: 1, scope };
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
    guarded(|| {
        claim_process();
        *IMPLICIT.lock() = Some(start(None));
    });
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
    conclude(measurement, measurement.results_so_far(None));
    true
}

/// Turns the results of a standalone measurement into a profile, by running the reduction as a job of one rank.
pub fn conclude(measurement: &ActiveMeasurement, result: ProcessInput) {
    snapshots::set_final_results(&result);
    let result = Mutex::new(Some(result));
    let reduction = async |transport| {
        let process = result.lock().take().expect("there is one rank");
        match measurement.conclude(&transport, process).await {
            Some(Ok(true)) => measurement.discard_snapshot(),
            Some(Err(failure)) => say(&no_profile(&failure)),
            _ => {}
        }
    };
    on_large_stack(|| without_write_signals(|| simulate(1, 0, reduction)));
}
