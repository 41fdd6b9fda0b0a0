//! What the libgomp entry points and the OMPT callbacks share in reporting events to the recorder.

use std::sync::OnceLock;

use popmeter_profile::paradigms::openmp::{OmpTeam, needs_releases, note_acquisition, note_release};
use popmeter_profile::{EventSite, Recorder, Visit, with_thread};

use crate::coverage;

// A team has three words of payload, in which the thread that forks it leaves what the members need. These are their
// indexes.

/// Tells how the team was started: [`ENDS_SEPARATELY`], [`FORKED_THROUGH_OMPT`], or 0. For `GOMP_parallel_reductions`
/// it is a copy of the first word of the program's data instead, since the runtime reads that through the team's
/// address.
pub const KIND_WORD: usize = 0;
/// The address of the outlined body. With OMPT, it is the return address of the call that has forked the team.
pub const CODE_WORD: usize = 1;
/// The argument of the outlined body. With OMPT, it is 1 for the body of a `teams` construct, and otherwise 0.
pub const DATA_WORD: usize = 2;

/// The kind of a team whose region ends with a call of `GOMP_parallel_end`.
pub const ENDS_SEPARATELY: usize = 1;
/// The kind of a team whose fork was reported by an OMPT callback.
pub const FORKED_THROUGH_OMPT: usize = 2;

static START_MEASUREMENT: OnceLock<fn()> = OnceLock::new();

pub fn set_measurement_starter(start: fn()) {
    START_MEASUREMENT.get_or_init(|| start);
}

/// Starts a measurement if none is running, as in a program without MPI.
#[inline]
pub fn ensure_recorder() {
    if let Some(start) = START_MEASUREMENT.get()
        && Recorder::running().is_none()
    {
        start();
    }
}

/// Reports that the calling thread is about to start a team. `None` if the region is not measured.
pub fn fork(site: EventSite) -> Option<&'static OmpTeam> {
    if coverage::is_disabled() {
        return None;
    }
    ensure_recorder();
    with_thread(|thread| thread.openmp.fork(&mut thread.core, &site))?
}

/// Leaves `visit`, in which the calling thread has got the lock with the identifier `lock`.
pub fn acquired(visit: Visit, lock: u64) {
    with_thread(|thread| {
        note_acquisition(thread, visit, lock);
        Ok(())
    });
}

/// Notes the moment at which the calling thread gives up a lock.
#[inline(always)]
pub fn released(lock: u64) {
    #[inline(never)]
    fn note(lock: u64) {
        with_thread(|thread| {
            note_release(thread, lock);
            Ok(())
        });
    }
    if needs_releases() {
        note(lock);
    }
}
