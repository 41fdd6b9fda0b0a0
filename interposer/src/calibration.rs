//! What measuring one call costs on this machine.

use std::ffi::c_int;

use popmeter_callpath::linking::Next;
use popmeter_counters::monotonic_nanos;
use popmeter_eventlog::{Budget, Event, SendMode};
use popmeter_metrics::CallClass;
use popmeter_profile::entry::{Call, Export};
use popmeter_profile::{Options, Recorder, entry_point};
use popmeter_recording::Operation;

use crate::traffic::count_sends;

/// Measures an empty function as if it were a send, on a recorder that is then thrown away.
pub fn cost_of_a_call(options: Options, logs: bool) -> Option<u64> {
    const CALLS: u64 = 200;
    static OPERATION: Operation = Operation { name: "", class: CallClass::OtherMpi };
    static EXPORT: Export = Export { next: Next::new(c"", c""), operation: &OPERATION, arity: 0 };
    extern "C" fn nothing() -> c_int {
        0
    }
    unsafe extern "C-unwind" fn handler(call: Call) -> usize {
        let function = std::hint::black_box(nothing as *const () as usize);
        crate::context::measure(call, function, 0, None, |thread, tally| {
            let (request, bytes) = (thread.new_request(), std::hint::black_box(8));
            count_sends(tally, bytes, 1);
            thread.log(Event::Send {
                request: Some(request),
                circle: 0,
                peer: 0,
                tag: 0,
                bytes,
                mode: SendMode::Standard,
            });
            thread.log(Event::Completed { request });
            Ok(())
        }) as usize
    }
    #[unsafe(naked)]
    unsafe extern "C-unwind" fn measured() -> c_int {
        entry_point!(EXPORT, handler)
    }

    // Time slices need an origin. Without one, no call would take the fast path.
    let origin = Some(crate::process::birth_on(options.clock));
    let options = Options { origin, sample_period: None, counters: None, ..options };
    let recorder = Recorder::run(options, logs.then(Budget::default));
    let batch = |_| {
        let start = monotonic_nanos();
        // SAFETY: the handler takes no arguments.
        (0..CALLS).for_each(|_| _ = unsafe { measured() });
        (monotonic_nanos() - start) / CALLS
    };
    (0..5).map(batch).min().filter(|_| recorder.fault().is_none())
}
