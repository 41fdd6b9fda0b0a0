//! The OpenMP constructs and routines that are measured, under Score-P's names. Their place in the source is added when
//! the profile is written.

use popmeter_metrics::CallClass;
use popmeter_recording::Operation;

/// A row has the name of the static, its class and its name in a profile.
macro_rules! operations {
    ($($static:ident $class:ident $name:literal,)*) => {
        $(pub static $static: Operation = Operation { name: $name, class: CallClass::$class };)*
    };
}

operations! {
    PARALLEL Parallel "!$omp parallel",
    BARRIER ExplicitBarrier "!$omp barrier",
    IMPLICIT_BARRIER ImplicitBarrier "!$omp implicit barrier",
    LOOP Worksharing "!$omp for",
    SECTIONS Worksharing "!$omp sections",
    SINGLE Worksharing "!$omp single",
    CRITICAL Critical "!$omp critical",
    ATOMIC Critical "!$omp atomic",
    ORDERED Ordered "!$omp ordered",
    CREATE_TASK TaskCreation "!$omp create task",
    TASKLOOP Taskwait "!$omp taskloop",
    TASKWAIT Taskwait "!$omp taskwait",
    TASKGROUP Taskwait "!$omp taskgroup",
    TASKYIELD Taskwait "!$omp taskyield",
    SET_LOCK Lock "omp_set_lock",
    SET_NEST_LOCK Lock "omp_set_nest_lock",
    TEST_LOCK Lock "omp_test_lock",
    TEST_NEST_LOCK Lock "omp_test_nest_lock",
    UNSET_LOCK Lock "omp_unset_lock",
    UNSET_NEST_LOCK Lock "omp_unset_nest_lock",
}

/// The creation of a task by code from LLVM's compilers. In a profile it equals [`CREATE_TASK`]. Its address tells the
/// OMPT tool that it has to measure the task, whereas GCC's tasks are measured by their trampolines.
pub static CREATE_LLVM_TASK: Operation = Operation { name: "!$omp create task", class: CallClass::TaskCreation };
/// The same for [`TASKLOOP`].
pub static LLVM_TASKLOOP: Operation = Operation { name: "!$omp taskloop", class: CallClass::Taskwait };
