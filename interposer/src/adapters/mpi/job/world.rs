//! A measurement of all ranks of `MPI_COMM_WORLD`. The ranks communicate inside `MPI_Init` and `MPI_Finalize`, and
//! popmeter sends nothing in between.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::sync::atomic::Ordering;
use std::time::Duration;

use popmeter_counters::monotonic_nanos;
use popmeter_primitives::Mutex;
use popmeter_primitives::address_space::{announce_unmapping, as_essential};
use popmeter_profile::entry::{InterceptedCall, call};
use popmeter_reduce::pieces::PiecePath;
use popmeter_reduce::{ProcessInput, ReductionScope};
use popmeter_replay::{ClockOffset, measure_offset};
use popmeter_settings::Settings;
use popmeter_transport::{BinomialTree, Failure, Outcome, Transport, attempt, block_on};

use crate::adapters::mpi::job::handshake::all_ranks_have_preload;
use crate::adapters::mpi::job::launcher;
use crate::adapters::mpi::job::transport::MpiTransport;
use crate::adapters::mpi::library::handle::{SUCCESS, out};
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::host::background::{BackgroundThread, FutexWord};
use crate::host::guard::{guarded_on_large_stack, without_write_signals};
use crate::host::identity::{clock_domain, is_forked_child};
use crate::host::stderr::{keep_stderr, say};
use crate::lifecycle::adapter::InitCall;
use crate::lifecycle::measurement::{ActiveMeasurement, check_destination, explain_missing_profile, stop_recording};
use crate::lifecycle::setup::{MeasurementSetup, has_run_for};
use crate::lifecycle::snapshots;

struct WorldMeasurement {
    mpi: &'static MpiLibrary,
    /// `None` if the ranks do not communicate.
    transport: Option<MpiTransport>,
    /// The failure, if the measurement could not be started on this rank.
    measurement: Outcome<&'static ActiveMeasurement>,
    snapshot_path: PiecePath,
    /// The shortest run that is worth a result. If the ranks communicate, all have rank 0's.
    min_runtime: Option<Duration>,
    /// Whether MPI will call [`conclude`] from inside `MPI_Finalize`.
    hooked: bool,
    /// Whether the window has been closed, which happens on entry into `MPI_Finalize`.
    is_closed: bool,
    /// The results of the closed window.
    result: Option<&'static ProcessInput>,
}

static WORLD: Mutex<Option<WorldMeasurement>> = Mutex::new(None);

pub fn is_running() -> bool {
    WORLD.lock().is_some()
}

/// Starts the measurement, inside `MPI_Init` and after the real call. `sessions_open` says whether the program has used
/// sessions before.
pub fn start(mpi: &'static MpiLibrary, init_call: InitCall, sessions_open: bool) {
    let (mut setup, messages) = MeasurementSetup::read();
    mpi.concurrent.store(mpi.provides_thread_multiple() || sessions_open, Ordering::Relaxed);
    let world = MpiTransport::over_the_world(mpi);
    let Settings { communicate, start_warning, .. } = setup.settings;
    let (rank, size) = (world.rank(), world.size());
    if rank == 0 {
        keep_stderr();
    }
    let contact =
        || if communicate && all_ranks_have_preload(mpi) != Some(false) { MpiTransport::open(mpi) } else { None };
    let transport = with_warning(start_warning, rank, contact);
    // Ranks may have different environments. Each message is to appear once, and rank 0 decides on the result.
    let own = (BTreeSet::from_iter(messages), (setup.own_directory().into_os_string(), setup.settings.min_runtime));
    let (messages, (directory, min_runtime)) = match &transport {
        Some(transport) => {
            let agree = || {
                block_on(
                    BinomialTree::new(transport).allreduce(own.clone(), |(all, _), (others, _)| all.extend(others)),
                )
            };
            failing_together(transport, agree).flatten().unwrap_or(own)
        }
        None => {
            setup.settings.replay = false;
            setup
                .notes
                .push("The ranks did not communicate, so each one's window starts as it leaves MPI_Init.".into());
            let (messages, _) = own;
            (messages, (setup.destination.for_pieces(None, launcher::job()).into(), setup.settings.min_runtime))
        }
    };
    setup.settings.min_runtime = min_runtime;
    if rank == 0 {
        for message in &messages {
            say(message);
        }
        check_destination(&setup.destination);
    }
    if sessions_open {
        setup.notes.push("MPI calls made in sessions before MPI_Init count as computation in start-up.".into());
    }
    let hooked = transport.is_some() && hook_finalize(mpi);
    let snapshot_path = PiecePath { directory: directory.into(), rank, size, scope: ReductionScope::World }.unused();
    let start = || {
        ActiveMeasurement::start(setup, snapshot_path.clone(), Some(init_call), || {
            transport.as_ref().map(synchronise).unwrap_or_default()
        })
    };
    let measurement = attempt(rank, start).inspect_err(|failure| {
        stop_recording();
        if let Some(transport) = &transport {
            transport.give_up(failure);
        }
    });
    *WORLD.lock() = Some(WorldMeasurement {
        mpi,
        transport,
        measurement,
        snapshot_path,
        min_runtime,
        hooked,
        is_closed: false,
        result: None,
    });
}

/// Runs a part of the protocol between the ranks. If that panics, the other ranks are told, so that none is left
/// waiting.
fn failing_together<T>(transport: &MpiTransport, part: impl FnOnce() -> T) -> Outcome<T> {
    attempt(transport.rank(), part).inspect_err(|failure| as_essential(|| transport.give_up(failure)))
}

/// Measures this host's clock offset, and then lets all ranks go on at the same moment.
fn synchronise(transport: &MpiTransport) -> ClockOffset {
    let offset = block_on(measure_offset(transport, clock_domain(), monotonic_nanos));
    // A rank that waits long in the first barrier starts to sleep between its polls. The second finds all ranks awake,
    // and releases them together.
    barrier(transport);
    barrier(transport);
    offset.unwrap_or_default()
}

fn barrier(transport: &MpiTransport) {
    block_on(BinomialTree::new(transport).allreduce((), |(), ()| ())).ok();
}

/// Runs `wait`, and says what is probably wrong if that takes longer than `timeout`.
fn with_warning<T>(timeout: Option<Duration>, rank: u32, wait: impl FnOnce() -> T) -> T {
    // It is not known which ranks have the preload, so any may have to warn. Higher ranks wait longer, so that the
    // first message comes alone.
    let Some(timeout) = timeout.map(|timeout| timeout.saturating_add(timeout / 4 * (rank + 1).ilog2())) else {
        return wait();
    };
    static IS_OVER: FutexWord = FutexWord::new(0);
    let watch = move || {
        if IS_OVER.wait_while(Some(timeout), |is_over| is_over == 0) == 0 {
            say(&format!(
                "rank {rank} has waited {timeout:?} for the other ranks in MPI_Init. If some lack the preload, the job \
                 cannot go on. Start every rank with popmeter run, or forward LD_PRELOAD to all hosts (with Open MPI: \
                 mpirun -x LD_PRELOAD). To measure only some ranks, set POPMETER_COMMUNICATE=off."
            ));
        }
    };
    let watcher = BackgroundThread::spawn(watch);
    let result = wait();
    IS_OVER.update(|_| 1);
    if let Some(watcher) = watcher {
        watcher.join();
    }
    result
}

/// Has MPI call [`conclude`] from inside `MPI_Finalize`, and returns whether that has worked.
///
/// The attributes of `MPI_COMM_SELF` are deleted first thing in `MPI_Finalize`, the oldest last, and this sets the
/// oldest. Waiting for the other ranks any earlier could deadlock a program whose own delete callbacks still send what
/// those ranks wait for.
fn hook_finalize(mpi: &MpiLibrary) -> bool {
    extern "C" fn copy(_: usize, _: c_int, _: usize, _: usize, _: usize, copied: &mut c_int) -> c_int {
        *copied = 0;
        SUCCESS
    }
    extern "C" fn delete() -> c_int {
        guarded_on_large_stack(conclude);
        SUCCESS
    }
    let functions = &mpi.functions;
    let mut key: c_int = 0;
    // SAFETY: each function gets the arguments of its signature. The key lives on until its attribute is deleted.
    unsafe {
        let (copy, delete) = (copy as *const () as usize, delete as *const () as usize);
        if call(functions.comm_create_keyval, [copy, delete, out(&mut key), 0]) != SUCCESS {
            return false;
        }
        let is_set = call(functions.comm_set_attr, [mpi.comm_self.0, key as usize, 0]) == SUCCESS;
        call(functions.comm_free_keyval, [out(&mut key)]);
        is_set
    }
}

/// Closes the window as `call`, which is `MPI_Finalize`, is entered.
pub fn close_window(call: InterceptedCall) {
    let mut guard = WORLD.lock();
    let Some(world) = guard.as_mut().filter(|world| !world.is_closed) else { return };
    // A call that goes to another library, such as a plugin's serial stub of MPI, does not close the window.
    if call.target().and_then(|target| target.library).is_some_and(|library| library != world.mpi.probe_address) {
        return;
    }
    let close = |measurement: &ActiveMeasurement| {
        attempt(world.snapshot_path.rank, || measurement.close_window(call).0)
            .unwrap_or_else(|failure| as_essential(|| measurement.process(Err(failure.reason))))
    };
    world.is_closed = true;
    world.result = world.measurement.as_ref().ok().copied().map(close).map(snapshots::set_final_results);
    stop_recording();
    let hooked = world.hooked;
    drop(guard);
    if !hooked {
        conclude();
    }
}

/// Writes the profile together with the other ranks, or else saves this rank's results as a snapshot.
fn conclude() {
    if is_forked_child() {
        return;
    }
    let Some(WorldMeasurement { transport, measurement, snapshot_path, min_runtime, result, .. }) = WORLD.lock().take()
    else {
        return;
    };
    stop_recording();
    let unseen = |measurement: &ActiveMeasurement| {
        snapshots::set_final_results(measurement.process(Err("MPI_Finalize did not pass through popmeter".into())))
    };
    let own =
        measurement.map(|measurement| (measurement, result.unwrap_or_else(|| as_essential(|| unseen(measurement)))));
    without_write_signals(|| match transport {
        Some(transport) => {
            announce_unmapping();
            let any_has_run_long = || {
                let any = BinomialTree::new(&transport);
                block_on(any.allreduce(has_run_for(min_runtime), |any, other| *any |= other)) != Ok(false)
            };
            let is_worth_result = min_runtime.is_none() || failing_together(&transport, any_has_run_long) != Ok(false);
            // A run that is too short ends as if its profile had been written, so that no pieces stay either.
            let outcome = if is_worth_result { reduce(&transport, &own) } else { Ok(Some(true)) };
            as_essential(|| finish_together(transport, own, outcome, &snapshot_path));
        }
        None if has_run_for(min_runtime) => save_final_snapshot(own.map(|(_, process)| process), &snapshot_path),
        None => _ = snapshots::stop(),
    });
}

/// This rank's measurement and its results, or the failure that has kept it from starting.
type OwnResults = Outcome<(&'static ActiveMeasurement, &'static ProcessInput)>;

/// Saves the results of a rank that does not communicate, for `popmeter report` to merge.
fn save_final_snapshot(process: Outcome<&'static ProcessInput>, snapshot_path: &PiecePath) {
    snapshots::stop();
    let failure = |error| Failure {
        rank: snapshot_path.rank,
        reason: format!("no piece was saved in {:?}: {error}", snapshot_path.directory),
    };
    match process.and_then(|process| snapshots::save_final(snapshot_path, process).map_err(failure)) {
        Ok(()) if snapshot_path.is_first_to_ask() => say(&format!(
            "the ranks do not communicate, as some lack the preload or have POPMETER_COMMUNICATE=off. {}",
            snapshots::how_to_report(snapshot_path)
        )),
        Err(failure) if snapshot_path.rank == 0 => {
            say(&format!("the profile will be incomplete, because of {failure}."))
        }
        _ => {}
    }
}

/// Runs the reduction and the replay with all ranks. On rank 0, the result says whether the profile was written.
fn reduce(transport: &MpiTransport, own: &OwnResults) -> Outcome<Option<bool>> {
    let (measurement, process) = as_essential(|| own.clone())?;
    failing_together(transport, || block_on(measurement.conclude(transport, process)))?.transpose()
}

/// Ends the protocol between the ranks, whatever the `outcome` of the reduction. If there is no profile, each rank saves
/// its results as a snapshot.
fn finish_together(
    transport: MpiTransport,
    own: OwnResults,
    outcome: Outcome<Option<bool>>,
    snapshot_path: &PiecePath,
) {
    let tree = BinomialTree::new(&transport);
    let is_written = outcome == Ok(Some(true));
    // All ranks learn whether the profile was written. Waiting for that also keeps a rank from going on and exiting
    // with an error, for which the launcher would kill rank 0 while it writes.
    let is_written =
        block_on(transport.drain()).and_then(|()| block_on(tree.allreduce(is_written, |any, other| *any |= other)));
    if is_written == Ok(true) {
        if let Ok((measurement, _)) = &own {
            measurement.discard_snapshot();
        }
    } else {
        snapshots::stop();
        let is_saved = own.is_ok_and(|(_, process)| snapshots::save_final(snapshot_path, process).is_ok());
        let has_snapshots = block_on(tree.allreduce(is_saved, |any, other| *any |= other)) == Ok(true);
        if snapshot_path.rank == 0 {
            explain_missing_profile(outcome.err(), has_snapshots.then_some(snapshot_path));
        }
    }
    transport.close();
}
