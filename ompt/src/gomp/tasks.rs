//! Explicit tasks of code from GCC.
//!
//! A task's data cannot carry anything of popmeter's: the runtime copies it, and for `taskloop` and `detach` writes
//! into it. So the runtime gets a trampoline in place of each task function. A trampoline is a few instructions that
//! call [`run_task`] with their own number, by which that finds the function.

use std::sync::atomic::{AtomicUsize, Ordering};

use popmeter_arch::TRAMPOLINE_SIZE;
use popmeter_callpath::linking::NextDefinition;
use popmeter_primitives::StableMap;
use popmeter_profile::entry::{InterceptedCall, call_for_word};
use popmeter_profile::{Recorder, leave, leave_untimed, with_thread};

use crate::gomp::forward::{PROBE_SYMBOL, enter_timed, enter_untimed, forward_for};

/// The number of trampolines. Tasks of any further function run unmeasured.
const TRAMPOLINES: usize = 4096;

/// The address of the task function behind each trampoline.
static FUNCTIONS: [AtomicUsize; TRAMPOLINES] = [const { AtomicUsize::new(0) }; TRAMPOLINES];
/// The number of task functions so far, including those that have got no trampoline.
static FUNCTIONS_SEEN: AtomicUsize = AtomicUsize::new(0);
/// The address of each task function's trampoline, if it has one.
static BY_FUNCTION: StableMap<Option<usize>> = StableMap::new();

/// The code of all trampolines, one after another.
#[unsafe(naked)]
unsafe extern "C-unwind" fn trampolines() {
    popmeter_arch::trampolines!(TRAMPOLINES, run_task)
}

/// Runs and measures the task function behind the trampoline `number`.
unsafe extern "C-unwind" fn run_task(data: usize, number: u32) {
    let function = FUNCTIONS[number as usize].load(Ordering::Acquire);
    // An address in this frame identifies the interrupted task, as no other running task has the same.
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
        Some(trampolines as *const () as usize + number * TRAMPOLINE_SIZE)
    };
    *BY_FUNCTION.get_or_insert_with([function], assign).ok()?
}

/// Handles `GOMP_task` and `GOMP_taskloop`, whose first argument is the task's function.
pub unsafe extern "C-unwind" fn create(call: InterceptedCall) -> usize {
    // SAFETY: the first argument is the function.
    unsafe { create_task(call, 0) }
}

pub(super) static DEVICES: NextDefinition = NextDefinition::new(c"omp_get_num_devices", PROBE_SYMBOL);

/// Handles `GOMP_target_ext`. A target region with `nowait` that runs on the host is a task.
pub unsafe extern "C-unwind" fn create_for_target(call: InterceptedCall) -> usize {
    const NOWAIT: usize = 1;
    // SAFETY: these are the region's function and the flags.
    let (function, flags) = unsafe { (call.argument(1), call.argument(6)) };
    // The runtime finds the code for a device by the function's address, so with a device that must stay as it is.
    // SAFETY: `omp_get_num_devices` takes no arguments.
    let devices = || DEVICES.target(function).map(|devices| unsafe { call_for_word(devices.address, []) } as u32);
    if flags & NOWAIT != 0 && Recorder::running().is_some() && devices() == Some(0) {
        // SAFETY: the second argument is the function.
        unsafe { create_task(call, 1) }
    } else {
        forward_for(call, || function)
    }
}

/// # Safety
/// The argument at `index` must be the function of the task, which takes one argument.
#[inline(always)]
unsafe fn create_task(call: InterceptedCall, index: usize) -> usize {
    // SAFETY: the call has this argument.
    let function = unsafe { call.argument(index) };
    let is_untimed = enter_untimed(call);
    let visit = if is_untimed { None } else { enter_timed(call) };
    if !is_untimed && visit.is_none() {
        return forward_for(call, || function);
    }
    if let Some(trampoline) = BY_FUNCTION.get([function]).copied().unwrap_or_else(|| assign_trampoline(function)) {
        // SAFETY: the trampoline takes the same argument as the function, and calls the function with it.
        unsafe { call.replace(index, trampoline) };
    }
    let result = forward_for(call, || function);
    match visit {
        Some(visit) => leave(visit),
        None => leave_untimed(call.origin()),
    }
    result
}

/// Returns a note for the report if the program has more task functions than there are trampolines.
pub fn note_on_unmeasured_tasks() -> Option<String> {
    (FUNCTIONS_SEEN.load(Ordering::Relaxed) > TRAMPOLINES).then(|| {
        format!("The program has over {} task constructs; the rest count as time in the runtime.", TRAMPOLINES)
    })
}
