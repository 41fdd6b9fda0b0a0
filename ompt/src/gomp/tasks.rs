//! Tasks of code from GCC.
//!
//! A task's data cannot carry anything of ours: the runtime copies it, and for `taskloop` and `detach` writes into it.
//! So each task function gets a small stand-in of its own, which knows it by a number.

use std::sync::atomic::{AtomicUsize, Ordering};

use popmeter_arch::STAND_IN_SIZE;
use popmeter_primitives::StableMap;
use popmeter_profile::entry::{InterceptedCall, call_for_word};
use popmeter_profile::{leave, with_thread};

use crate::gomp::forward::{enter_call, forward_for};

const TRAMPOLINES: usize = 4096;

static FUNCTIONS: [AtomicUsize; TRAMPOLINES] = [const { AtomicUsize::new(0) }; TRAMPOLINES];
static FUNCTIONS_SEEN: AtomicUsize = AtomicUsize::new(0);
static BY_FUNCTION: StableMap<Option<usize>> = StableMap::new();

#[unsafe(naked)]
unsafe extern "C-unwind" fn trampolines() {
    popmeter_arch::stand_ins!(TRAMPOLINES, run_task)
}

unsafe extern "C-unwind" fn run_task(data: usize, number: u32) {
    let function = FUNCTIONS[number as usize].load(Ordering::Acquire);
    let frame = &raw const function as usize;
    let began = with_thread(|thread| thread.openmp.begin_task(&mut thread.core, function, frame));
    // SAFETY: this is the function that the program gave, with the argument that the runtime has for it.
    unsafe { call_for_word(function, [data]) };
    if began == Some(true) {
        with_thread(|thread| thread.openmp.end_task(&mut thread.core, frame));
    }
}

#[cold]
fn assign_trampoline(function: usize) -> Option<usize> {
    let assign = || {
        let number = FUNCTIONS_SEEN.fetch_add(1, Ordering::Relaxed);
        FUNCTIONS.get(number)?.store(function, Ordering::Release);
        Some(trampolines as *const () as usize + number * STAND_IN_SIZE)
    };
    *BY_FUNCTION.get_or_insert_with([function], assign).ok()?
}

/// `GOMP_task` and `GOMP_taskloop`, whose first argument is the task's function.
pub unsafe extern "C-unwind" fn create(call: InterceptedCall) -> usize {
    // SAFETY: the call has this argument.
    let function = unsafe { call.argument(0) };
    let Some(visit) = enter_call(call) else { return forward_for(call, || function) };
    if let Some(trampoline) = BY_FUNCTION.get([function]).copied().unwrap_or_else(|| assign_trampoline(function)) {
        // SAFETY: the stand-in takes the same argument, and calls the function with it.
        unsafe { call.replace(0, trampoline) };
    }
    let result = forward_for(call, || function);
    leave(visit);
    result
}

/// A note for a program with more kinds of task than there are stand-ins.
pub fn note_on_unmeasured_tasks() -> Option<String> {
    (FUNCTIONS_SEEN.load(Ordering::Relaxed) > TRAMPOLINES).then(|| {
        format!("The program has over {} task constructs; the rest count as time in the runtime.", TRAMPOLINES)
    })
}
