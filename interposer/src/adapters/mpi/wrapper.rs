//! The frame around every measured MPI call: enter, make the real call, count, leave.
//!
//! Nothing of popmeter's is borrowed or locked while the real call runs, since MPI may call back into the program,
//! which may jump away or throw.

use std::ffi::c_int;

use popmeter_metrics::CallClass;
use popmeter_primitives::{OutOfMemory, keeping_errno, try_on_own_stack};
use popmeter_profile::entry::InterceptedCall;
use popmeter_profile::{NodeMetrics, Thread, Visit, leave_and, with_thread};

use crate::adapters::mpi::library::arguments::{Handles, Ints, STATUS_WORDS, StatusArgument, StatusFields};
use crate::adapters::mpi::library::handle::SUCCESS;
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::adapters::mpi::traffic::counts::Traffic;
use crate::adapters::mpi::traffic::requests;
use crate::adapters::mpi::traffic::requests::Persistence;

/// A call to the library that is being measured. Its methods make the real call, and return MPI's result.
#[derive(Clone, Copy)]
pub struct CallContext {
    pub call: InterceptedCall,
    pub mpi: &'static MpiLibrary,
    /// The address of the real function.
    function: usize,
    /// The number of arguments. It is a constant in each handler, so the compiler keeps only the code for that number.
    arity: usize,
}

/// Works out a call's traffic from its arguments, after it has succeeded.
type DescribeTraffic<'a> = &'a dyn Fn(&MpiLibrary) -> Result<Traffic, OutOfMemory>;

/// Counts and logs an operation that has both started and completed in this call.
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

/// Gives counting a stack frame of its own, which then takes no room during the real call. It keeps `errno`.
#[inline(never)]
fn apart<T>(count: impl FnOnce() -> T) -> T {
    keeping_errno(count)
}

#[inline(always)]
fn enter(call: InterceptedCall) -> Option<Visit> {
    popmeter_profile::enter_call(call).or_else(|| enter_from_callback(call))
}

/// Enters a call that is made inside another, if it may come from a callback of the program's. Making and freeing
/// communicators and windows runs the callbacks of their attributes, and what those send must be in the log.
///
/// Any other call inside a call is MPI's own, or is the outer call as another tool passes it on to `PMPI_X`.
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
    let target = call.target().unwrap_or_else(|| call.export().next.fail_as_undefined());
    // SAFETY: the target is the next definition of the export's own name.
    unsafe { call.forward_to(target.address) as c_int }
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

    /// A copy to pass to a cold function. Passing the original would make the hot path lay it out in memory.
    #[inline(always)]
    pub fn copy(self) -> Self {
        Self { call: self.call, mpi: self.mpi, function: self.function, arity: self.call.export().arity }
    }

    /// Enters the call. Returns `None` if it is not measured, as when it is made inside another.
    #[inline(always)]
    pub fn enter(self) -> Option<Visit> {
        enter(self.call)
    }

    /// Makes the real call. [`leave_and`] must follow.
    #[inline(always)]
    pub fn run(self) -> c_int {
        // SAFETY: `with_arity` has found the function as the call's target, and its caller has vouched for the arity.
        unsafe { self.call.forward_with(self.function, self.arity) as c_int }
    }

    /// Enters the call, makes it, leaves it, and runs `count` if it has succeeded. If the call has set the flag `found`
    /// to zero, it counts as an empty poll instead.
    #[inline(always)]
    fn measure(
        self,
        found: Option<Ints>,
        count: impl Fn(&mut Thread, &'static NodeMetrics) -> Result<(), OutOfMemory>,
    ) -> c_int {
        let Some(visit) = self.enter() else { return forward(self.call) };
        let result = self.run();
        // SAFETY: the call has succeeded, and so has set the flag.
        let is_empty = result == SUCCESS && found.is_some_and(|found| unsafe { found.get(0) } == 0);
        leave_and(
            visit,
            is_empty,
            #[inline(always)]
            move |thread| if result == SUCCESS && !is_empty { count(thread, visit.metrics()) } else { Ok(()) },
        );
        result
    }

    /// Makes and leaves a call that has been entered, and counts nothing but its time.
    pub fn run_timed(self, visit: Visit) -> c_int {
        let result = self.run();
        leave_and(visit, false, |_| Ok(()));
        result
    }

    /// Measures a call of which only the time and the visit are counted.
    pub fn timed(self) -> c_int {
        self.counts(|_, _| Ok(()))
    }

    /// Times and logs the call, and runs `count` if it succeeds. Only then are its arguments known to be valid.
    #[inline]
    pub fn counts(self, count: impl Fn(&mut Thread, &'static NodeMetrics) -> Result<(), OutOfMemory>) -> c_int {
        self.polls_and(None, &count)
    }

    /// Like [`Self::counts`], for a test or a probe that sets the flag `found` to zero if there is nothing yet.
    #[inline(never)]
    pub fn polls_and(
        self,
        found: Option<Ints>,
        count: &dyn Fn(&mut Thread, &'static NodeMetrics) -> Result<(), OutOfMemory>,
    ) -> c_int {
        self.measure(found, |thread, metrics| keeping_errno(|| count(thread, metrics)))
    }

    /// Like [`Self::counts`], for the few callers that are shared by many calls and so can afford a copy of its code.
    #[inline(always)]
    fn counts_inline(self, count: impl Fn(&mut Thread, &'static NodeMetrics) -> Result<(), OutOfMemory>) -> c_int {
        self.measure(None, |thread, metrics| {
            thread.reserve_log(2);
            apart(|| count(thread, metrics))
        })
    }

    /// Measures a blocking call that has no status.
    #[inline(never)]
    pub fn blocks(self, traffic: DescribeTraffic<'_>) -> c_int {
        self.counts_inline(|thread, metrics| note_blocking(thread, self.mpi, metrics, traffic(self.mpi)?, None))
    }

    /// Measures a blocking call whose status tells what has come in.
    #[inline(never)]
    pub fn with_status(self, status: StatusArgument, traffic: &dyn Fn(&MpiLibrary) -> Traffic) -> c_int {
        let mut room = [0; STATUS_WORDS];
        // SAFETY: the call has one status, `room` outlives it, and it is read only after success.
        unsafe {
            let status = status.observe(self.call, &self.mpi.abi, room.as_mut_ptr());
            self.counts_inline(|thread, metrics| {
                note_blocking(thread, self.mpi, metrics, traffic(self.mpi), Some(status.get(0)))
            })
        }
    }

    /// Measures a call that makes a request.
    #[inline(always)]
    pub fn makes(self, request: Handles, persistence: Persistence, traffic: DescribeTraffic<'_>) -> c_int {
        match persistence {
            Persistence::Once => self.starts(request, traffic),
            Persistence::Persistent => self.prepares(request, traffic),
        }
    }

    /// Measures a call that starts a nonblocking operation.
    #[inline(never)]
    fn starts(self, request: Handles, traffic: DescribeTraffic<'_>) -> c_int {
        self.measure(None, |thread, metrics| {
            thread.reserve_log(2);
            let started = apart(|| requests::start(thread, self.mpi, traffic(self.mpi)?, metrics))?;
            // SAFETY: the call has succeeded, and so has made a request.
            requests::store(self.mpi, unsafe { request.get(0) }, started)
        })
    }

    /// Measures a call that makes a persistent request. Such calls are rare, so all the work is done on popmeter's stack.
    #[inline(always)]
    fn prepares(self, request: Handles, traffic: DescribeTraffic<'_>) -> c_int {
        self.counts(|thread, _| {
            // SAFETY: the call has succeeded, and so has made a request.
            try_on_own_stack(|| requests::prepare(thread, self.mpi, unsafe { request.get(0) }, traffic(self.mpi)?))
        })
    }
}

/// Has the methods of [`CallContext`], but inlines all counting and logging into the handler. It is only for the
/// shortest and most frequent calls, since each copy of that code is slow to compile.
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

    /// Measures a probe that sets the flag `found` to zero if there is no message. `log_loop` runs if it has found one
    /// at the end of a polling loop.
    #[inline(always)]
    pub fn polls(self, found: Ints, log_loop: impl Fn(&mut Thread) -> Result<(), OutOfMemory> + Copy) -> c_int {
        self.counts(Some(found), move |thread, _| {
            if thread.has_logged_polling_loop() { apart(move || log_loop(thread)) } else { Ok(()) }
        })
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
        // SAFETY: the call has one status, `room` outlives it, and it is read only after success.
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
        if persistence == Persistence::Persistent {
            return self.0.prepares(request(), &traffic);
        }
        let mpi = self.0.mpi;
        self.counts(
            None,
            #[inline(always)]
            move |thread, metrics| {
                // SAFETY: the call has succeeded, and so has made a request.
                requests::add(thread, mpi, unsafe { request().get(0) }, traffic(mpi)?, metrics)
            },
        )
    }
}
