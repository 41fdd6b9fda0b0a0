//! The life cycle: which calls start and end a measurement.
//!
//! `MPI_Init` starts one for the whole job. A program with sessions only has no communicator that is sure to reach
//! all its processes, so each of those measures alone. So does a program that forks OpenMP teams before any MPI call;
//! if `MPI_Init` comes after all, that measurement gives way.

use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use popmeter_callpath::{is_in_signal_handler, linking};
use popmeter_counters::monotonic_nanos;
use popmeter_profile::{Recorder, with_thread};
use popmeter_reduce::pieces::Shelf;
use popmeter_reduce::{Ending, Process, Scope};
use popmeter_replay::Offset;
use popmeter_settings::Settings;
use popmeter_transport::simulate;

use crate::context::{Context, SUCCESS};
use crate::library::LANDMARK;
use crate::library::Mpi;
use crate::measurement::{Measurement, Opening, check_destination};
use crate::setup::Setup;
use crate::{host, launcher, process, saver, termination, world};
use popmeter_profile::entry::Call;

/// Set while `MPI_Init` runs, and for good once it has been measured. Another tool may pass the call back to us.
static WORLD_CLAIMED: AtomicBool = AtomicBool::new(false);
static SESSIONS_CLAIMED: AtomicBool = AtomicBool::new(false);
static ALONE: Mutex<Option<Alone>> = Mutex::new(None);

static WITHOUT_MPI: Mutex<Option<&Measurement>> = Mutex::new(None);

struct Alone {
    measurement: &'static Measurement,
    /// As of the latest `MPI_Session_finalize`. More sessions may follow, so it is written at exit.
    result: Option<Process>,
}

/// Makes a call that starts MPI, and then runs `start` if the library can be measured.
fn open(call: Call, claim: &AtomicBool, start: impl FnOnce(&'static Mpi, Opening) -> bool) -> c_int {
    if process::is_forked_child() || claim.swap(true, Ordering::AcqRel) {
        return crate::context::forward(call);
    }
    let caller = call.origin().return_address;
    host::unnoticed(|| {
        process::meet_mpi(caller);
        WITHOUT_MPI.lock().take().inspect(|measurement| measurement.give_up());
        // A session may make the barrier that the launcher's store waits for.
        static ANNOUNCED: Once = Once::new();
        ANNOUNCED.call_once(|| launcher::before_init(Settings::read(std::env::vars_os()).0.communicate));
    });
    process::birth();
    let entered = monotonic_nanos();
    let result = crate::context::forward(call);
    let opening = Opening { call, entered, returned: monotonic_nanos() };
    let try_start = || {
        let mpi = Mpi::identify(caller).map_err(explain_unsupported)?;
        let started = start(mpi, opening);
        linking::Scope::providing(LANDMARK, caller).filter(|_| started).inspect(process::withdraw_missing_functions);
        Ok::<_, ()>(started)
    };
    let started = result == SUCCESS && host::unnoticed(try_start) == Some(Ok(true));
    claim.store(started, Ordering::Release);
    result
}

fn explain_unsupported(reason: String) {
    host::say_once_per_job(&format!(
        "this MPI library is not supported: {reason}. Its calls pass through unmeasured. Open MPI, the MPICH family \
         (MPICH, Intel MPI, MVAPICH, Cray MPICH) and the MPI 5 standard ABI can be measured."
    ));
}

pub fn init(call: Call) -> c_int {
    open(call, &WORLD_CLAIMED, |mpi, opening| {
        // The call may have gone to a serial stand-in for MPI, beside a real library that is not in use yet.
        if !mpi.is_initialised() {
            return false;
        }
        Mpi::set_measured(None);
        let had_sessions = ALONE.lock().take().inspect(|alone| alone.measurement.discard_piece()).is_some();
        world::start(mpi, opening, had_sessions);
        true
    })
}

pub fn finalize(call: Call) -> c_int {
    termination::give_way();
    host::unnoticed(|| (!process::is_forked_child()).then(|| world::close_window(call)));
    crate::context::forward(call)
}

pub fn abort(call: Call) -> c_int {
    // A plugin's serial stand-in for MPI may return from it.
    if let Some(cx) = Context::of(call, call.export().arity) {
        // Not on the slow path in a signal handler, which is where programs often give up.
        let _visit = (!is_in_signal_handler()).then(|| cx.enter());
        popmeter_primitives::keeping_errno(|| saver::save_before(Ending::Abort));
    }
    crate::context::forward(call)
}

fn timed(call: Call) -> c_int {
    Context::of(call, call.export().arity).map_or_else(|| crate::context::forward(call), Context::timed)
}

pub fn session_init(call: Call) -> c_int {
    if WORLD_CLAIMED.load(Ordering::Acquire) || SESSIONS_CLAIMED.load(Ordering::Acquire) {
        // Each session has its own level of thread support.
        Mpi::measured().inspect(|mpi| mpi.concurrent.store(true, Ordering::Relaxed));
        return timed(call);
    }
    open(call, &SESSIONS_CLAIMED, |mpi, opening| {
        *ALONE.lock() = Some(Alone { measurement: start_alone(Some((mpi, opening))), result: None });
        true
    })
}

fn start_alone(mpi: Option<(&'static Mpi, Opening)>) -> &'static Measurement {
    let (mut setup, messages) = Setup::read();
    // With sessions only, the other processes cannot be reached.
    setup.settings.replay &= mpi.is_none();
    // A program that is linked with MPI will say all this from MPI_Init.
    let speaks = mpi.is_some() || linking::Scope::NEXT.symbol(LANDMARK).is_none();
    messages.iter().filter(|_| speaks).for_each(|message| host::say_once_per_job(message));
    if speaks {
        check_destination(&setup.destination);
    }
    let scope = if mpi.is_some() { Scope::Fragment } else { Scope::Alone };
    let shelf = Shelf { directory: setup.own_directory(), rank: 0, size: 1, scope };
    Measurement::start(setup, shelf, mpi, Offset::default)
}

static TRIED_WITHOUT_MPI: AtomicBool = AtomicBool::new(false);

pub fn may_start_without_mpi() -> bool {
    !process::has_seen_mpi() && !TRIED_WITHOUT_MPI.load(Ordering::Relaxed)
}

/// To be called when a team is forked while nothing is measured.
pub fn start_without_mpi() {
    if !may_start_without_mpi() || TRIED_WITHOUT_MPI.swap(true, Ordering::Relaxed) {
        return;
    }
    host::unnoticed(|| {
        process::claim();
        *WITHOUT_MPI.lock() = Some(start_alone(None));
    });
}

pub fn session_finalize(call: Call) -> c_int {
    static INSIDE: AtomicBool = AtomicBool::new(false);
    let Some(cx) = Context::of(call, call.export().arity) else { return crate::context::forward(call) };
    if INSIDE.swap(true, Ordering::AcqRel) {
        return timed(call);
    }
    let visit = host::unnoticed(|| {
        let mut alone = ALONE.lock();
        let alone = alone.as_mut()?;
        let (result, visit) = alone.measurement.close_window(call);
        alone.result = Some(result);
        visit
    });
    let result = visit.flatten().map_or_else(|| timed(call), |visit| cx.run_timed(visit));
    INSIDE.store(false, Ordering::Release);
    result
}

pub fn exit() {
    termination::give_way();
    if let Some(measurement) = WITHOUT_MPI.try_lock().and_then(|mut measurement| measurement.take()) {
        with_thread(|thread| {
            thread.close_counters();
            thread.settle_regions()
        });
        Recorder::stop();
        return conclude_alone(measurement, measurement.so_far(None));
    }
    match ALONE.try_lock().and_then(|mut alone| alone.take()) {
        Some(Alone { measurement, result: Some(result) }) => {
            Recorder::stop();
            conclude_alone(measurement, result);
        }
        // After `MPI_Finalize` this does nothing.
        _ => saver::save_before(Ending::Exit),
    }
}

fn conclude_alone(measurement: &Measurement, result: Process) {
    saver::hold(&result);
    let result = Mutex::new(Some(result));
    let conclude = async |link| {
        let process = result.lock().take().expect("there is one rank");
        match measurement.conclude(&link, process).await {
            Some(Ok(true)) => measurement.discard_piece(),
            Some(Err(failure)) => host::say(&world::no_profile(&failure)),
            _ => {}
        }
    };
    host::on_large_stack(|| host::writing(|| simulate(1, 0, conclude)));
}
