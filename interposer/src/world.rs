//! A measurement of all ranks of `MPI_COMM_WORLD`. Between its start and its end, popmeter sends nothing.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use popmeter_counters::monotonic_nanos;
use popmeter_profile::Recorder;
use popmeter_reduce::pieces::Shelf;
use popmeter_reduce::{Process, Scope};
use popmeter_replay::{Offset, measure_offset};
use popmeter_settings::Settings;
use popmeter_transport::{Failure, Outcome, Transport, Tree, attempt, block_on};

use crate::background::{Background, Watched};
use crate::context::SUCCESS;
use crate::library::{Mpi, out};
use crate::link::Link;
use crate::measurement::{Measurement, Opening, check_destination};
use crate::roll_call::are_all_here;
use crate::setup::Setup;
use crate::{host, launcher, saver};
use popmeter_profile::entry::{Call, call};

struct World {
    mpi: &'static Mpi,
    /// `None` if the ranks do not communicate.
    link: Option<Link>,
    measurement: Outcome<&'static Measurement>,
    shelf: Shelf,
    /// Whether MPI will call [`conclude`] from inside `MPI_Finalize`.
    hooked: bool,
    /// Set on entry into `MPI_Finalize`.
    is_closed: bool,
    result: Option<Process>,
}

static WORLD: Mutex<Option<World>> = Mutex::new(None);

pub fn is_running() -> bool {
    WORLD.lock().is_some()
}

pub fn start(mpi: &'static Mpi, opening: Opening, sessions_open: bool) {
    let (mut setup, messages) = Setup::read();
    mpi.concurrent.store(mpi.provides_thread_multiple() || sessions_open, Ordering::Relaxed);
    let (world, Settings { communicate, start_warning, .. }) = (Link::over_the_world(mpi), setup.settings.clone());
    let (rank, size) = (world.rank(), world.size());
    if rank == 0 {
        host::keep_stderr();
    }
    let contact = || (communicate && are_all_here(mpi) != Some(false)).then(|| Link::open(mpi))?;
    let link = with_warning(start_warning, rank, contact);
    // Ranks may have different environments. Each message is to appear once, and rank 0 chooses the directory.
    let own = (BTreeSet::from_iter(messages), setup.own_directory().into_os_string());
    let (messages, directory) = match &link {
        Some(link) => {
            let agree = || block_on(Tree::new(link).agree(own.clone(), |all, other| all.0.extend(other.0)));
            guarded(link, agree).flatten().unwrap_or(own)
        }
        None => {
            setup.settings.replay = false;
            setup
                .notes
                .push("The ranks did not communicate, so each one's window starts as it leaves MPI_Init.".into());
            (own.0, setup.destination.for_pieces(None, launcher::job()).into())
        }
    };
    if rank == 0 {
        messages.iter().for_each(|message| host::say(message));
        check_destination(&setup.destination);
    }
    setup.notes.extend(
        sessions_open.then(|| "MPI calls made in sessions before MPI_Init count as computation in start-up.".into()),
    );
    let (hooked, shelf) = (
        link.is_some() && hook_finalize(mpi),
        Shelf { directory: directory.into(), rank, size, scope: Scope::World }.unused(),
    );
    let start = || {
        Measurement::start(setup, shelf.clone(), Some((mpi, opening)), || {
            link.as_ref().map(synchronise).unwrap_or_default()
        })
    };
    let measurement = attempt(rank, start).inspect_err(|failure| {
        stop_recording();
        link.iter().for_each(|link| link.give_up(failure));
    });
    *WORLD.lock() = Some(World { mpi, link, measurement, shelf, hooked, is_closed: false, result: None });
}

/// Runs a part of the protocol. If that panics, no other rank is left waiting.
fn guarded<T>(link: &Link, part: impl FnOnce() -> T) -> Outcome<T> {
    attempt(link.rank(), part).inspect_err(|failure| link.give_up(failure))
}

fn synchronise(link: &Link) -> Offset {
    let offset = block_on(measure_offset(link, host::clock_domain(), monotonic_nanos));
    // The first pass may wait long, and then naps. The second finds all ranks awake, and releases them together.
    (0..2).for_each(|_| barrier(link));
    offset.unwrap_or_default()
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
    static IS_OVER: Watched = Watched::new(0);
    let watch = move || {
        if IS_OVER.wait_while(Some(patience), |is_over| is_over == 0) == 0 {
            host::say(&format!(
                "rank {rank} has waited {patience:?} for the other ranks in MPI_Init. If some lack the preload, the job \
                 cannot go on. Start every rank with popmeter run, or forward LD_PRELOAD to all hosts (with Open MPI: \
                 mpirun -x LD_PRELOAD). To measure only some ranks, set POPMETER_COMMUNICATE=off."
            ));
        }
    };
    let (watcher, result) = (Background::spawn(watch), wait());
    IS_OVER.update(|_| 1);
    watcher.into_iter().for_each(Background::join);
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
    let Some(world) = guard.as_mut().filter(|world| !world.is_closed) else { return };
    // A plugin's serial stand-in for MPI has a function of this name too.
    if call.target().and_then(|target| target.library).is_some_and(|library| library != world.mpi.landmark) {
        return;
    }
    let close = |measurement: &Measurement| {
        attempt(world.shelf.rank, || measurement.close_window(call).0)
            .unwrap_or_else(|failure| measurement.process(Err(failure.reason)))
    };
    (world.is_closed, world.result) = (true, world.measurement.clone().ok().map(close));
    world.result.iter().for_each(saver::hold);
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

pub fn no_profile(failure: &Failure) -> String {
    format!("there is no profile, because of {failure}. The program is not affected.")
}

fn conclude() {
    if crate::process::is_forked_child() {
        return;
    }
    let Some(World { link, measurement, shelf, result, .. }) = WORLD.lock().take() else { return };
    stop_recording();
    let unseen =
        |measurement: &Measurement| measurement.process(Err("MPI_Finalize did not pass through popmeter".into()));
    let own = measurement.map(|measurement| (measurement, result.unwrap_or_else(|| unseen(measurement))));
    host::on_large_stack(|| {
        host::writing(|| match link {
            Some(link) => conclude_together(link, own, &shelf),
            None => leave_piece(own.map(|(_, process)| process), &shelf),
        })
    });
}

fn leave_piece(process: Outcome<Process>, shelf: &Shelf) {
    saver::stop();
    let failure =
        |error| Failure { rank: shelf.rank, reason: format!("no piece was saved in {:?}: {error}", shelf.directory) };
    match process.and_then(|process| shelf.save(&process).map_err(failure)) {
        Ok(()) if shelf.is_first_to_ask() => host::say(&format!(
            "the ranks do not communicate, as some lack the preload or have POPMETER_COMMUNICATE=off. {}",
            saver::how_to_report(shelf)
        )),
        Err(failure) if shelf.rank == 0 => host::say(&format!("the profile will be incomplete, because of {failure}.")),
        _ => {}
    }
}

/// If that gives no profile, the ranks save their pieces.
fn conclude_together(link: Link, own: Outcome<(&Measurement, Process)>, shelf: &Shelf) {
    let reduce = |(measurement, process): &(&Measurement, Process)| {
        guarded(&link, || block_on(measurement.conclude(&link, process.clone())))
    };
    let outcome = own.as_ref().map_err(Failure::clone).and_then(reduce).and_then(Option::transpose);
    let (tree, is_written) = (Tree::new(&link), outcome == Ok(Some(true)));
    // This also keeps a rank from going on and exiting with an error, for which the launcher would kill rank 0.
    let is_written =
        block_on(link.settle()).and_then(|()| block_on(tree.agree(is_written, |any, other| *any |= other)));
    if is_written == Ok(true) {
        own.iter().for_each(|(measurement, _)| measurement.discard_piece());
    } else {
        saver::stop();
        let is_saved = own.is_ok_and(|(_, process)| shelf.save(&process).is_ok());
        let has_pieces = block_on(tree.agree(is_saved, |any, other| *any |= other)) == Ok(true);
        let parts = outcome
            .err()
            .map(|failure| no_profile(&failure))
            .into_iter()
            .chain(has_pieces.then(|| saver::how_to_report(shelf)));
        Some(Vec::from_iter(parts).join(" "))
            .filter(|text| shelf.rank == 0 && !text.is_empty())
            .inspect(|text| host::say(text));
    }
    link.close();
}
