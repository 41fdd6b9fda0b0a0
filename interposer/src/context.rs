//! The frame around every measured call: enter, make the real call, count, leave.
//!
//! Nothing of popmeter's is borrowed or locked while the real call runs, since MPI may call back, jump away or throw.

use std::ffi::c_int;

use popmeter_metrics::CallClass;
use popmeter_primitives::{OutOfMemory, keeping_errno};
use popmeter_profile::{Tally, Thread, Visit, leave_and, with_thread};

use crate::arguments::{Handles, Ints, Outcome, STATUS_WORDS, StatusArgument};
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
    /// A constant in each handler, so the compiler keeps only the code that it chooses.
    arity: usize,
}

/// Leaves the call if an exception, or the end of the thread, unwinds through it.
pub struct LeaveOnUnwind(pub Visit);

impl Drop for LeaveOnUnwind {
    #[cold]
    fn drop(&mut self) {
        popmeter_profile::leave(self.0);
    }
}

type Counted = Result<(), OutOfMemory>;
type Moves<'a> = &'a dyn Fn(&Mpi) -> Result<Traffic, OutOfMemory>;

#[inline(always)]
fn note_blocking(thread: &mut Thread, mpi: &Mpi, tally: &Tally, traffic: Traffic, status: Option<Outcome>) -> Counted {
    traffic.start.count(tally);
    if let Some(status) = status {
        traffic.finish.count(tally, status);
    }
    traffic.route.log(thread, mpi, status)
}

#[inline(always)]
pub fn measure(
    call: Call,
    function: usize,
    arity: usize,
    found: Option<Ints>,
    count: impl Fn(&mut Thread, &'static Tally) -> Counted,
) -> c_int {
    let Some(visit) = enter(call) else { return forward(call) };
    let result = run(call, function, arity, visit);
    // SAFETY: the call has succeeded, and so has set it.
    let is_empty = result == SUCCESS && found.is_some_and(|found| unsafe { found.get(0) } == 0);
    leave_and(
        visit,
        is_empty,
        #[inline(always)]
        move |thread| if result == SUCCESS && !is_empty { count(thread, visit.tally()) } else { Ok(()) },
    );
    result
}

#[inline(always)]
fn enter(call: Call) -> Option<Visit> {
    popmeter_profile::enter_call(call).or_else(|| enter_from_callback(call))
}

/// Making and freeing communicators and windows runs the callbacks of their attributes, and what those send must be
/// in the log. Other calls inside calls are MPI's own, or another tool passes the outer call on.
#[cold]
fn enter_from_callback(call: Call) -> Option<Visit> {
    let export = call.export();
    with_thread(|thread| {
        let is_from_callback = thread.open_call().is_some_and(|(outer, _)| {
            let is_passed_on = std::ptr::eq(outer, export.operation) && export.next.name.to_bytes().starts_with(b"P");
            matches!(outer.class, CallClass::CommManagement | CallClass::WindowManagement) && !is_passed_on
        });
        Ok(is_from_callback.then(|| thread.enter_from_callback()).flatten())
    })?
}

/// Makes the real call, unmeasured.
#[cold]
#[inline(never)]
pub fn forward(call: Call) -> c_int {
    match call.target() {
        Some(target) => call.forward_to(target.address) as c_int,
        None => crate::process::missing_function(call.export().operation.name),
    }
}

#[inline(always)]
fn run(call: Call, function: usize, arity: usize, visit: Visit) -> c_int {
    let guard = LeaveOnUnwind(visit);
    // SAFETY: the arity is that of the call's export.
    let result = unsafe { call.forward_with(function, arity) } as c_int;
    std::mem::forget(guard);
    result
}

impl Context {
    #[inline(always)]
    pub fn of(call: Call, arity: usize) -> Option<Self> {
        let (mpi, target) = (Mpi::measured()?, call.target()?);
        target.library.is_none_or(|library| library == mpi.landmark).then_some(Self {
            call,
            mpi,
            function: target.address,
            arity,
        })
    }

    /// For a cold call, which would otherwise have the hot path lay this out in memory.
    #[inline(always)]
    pub fn copy(self) -> Self {
        Self { call: self.call, mpi: self.mpi, function: self.function, arity: self.call.export().arity }
    }

    /// `None` if this call is not measured, as when it is made inside another.
    #[inline(always)]
    pub fn enter(self) -> Option<Visit> {
        enter(self.call)
    }

    /// Makes the real call. [`leave_and`] must follow.
    #[inline(always)]
    pub fn run(self, visit: Visit) -> c_int {
        run(self.call, self.function, self.arity, visit)
    }

    pub fn run_timed(self, visit: Visit) -> c_int {
        let result = self.run(visit);
        leave_and(visit, false, |_| Ok(()));
        result
    }

    pub fn timed(self) -> c_int {
        self.counts(|_, _| Ok(()))
    }

    /// Times and logs the call, and runs `count` if it succeeds. Only then are its arguments known to be valid.
    #[inline]
    pub fn counts(self, count: impl Fn(&mut Thread, &'static Tally) -> Counted) -> c_int {
        self.polls_and(None, &count)
    }

    /// Like `counts`, for a call that may set `found` to zero if there is nothing yet.
    #[inline(never)]
    pub fn polls_and(self, found: Option<Ints>, count: &dyn Fn(&mut Thread, &'static Tally) -> Counted) -> c_int {
        measure(self.call, self.function, self.arity, found, |thread, tally| keeping_errno(|| count(thread, tally)))
    }

    #[inline(never)]
    pub fn blocks(self, traffic: Moves<'_>) -> c_int {
        self.counts(|thread, tally| note_blocking(thread, self.mpi, tally, traffic(self.mpi)?, None))
    }

    /// A blocking call whose status tells what came in.
    #[inline(never)]
    pub fn with_status(self, status: StatusArgument, traffic: &dyn Fn(&Mpi) -> Traffic) -> c_int {
        let mut room = [0; STATUS_WORDS];
        // SAFETY: the call has one status, `room` outlives it, and it is read only after success.
        unsafe {
            let status = status.observe(self, room.as_mut_ptr());
            self.counts(|thread, tally| note_blocking(thread, self.mpi, tally, traffic(self.mpi), Some(status.get(0))))
        }
    }

    #[inline(never)]
    pub fn makes(self, request: Handles, life: Life, traffic: Moves<'_>) -> c_int {
        self.counts(|thread, tally| {
            // SAFETY: the call has succeeded, and so has made a request.
            requests::add(thread, self.mpi, unsafe { request.get(0) }, life, traffic(self.mpi)?, tally)
        })
    }
}

/// The same for a call so short and so dense that it deserves its own copy of the counting. Each copy is slow to build.
#[derive(Clone, Copy)]
pub struct Hot(pub Context);

impl Hot {
    #[inline(always)]
    fn counts(self, found: Option<Ints>, count: impl Fn(&mut Thread, &'static Tally) -> Counted) -> c_int {
        measure(self.0.call, self.0.function, self.0.arity, found, count)
    }

    #[inline(always)]
    pub fn polls(self, found: Ints) -> c_int {
        self.counts(Some(found), |_, _| Ok(()))
    }

    #[inline(always)]
    pub fn blocks(self, traffic: impl Fn(&Mpi) -> Result<Traffic, OutOfMemory>) -> c_int {
        self.counts(
            None,
            #[inline(always)]
            move |thread, tally| note_blocking(thread, self.0.mpi, tally, traffic(self.0.mpi)?, None),
        )
    }

    #[inline(always)]
    pub fn with_status(self, status: StatusArgument, traffic: impl Fn(&Mpi) -> Traffic) -> c_int {
        let (mpi, mut room) = (self.0.mpi, [0; STATUS_WORDS]);
        // SAFETY: as for a `Context`.
        unsafe {
            let status = status.observe(self.0, room.as_mut_ptr());
            self.counts(
                None,
                #[inline(always)]
                move |thread, tally| note_blocking(thread, mpi, tally, traffic(mpi), Some(status.get(0))),
            )
        }
    }

    #[inline(always)]
    pub fn makes(
        self,
        request: impl Fn() -> Handles,
        life: Life,
        traffic: impl Fn(&Mpi) -> Result<Traffic, OutOfMemory>,
    ) -> c_int {
        let mpi = self.0.mpi;
        // SAFETY: as for a `Context`.
        self.counts(
            None,
            #[inline(always)]
            move |thread, tally| requests::add(thread, mpi, unsafe { request().get(0) }, life, traffic(mpi)?, tally),
        )
    }
}
