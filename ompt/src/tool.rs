//! The OMPT tool (OpenMP 5.2, chapter 19). Numbers are those of the standard; unknown ones are ignored.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use popmeter_callpath::linking::{Next, Scope, is_own};
use popmeter_metrics::CallClass;
use popmeter_primitives::keeping_errno;
use popmeter_profile::entry::{Call, Export, call, call_for_word};
use popmeter_profile::{STOPPED, Site, Team, enter, enter_and, entry_point, leave, with_known_thread, with_thread};
use popmeter_recording::Operation;

use crate::blind_spots::{OTHER_TOOL, go_blind, names_other_tools};
use crate::{gomp, operations};

const BEGIN: u32 = 1;
const INITIAL_TASK: c_int = 1;
const IMPLICIT_TASK: c_int = 2;
const EXPLICIT_TASK: c_int = 4;
const LEAGUE: u32 = 0x4000_0000;
const SOMETIMES: c_int = 3;
/// As the first word of a team's payload: it was forked through this tool, from the address in the second.
const REPORTED: usize = 2;

static ACTIVE: AtomicBool = AtomicBool::new(false);

/// Whether the runtime has taken this tool.
pub fn is_active() -> bool {
    ACTIVE.load(Ordering::Relaxed)
}

#[repr(C)]
struct StartResult {
    initialize: unsafe extern "C" fn(LookUp, c_int, *mut usize) -> c_int,
    finalize: extern "C" fn(*mut usize),
    data: AtomicUsize,
}

type LookUp = unsafe extern "C" fn(*const c_char) -> usize;

/// A runtime takes one tool only. Any other that the user has set up comes first.
#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_start_tool(version: c_uint, runtime: *const c_char) -> usize {
    extern "C" fn finalize(_: *mut usize) {}
    static RESULT: StartResult = StartResult { initialize, finalize, data: AtomicUsize::new(0) };
    let next = keeping_errno(|| Scope::NEXT.symbol(c"ompt_start_tool"));
    // SAFETY: the next definition has this same signature.
    let other = next.map_or(0, |next| unsafe { call_for_word(next, [version as usize, runtime as usize]) });
    if other != 0 || names_other_tools() {
        go_blind(OTHER_TOOL);
        return other;
    }
    &raw const RESULT as usize
}

/// Makes a callback that needs the stack pass through the entry code, as an interposed call does.
macro_rules! with_origin {
    ($handler:ident) => {{
        static EXPORT: Export = Export { next: Next::new(c"", c""), operation: &operations::PARALLEL, arity: 6 };
        #[unsafe(naked)]
        unsafe extern "C-unwind" fn callback() {
            entry_point!(EXPORT, $handler)
        }
        callback as *const ()
    }};
}

unsafe extern "C" fn initialize(look_up: LookUp, _: c_int, _: *mut usize) -> c_int {
    const SET_CALLBACK: &CStr = c"ompt_set_callback";
    let callbacks = [
        (3, with_origin!(parallel_begin)),
        (4, parallel_end as *const ()),
        (5, task_create as *const ()),
        (6, task_schedule as *const ()),
        (7, implicit_task as *const ()),
        (11, with_origin!(control_tool)),
        // The wait, since the region of a taskgroup includes its body.
        (16, with_origin!(sync_region_wait)),
        (17, mutex_released as *const ()),
        (20, with_origin!(work)),
        (26, with_origin!(mutex_acquire)),
        (27, mutex_acquired as *const ()),
    ];
    // SAFETY: the runtime's function takes an event and a callback with that event's signature.
    let all_set = unsafe {
        let set = look_up(SET_CALLBACK.as_ptr());
        set != 0 && callbacks.iter().all(|&(event, callback)| call(set, [event, callback as usize]) >= SOMETIMES)
    };
    ACTIVE.store(all_set, Ordering::Relaxed);
    if !all_set {
        go_blind("its runtime lacks some of the OMPT events that are needed");
    }
    all_set.into()
}

/// # Safety
/// `data` must be null or the runtime's data word for a region.
unsafe fn team_of(data: *const usize) -> Option<&'static Team> {
    // SAFETY: the word is 0 or set by `parallel_begin`, and teams are never freed.
    unsafe { (*data.as_ref()? as *const Team).as_ref() }
}

/// # Safety
/// `call` must be a callback.
unsafe fn arguments(call: Call) -> [usize; 6] {
    // SAFETY: the first six are in registers, whether the callback has that many or not.
    std::array::from_fn(|index| unsafe { call.argument(index) })
}

unsafe extern "C-unwind" fn parallel_begin(call: Call) -> usize {
    // SAFETY: this is a callback, and its third argument is the region's data word.
    unsafe {
        let [_, _, data, _, flags, caller] = arguments(call);
        let site = Site::callback(&operations::PARALLEL, call.origin(), caller);
        let team = (flags as u32 & LEAGUE == 0).then(|| crate::fork(site)).flatten();
        if let Some(team) = team {
            team.set_payload([REPORTED, caller, 0]);
        } else {
            with_known_thread(|thread| {
                thread.skip_fork();
                Ok(())
            });
        }
        *(data as *mut usize) = team.map_or(0, |team| std::ptr::from_ref(team) as usize);
    }
    0
}

/// The region's data word is of no use here: LLVM's runtime may have given it to another thread's region already.
extern "C" fn parallel_end() {
    with_known_thread(|thread| thread.join_innermost());
}

/// A worker's end comes only with the next region, or never, so it is not used.
unsafe extern "C" fn implicit_task(
    endpoint: u32,
    data: *const usize,
    _: *mut usize,
    size: c_uint,
    index: c_uint,
    flags: c_int,
) {
    if endpoint == BEGIN && flags & INITIAL_TASK != 0 && index > 0 {
        with_thread(|thread| thread.leave_last_team());
    } else if endpoint == BEGIN && flags & IMPLICIT_TASK != 0 {
        // SAFETY: the runtime passes the region's data word.
        unsafe { team_of(data) }.and_then(|team| with_thread(|thread| thread.begin(team, index, size)));
    }
}

/// Takes the thread to the closing barrier if that is where it is. Older runtimes have one kind for all implicit
/// barriers, and give the closing one the region's own address, or none.
#[inline(never)]
fn closes_region(kind: u32, caller: usize) -> bool {
    let closes = |team: &Team| team.payload(0) == REPORTED && (kind == 9 || caller == 0 || caller == team.payload(1));
    let arrived = with_thread(|thread| {
        let team = thread.team().filter(|(team, _)| closes(team));
        team.map(|(team, _)| thread.arrive(team)).transpose()
    });
    arrived.flatten().is_some()
}

/// It only chooses, so that the many reports which are of no use cost little.
unsafe extern "C-unwind" fn sync_region_wait(call: Call) -> usize {
    // SAFETY: this is a callback.
    let [kind, endpoint, region, _, caller, _] = unsafe { arguments(call) };
    let operation = match kind as u32 {
        3 => &operations::BARRIER,
        1 | 2 | 4 | 8 | 9 => &operations::IMPLICIT_BARRIER,
        5 => &operations::TASKWAIT,
        6 => &operations::TASKGROUP,
        _ => return 0,
    };
    match (endpoint as u32, matches!(kind as u32, 2 | 9)) {
        (BEGIN, true) if closes_region(kind as u32, caller) => {}
        (BEGIN, _) => begin_wait(call, operation),
        // Only the end of a closing barrier comes without its region. It is late, and delays the start of the next.
        (_, true) if region == 0 => {}
        _ => end_wait(operation.class),
    }
    0
}

#[inline(never)]
fn begin_wait(call: Call, operation: &'static Operation) {
    // SAFETY: this is the callback's fifth argument.
    let site = move || Site::callback(operation, call.origin(), unsafe { call.argument(4) });
    enter_and(
        site,
        #[inline(always)]
        move |thread| {
            if operation.class != CallClass::Taskwait {
                thread.arrive_at_barrier();
            }
        },
    );
}

#[inline(never)]
fn end_wait(class: CallClass) {
    with_known_thread(
        #[inline(always)]
        move |thread| match thread.open_callback(class) {
            Some(visit) if class != CallClass::Taskwait => thread.leave_barrier(visit),
            visit => {
                visit.inspect(|&visit| thread.leave(visit));
                Ok(())
            }
        },
    );
}

/// `omp_control_tool`. Returns 0 if it has acted, and 1 if not.
unsafe extern "C-unwind" fn control_tool(call: Call) -> usize {
    const START: usize = 1;
    const PAUSE: usize = 2;
    const END: usize = 4;
    // SAFETY: this is a callback.
    let [command, ..] = unsafe { arguments(call) };
    crate::ensure_recorder();
    let acted = match command {
        START => with_thread(|thread| thread.end_region(&STOPPED, Site::NO_STACK)),
        PAUSE | END => with_thread(|thread| thread.stop_measuring(Site::NO_STACK)),
        _ => None,
    };
    acted.is_none().into()
}

/// Only the start is of use: the end is not always reported.
unsafe extern "C-unwind" fn work(call: Call) -> usize {
    // SAFETY: this is a callback.
    let [kind, endpoint, _, _, _, caller] = unsafe { arguments(call) };
    let operation = match (endpoint as u32, kind as u32) {
        (BEGIN, 1 | 10..=13) => &operations::LOOP,
        (BEGIN, 2) => &operations::SECTIONS,
        (BEGIN, 3 | 4) => &operations::SINGLE,
        _ => return 0,
    };
    // A combined construct of GCC's is reported on its workers too, before they have reached the body.
    if with_thread(|thread| Ok(thread.team().is_some())) == Some(true) {
        enter(|| Site::callback(operation, call.origin(), caller)).inspect(|&visit| leave(visit));
    }
    0
}

/// The lock routines are interposed instead: some runtimes report a failed test as a wait that never ends.
fn exclusion(kind: u32) -> Option<&'static Operation> {
    match kind {
        5 => Some(&operations::CRITICAL),
        6 => Some(&operations::ATOMIC),
        7 => Some(&operations::ORDERED),
        _ => None,
    }
}

unsafe extern "C-unwind" fn mutex_acquire(call: Call) -> usize {
    // SAFETY: this is a callback.
    let [kind, _, _, _, caller, _] = unsafe { arguments(call) };
    exclusion(kind as u32).and_then(|operation| enter(|| Site::callback(operation, call.origin(), caller)));
    0
}

extern "C" fn mutex_acquired(kind: u32, lock: u64) {
    let Some(class) = exclusion(kind).map(|operation| operation.class) else { return };
    match with_thread(|thread| Ok(thread.open_callback(class))).flatten() {
        Some(visit) if class == CallClass::Critical => gomp::acquired(visit, lock),
        Some(visit) => leave(visit),
        None => {}
    }
}

extern "C" fn mutex_released(kind: u32, lock: u64) {
    if exclusion(kind).is_some_and(|operation| operation.class == CallClass::Critical) {
        gomp::released(lock);
    }
}

/// Marks a task with the code that it is to be named after, unless it is one of GCC's, which measure themselves.
unsafe extern "C" fn task_create(_: usize, _: usize, task: &mut usize, flags: c_int, _: c_int, caller: usize) {
    let creator = with_thread(|thread| {
        Ok(match thread.open_call() {
            Some((operation, creator)) => creator.filter(|_| std::ptr::eq(operation, &operations::CREATE_LLVM_TASK)),
            None => Some(caller).filter(|&caller| !is_own(caller)),
        })
    });
    // Even a task whose creator is not known must not be left at 0.
    *task = creator.flatten().filter(|_| flags & EXPLICIT_TASK != 0).map_or(0, |creator| creator.max(2) - 1);
}

unsafe extern "C" fn task_schedule(prior: *const usize, status: u32, next: Option<&usize>) {
    const YIELD: u32 = 2;
    const SWITCH: u32 = 7;
    let Some(next) = next else { return };
    with_thread(|thread| {
        let resumed = thread.end_task(std::ptr::from_ref(next) as usize)?;
        if !resumed && matches!(status, YIELD | SWITCH) && *next != 0 {
            thread.begin_task(*next, prior as usize)?;
        }
        Ok(())
    });
}
