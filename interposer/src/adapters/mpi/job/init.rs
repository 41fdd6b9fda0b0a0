//! The MPI calls that start and end a measurement.
//!
//! `MPI_Init` starts one for the whole job. A program that uses only sessions has no communicator that is sure to reach
//! all its processes, so each of those measures alone. If `MPI_Init` comes later after all, it replaces any such
//! measurement.

use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_callpath::is_in_signal_handler;
use popmeter_callpath::linking::{NextDefinition, SymbolScope, loading, visibility};
use popmeter_counters::monotonic_nanos;
use popmeter_primitives::{Mutex, OutOfMemory, address_space};
use popmeter_profile::Thread;
use popmeter_profile::entry::{Export, InterceptedCall};
use popmeter_reduce::ProcessInput;
use popmeter_settings::Settings;

use crate::adapters::mpi::job::{launcher, unseen_init, world};
use crate::adapters::mpi::library::family;
use crate::adapters::mpi::library::handle::SUCCESS;
use crate::adapters::mpi::library::instance::{MpiLibrary, PROBE_SYMBOL};
use crate::adapters::mpi::objects::comm_ids;
use crate::adapters::mpi::wrapper::{CallContext, forward};
use crate::host::guard::guarded_on_large_stack;
use crate::host::identity::{has_measured_process, is_forked_child, process_start_nanos};
use crate::host::stderr::say_once_per_job;
use crate::lifecycle::adapter::{InitCall, InitialisedRuntime};
use crate::lifecycle::measurement::{ActiveMeasurement, claim_process, steps_aside, stop_recording};
use crate::lifecycle::snapshots::{self, EarlyEnd};
use crate::lifecycle::standalone;
use crate::signals::termination;

/// Set while `MPI_Init` runs, and for good once that has started a measurement. It keeps the call from being handled
/// twice when another tool passes it on to `PMPI_Init`.
static WORLD_CLAIMED: AtomicBool = AtomicBool::new(false);
/// The same as [`WORLD_CLAIMED`], for the first `MPI_Session_init`.
static SESSIONS_CLAIMED: AtomicBool = AtomicBool::new(false);
static SESSIONS: Mutex<Option<SessionMeasurement>> = Mutex::new(None);

/// Set once `MPI_Init` or `MPI_Session_init` has passed through popmeter.
static SAW_INIT_CALL: AtomicBool = AtomicBool::new(false);

/// The measurement of a process that has used only sessions so far.
struct SessionMeasurement {
    measurement: &'static ActiveMeasurement,
    /// The results as of the latest `MPI_Session_finalize`. More sessions may follow, so they are written only at the
    /// exit.
    result: Option<ProcessInput>,
}

/// Makes a call that starts MPI, and then runs `start` if the library can be measured. `start` returns whether it has
/// started a measurement. `exports` are all of popmeter's MPI functions.
fn initialise(
    call: InterceptedCall,
    exports: &[&Export],
    claim: &AtomicBool,
    start: impl FnOnce(&'static MpiLibrary, InitCall) -> bool,
) -> c_int {
    if is_forked_child() || claim.swap(true, Ordering::AcqRel) {
        return forward(call);
    }
    SAW_INIT_CALL.store(true, Ordering::Relaxed);
    standalone::rule_out_implicit();
    if steps_aside() {
        return forward(call);
    }
    let caller = call.origin().return_address;
    while_others_wait(|| {
        claim_process();
        // MPI may have been loaded with `dlopen` after popmeter was, and so after the weak references were first
        // cleared.
        if let Some(scope) = SymbolScope::providing(PROBE_SYMBOL, caller) {
            loading::clear_weak_references(&scope, |name| name.to_string_lossy().contains("MPI"));
        }
        standalone::abandon_implicit();
        // The rank announces itself before the first call that starts MPI. Even a session may make the launcher's
        // barrier, after which the keys are exchanged.
        launcher::before_init(call, Settings::read(std::env::vars_os()).0.communicate);
    });
    process_start_nanos();
    let entered = monotonic_nanos();
    let result = forward(call);
    let returned = monotonic_nanos();
    launcher::after_init();
    let try_start = || {
        let Ok(mpi) = MpiLibrary::identify(caller).map_err(explain_unsupported) else { return false };
        let started = start(mpi, InitCall { runtime: mpi, call, entered, returned });
        if let Some(scope) = SymbolScope::providing(PROBE_SYMBOL, caller)
            && started
        {
            withdraw_missing_functions(exports, &scope);
        }
        started
    };
    let started = result == SUCCESS && while_others_wait(try_start) == Some(true);
    claim.store(started, Ordering::Release);
    result
}

/// Runs a step that other ranks wait for, and that must therefore get any memory that there is.
fn while_others_wait<T>(step: impl FnOnce() -> T) -> Option<T> {
    guarded_on_large_stack(|| address_space::as_essential(step))
}

fn explain_unsupported(reason: String) {
    say_once_per_job(&format!(
        "this MPI library is not supported: {reason}. Its calls pass through unmeasured. Open MPI, the MPICH family \
         (MPICH, Intel MPI, MVAPICH, Cray MPICH) and the MPI 5 standard ABI can be measured."
    ));
}

/// `MPI_Init` and `MPI_Init_thread`.
pub fn init(call: InterceptedCall, exports: &[&Export]) -> c_int {
    initialise(call, exports, &WORLD_CLAIMED, |mpi, init_call| {
        // The call may have gone to a serial stub of MPI, beside a real library that is not in use yet.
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
    if has_measured_process() && !is_forked_child() {
        guarded_on_large_stack(|| world::close_window(call));
    }
    forward(call)
}

/// `MPI_Abort`. A last snapshot is saved before the real call.
pub fn abort(call: InterceptedCall) -> c_int {
    // A call that goes to another library is only forwarded, since a plugin's serial stub of MPI may return from it.
    if let Some(cx) = CallContext::of(call) {
        // Programs often abort from a signal handler, where finding a new call path is not safe.
        if !is_in_signal_handler(&call.origin()) {
            cx.enter();
        }
        snapshots::save_before(EarlyEnd::Abort);
    }
    forward(call)
}

/// Measures only the time of a call, if it goes to the measured library.
fn timed(call: InterceptedCall) -> c_int {
    CallContext::of(call).map_or_else(|| forward(call), CallContext::timed)
}

pub fn session_init(call: InterceptedCall, exports: &[&Export]) -> c_int {
    if WORLD_CLAIMED.load(Ordering::Acquire) || SESSIONS_CLAIMED.load(Ordering::Acquire) {
        // Each session has its own level of thread support, so threads may call MPI at once from now on.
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

/// `MPI_Session_finalize`. In a program with only sessions, each such call closes the window anew.
pub fn session_finalize(call: InterceptedCall) -> c_int {
    // This keeps the call from being handled twice when another tool passes it on.
    static INSIDE: AtomicBool = AtomicBool::new(false);
    let Some(cx) = CallContext::of(call) else { return forward(call) };
    if INSIDE.swap(true, Ordering::AcqRel) {
        return timed(call);
    }
    let visit = guarded_on_large_stack(|| {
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
    stop_recording();
    standalone::conclude(measurement, result);
    true
}

/// Hides those of popmeter's `exports` that the MPI library in `scope` lacks, so that a program which probes for a
/// function does not find it. Only the first call has an effect.
///
/// This must not be called for an unknown MPI in a local scope. That may be one plugin's serial stub, with the real
/// library yet to come.
pub fn withdraw_missing_functions(exports: &[&Export], scope: &SymbolScope) {
    static DONE: Once = Once::new();
    let functions = || exports.iter().map(|export| &export.next);
    DONE.call_once(|| {
        if !scope.is_local() {
            functions().for_each(NextDefinition::prepare);
        }
        visibility::withdraw_exports(functions().filter(|next| next.global().is_none()).map(|next| next.name), scope);
    });
}

/// At the exit, tells the user if MPI was initialised without passing through popmeter.
pub fn explain_unseen_init() {
    if !SAW_INIT_CALL.load(Ordering::Relaxed) && !is_forked_child() {
        unseen_init::explain();
    }
}

impl InitialisedRuntime for MpiLibrary {
    fn code_address(&self) -> usize {
        self.probe_address
    }

    fn version_text(&self) -> Option<String> {
        family::version_text(&SymbolScope::around(self.probe_address)?)
    }

    fn log_predefined(&self, thread: &mut Thread) -> Result<(), OutOfMemory> {
        comm_ids::define_predefined(thread, self)
    }

    fn start_measuring(&'static self) {
        Self::set_measured(Some(self));
    }
}
