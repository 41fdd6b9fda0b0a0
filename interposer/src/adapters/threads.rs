//! Threads outside OpenMP. Each one that the program starts passes through popmeter once, before it runs its function, so
//! that the recorder can follow it.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_callpath::linking::NextDefinition;
use popmeter_callpath::loader::find_object;
use popmeter_primitives::{OutOfMemory, keeping_errno, try_on_own_stack};
use popmeter_profile::entry::{Continuation, Export, InterceptedCall};
use popmeter_profile::following::{self, StartedThread, ThreadFilter};
use popmeter_profile::{Recorder, entry_point};
use popmeter_settings::Settings;

use crate::host::c_library::{self, UNMEASURED, call_real, unmeasured_exports};
use crate::host::checkers::has_checking_tool;
use crate::host::guard::guarded;
use crate::lifecycle::adapter::{Adapter, InitCall};
use crate::lifecycle::setup::sample_period;
use crate::lifecycle::{snapshots, standalone};

/// The beginnings of the file names of libraries whose threads only serve communication or a device.
const RUNTIME_LIBRARIES: [&str; 25] = [
    "libmpi",
    "libopen-pal",
    "libopen-rte",
    "libpmi",
    "mca_",
    "libucs",
    "libuct",
    "libucp",
    "libfabric",
    "libpsm",
    "libibverbs",
    "librdmacm",
    "libgasnet",
    "libcuda",
    "libcupti",
    "libnvidia",
    "libnccl",
    "librccl",
    "libhsa",
    "libamdhip",
    "libze_",
    "libpocl",
    "libamdocl",
    "libintelocl",
    "libigdrcl",
];

/// Whether `POPMETER_OTHER_THREADS` is on, so that starting a thread starts a measurement.
static IS_ASKED_FOR: AtomicBool = AtomicBool::new(false);

unmeasured_exports! {
    EXPORTS;
    create_thread: pthread_create;
}

pub struct ThreadsAdapter;

impl Adapter for ThreadsAdapter {
    fn resolve_c_library(&self) {
        c_library::prepare(EXPORTS.iter().map(|export| &export.next));
    }

    fn on_load(&self) {
        if std::env::var_os("POPMETER_OTHER_THREADS").is_some() {
            IS_ASKED_FOR.store(Settings::read(std::env::vars_os()).0.threads == Some(true), Ordering::Relaxed);
            // The constructor of a library such as OpenBLAS may have started its threads already.
            if following::has_thread_with_function(|_| true) {
                start_if_asked_for();
            }
        }
    }

    fn check_settings(&self, settings: &Settings) -> Option<String> {
        (settings.threads == Some(true) && sample_period(settings).is_none()).then(|| {
            "POPMETER_OTHER_THREADS is on, but no samples are taken, so threads outside OpenMP are not measured. Check \
             POPMETER_SAMPLE and POPMETER_PORTABLE."
                .to_owned()
        })
    }

    fn after_opening(&self, settings: &Settings, recorder: &'static Recorder, init: Option<InitCall>) {
        if settings.threads != Some(false) && sample_period(settings).is_some() {
            let init_call = init.map_or(0..0, |init| init.entered..init.returned);
            following::follow_threads(recorder, ThreadFilter { init_call, is_runtime_function });
        }
    }
}

fn is_runtime_function(function: usize) -> bool {
    let is_listed = find_object(|object| {
        object.segment_at(function)?;
        Some(RUNTIME_LIBRARIES.iter().any(|start| object.file_name().starts_with(start.as_bytes())))
    });
    is_listed == Some(true) || popmeter_ompt::is_in_runtime(function)
}

fn start_if_asked_for() {
    if IS_ASKED_FOR.load(Ordering::Relaxed) && standalone::may_start_implicitly() {
        standalone::start_implicitly();
        following::become_master();
    }
}

/// Handles `pthread_create`, whose third and fourth arguments are the thread's function and its argument.
extern "C-unwind" fn create_thread(call: InterceptedCall) -> Continuation {
    // A checking tool would take the order in which threads use the list for synchronisation.
    let entry = (!has_checking_tool()).then(|| {
        start_if_asked_for();
        // SAFETY: the function has these arguments.
        keeping_errno(|| unsafe { following::announce(call.argument(2), call.argument(3), call.origin()) })
    });
    if let Some(entry) = entry.flatten() {
        // SAFETY: `thread_start` takes this argument, and goes on to the program's function with the program's argument.
        unsafe {
            call.replace(2, thread_start as *const () as usize);
            call.replace(3, std::ptr::from_ref(entry) as usize);
        }
    }
    let mut result = call_real(call);
    // If the limit on threads is reached, the snapshot thread makes room.
    if result as c_int == libc::EAGAIN && snapshots::has_thread() {
        result = snapshots::without_thread(|| call_real(call));
    }
    if let Some(entry) = entry.flatten().filter(|_| result as c_int != 0) {
        entry.release();
    }
    Continuation::returning(result)
}

/// The function with which each thread starts. It ends in a jump, so it leaves no frame on the thread's stack.
#[unsafe(naked)]
unsafe extern "C-unwind" fn thread_start() {
    entry_point!(diverting THREAD_START, begin_thread)
}

static THREAD_START: Export = Export { next: NextDefinition::new(c"", c""), operation: &UNMEASURED, arity: 1 };

extern "C-unwind" fn begin_thread(call: InterceptedCall) -> Continuation {
    // SAFETY: the argument is the entry that `create_thread` has passed.
    let entry = unsafe { &*(call.argument(0) as *const StartedThread) };
    let [function, argument] = following::begin(entry);
    if following::is_following() {
        try_on_own_stack(|| guarded(|| following::follow_new_thread(entry)).ok_or(OutOfMemory)).ok();
    }
    // SAFETY: this is the argument that the program has given for its function.
    unsafe { call.replace(0, argument) };
    Continuation::jumping_to(function)
}
