//! The interposed functions, as a table. A row has the handler, the operation that the time counts as, and each
//! function's name with its number of arguments.
//!
//! The calls that fetch a loop's next chunk are left alone, since they can be as frequent as the loop's iterations.

use popmeter_callpath::linking::NextDefinition;
use popmeter_profile::entry::{Export, InterceptedCall, c_name};
use popmeter_profile::entry_point;

use crate::gomp::forward::PROBE_SYMBOL;
use crate::gomp::{handlers, parallel, tasks};
use crate::operations;

/// Defines the entry points of some rows, and the static `$list` of their exports and entry points.
macro_rules! exports {
    ($list:ident, $linkage:meta; $($handler:path, $operation:ident: $($function:ident $arity:literal)*;)*) => {
        $($(#[allow(non_snake_case)]
        mod $function {
            use super::*;

            pub static EXPORT: Export = Export {
                next: NextDefinition::new(c_name(concat!(stringify!($function), "\0")), PROBE_SYMBOL),
                operation: &operations::$operation,
                arity: $arity,
            };

            #[unsafe(naked)]
            #[$linkage]
            pub unsafe extern "C-unwind" fn $function() {
                entry_point!(EXPORT, $handler)
            }
        })*)*

        static $list: &[(&Export, unsafe extern "C-unwind" fn())] =
            &[$($((&$function::EXPORT, $function::$function),)*)*];
    };
}

// The lock routines are not exported, because runtimes have them in several versions with different locks. `prepare`
// redirects the program's pointers to them instead.
exports! {
    LOCK_ROUTINES, doc(hidden);
    handlers::acquire, SET_LOCK: omp_set_lock 1 omp_set_lock_ 1;
    handlers::acquire, SET_NEST_LOCK: omp_set_nest_lock 1 omp_set_nest_lock_ 1;
    handlers::try_acquire, TEST_LOCK: omp_test_lock 1 omp_test_lock_ 1;
    handlers::try_acquire, TEST_NEST_LOCK: omp_test_nest_lock 1 omp_test_nest_lock_ 1;
    handlers::unset_lock, UNSET_LOCK: omp_unset_lock 1 omp_unset_lock_ 1;
    handlers::unset_lock, UNSET_NEST_LOCK: omp_unset_nest_lock 1 omp_unset_nest_lock_ 1;
}

exports! {
    EXPORTS, unsafe(no_mangle);
    whole_region, PARALLEL:
        GOMP_parallel 4 GOMP_parallel_sections 5
        GOMP_parallel_loop_static 8 GOMP_parallel_loop_dynamic 8 GOMP_parallel_loop_guided 8
        GOMP_parallel_loop_nonmonotonic_dynamic 8 GOMP_parallel_loop_nonmonotonic_guided 8
        GOMP_parallel_loop_runtime 7 GOMP_parallel_loop_nonmonotonic_runtime 7
        GOMP_parallel_loop_maybe_nonmonotonic_runtime 7;
    whole_region_with_reductions, PARALLEL: GOMP_parallel_reductions 4;
    region_start, PARALLEL:
        GOMP_parallel_start 3 GOMP_parallel_sections_start 4 GOMP_parallel_loop_runtime_start 6
        GOMP_parallel_loop_static_start 7 GOMP_parallel_loop_dynamic_start 7 GOMP_parallel_loop_guided_start 7;
    parallel::parallel_end, PARALLEL: GOMP_parallel_end 0;

    handlers::barrier, BARRIER: GOMP_barrier 0 GOMP_barrier_cancel 0 GOMP_barrier_ext 1 GOMP_barrier_cancel_ext 1;
    handlers::barrier, IMPLICIT_BARRIER:
        GOMP_loop_end 0 GOMP_loop_end_cancel 0 GOMP_sections_end 0 GOMP_sections_end_cancel 0 GOMP_single_copy_end 1
        GOMP_workshare_task_reduction_unregister 1;
    handlers::single_copy_start, IMPLICIT_BARRIER: GOMP_single_copy_start 0;

    handlers::timed, LOOP:
        GOMP_loop_start 9 GOMP_loop_static_start 6 GOMP_loop_dynamic_start 6 GOMP_loop_guided_start 6
        GOMP_loop_nonmonotonic_dynamic_start 6 GOMP_loop_nonmonotonic_guided_start 6 GOMP_loop_runtime_start 5
        GOMP_loop_nonmonotonic_runtime_start 5 GOMP_loop_maybe_nonmonotonic_runtime_start 5
        GOMP_loop_ordered_start 9 GOMP_loop_ordered_static_start 6 GOMP_loop_ordered_dynamic_start 6
        GOMP_loop_ordered_guided_start 6 GOMP_loop_ordered_runtime_start 5
        GOMP_loop_doacross_start 8 GOMP_loop_doacross_static_start 5 GOMP_loop_doacross_dynamic_start 5
        GOMP_loop_doacross_guided_start 5 GOMP_loop_doacross_runtime_start 4
        GOMP_loop_ull_start 10 GOMP_loop_ull_static_start 7 GOMP_loop_ull_dynamic_start 7 GOMP_loop_ull_guided_start 7
        GOMP_loop_ull_nonmonotonic_dynamic_start 7 GOMP_loop_ull_nonmonotonic_guided_start 7
        GOMP_loop_ull_runtime_start 6 GOMP_loop_ull_nonmonotonic_runtime_start 6
        GOMP_loop_ull_maybe_nonmonotonic_runtime_start 6
        GOMP_loop_ull_ordered_start 10 GOMP_loop_ull_ordered_static_start 7 GOMP_loop_ull_ordered_dynamic_start 7
        GOMP_loop_ull_ordered_guided_start 7 GOMP_loop_ull_ordered_runtime_start 6
        GOMP_loop_ull_doacross_start 8 GOMP_loop_ull_doacross_static_start 5 GOMP_loop_ull_doacross_dynamic_start 5
        GOMP_loop_ull_doacross_guided_start 5 GOMP_loop_ull_doacross_runtime_start 4;
    handlers::timed, SECTIONS: GOMP_sections_start 1 GOMP_sections2_start 3;
    handlers::timed, SINGLE: GOMP_single_start 0;

    // The next chunk of an ordered loop is handed out only in order, so fetching it may wait.
    handlers::timed, ORDERED:
        GOMP_ordered_start 0 GOMP_loop_ordered_static_next 2 GOMP_loop_ordered_dynamic_next 2
        GOMP_loop_ordered_guided_next 2 GOMP_loop_ordered_runtime_next 2 GOMP_loop_ull_ordered_static_next 2
        GOMP_loop_ull_ordered_dynamic_next 2 GOMP_loop_ull_ordered_guided_next 2 GOMP_loop_ull_ordered_runtime_next 2;

    handlers::acquire, CRITICAL: GOMP_critical_start 0 GOMP_critical_name_start 1;
    handlers::end_section, CRITICAL: GOMP_critical_end 0 GOMP_critical_name_end 1;
    handlers::acquire, ATOMIC: GOMP_atomic_start 0;
    handlers::end_section, ATOMIC: GOMP_atomic_end 0;

    tasks::create, CREATE_TASK: GOMP_task 10;
    tasks::create_for_target, CREATE_TASK: GOMP_target_ext 9;
    tasks::create, TASKLOOP: GOMP_taskloop 11 GOMP_taskloop_ull 11;
    handlers::throttled, TASKWAIT: GOMP_taskwait 0 GOMP_taskwait_depend 1;
    handlers::throttled, TASKGROUP: GOMP_taskgroup_end 0;
    handlers::throttled, TASKYIELD: GOMP_taskyield 0;
    // LLVM's own entry points for tasks are interposed too. OMPT reports that a task was created, but not how long that
    // took.
    handlers::throttled, CREATE_LLVM_TASK: __kmpc_omp_task 3 __kmpc_omp_task_with_deps 7;
    handlers::throttled, LLVM_TASKLOOP: __kmpc_taskloop 11 __kmpc_taskloop_5 12;
}

pub(super) fn is_interposed(name: &str) -> bool {
    EXPORTS.iter().any(|(export, _)| export.next.name.to_bytes() == name.as_bytes())
}

/// The runtime's functions that popmeter calls or forwards to, apart from the lock routines.
fn runtime_functions() -> impl Iterator<Item = &'static NextDefinition> {
    EXPORTS.iter().map(|(export, _)| &export.next).chain([
        &parallel::THREAD_NUMBER,
        &parallel::TEAM_SIZE,
        &tasks::DEVICES,
    ])
}

/// Looks up the functions of a runtime in the global scope, and redirects the program's calls of its lock routines.
pub fn prepare() {
    runtime_functions().for_each(NextDefinition::prepare);
    // LLVM's runtime gives all its symbols the first version, and libgomp gives its current lock routines the second.
    let versions = [c"VERSION", c"OMP_3.0"];
    let routines = Vec::from_iter(LOCK_ROUTINES.iter().map(|&(export, entry)| (&export.next, entry as usize)));
    // SAFETY: the table pairs each routine with the entry point that was generated for it, which takes the routine's
    // arguments and returns its result.
    unsafe { NextDefinition::redirect(&routines, &versions) };
}

unsafe extern "C-unwind" fn whole_region(call: InterceptedCall) -> usize {
    // SAFETY: all functions with this handler take a body and its data first.
    unsafe { parallel::run_region(call, 0, runtime_functions) }
}

unsafe extern "C-unwind" fn whole_region_with_reductions(call: InterceptedCall) -> usize {
    // SAFETY: `GOMP_parallel_reductions` takes a body and its data first. The data starts with a pointer to the
    // reductions.
    unsafe { parallel::run_region(call, *(call.argument(1) as *const usize), runtime_functions) }
}

unsafe extern "C-unwind" fn region_start(call: InterceptedCall) -> usize {
    // SAFETY: all functions with this handler take a body and its data first.
    unsafe { parallel::start_region(call, runtime_functions) }
}
