//! The life cycle: which calls start and end a measurement.
//!
//! `MPI_Init` starts one for the whole job. A program with sessions only has no communicator that is sure to reach
//! all its processes, so each of those measures alone. So does a program that forks OpenMP teams before any MPI call;
//! if `MPI_Init` comes after all, that measurement gives way.

use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use popmeter_callpath::linking::{Next, Scope};
use popmeter_callpath::{is_in_signal_handler, loader, probes};
use popmeter_counters::monotonic_nanos;
use popmeter_primitives::OutOfMemory;
use popmeter_profile::entry::{Export, InterceptedCall, call};
use popmeter_profile::{Recorder, Thread};
use popmeter_reduce::{Ending, Process};
use popmeter_settings::Settings;

use crate::adapters::mpi::job::{launcher, world};
use crate::adapters::mpi::library::handle::{SUCCESS, out};
use crate::adapters::mpi::library::instance::{MpiLibrary, PROBE_SYMBOL};
use crate::adapters::mpi::objects::comm_ids;
use crate::adapters::mpi::wrapper::{CallContext, forward};
use crate::host::guard::guarded;
use crate::host::identity::{is_forked_child, process_start_nanos};
use crate::host::stderr::say_once_per_job;
use crate::lifecycle::adapter::{InitCall, InitialisedRuntime};
use crate::lifecycle::measurement::{ActiveMeasurement, claim_process};
use crate::lifecycle::{snapshots, standalone};
use crate::signals::termination;

/// Set while `MPI_Init` runs, and for good once it has been measured. Another tool may pass the call back to us.
static WORLD_CLAIMED: AtomicBool = AtomicBool::new(false);
static SESSIONS_CLAIMED: AtomicBool = AtomicBool::new(false);
static SESSIONS: Mutex<Option<SessionMeasurement>> = Mutex::new(None);

/// Set once `MPI_Init` or `MPI_Session_init` has passed through popmeter.
static SAW_INIT_CALL: AtomicBool = AtomicBool::new(false);

struct SessionMeasurement {
    measurement: &'static ActiveMeasurement,
    /// As of the latest `MPI_Session_finalize`. More sessions may follow, so it is written at exit.
    result: Option<Process>,
}

/// Makes a call that starts MPI, and then runs `start` if the library can be measured.
fn initialise(
    call: InterceptedCall,
    exports: &[&Export],
    claim: &AtomicBool,
    start: impl FnOnce(&'static MpiLibrary, InitCall) -> bool,
) -> c_int {
    if is_forked_child() || claim.swap(true, Ordering::AcqRel) {
        return forward(call);
    }
    let caller = call.origin().return_address;
    guarded(|| {
        claim_process();
        SAW_INIT_CALL.store(true, Ordering::Relaxed);
        standalone::rule_out_implicit();
        // MPI may have been loaded with `dlopen` after popmeter was, and so after the weak references were first cleared.
        if let Some(scope) = Scope::providing(PROBE_SYMBOL, caller) {
            probes::clear_weak_references(&scope, |name| name.to_string_lossy().contains("MPI"));
        }
        standalone::abandon_implicit();
        // A session may make the barrier that the launcher's store waits for.
        static ANNOUNCED: Once = Once::new();
        ANNOUNCED.call_once(|| launcher::before_init(Settings::read(std::env::vars_os()).0.communicate));
    });
    process_start_nanos();
    let entered = monotonic_nanos();
    let result = forward(call);
    let returned = monotonic_nanos();
    let try_start = || {
        let Ok(mpi) = MpiLibrary::identify(caller).map_err(explain_unsupported) else { return false };
        let started = start(mpi, InitCall { runtime: mpi, call, entered, returned });
        if let Some(scope) = Scope::providing(PROBE_SYMBOL, caller)
            && started
        {
            withdraw_missing_functions(exports, &scope);
        }
        started
    };
    let started = result == SUCCESS && guarded(try_start) == Some(true);
    claim.store(started, Ordering::Release);
    result
}

fn explain_unsupported(reason: String) {
    say_once_per_job(&format!(
        "this MPI library is not supported: {reason}. Its calls pass through unmeasured. Open MPI, the MPICH family \
         (MPICH, Intel MPI, MVAPICH, Cray MPICH) and the MPI 5 standard ABI can be measured."
    ));
}

pub fn init(call: InterceptedCall, exports: &[&Export]) -> c_int {
    initialise(call, exports, &WORLD_CLAIMED, |mpi, init_call| {
        // The call may have gone to a serial stand-in for MPI, beside a real library that is not in use yet.
        if !mpi.is_initialised() {
            return false;
        }
        MpiLibrary::set_measured(None);
        let mut had_sessions = false;
        if let Some(sessions) = SESSIONS.lock().take() {
            sessions.measurement.discard_snapshot();
            had_sessions = true;
        }
        world::start(mpi, init_call, had_sessions);
        true
    })
}

pub fn finalize(call: InterceptedCall) -> c_int {
    termination::die_if_terminated();
    guarded(|| {
        if !is_forked_child() {
            world::close_window(call);
        }
    });
    forward(call)
}

pub fn abort(call: InterceptedCall) -> c_int {
    // A plugin's serial stand-in for MPI may return from it.
    if let Some(cx) = CallContext::of(call) {
        // Not on the slow path in a signal handler, which is where programs often give up.
        if !is_in_signal_handler() {
            cx.enter();
        }
        popmeter_primitives::keeping_errno(|| snapshots::save_before(Ending::Abort));
    }
    forward(call)
}

fn timed(call: InterceptedCall) -> c_int {
    CallContext::of(call).map_or_else(|| forward(call), CallContext::timed)
}

pub fn session_init(call: InterceptedCall, exports: &[&Export]) -> c_int {
    if WORLD_CLAIMED.load(Ordering::Acquire) || SESSIONS_CLAIMED.load(Ordering::Acquire) {
        // Each session has its own level of thread support.
        if let Some(mpi) = MpiLibrary::measured() {
            mpi.concurrent.store(true, Ordering::Relaxed);
        }
        return timed(call);
    }
    initialise(call, exports, &SESSIONS_CLAIMED, |_, init_call| {
        *SESSIONS.lock() = Some(SessionMeasurement { measurement: standalone::start(Some(init_call)), result: None });
        true
    })
}

pub fn session_finalize(call: InterceptedCall) -> c_int {
    static INSIDE: AtomicBool = AtomicBool::new(false);
    let Some(cx) = CallContext::of(call) else { return forward(call) };
    if INSIDE.swap(true, Ordering::AcqRel) {
        return timed(call);
    }
    let visit = guarded(|| {
        let mut sessions = SESSIONS.lock();
        let sessions = sessions.as_mut()?;
        let (result, visit) = sessions.measurement.close_window(call);
        sessions.result = Some(result);
        visit
    });
    let result = visit.flatten().map_or_else(|| timed(call), |visit| cx.run_timed(visit));
    INSIDE.store(false, Ordering::Release);
    result
}

/// Writes the profile of a program that has used only sessions. Returns `false` if it has not finalised any.
pub fn write_session_results() -> bool {
    let sessions = SESSIONS.try_lock().and_then(|mut sessions| sessions.take());
    let Some(SessionMeasurement { measurement, result: Some(result) }) = sessions else { return false };
    Recorder::stop();
    standalone::conclude(measurement, result);
    true
}

/// Not for an unknown MPI in a local scope: that may be one plugin's serial stand-in, with the real one yet to come.
pub fn withdraw_missing_functions(exports: &[&Export], scope: &Scope) {
    static DONE: Once = Once::new();
    let functions = || exports.iter().map(|export| &export.next);
    DONE.call_once(|| {
        if !scope.is_local() {
            functions().for_each(Next::prepare);
        }
        probes::withdraw_exports(functions().filter(|next| next.global().is_none()).map(|next| next.name), scope);
    });
}

/// Explains a run in which MPI was used behind popmeter's back.
pub fn explain_unseen_init() {
    let has_mpi_name = |object: &loader::Object<'_>| {
        let name = object.name().to_string_lossy();
        let is_mpi = name.rsplit('/').next()?.starts_with("libmpi");
        if !is_mpi {
            return None;
        }
        object.segments(libc::PT_LOAD).next().map(|(range, _)| range.start)
    };
    if SAW_INIT_CALL.load(Ordering::Relaxed) || is_forked_child() {
        return;
    }
    let scope = loader::find_object(has_mpi_name).and_then(Scope::around).unwrap_or(Scope::GLOBAL);
    let Some(initialized) = scope.symbol(c"PMPI_Initialized") else { return };
    let mut flag: c_int = 0;
    // SAFETY: this may be called at any time, and takes a place for an `int`.
    unsafe { call(initialized, [out(&mut flag)]) };
    if flag != 0 {
        say_once_per_job(
            "the program started MPI without passing through popmeter, so nothing was measured. That happens with \
                 a static MPI, with dlsym on MPI's own handle, and with RTLD_DEEPBIND. Link MPI as a shared library \
                 and call it by name.",
        );
    }
}

impl InitialisedRuntime for MpiLibrary {
    fn code_address(&self) -> usize {
        self.probe_address
    }

    fn log_predefined(&self, thread: &mut Thread) -> Result<(), OutOfMemory> {
        comm_ids::define_predefined(thread, self)
    }

    fn start_measuring(&'static self) {
        Self::set_measured(Some(self));
    }
}
