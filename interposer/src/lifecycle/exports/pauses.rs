//! Yields, sleeps and other calls that block. They are timed, so that the recorder can tell them from work.
//!
//! A yield or a sleep that follows an empty poll is a part of a polling loop. The time of any other call that blocks goes
//! to the call path that has made it.
//!
//! The C library's functions do not call each other through these symbols, so each is exported. C++'s
//! `std::this_thread` and Python's `time.sleep` end in one of them.

use std::ffi::c_int;

use popmeter_callpath::linking::{NextDefinition, SymbolScope};
use popmeter_profile::entry::{Continuation, Export, InterceptedCall};
use popmeter_profile::{Pause, begin_blocking, begin_pause, end_blocking, end_pause, entry_point, note_yield};

use crate::host::c_library::{UNMEASURED, call_real, is_in_c_library, pass_on, unmeasured_exports};

unmeasured_exports! {
    EXPORTS;
    yield_core: sched_yield thrd_yield;
    short_sleep: usleep nanosleep clock_nanosleep thrd_sleep;
    sleep_without_descriptors::<0>: select;
    sleep_without_descriptors::<1>: poll;
    block: sleep pthread_join pthread_barrier_wait pthread_cond_clockwait sem_wait sem_timedwait sem_clockwait
        thrd_join cnd_wait cnd_timedwait waitpid wait4 system;
}

/// Interposes on the two waits for a condition variable. They are not exported, because the C library has an older
/// version of each, with another type of variable, and one export would capture the callers of both.
pub fn redirect_condition_variables() {
    macro_rules! with_entry_point {
        ($name:literal) => {{
            static EXPORT: Export = Export { next: NextDefinition::new($name, c""), operation: &UNMEASURED, arity: 3 };
            #[unsafe(naked)]
            unsafe extern "C-unwind" fn entry() {
                entry_point!(diverting EXPORT, block)
            }
            (&EXPORT.next, entry as *const () as usize)
        }};
    }
    let waits = [with_entry_point!(c"pthread_cond_wait"), with_entry_point!(c"pthread_cond_timedwait")];
    // Another definition, such as a sanitizer's, must go on getting the calls.
    let is_of_c_library = |next: &NextDefinition| SymbolScope::GLOBAL.symbol(next.name).is_some_and(is_in_c_library);
    let waits = Vec::from_iter(waits.into_iter().filter(|(next, _)| is_of_c_library(next)));
    // SAFETY: each entry point forwards its function's arguments and its result.
    unsafe { NextDefinition::redirect(&waits, &[popmeter_arch::CONDITION_VARIABLE_VERSION]) };
}

extern "C-unwind" fn yield_core(call: InterceptedCall) -> Continuation {
    note_yield(call.origin());
    pause(call, Pause::Yield).unwrap_or_else(|| pass_on(call))
}

extern "C-unwind" fn short_sleep(call: InterceptedCall) -> Continuation {
    pause(call, Pause::Sleep).unwrap_or_else(|| block(call))
}

/// Handles a call that is a sleep if the number of descriptors, its argument at the index `COUNT`, is zero.
extern "C-unwind" fn sleep_without_descriptors<const COUNT: usize>(call: InterceptedCall) -> Continuation {
    // SAFETY: the index is that of an argument register.
    if unsafe { call.argument(COUNT) } as c_int == 0 { short_sleep(call) } else { block(call) }
}

/// Makes the call if it follows an empty poll. Nothing is borrowed during the real call, in which the thread may be
/// cancelled or run a signal handler.
#[inline(always)]
fn pause(call: InterceptedCall, kind: Pause) -> Option<Continuation> {
    let began = begin_pause()?;
    let result = call_real(call);
    end_pause(kind, began);
    Some(Continuation::returning(result))
}

extern "C-unwind" fn block(call: InterceptedCall) -> Continuation {
    let Some(began) = begin_blocking() else { return pass_on(call) };
    let result = call_real(call);
    end_blocking(began, call.origin());
    Continuation::returning(result)
}
