//! The frame around every measured call: enter, make the real call, count, leave.
//!
//! Nothing of popmeter's is borrowed or locked while the real call runs, since MPI may call back, jump away or throw.

use std::ffi::c_int;

use popmeter_metrics::CallClass;
use popmeter_primitives::{OutOfMemory, keeping_errno};
use popmeter_profile::entry::InterceptedCall;
use popmeter_profile::{LeaveOnUnwind, NodeMetrics, Thread, Visit, leave_and, with_thread};

use crate::adapters::mpi::library::arguments::{Handles, Ints, STATUS_WORDS, StatusArgument, StatusFields};
use crate::adapters::mpi::library::handle::SUCCESS;
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::adapters::mpi::traffic::counts::Traffic;
use crate::adapters::mpi::traffic::requests;
use crate::adapters::mpi::traffic::requests::Persistence;
use crate::host::guard::guarded;
use crate::host::stderr::say_once_per_job;

/// A call to the library that is being measured.
#[derive(Clone, Copy)]
pub struct CallContext {
    pub call: InterceptedCall,
    pub mpi: &'static MpiLibrary,
    function: usize,
    /// A constant in each handler, so the compiler keeps only the code that it chooses.
    arity: usize,
}

type DescribeTraffic<'a> = &'a dyn Fn(&MpiLibrary) -> Result<Traffic, OutOfMemory>;

#[inline(always)]
fn note_blocking(
    thread: &mut Thread,
    mpi: &MpiLibrary,
    metrics: &NodeMetrics,
    traffic: Traffic,
    status: Option<StatusFields>,
) -> Result<(), OutOfMemory> {
    traffic.start.count(metrics);
    if let Some(status) = status {
        traffic.finish.count(metrics, status);
    }
    traffic.partners.log(thread, mpi, status)
}

#[inline(always)]
fn enter(call: InterceptedCall) -> Option<Visit> {
    popmeter_profile::enter_call(call).or_else(|| enter_from_callback(call))
}

/// Making and freeing communicators and windows runs the callbacks of their attributes, and what those send must be
/// in the log. Other calls inside calls are MPI's own, or another tool passes the outer call on.
#[cold]
fn enter_from_callback(call: InterceptedCall) -> Option<Visit> {
    let export = call.export();
    with_thread(|thread| {
        let is_from_callback = thread.open_call().is_some_and(|(outer, _)| {
            let is_passed_on = std::ptr::eq(outer, export.operation) && export.next.name.to_bytes().starts_with(b"P");
            matches!(outer.class, CallClass::CommManagement | CallClass::WindowManagement) && !is_passed_on
        });
        Ok(if is_from_callback { thread.enter_from_callback() } else { None })
    })?
}

/// Makes the real call, unmeasured.
#[cold]
#[inline(never)]
pub fn forward(call: InterceptedCall) -> c_int {
    match call.target() {
        // SAFETY: the target is the next definition of the export's own name.
        Some(target) => unsafe { call.forward_to(target.address) as c_int },
        None => missing_function(call.export().operation.name),
    }
}

/// The answer to a call that has no real function behind it.
#[cold]
fn missing_function(name: &str) -> c_int {
    /// `MPI_ERR_OTHER` in one family and `MPI_ERR_INTERN` in the other.
    const ERROR: c_int = 16;
    guarded(|| {
        say_once_per_job(&format!(
            "the program called {name}, which no loaded library has, so the call fails. It probably found popmeter's \
             own symbol with dlsym before loading MPI; load MPI first."
        ));
    });
    ERROR
}

impl CallContext {
    /// `None` if the call does not go to the library that is being measured.
    pub fn of(call: InterceptedCall) -> Option<Self> {
        // SAFETY: this is the export's own arity.
        unsafe { Self::with_arity(call, call.export().arity) }
    }

    /// Like [`Self::of`], for a handler that knows its number of arguments as a constant.
    ///
    /// # Safety
    /// `arity` must be that of the call's export.
    #[inline(always)]
    pub unsafe fn with_arity(call: InterceptedCall, arity: usize) -> Option<Self> {
        let mpi = MpiLibrary::measured()?;
        let target = call.target()?;
        target.library.is_none_or(|library| library == mpi.probe_address).then_some(Self {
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
        let guard = LeaveOnUnwind(visit);
        // SAFETY: `with_arity` has found the function as the call's target, and its caller has vouched for the arity.
        let result = unsafe { self.call.forward_with(self.function, self.arity) } as c_int;
        std::mem::forget(guard);
        result
    }

    #[inline(always)]
    fn measure(
        self,
        found: Option<Ints>,
        count: impl Fn(&mut Thread, &'static NodeMetrics) -> Result<(), OutOfMemory>,
    ) -> c_int {
        let Some(visit) = self.enter() else { return forward(self.call) };
        let result = self.run(visit);
        // SAFETY: the call has succeeded, and so has set it.
        let is_empty = result == SUCCESS && found.is_some_and(|found| unsafe { found.get(0) } == 0);
        leave_and(
            visit,
            is_empty,
            #[inline(always)]
            move |thread| if result == SUCCESS && !is_empty { count(thread, visit.metrics()) } else { Ok(()) },
        );
        result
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
    pub fn counts(self, count: impl Fn(&mut Thread, &'static NodeMetrics) -> Result<(), OutOfMemory>) -> c_int {
        self.polls_and(None, &count)
    }

    /// Like `counts`, for a call that may set `found` to zero if there is nothing yet.
    #[inline(never)]
    pub fn polls_and(
        self,
        found: Option<Ints>,
        count: &dyn Fn(&mut Thread, &'static NodeMetrics) -> Result<(), OutOfMemory>,
    ) -> c_int {
        self.measure(found, |thread, metrics| keeping_errno(|| count(thread, metrics)))
    }

    #[inline(never)]
    pub fn blocks(self, traffic: DescribeTraffic<'_>) -> c_int {
        self.counts(|thread, metrics| note_blocking(thread, self.mpi, metrics, traffic(self.mpi)?, None))
    }

    /// A blocking call whose status tells what came in.
    #[inline(never)]
    pub fn with_status(self, status: StatusArgument, traffic: &dyn Fn(&MpiLibrary) -> Traffic) -> c_int {
        let mut room = [0; STATUS_WORDS];
        // SAFETY: the call has one status, `room` outlives it, and it is read only after success.
        unsafe {
            let status = status.observe(self.call, &self.mpi.abi, room.as_mut_ptr());
            self.counts(|thread, metrics| {
                note_blocking(thread, self.mpi, metrics, traffic(self.mpi), Some(status.get(0)))
            })
        }
    }

    #[inline(never)]
    pub fn makes(self, request: Handles, persistence: Persistence, traffic: DescribeTraffic<'_>) -> c_int {
        self.counts(|thread, metrics| {
            // SAFETY: the call has succeeded, and so has made a request.
            requests::add(thread, self.mpi, unsafe { request.get(0) }, persistence, traffic(self.mpi)?, metrics)
        })
    }
}

/// The same for a call so short and so dense that it deserves its own copy of the counting. Each copy is slow to build.
#[derive(Clone, Copy)]
pub struct HotPath(pub CallContext);

impl HotPath {
    #[inline(always)]
    fn counts(
        self,
        found: Option<Ints>,
        count: impl Fn(&mut Thread, &'static NodeMetrics) -> Result<(), OutOfMemory>,
    ) -> c_int {
        self.0.measure(found, count)
    }

    #[inline(always)]
    pub fn polls(self, found: Ints) -> c_int {
        self.counts(Some(found), |_, _| Ok(()))
    }

    #[inline(always)]
    pub fn blocks(self, traffic: impl Fn(&MpiLibrary) -> Result<Traffic, OutOfMemory>) -> c_int {
        self.counts(
            None,
            #[inline(always)]
            move |thread, metrics| note_blocking(thread, self.0.mpi, metrics, traffic(self.0.mpi)?, None),
        )
    }

    #[inline(always)]
    pub fn with_status(self, status: StatusArgument, traffic: impl Fn(&MpiLibrary) -> Traffic) -> c_int {
        let mpi = self.0.mpi;
        let mut room = [0; STATUS_WORDS];
        // SAFETY: as for a `Context`.
        unsafe {
            let status = status.observe(self.0.call, &self.0.mpi.abi, room.as_mut_ptr());
            self.counts(
                None,
                #[inline(always)]
                move |thread, metrics| note_blocking(thread, mpi, metrics, traffic(mpi), Some(status.get(0))),
            )
        }
    }

    #[inline(always)]
    pub fn makes(
        self,
        request: impl Fn() -> Handles,
        persistence: Persistence,
        traffic: impl Fn(&MpiLibrary) -> Result<Traffic, OutOfMemory>,
    ) -> c_int {
        let mpi = self.0.mpi;
        // SAFETY: as for a `Context`.
        self.counts(
            None,
            #[inline(always)]
            move |thread, metrics| {
                requests::add(thread, mpi, unsafe { request().get(0) }, persistence, traffic(mpi)?, metrics)
            },
        )
    }
}
