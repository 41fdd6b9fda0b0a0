//! Finds out what measuring one call costs on this machine, so that the report can estimate popmeter's overhead,
//! and so that popmeter's own instructions can be taken out of the hardware counts.

use std::ffi::c_int;

use popmeter_callpath::linking::NextDefinition;
use popmeter_counters::monotonic_nanos;
use popmeter_eventlog::{Budget, Event, SendMode};
use popmeter_metrics::{CallClass, Count, SizeClass};
use popmeter_profile::entry::{Export, InterceptedCall};
use popmeter_profile::{
    EventSite, OwnCounts, Recorder, RecorderOptions, enter_call, enter_timed, enter_untimed, entry_point, leave,
    leave_and, overhead_nanos, with_known_thread,
};
use popmeter_recording::Operation;

use crate::host::identity::process_start_on;

/// The number of calls in a batch.
const CALLS: u64 = 200;
static OPERATION: Operation = Operation { name: "", class: CallClass::OtherMpi };
static EXPORT: Export = Export { next: NextDefinition::new(c"", c""), operation: &OPERATION, arity: 0 };

/// Returns the nanoseconds that measuring one call adds, and its hardware counts. It measures an empty function with the
/// steps that a nonblocking send takes, on a recorder that is then thrown away. `logs` says whether the run keeps an event log.
pub fn cost_of_a_call(options: RecorderOptions, logs: bool) -> Option<(u64, OwnCounts)> {
    extern "C" fn nothing() -> c_int {
        0
    }
    unsafe extern "C-unwind" fn handler(call: InterceptedCall) -> usize {
        let function = std::hint::black_box(nothing as *const () as usize);
        let Some(visit) = enter_call(call) else { return 0 };
        // SAFETY: like the export, the function takes no arguments.
        let result = unsafe { call.forward_with(function, 0) } as c_int;
        leave_and(
            visit,
            false,
            #[inline(always)]
            |thread| {
                if result != 0 {
                    return Ok(());
                }
                let request = thread.new_request();
                let bytes = std::hint::black_box(8);
                visit.metrics().add(Count::Sends, 1);
                visit.metrics().add(Count::BytesSent, bytes);
                visit.metrics().add_messages(SizeClass::of(bytes), 1);
                thread.log(Event::Send {
                    request: Some(request),
                    comm: 0,
                    peer: 0,
                    tag: 0,
                    bytes,
                    mode: SendMode::Standard,
                });
                thread.log(Event::Completed { request });
                Ok(())
            },
        );
        result as usize
    }
    #[unsafe(naked)]
    unsafe extern "C-unwind" fn measured() -> c_int {
        entry_point!(EXPORT, handler)
    }

    // Time slices need an origin. Without one, no call would take the fast path.
    let origin = Some(process_start_on(options.clock));
    let options = RecorderOptions { origin, sample_period: None, ..options };
    let recorder = Recorder::run(options, logs.then(Budget::default));
    // Some settings have each call unwind the stack. The run times that itself, so the cost of a call must leave it out.
    let batch = |_| {
        let (overhead_before, start) = (overhead_nanos(), monotonic_nanos());
        for _ in 0..CALLS {
            // SAFETY: the handler takes no arguments.
            unsafe { measured() };
        }
        (monotonic_nanos() - start).saturating_sub(overhead_nanos() - overhead_before) / CALLS
    };
    let nanos = (0..5).map(batch).min();
    if options.counters.is_some() {
        make_throttled_calls();
    }
    nanos.filter(|_| recorder.fault().is_none()).zip(with_known_thread(|thread| Ok(thread.least_counts())))
}

/// Makes empty calls that, like those of a lock routine, are checked for throttling before the counters are read. They are all
/// timed, since the recorder has no limit on its overhead yet.
fn make_throttled_calls() {
    unsafe extern "C-unwind" fn handler(call: InterceptedCall) -> usize {
        let site = || EventSite::call(call.export().operation, call.origin());
        if enter_untimed(&site()).is_none()
            && let Some(visit) = enter_timed(site)
        {
            leave(visit);
        }
        0
    }
    #[unsafe(naked)]
    unsafe extern "C-unwind" fn throttled() {
        entry_point!(EXPORT, handler)
    }
    for _ in 0..CALLS {
        // SAFETY: the handler takes no arguments.
        unsafe { throttled() };
    }
}
