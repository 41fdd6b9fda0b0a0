//! A measurement of all ranks of `MPI_COMM_WORLD`. Between its start and its end, popmeter sends nothing.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use parking_lot::Mutex;
use popmeter_counters::monotonic_nanos;
use popmeter_profile::Recorder;
use popmeter_reduce::{Process, Scope};
use popmeter_replay::measure_offset;
use popmeter_transport::{Transport, Tree, block_on};

use crate::abi::THREAD_MULTIPLE;
use crate::context::SUCCESS;
use crate::host;
use crate::library::{Mpi, out};
use crate::link::Link;
use crate::measurement::{Measurement, Opening, check_destination};
use crate::setup::Setup;
use popmeter_profile::entry::{Call, call};

struct World {
    link: Link,
    measurement: Measurement,
    /// Whether MPI will call [`conclude`] from inside `MPI_Finalize`.
    hooked: bool,
    /// Set on entry into `MPI_Finalize`.
    result: Option<Process>,
}

static WORLD: Mutex<Option<World>> = Mutex::new(None);

pub fn is_running() -> bool {
    WORLD.lock().is_some()
}

pub fn start(mpi: &'static Mpi, opening: Opening, sessions_open: bool) {
    let (setup, messages) = Setup::read();
    // SAFETY: MPI is initialised, and both functions get the arguments of their signatures.
    let (rank, thread_level) = unsafe {
        let mut level: c_int = THREAD_MULTIPLE;
        call(mpi.functions.query_thread, [out(&mut level)]);
        (mpi.ask(mpi.functions.comm_rank, mpi.comm_world) as u32, level)
    };
    mpi.concurrent.store(thread_level == THREAD_MULTIPLE || sessions_open, Ordering::Relaxed);
    if rank == 0 {
        host::keep_stderr();
    }
    let contact = with_warning(setup.settings.start_warning, rank, || {
        let link = Link::open(mpi)?;
        // Ranks may have different environments, and each message is to appear once.
        let messages = block_on(Tree::new(&link).agree(BTreeSet::from_iter(messages), BTreeSet::extend));
        Some((link, messages.ok()?))
    });
    let Some((link, messages)) = contact else {
        return host::say_once_per_job("MPI refused a communicator for popmeter's own use, so nothing is measured.");
    };
    messages.iter().filter(|_| rank == 0).for_each(|message| host::say(message));
    let hooked = hook_finalize(mpi);
    let mut measurement = Measurement::start(setup, Some((mpi, opening)), |destination| {
        if rank == 0 {
            check_destination(destination);
        }
        let offset = block_on(measure_offset(&link, host::clock_domain(), monotonic_nanos));
        // The first pass may wait long, and then naps. The second finds all ranks awake, and releases them together.
        (0..2).for_each(|_| barrier(&link));
        offset.unwrap_or_default()
    });
    if sessions_open {
        measurement.notes.push("MPI calls made in sessions before MPI_Init count as computation in start-up.".into());
    }
    *WORLD.lock() = Some(World { link, measurement, hooked, result: None });
}

fn barrier(link: &Link) {
    block_on(Tree::new(link).agree((), |(), ()| ())).ok();
}

/// Runs `wait`, and says what is probably wrong if it takes too long.
fn with_warning<T>(patience: Option<Duration>, rank: u32, wait: impl FnOnce() -> T) -> T {
    // There is no telling which ranks are here. Higher ones wait longer, so that the first message comes alone.
    let Some(patience) = patience.map(|patience| patience.saturating_add(patience / 4 * (rank + 1).ilog2())) else {
        return wait();
    };
    let (done, watched) = channel::<()>();
    let watch = move || {
        if watched.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
            host::say(&format!(
                "rank {rank} has waited {patience:?} for the other ranks in MPI_Init. If some lack the preload, the job \
                 cannot go on. Start every rank with popmeter run, or forward LD_PRELOAD to all hosts (with Open MPI: \
                 mpirun -x LD_PRELOAD)."
            ));
        }
    };
    // The thread inherits the mask, and so takes none of the program's signals.
    let watcher = host::blocking_signals(None, || std::thread::Builder::new().spawn(watch));
    let result = wait();
    drop(done);
    watcher.map(std::thread::JoinHandle::join).ok();
    result
}

/// Attributes of `MPI_COMM_SELF` are deleted first thing in `MPI_Finalize`, the oldest last. Waiting for the other
/// ranks any earlier could deadlock a program whose own delete callbacks still send what those ranks wait for.
fn hook_finalize(mpi: &Mpi) -> bool {
    extern "C" fn copy(_: usize, _: c_int, _: usize, _: usize, _: usize, copied: &mut c_int) -> c_int {
        *copied = 0;
        SUCCESS
    }
    extern "C" fn delete() -> c_int {
        host::unnoticed(conclude);
        SUCCESS
    }
    let (functions, mut key) = (&mpi.functions, 0 as c_int);
    // SAFETY: each function gets the arguments of its signature. The key lives on until its attribute is deleted.
    unsafe {
        call(functions.comm_create_keyval, [copy as *const () as usize, delete as *const () as usize, out(&mut key), 0])
            == SUCCESS
            && [
                call(functions.comm_set_attr, [mpi.comm_self.0, key as usize, 0]),
                call(functions.comm_free_keyval, [out(&mut key)]),
            ][0] == SUCCESS
    }
}

/// Ends the window as `call`, which is `MPI_Finalize`, is entered.
pub fn close_window(call: Call) {
    let mut guard = WORLD.lock();
    let Some(world) = guard.as_mut().filter(|world| world.result.is_none()) else { return };
    // A plugin's serial stand-in for MPI has a function of this name too.
    if call.target().and_then(|target| target.library).is_some_and(|library| library != world.link.mpi.landmark) {
        return;
    }
    world.result = Some(world.measurement.close_window(call).0);
    stop_recording();
    let hooked = world.hooked;
    drop(guard);
    if !hooked {
        conclude();
    }
}

fn stop_recording() {
    Mpi::set_measured(None);
    Recorder::stop();
}

fn conclude() {
    if crate::process::is_forked_child() {
        return;
    }
    let Some(World { link, measurement, result, .. }) = WORLD.lock().take() else { return };
    stop_recording();
    let process =
        result.unwrap_or_else(|| measurement.process(Err("MPI_Finalize did not pass through popmeter".into())));
    host::on_large_stack(|| host::writing(|| block_on(measurement.conclude(&link, process, Scope::World))));
    // A rank that went on and exited with an error would have the launcher kill rank 0 as it writes.
    barrier(&link);
    link.close();
}

/// Explains why a run that never reached `MPI_Finalize` leaves nothing.
pub fn exit() {
    if WORLD.try_lock().is_some_and(|world| world.as_ref().is_some_and(|world| world.link.rank() == 0)) {
        host::say(
            "the program ended without MPI_Finalize, so there is no profile. Call it on every rank before exiting.",
        );
    }
}
