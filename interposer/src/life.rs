//! The life cycle: which calls start and end a measurement.
//!
//! `MPI_Init` starts one for the whole job. A program with sessions only has no communicator that is sure to reach
//! all its processes, so each of those measures alone.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use popmeter_callpath::linking;
use popmeter_counters::monotonic_nanos;
use popmeter_profile::Recorder;
use popmeter_reduce::{Process, Scope};
use popmeter_transport::simulate;

use crate::context::{Context, SUCCESS};
use crate::entry::{Call, LANDMARK};
use crate::library::Mpi;
use crate::measurement::{Measurement, Opening, check_destination, read_settings};
use crate::{host, process, world};

/// Set while `MPI_Init` runs, and for good once it has been measured. Another tool may pass the call back to us.
static WORLD_CLAIMED: AtomicBool = AtomicBool::new(false);
static SESSIONS_CLAIMED: AtomicBool = AtomicBool::new(false);
static ALONE: Mutex<Option<Alone>> = Mutex::new(None);

struct Alone {
    measurement: Measurement,
    /// As of the latest `MPI_Session_finalize`. More sessions may follow, so it is written at exit.
    result: Option<Process>,
}

/// Makes a call that starts MPI, and then runs `start` if the library can be measured.
fn open(call: Call, claim: &AtomicBool, start: impl FnOnce(&'static Mpi, Opening)) -> c_int {
    if claim.swap(true, Ordering::AcqRel) {
        return call.forward();
    }
    let caller = call.origin().return_address;
    host::unnoticed(|| process::meet_mpi(caller));
    process::birth();
    let entered = monotonic_nanos();
    let result = call.forward();
    let opening = Opening { call, entered, returned: monotonic_nanos() };
    let try_start = || {
        let mpi = Mpi::identify(caller).map_err(explain_unsupported)?;
        linking::Scope::providing(LANDMARK, caller).inspect(process::withdraw_missing_functions);
        start(mpi, opening);
        Ok::<_, ()>(())
    };
    let started = result == SUCCESS && host::unnoticed(try_start) == Some(Ok(()));
    claim.store(started, Ordering::Release);
    result
}

fn explain_unsupported(reason: String) {
    host::say_once_per_job(&format!(
        "this MPI library is not supported: {reason}. Its calls pass through unmeasured. Open MPI and the MPICH family \
         (MPICH, Intel MPI, MVAPICH, Cray MPICH) can be measured."
    ));
}

pub fn init(call: Call) -> c_int {
    open(call, &WORLD_CLAIMED, |mpi, opening| {
        Mpi::set_measured(None);
        let had_sessions = ALONE.lock().take().is_some();
        world::start(mpi, opening, had_sessions);
    })
}

pub fn finalize(call: Call) -> c_int {
    host::unnoticed(|| (!process::is_forked_child()).then(|| world::close_window(call)));
    call.forward()
}

fn timed(call: Call) -> c_int {
    Context::of(call).map_or_else(|| call.forward(), |cx| cx.counts(|_| Ok(())))
}

pub fn session_init(call: Call) -> c_int {
    if WORLD_CLAIMED.load(Ordering::Acquire) || SESSIONS_CLAIMED.load(Ordering::Acquire) {
        // Each session has its own level of thread support.
        Mpi::measured().inspect(|mpi| mpi.concurrent.store(true, Ordering::Relaxed));
        return timed(call);
    }
    open(call, &SESSIONS_CLAIMED, |mpi, opening| {
        let (settings, messages) = read_settings();
        messages.iter().for_each(|message| host::say_once_per_job(message));
        let measurement = Measurement::start(mpi, settings, opening, check_destination);
        *ALONE.lock() = Some(Alone { measurement, result: None });
    })
}

pub fn session_finalize(call: Call) -> c_int {
    static INSIDE: AtomicBool = AtomicBool::new(false);
    let Some(cx) = Context::of(call) else { return call.forward() };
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
    let result = visit.flatten().map_or_else(|| timed(call), |visit| cx.run(visit, |_, _| Ok(())));
    INSIDE.store(false, Ordering::Release);
    result
}

pub fn exit() {
    world::exit();
    let Some(Alone { measurement, result }) = ALONE.try_lock().and_then(|mut alone| alone.take()) else { return };
    Recorder::stop();
    let Some(result) = result else {
        return host::say_once_per_job("the program ended without MPI_Session_finalize, so there is no profile.");
    };
    let result = Mutex::new(Some(result));
    let conclude = async |link| {
        let process = result.lock().take().expect("there is one rank");
        measurement.conclude(&link, process, Scope::Fragment).await;
    };
    host::on_large_stack(|| host::writing(|| simulate(1, 0, conclude)));
}
