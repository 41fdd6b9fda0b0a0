//! What is particular to each paradigm, on top of the [`ThreadCore`] that they all share.
//!
//! A paradigm's events are functions that take the thread's core. If it needs state of its own on each thread, that is
//! a type in its module, which implements `ParadigmState` and is a field of [`Thread`]. No paradigm uses another.

pub mod gpu;
pub mod io;
pub mod mpi;
pub mod openmp;
mod state;
pub mod user;

use std::ops::{Deref, DerefMut};

use popmeter_primitives::OutOfMemory;

use crate::paradigms::mpi::MpiState;
use crate::paradigms::openmp::state::OpenMpState;
use crate::paradigms::state::ParadigmState;
use crate::recorder::process::Recorder;
use crate::thread::state::ThreadCore;

/// One thread's whole state, which [`crate::with_thread`] lends. It dereferences to its core.
#[repr(C)]
pub struct Thread {
    /// The core comes first, since every measured call uses its first fields.
    pub core: ThreadCore,
    pub mpi: MpiState,
    pub openmp: OpenMpState,
}

impl Thread {
    pub(crate) fn new(recorder: &'static Recorder) -> Result<Self, OutOfMemory> {
        Ok(Self { core: ThreadCore::new(recorder)?, mpi: MpiState::default(), openmp: OpenMpState::default() })
    }

    /// The core, and the state of every paradigm.
    fn parts(&mut self) -> (&mut ThreadCore, [&mut dyn ParadigmState; 2]) {
        let Self { core, mpi, openmp } = self;
        (core, [mpi, openmp])
    }

    /// Counts all that the paradigms have put off. To be called before this thread takes a recording.
    pub fn flush(&mut self) -> Result<(), OutOfMemory> {
        let (core, states) = self.parts();
        if core.has_jumped() {
            core.abandon_open_call();
        }
        for state in states {
            state.flush(core)?;
        }
        Ok(())
    }

    /// Prepares the state of a thread that has exited for use by the calling thread.
    pub(crate) fn move_to_this_thread(&mut self) -> Result<(), OutOfMemory> {
        let (core, states) = self.parts();
        for state in states {
            state.reset();
        }
        core.move_to_this_thread()
    }
}

impl Deref for Thread {
    type Target = ThreadCore;

    #[inline(always)]
    fn deref(&self) -> &ThreadCore {
        &self.core
    }
}

impl DerefMut for Thread {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut ThreadCore {
        &mut self.core
    }
}
