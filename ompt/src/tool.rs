//! The OMPT tool (OpenMP 5.2, chapter 19). Each callback is named after its event. Kinds of event that are not known
//! here are ignored.

use std::ffi::{c_char, c_int, c_uint};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};

use coverage::{disable, names_other_tools};
use popmeter_callpath::linking::{NextDefinition, SymbolScope, is_own};
use popmeter_metrics::CallClass;
use popmeter_primitives::keeping_errno;
use popmeter_profile::entry::{Export, InterceptedCall, call_for_word};
use popmeter_profile::paradigms::openmp::OmpTeam;
use popmeter_profile::paradigms::user;
use popmeter_profile::{
    EventSite, enter, enter_and, enter_throttled_callback, entry_point, leave, leave_untimed_callback,
    with_known_thread, with_thread,
};
use popmeter_recording::Operation;

use crate::coverage::OTHER_TOOL;
use crate::events::{CODE_WORD, DATA_WORD, FORKED_THROUGH_OMPT, KIND_WORD};
use crate::omp_tools::{ompt_data_t, ompt_start_tool_result_t};
use crate::{coverage, events, omp_tools as ompt, operations};

/// `ompt_work_loop_static`, `_dynamic`, `_guided` and `_other`. OpenMP 5.2 has added them, so the header that
/// `omp_tools` is generated from lacks them.
const WORK_LOOPS_BY_SCHEDULE: RangeInclusive<ompt::ompt_work_t> = 10..=13;

/// The runtime calls this to find a tool. It takes only one, so any other that the user has set up comes first.
#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_start_tool(version: c_uint, runtime: *const c_char) -> *mut ompt_start_tool_result_t {
    extern "C" fn finalize(_: *mut ompt_data_t) {}
    // Only the runtime accesses this, and it may write `tool_data`.
    static mut RESULT: ompt_start_tool_result_t = ompt_start_tool_result_t {
        initialize: Some(initialize),
        finalize: Some(finalize),
        tool_data: ompt_data_t { value: 0 },
    };
    let next = keeping_errno(|| SymbolScope::NEXT.symbol(c"ompt_start_tool"));
    // SAFETY: the next definition has this same signature.
    let other = next.map_or(0, |next| unsafe { call_for_word(next, [version as usize, runtime as usize]) });
    if other != 0 || names_other_tools() {
        disable(OTHER_TOOL);
        return other as *mut ompt_start_tool_result_t;
    }
    &raw mut RESULT
}

/// Makes a callback that passes through an entry point, as an interposed call does, so that its handler can walk the
/// stack. The export's name and operation are not used.
macro_rules! with_origin {
    ($handler:ident) => {{
        static EXPORT: Export =
            Export { next: NextDefinition::new(c"", c""), operation: &operations::PARALLEL, arity: 6 };
        #[unsafe(naked)]
        unsafe extern "C-unwind" fn callback() {
            entry_point!(EXPORT, $handler)
        }
        callback as *const ()
    }};
}

/// Registers the callbacks. Returns 0, which makes the runtime drop the tool, if it cannot report one of the events.
unsafe extern "C" fn initialize(look_up: ompt::ompt_function_lookup_t, _: c_int, _: *mut ompt_data_t) -> c_int {
    let callbacks = [
        (ompt::ompt_callback_parallel_begin, with_origin!(parallel_begin)),
        (ompt::ompt_callback_parallel_end, parallel_end as *const ()),
        (ompt::ompt_callback_task_create, task_create as *const ()),
        (ompt::ompt_callback_task_schedule, task_schedule as *const ()),
        (ompt::ompt_callback_implicit_task, implicit_task as *const ()),
        (ompt::ompt_callback_control_tool, with_origin!(control_tool)),
        // The wait is measured and not the whole sync region, since that of a taskgroup includes its body.
        (ompt::ompt_callback_sync_region_wait, with_origin!(sync_region_wait)),
        (ompt::ompt_callback_mutex_released, mutex_released as *const ()),
        (ompt::ompt_callback_work, with_origin!(work)),
        (ompt::ompt_callback_mutex_acquire, with_origin!(mutex_acquire)),
        (ompt::ompt_callback_mutex_acquired, mutex_acquired as *const ()),
    ];
    // SAFETY: the runtime's look-up function takes a name, and what it gives for this one has this type. The runtime
    // calls each callback with the arguments of its event, whatever the type under which it is passed.
    let all_set = unsafe {
        let found = look_up.and_then(|look_up| look_up(c"ompt_set_callback".as_ptr()));
        std::mem::transmute::<ompt::ompt_interface_fn_t, ompt::ompt_set_callback_t>(found).is_some_and(|set_callback| {
            callbacks.iter().all(|&(event, callback)| {
                let callback = std::mem::transmute::<*const (), ompt::ompt_callback_t>(callback);
                set_callback(event, callback) >= ompt::ompt_set_sometimes
            })
        })
    };
    coverage::note_runtime_of_tool(look_up.map_or(0, |look_up| look_up as usize));
    coverage::IS_TOOL_ACTIVE.store(all_set, Ordering::Relaxed);
    if !all_set {
        disable("its runtime lacks some of the OMPT events that are needed");
    }
    all_set.into()
}

/// The team of a parallel region, if it is measured.
///
/// # Safety
/// `data` must be null, or point to the runtime's data word for a region.
unsafe fn team_of(data: *const ompt_data_t) -> Option<&'static OmpTeam> {
    // SAFETY: the word is 0 or set by `parallel_begin`, and teams are never freed.
    unsafe { data.as_ref()?.ptr.cast::<OmpTeam>().as_ref() }
}

/// The first six arguments of a callback. Those that it does not have are arbitrary.
///
/// # Safety
/// `call` must come from an entry point that `with_origin!` has made.
unsafe fn arguments(call: InterceptedCall) -> [usize; 6] {
    // SAFETY: the first six are in registers, whether the callback has that many or not.
    std::array::from_fn(|index| unsafe { call.argument(index) })
}

/// The address of the data word of the first team's initial task, from the start of a `teams` construct until that task
/// starts a region. LLVM's runtime reports the construct's body as a parallel region of that task, with as many threads as
/// a region inside it may have. But only one thread runs it.
static TASK_OF_FIRST_TEAM: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C-unwind" fn parallel_begin(call: InterceptedCall) -> usize {
    // SAFETY: the runtime calls this as `ompt_callback_parallel_begin`, whose third argument points to the region's
    // data word.
    unsafe {
        let [task, _, data, _, flags, caller] = arguments(call);
        let site = EventSite::callback(&operations::PARALLEL, call.origin(), caller);
        let is_league = flags as c_uint & ompt::ompt_parallel_league != 0;
        let team = if is_league { None } else { events::fork(site) };
        let is_body_of_teams = task != 0 && task == TASK_OF_FIRST_TEAM.load(Ordering::Relaxed);
        if is_body_of_teams {
            TASK_OF_FIRST_TEAM.store(0, Ordering::Relaxed);
        }
        if let Some(team) = team {
            team.set_payload([FORKED_THROUGH_OMPT, caller, is_body_of_teams.into()]);
        } else {
            with_known_thread(|thread| {
                thread.openmp.skip_fork();
                Ok(())
            });
        }
        (*(data as *mut ompt_data_t)).value = team.map_or(0, |team| std::ptr::from_ref(team) as u64);
    }
    0
}

/// Ends the innermost region. Its data word is of no use here, since LLVM's runtime may already have given that to
/// another thread's region.
extern "C" fn parallel_end() {
    with_known_thread(|thread| thread.openmp.join_innermost(&mut thread.core));
}

/// Reports that a thread starts on a region's body, or on an initial task of a league. The end of an implicit task is
/// not used: for a worker it is reported only with the next region, or never.
unsafe extern "C" fn implicit_task(
    endpoint: ompt::ompt_scope_endpoint_t,
    data: *const ompt_data_t,
    task: *mut ompt_data_t,
    size: c_uint,
    index: c_uint,
    flags: c_int,
) {
    if endpoint == ompt::ompt_scope_begin && flags as c_uint & ompt::ompt_task_initial != 0 {
        // The program's own initial task has the index 1.
        if index == 0 {
            TASK_OF_FIRST_TEAM.store(task as usize, Ordering::Relaxed);
        } else {
            with_thread(|thread| thread.openmp.leave_last_team(&mut thread.core));
        }
    } else if endpoint == ompt::ompt_scope_begin && flags as c_uint & ompt::ompt_task_implicit != 0 {
        // SAFETY: the runtime passes the region's data word.
        if let Some(team) = unsafe { team_of(data) } {
            let size = if team.payload(DATA_WORD) == 0 { size } else { 1 };
            with_thread(|thread| thread.openmp.begin(&mut thread.core, team, index, size));
        }
    }
}

/// If the implicit barrier that begins is the closing one of the thread's region, reports the arrival there and returns
/// `true`. Older runtimes have one kind for all implicit barriers, and give the closing one the region's own return
/// address, or none.
#[inline(never)]
fn closes_region(kind: ompt::ompt_sync_region_t, caller: usize) -> bool {
    let closes = |team: &OmpTeam| {
        team.payload(KIND_WORD) == FORKED_THROUGH_OMPT
            && (kind == ompt::ompt_sync_region_barrier_implicit_parallel
                || caller == 0
                || caller == team.payload(CODE_WORD))
    };
    let arrived = with_thread(|thread| {
        let team = thread.openmp.team().filter(|(team, _)| closes(team));
        team.map(|(team, _)| thread.openmp.arrive(&mut thread.core, team)).transpose()
    });
    arrived.flatten().is_some()
}

/// Reports the start or the end of a wait in a barrier, a `taskwait` or a `taskgroup`. It only dispatches, so that the
/// many reports which are of no use cost little.
unsafe extern "C-unwind" fn sync_region_wait(call: InterceptedCall) -> usize {
    // SAFETY: the runtime calls this through the entry point that `initialize` has registered.
    let [kind, endpoint, region, _, caller, _] = unsafe { arguments(call) };
    let kind = kind as ompt::ompt_sync_region_t;
    let operation = match kind {
        ompt::ompt_sync_region_barrier_explicit => &operations::BARRIER,
        ompt::ompt_sync_region_barrier
        | ompt::ompt_sync_region_barrier_implicit
        | ompt::ompt_sync_region_barrier_implementation
        | ompt::ompt_sync_region_barrier_implicit_workshare
        | ompt::ompt_sync_region_barrier_implicit_parallel => &operations::IMPLICIT_BARRIER,
        ompt::ompt_sync_region_taskwait => &operations::TASKWAIT,
        ompt::ompt_sync_region_taskgroup => &operations::TASKGROUP,
        _ => return 0,
    };
    let may_close_region =
        matches!(kind, ompt::ompt_sync_region_barrier_implicit | ompt::ompt_sync_region_barrier_implicit_parallel);
    match (endpoint as ompt::ompt_scope_endpoint_t, may_close_region) {
        (ompt::ompt_scope_begin, true) if closes_region(kind, caller) => {}
        (ompt::ompt_scope_begin, _) => begin_wait(call, operation),
        // Only the end of a closing barrier comes without its region. It is reported late, when the next region starts,
        // so any work here would delay that.
        (_, true) if region == 0 => {}
        _ => end_wait(operation.class),
    }
    0
}

#[inline(never)]
fn begin_wait(call: InterceptedCall, operation: &'static Operation) {
    // SAFETY: the fifth argument of `ompt_callback_sync_region_wait` is the program's return address.
    let site = move || EventSite::callback(operation, call.origin(), unsafe { call.argument(4) });
    if operation.class == CallClass::Taskwait {
        enter_throttled_callback(site);
    } else {
        enter_and(
            site,
            #[inline(always)]
            |thread| thread.openmp.arrive_at_barrier(&thread.core),
        );
    }
}

#[inline(never)]
fn end_wait(class: CallClass) {
    if class == CallClass::Taskwait && leave_untimed_callback() {
        return;
    }
    with_known_thread(
        #[inline(always)]
        move |thread| match thread.open_callback(class) {
            Some(visit) if class != CallClass::Taskwait => thread.openmp.leave_barrier(&mut thread.core, visit),
            Some(visit) => {
                thread.leave(visit);
                Ok(())
            }
            None => Ok(()),
        },
    );
}

/// Handles `omp_control_tool`, with which a program stops and starts the measurement.
unsafe extern "C-unwind" fn control_tool(call: InterceptedCall) -> usize {
    // SAFETY: the runtime calls this through the entry point that `initialize` has registered.
    let [command, ..] = unsafe { arguments(call) };
    events::ensure_recorder();
    let acted = match ompt::omp_control_tool_t::try_from(command) {
        Ok(ompt::omp_control_tool_start) => with_thread(|thread| user::resume_measuring(thread, EventSite::NO_STACK)),
        Ok(ompt::omp_control_tool_pause | ompt::omp_control_tool_end) => {
            with_thread(|thread| user::stop_measuring(thread, EventSite::NO_STACK))
        }
        _ => None,
    };
    let result = if acted.is_some() { ompt::omp_control_tool_success } else { ompt::omp_control_tool_ignored };
    result as usize
}

/// Counts a visit to a worksharing construct. Only its start is used, since the end is not always reported.
unsafe extern "C-unwind" fn work(call: InterceptedCall) -> usize {
    // SAFETY: the runtime calls this through the entry point that `initialize` has registered.
    let [kind, endpoint, _, _, _, caller] = unsafe { arguments(call) };
    if endpoint as ompt::ompt_scope_endpoint_t != ompt::ompt_scope_begin {
        return 0;
    }
    let operation = match kind as ompt::ompt_work_t {
        kind if kind == ompt::ompt_work_loop || WORK_LOOPS_BY_SCHEDULE.contains(&kind) => &operations::LOOP,
        ompt::ompt_work_sections => &operations::SECTIONS,
        ompt::ompt_work_single_executor | ompt::ompt_work_single_other => &operations::SINGLE,
        _ => return 0,
    };
    // The thread must be in a team: a combined construct of GCC's is also reported on workers that have not reached the
    // region's body yet.
    if with_thread(|thread| Ok(thread.openmp.team().is_some())) == Some(true)
        && let Some(visit) = enter(|| EventSite::callback(operation, call.origin(), caller))
    {
        leave(visit);
    }
    0
}

/// The operation for a kind of mutex that the tool measures. The lock routines are interposed instead, since some
/// runtimes report a failed test as a wait that never ends.
fn mutex_operation(kind: ompt::ompt_mutex_t) -> Option<&'static Operation> {
    match kind {
        ompt::ompt_mutex_critical => Some(&operations::CRITICAL),
        ompt::ompt_mutex_atomic => Some(&operations::ATOMIC),
        ompt::ompt_mutex_ordered => Some(&operations::ORDERED),
        _ => None,
    }
}

unsafe extern "C-unwind" fn mutex_acquire(call: InterceptedCall) -> usize {
    // SAFETY: the runtime calls this through the entry point that `initialize` has registered.
    let [kind, _, _, _, caller, _] = unsafe { arguments(call) };
    let Some(operation) = mutex_operation(kind as ompt::ompt_mutex_t) else { return 0 };
    let site = || EventSite::callback(operation, call.origin(), caller);
    if operation.class == CallClass::Critical {
        enter_throttled_callback(site);
    } else {
        enter(site);
    }
    0
}

extern "C" fn mutex_acquired(kind: ompt::ompt_mutex_t, lock: ompt::ompt_wait_id_t) {
    let Some(class) = mutex_operation(kind).map(|operation| operation.class) else { return };
    if leave_untimed_callback() {
        return;
    }
    match with_thread(|thread| Ok(thread.open_callback(class))).flatten() {
        Some(visit) if class == CallClass::Critical => events::acquired(visit, lock),
        Some(visit) => leave(visit),
        None => {}
    }
}

extern "C" fn mutex_released(kind: ompt::ompt_mutex_t, lock: ompt::ompt_wait_id_t) {
    if mutex_operation(kind).is_some_and(|operation| operation.class == CallClass::Critical) {
        events::released(lock);
    }
}

/// Stores in a new task's data word the address that the task is to be named after. It stores 0 for a task that the
/// tool does not measure, such as one of GCC's, which its trampoline measures.
unsafe extern "C" fn task_create(
    _parent: *mut ompt_data_t,
    _parent_frame: usize,
    task: &mut ompt_data_t,
    flags: c_int,
    _has_dependences: c_int,
    caller: usize,
) {
    let creator = with_thread(|thread| {
        let of_llvm = [&operations::CREATE_LLVM_TASK, &operations::LLVM_TASKLOOP];
        Ok(match thread.open_call().or(thread.untimed_call()) {
            Some((operation, creator)) => creator.filter(|_| of_llvm.iter().any(|&it| std::ptr::eq(operation, it))),
            None if is_own(caller) => None,
            // The runtime divides a long taskloop with tasks of its own, whose children belong to the same construct.
            None if coverage::is_in_runtime_of_tool(caller) => thread.openmp.running_task().map(|code| code + 1),
            None => Some(caller),
        })
    });
    // The address before the return address lies inside the creating call. A measured task whose creator is not known
    // gets 1, since 0 would leave it out.
    task.value = creator
        .flatten()
        .filter(|_| flags as c_uint & ompt::ompt_task_explicit != 0)
        .map_or(0, |creator| creator.max(2) as u64 - 1);
}

/// Reports that the thread switches from the task `prior` to the task `next`. A task is identified by the address of
/// its data word.
unsafe extern "C" fn task_schedule(
    prior: *const ompt_data_t,
    status: ompt::ompt_task_status_t,
    next: Option<&ompt_data_t>,
) {
    let Some(next) = next else { return };
    with_thread(|thread| {
        let resumed = thread.openmp.end_task(&mut thread.core, std::ptr::from_ref(next) as usize)?;
        // SAFETY: a task's data is a number that the runtime has set to 0, or that `task_create` has set.
        let code = unsafe { next.value } as usize;
        if !resumed && matches!(status, ompt::ompt_task_yield | ompt::ompt_task_switch) && code != 0 {
            thread.openmp.begin_task(&mut thread.core, code, prior as usize)?;
        }
        Ok(())
    });
}
