//! The interposed functions, as rows: the handler, what the time counts as, and each name with its number of arguments.
//!
//! The calls that fetch a loop's next chunk are left alone: they can be as dense as the loop's iterations.

use std::ffi::CStr;

use popmeter_callpath::linking::Next;
use popmeter_profile::entry::Export;
use popmeter_profile::entry_point;

use crate::{gomp, operations, tasks};

/// A function that every OpenMP runtime has and popmeter does not export.
pub const LANDMARK: &CStr = c"omp_get_thread_num";

const fn c_name(name: &'static str) -> &'static CStr {
    match CStr::from_bytes_with_nul(name.as_bytes()) {
        Ok(name) => name,
        Err(_) => panic!("a name ends in its only zero"),
    }
}

macro_rules! exports {
    ($list:ident, $linkage:meta; $($handler:path, $operation:ident: $($function:ident $arity:literal)*;)*) => {
        $($(#[allow(non_snake_case)]
        mod $function {
            use super::*;

            pub static EXPORT: Export = Export {
                next: Next::new(c_name(concat!(stringify!($function), "\0")), LANDMARK),
                operation: &operations::$operation,
                arity: $arity,
            };

            #[unsafe(naked)]
            #[$linkage]
            pub unsafe extern "C-unwind" fn $function() {
                entry_point!(EXPORT, $handler)
            }
        })*)*

        pub static $list: &[(&Export, unsafe extern "C-unwind" fn())] = &[$($((&$function::EXPORT, $function::$function),)*)*];
    };
}

// These are not exported, but reached by `Next::redirect`.
exports! {
    LOCK_ROUTINES, doc(hidden);
    gomp::acquire, SET_LOCK: omp_set_lock 1 omp_set_lock_ 1;
    gomp::acquire, SET_NEST_LOCK: omp_set_nest_lock 1 omp_set_nest_lock_ 1;
    gomp::try_acquire, TEST_LOCK: omp_test_lock 1 omp_test_lock_ 1;
    gomp::try_acquire, TEST_NEST_LOCK: omp_test_nest_lock 1 omp_test_nest_lock_ 1;
    gomp::unset_lock, UNSET_LOCK: omp_unset_lock 1 omp_unset_lock_ 1;
    gomp::unset_lock, UNSET_NEST_LOCK: omp_unset_nest_lock 1 omp_unset_nest_lock_ 1;
}

exports! {
    EXPORTS, unsafe(no_mangle);
    gomp::parallel, PARALLEL:
        GOMP_parallel 4 GOMP_parallel_sections 5
        GOMP_parallel_loop_static 8 GOMP_parallel_loop_dynamic 8 GOMP_parallel_loop_guided 8
        GOMP_parallel_loop_nonmonotonic_dynamic 8 GOMP_parallel_loop_nonmonotonic_guided 8
        GOMP_parallel_loop_runtime 7 GOMP_parallel_loop_nonmonotonic_runtime 7
        GOMP_parallel_loop_maybe_nonmonotonic_runtime 7;
    gomp::parallel_with_reductions, PARALLEL: GOMP_parallel_reductions 4;
    gomp::parallel_start, PARALLEL:
        GOMP_parallel_start 3 GOMP_parallel_sections_start 4 GOMP_parallel_loop_runtime_start 6
        GOMP_parallel_loop_static_start 7 GOMP_parallel_loop_dynamic_start 7 GOMP_parallel_loop_guided_start 7;
    gomp::parallel_end, PARALLEL: GOMP_parallel_end 0;

    gomp::barrier, BARRIER: GOMP_barrier 0 GOMP_barrier_cancel 0;
    gomp::barrier, IMPLICIT_BARRIER:
        GOMP_loop_end 0 GOMP_loop_end_cancel 0 GOMP_sections_end 0 GOMP_sections_end_cancel 0 GOMP_single_copy_end 1
        GOMP_workshare_task_reduction_unregister 1;
    gomp::single_copy_start, IMPLICIT_BARRIER: GOMP_single_copy_start 0;

    gomp::timed, LOOP:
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
    gomp::timed, SECTIONS: GOMP_sections_start 1 GOMP_sections2_start 3;
    gomp::timed, SINGLE: GOMP_single_start 0;

    // The next chunk of an ordered loop is handed out only in turn.
    gomp::timed, ORDERED:
        GOMP_ordered_start 0 GOMP_loop_ordered_static_next 2 GOMP_loop_ordered_dynamic_next 2
        GOMP_loop_ordered_guided_next 2 GOMP_loop_ordered_runtime_next 2 GOMP_loop_ull_ordered_static_next 2
        GOMP_loop_ull_ordered_dynamic_next 2 GOMP_loop_ull_ordered_guided_next 2 GOMP_loop_ull_ordered_runtime_next 2;

    gomp::acquire, CRITICAL: GOMP_critical_start 0 GOMP_critical_name_start 1;
    gomp::end_section, CRITICAL: GOMP_critical_end 0 GOMP_critical_name_end 1;
    gomp::acquire, ATOMIC: GOMP_atomic_start 0;
    gomp::end_section, ATOMIC: GOMP_atomic_end 0;

    tasks::create, CREATE_TASK: GOMP_task 10;
    tasks::create, TASKLOOP: GOMP_taskloop 11 GOMP_taskloop_ull 11;
    gomp::timed, TASKWAIT: GOMP_taskwait 0 GOMP_taskwait_depend 1;
    gomp::timed, TASKGROUP: GOMP_taskgroup_end 0;
    gomp::timed, TASKYIELD: GOMP_taskyield 0;
    // OMPT reports that a task was created, but not how long that took.
    gomp::timed, CREATE_LLVM_TASK: __kmpc_omp_task 3 __kmpc_omp_task_with_deps 7;
}
