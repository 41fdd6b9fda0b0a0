//! What the interposed functions do. Their signatures are those of libgomp's ABI, which LLVM's runtime also offers.
//!
//! Each handler is safe to call only through the export whose row names it.

use popmeter_callpath::linking::{Next, is_own};
use popmeter_profile::entry::{Call, call, call_for_word};
use popmeter_profile::{Site, Team, Thread, Visit, enter_and, leave, note_acquisition, note_release, with_thread};

use crate::exports::LANDMARK;

/// A thread's number, and the size of its team.
pub static QUERIES: [Next; 2] = [Next::new(LANDMARK, LANDMARK), Next::new(c"omp_get_num_threads", LANDMARK)];

/// The words of a team's payload. The runtime reads the first in `GOMP_parallel_reductions`.
const FIRST_WORD: usize = 0;
const BODY: usize = 1;
const DATA: usize = 2;
/// As the first word: the region ends with `GOMP_parallel_end`.
const ENDS_SEPARATELY: usize = 1;

/// Makes the real call, in the copy of the runtime that the code at `caller` uses. Python wheels each bring their own.
#[inline(always)]
pub fn forward_for(call: Call, caller: impl FnOnce() -> usize) -> usize {
    let next = &call.export().next;
    let target = next.global().or_else(|| next.target(caller()).map(|target| target.address));
    target.map_or(0, |target| call.forward_to(target))
}

#[inline(always)]
fn forward(call: Call) -> usize {
    // After a tail call from a body, the return address is in popmeter.
    let of_team = || with_thread(|thread| Ok(thread.team().map(|(team, _)| team.payload(BODY)))).flatten();
    let direct = call.origin().return_address;
    forward_for(call, || is_own(direct).then(of_team).flatten().unwrap_or(direct))
}

#[inline(always)]
fn site(call: Call) -> Site {
    Site::call(call.export().operation, call.origin())
}

#[inline(always)]
pub fn enter_call(call: Call) -> Option<Visit> {
    if crate::blind_spots::is_blind() { None } else { popmeter_profile::enter_call(call) }
}

#[inline(always)]
fn measured(call: Call, before: impl FnOnce(), after: impl FnOnce(Visit, usize)) -> usize {
    let Some(visit) = enter_call(call) else { return forward(call) };
    before();
    let result = forward(call);
    after(visit, result);
    result
}

pub unsafe extern "C-unwind" fn timed(call: Call) -> usize {
    measured(call, || (), |visit, _| leave(visit))
}

fn begin(team: &'static Team) {
    // SAFETY: both functions take nothing and return an `int`.
    let ask = |query: &Next| query.target(team.payload(BODY)).map(|target| unsafe { call(target.address, []) } as u32);
    if let (Some(index), Some(size)) = (ask(&QUERIES[0]), ask(&QUERIES[1])) {
        with_thread(|thread| thread.begin(team, index, size));
    }
}

/// Runs in place of a region's body. The closing barrier is inside the runtime, and starts when this returns.
unsafe extern "C-unwind" fn run_body(team: &'static Team) {
    begin(team);
    // SAFETY: these are the function and the argument that the program gave.
    unsafe { call_for_word(team.payload(BODY), [team.payload(DATA)]) };
    with_thread(|thread| thread.arrive(team));
}

/// Makes a call whose first arguments are a body and its data, with [`run_body`] in their place.
unsafe fn start_team(call: Call, first_word: usize) -> (Option<&'static Team>, usize) {
    // SAFETY: the call has these arguments, and the runtime passes the second to the first.
    unsafe {
        let (body, data) = (call.argument(0), call.argument(1));
        call.export().next.prepare_module(body, crate::functions());
        let team = crate::fork(site(call).with_code(body));
        if let Some(team) = team {
            team.set_payload([first_word, body, data]);
            call.replace(0, run_body as *const () as usize);
            call.replace(1, std::ptr::from_ref(team) as usize);
        }
        (team, forward_for(call, || body))
    }
}

unsafe fn run_region(call: Call, first_word: usize) -> usize {
    // SAFETY: the caller's row is that of a call which starts a team.
    let (team, result) = unsafe { start_team(call, first_word) };
    team.and_then(|team| with_thread(|thread| thread.join(team)));
    result
}

pub unsafe extern "C-unwind" fn parallel(call: Call) -> usize {
    // SAFETY: by its rows.
    unsafe { run_region(call, 0) }
}

pub unsafe extern "C-unwind" fn parallel_with_reductions(call: Call) -> usize {
    // SAFETY: by its row. The data starts with a pointer to the reductions.
    unsafe { run_region(call, *(call.argument(1) as *const usize)) }
}

/// In the old forms the program runs the master's share of the body itself.
pub unsafe extern "C-unwind" fn parallel_start(call: Call) -> usize {
    // SAFETY: by its rows.
    let (team, result) = unsafe { start_team(call, ENDS_SEPARATELY) };
    team.inspect(|team| begin(team));
    result
}

pub unsafe extern "C-unwind" fn parallel_end(call: Call) -> usize {
    let team = with_thread(|thread| {
        let is_ending = |&(team, leads): &(&Team, bool)| leads && team.payload(FIRST_WORD) == ENDS_SEPARATELY;
        let team = thread.team().filter(is_ending).filter(|_| thread.open_call().is_none());
        team.map(|(team, _)| thread.arrive(team).map(|()| team)).transpose()
    });
    let result = forward(call);
    team.flatten().and_then(|team| with_thread(|thread| thread.join(team)));
    result
}

#[inline(always)]
fn at_barrier(call: Call, is_one: impl FnOnce(usize) -> bool) -> usize {
    let enter = || {
        enter_and(
            #[inline(always)]
            move || site(call),
            Thread::arrive_at_barrier,
        )
    };
    let Some(visit) = (if crate::blind_spots::is_blind() { None } else { enter() }) else { return forward(call) };
    let result = forward(call);
    if is_one(result) {
        _ = with_thread(|thread| thread.leave_barrier(visit))
    } else {
        leave(visit)
    }
    result
}

pub unsafe extern "C-unwind" fn barrier(call: Call) -> usize {
    at_barrier(call, |_| true)
}

/// This is a barrier except for the thread that is to run the `single`, which gets null and has its barrier later.
pub unsafe extern "C-unwind" fn single_copy_start(call: Call) -> usize {
    at_barrier(call, |data| data != 0)
}

/// A lock is known by its address. The unnamed critical section and the lock for atomics are known by their kind.
fn lock_of(call: Call) -> u64 {
    // SAFETY: the call has an argument.
    let address = (call.export().arity > 0).then(|| unsafe { call.argument(0) });
    address.unwrap_or(std::ptr::from_ref(call.export().operation) as usize) as u64
}

pub fn acquired(visit: Visit, lock: u64) {
    with_thread(|thread| {
        note_acquisition(thread, visit, lock);
        Ok(())
    });
}

pub fn released(lock: u64) {
    with_thread(|thread| {
        note_release(thread, lock);
        Ok(())
    });
}

pub unsafe extern "C-unwind" fn acquire(call: Call) -> usize {
    measured(call, || (), |visit, _| acquired(visit, lock_of(call)))
}

pub unsafe extern "C-unwind" fn try_acquire(call: Call) -> usize {
    measured(call, || (), |visit, got| if got as u32 == 0 { leave(visit) } else { acquired(visit, lock_of(call)) })
}

pub unsafe extern "C-unwind" fn unset_lock(call: Call) -> usize {
    measured(call, || released(lock_of(call)), |visit, _| leave(visit))
}

pub unsafe extern "C-unwind" fn end_section(call: Call) -> usize {
    released(lock_of(call));
    forward(call)
}
