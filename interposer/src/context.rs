//! The frame around every measured call: enter, make the real call, count, leave.
//!
//! Nothing of popmeter's is borrowed or locked while the real call runs, since MPI may call back, jump away or throw.

use std::ffi::c_int;

use popmeter_callpath::OutOfMemory;
use popmeter_callpath::linking::keeping_errno;
use popmeter_profile::{Count, Site, Tally, Thread, Visit, leave_after};

use crate::arguments::{Handles, Ints, STATUS_WORDS, StatusArgument};
use crate::calls::requests::{self, Life};
use crate::library::Mpi;
use crate::traffic::Traffic;
use popmeter_profile::entry::Call;

pub const SUCCESS: c_int = 0;

/// A call to the library that is being measured.
#[derive(Clone, Copy)]
pub struct Context {
    pub call: Call,
    pub mpi: &'static Mpi,
    function: usize,
    /// These two are constants in each handler, so the compiler keeps only the code that they choose.
    arity: usize,
    is_hot: bool,
}

/// Leaves the call if an exception, or the end of the thread, unwinds through it.
struct LeaveOnUnwind(Visit);

impl Drop for LeaveOnUnwind {
    #[cold]
    fn drop(&mut self) {
        popmeter_profile::leave(self.0);
    }
}

/// One copy serves all calls that are slow or rare anyway.
#[inline(never)]
pub fn measure(call: Call, function: usize, count: &dyn Fn(&'static Tally) -> Result<(), OutOfMemory>) -> c_int {
    measure_inline(call, function, call.export().arity, |tally| keeping_errno(|| count(tally)))
}

#[inline(always)]
fn measure_inline(
    call: Call,
    function: usize,
    arity: usize,
    count: impl Fn(&'static Tally) -> Result<(), OutOfMemory>,
) -> c_int {
    let Some(visit) = enter(call) else { return forward(call) };
    run(
        call,
        function,
        arity,
        visit,
        #[inline(always)]
        |_, result| if result == SUCCESS { count(visit.tally()) } else { Ok(()) },
    )
}

#[inline(always)]
fn enter(call: Call) -> Option<Visit> {
    popmeter_profile::enter(
        #[inline(always)]
        move || Site::call(call.export().operation, call.origin()),
    )
}

/// Makes the real call, unmeasured.
#[inline(never)]
pub fn forward(call: Call) -> c_int {
    match call.target() {
        Some(target) => call.forward_to(target.address) as c_int,
        None => crate::process::missing_function(call.export().operation.name),
    }
}

#[inline(always)]
fn run(
    call: Call,
    function: usize,
    arity: usize,
    visit: Visit,
    after: impl FnOnce(&mut Thread, c_int) -> Result<(), OutOfMemory>,
) -> c_int {
    let guard = LeaveOnUnwind(visit);
    // SAFETY: the arity is that of the call's export.
    let result = unsafe { call.forward_with(function, arity) } as c_int;
    std::mem::forget(guard);
    leave_after(
        visit,
        #[inline(always)]
        |thread| after(thread, result),
    );
    result
}

impl Context {
    #[inline(always)]
    pub fn of(call: Call, arity: usize, is_hot: bool) -> Option<Self> {
        let (mpi, target) = (Mpi::measured()?, call.target()?);
        target.library.is_none_or(|library| library == mpi.landmark).then_some(Self {
            call,
            mpi,
            function: target.address,
            arity,
            is_hot,
        })
    }

    /// `None` if this call is not measured, as when it is made inside another.
    #[inline(always)]
    pub fn enter(self) -> Option<Visit> {
        enter(self.call)
    }

    /// Makes the real call, gives its result to `after`, and leaves.
    #[inline(always)]
    pub fn run(self, visit: Visit, after: impl FnOnce(&mut Thread, c_int) -> Result<(), OutOfMemory>) -> c_int {
        run(self.call, self.function, self.arity, visit, after)
    }

    /// Times the call, and runs `count` if it succeeds. Only then are its arguments known to be valid.
    #[inline(always)]
    pub fn counts(self, count: impl Fn(&'static Tally) -> Result<(), OutOfMemory>) -> c_int {
        if self.is_hot {
            measure_inline(self.call, self.function, self.arity, count)
        } else {
            measure(self.call, self.function, &count)
        }
    }

    #[inline(always)]
    pub fn blocks(self, traffic: impl Fn(&Mpi) -> Result<Traffic, OutOfMemory>) -> c_int {
        self.counts(
            #[inline(always)]
            move |tally| traffic(self.mpi).map(|traffic| traffic.start.count(tally)),
        )
    }

    /// A blocking call whose status tells what came in.
    #[inline(always)]
    pub fn with_status(self, status: StatusArgument, traffic: impl Fn(&Mpi) -> Traffic) -> c_int {
        let mut room = [0; STATUS_WORDS];
        // SAFETY: the call has one status, and `room` outlives it.
        let status = unsafe { status.observe(self, room.as_mut_ptr()) };
        self.counts(
            #[inline(always)]
            move |tally| {
                let Traffic { start, finish } = traffic(self.mpi);
                start.count(tally);
                // SAFETY: the call has succeeded.
                finish.count(tally, || unsafe { status.get(0) });
                Ok(())
            },
        )
    }

    #[inline(always)]
    fn makes(self, request: Handles, life: Life, traffic: impl Fn(&Mpi) -> Result<Traffic, OutOfMemory>) -> c_int {
        // SAFETY: the call has succeeded, and so has made a request.
        self.counts(
            #[inline(always)]
            move |tally| requests::add(unsafe { request.get(0) }, life, traffic(self.mpi)?, tally),
        )
    }

    #[inline(always)]
    pub fn starts(self, request: Handles, traffic: impl Fn(&Mpi) -> Result<Traffic, OutOfMemory>) -> c_int {
        self.makes(request, Life::Once, traffic)
    }

    #[inline(always)]
    pub fn prepares(self, request: Handles, traffic: impl Fn(&Mpi) -> Result<Traffic, OutOfMemory>) -> c_int {
        self.makes(request, Life::Persistent, traffic)
    }

    /// A call that sets `found` to zero if there is nothing yet.
    #[inline(always)]
    pub fn polls(self, found: Ints) -> c_int {
        self.counts(
            #[inline(always)]
            move |tally| {
                // SAFETY: the call has succeeded, and so has set it.
                tally.add(Count::EmptyPolls, (unsafe { found.get(0) } == 0).into());
                Ok(())
            },
        )
    }
}
