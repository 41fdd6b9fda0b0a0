//! Parallel regions of code from GCC.
//!
//! The program passes the runtime an outlined body and its argument. popmeter keeps both in the team's payload, and
//! passes [`run_body`] and the team in their place. So it sees each member start on the body and finish it.

use popmeter_callpath::linking::NextDefinition;
use popmeter_profile::entry::{InterceptedCall, call as call_for_int, call_for_word};
use popmeter_profile::paradigms::openmp::OmpTeam;
use popmeter_profile::with_thread;

use crate::events;
use crate::events::{CODE_WORD, DATA_WORD, ENDS_SEPARATELY, KIND_WORD};
use crate::gomp::forward::{PROBE_SYMBOL, forward, forward_for, site_of};

pub static THREAD_NUMBER: NextDefinition = NextDefinition::new(PROBE_SYMBOL, PROBE_SYMBOL);
pub static TEAM_SIZE: NextDefinition = NextDefinition::new(c"omp_get_num_threads", PROBE_SYMBOL);

/// Reports that the calling thread starts on the body of the team's region.
fn begin(team: &'static OmpTeam) {
    let ask = |query: &NextDefinition| {
        let target = query.target(team.payload(CODE_WORD))?;
        // SAFETY: both queries take nothing and return an `int`.
        Some(unsafe { call_for_int(target.address, []) } as u32)
    };
    if let (Some(index), Some(size)) = (ask(&THREAD_NUMBER), ask(&TEAM_SIZE)) {
        with_thread(|thread| thread.openmp.begin(&mut thread.core, team, index, size));
    }
}

/// Runs in place of a region's body. The closing barrier is inside the runtime, and starts when this returns.
unsafe extern "C-unwind" fn run_body(team: &'static OmpTeam) {
    begin(team);
    // SAFETY: these are the function and the argument that the program gave.
    unsafe { call_for_word(team.payload(CODE_WORD), [team.payload(DATA_WORD)]) };
    with_thread(|thread| thread.openmp.arrive(&mut thread.core, team));
}

/// Forks a team, and makes the real call with [`run_body`] and the team in place of the program's body and data.
/// Returns the team if the region is measured, and the call's result.
///
/// `functions` lists the runtime's functions. They are looked up now for the body's module, so that workers need not
/// call the loader.
///
/// # Safety
/// The call's first two arguments must be an outlined body and its data.
unsafe fn start_team<I: Iterator<Item = &'static NextDefinition>>(
    call: InterceptedCall,
    kind_word: usize,
    functions: impl Fn() -> I,
) -> (Option<&'static OmpTeam>, usize) {
    // SAFETY: the call has these arguments, and the runtime passes the second to the first.
    unsafe {
        let (body, data) = (call.argument(0), call.argument(1));
        call.export().next.prepare_module(body, functions());
        let team = events::fork(site_of(call).with_code(body));
        if let Some(team) = team {
            team.set_payload([kind_word, body, data]);
            call.replace(0, run_body as *const () as usize);
            call.replace(1, std::ptr::from_ref(team) as usize);
        }
        (team, forward_for(call, || body))
    }
}

/// Makes a call that runs a whole parallel region, and joins its team.
///
/// # Safety
/// As for [`start_team`].
pub unsafe fn run_region<I: Iterator<Item = &'static NextDefinition>>(
    call: InterceptedCall,
    kind_word: usize,
    functions: impl Fn() -> I,
) -> usize {
    // SAFETY: the caller vouches for the call.
    let (team, result) = unsafe { start_team(call, kind_word, functions) };
    if let Some(team) = team {
        with_thread(|thread| thread.openmp.join(&mut thread.core, team));
    }
    result
}

/// Makes a call that starts a team and returns at once. The program then runs the master's share of the body itself.
///
/// # Safety
/// As for [`start_team`].
#[inline(always)]
pub unsafe fn start_region<I: Iterator<Item = &'static NextDefinition>>(
    call: InterceptedCall,
    functions: impl Fn() -> I,
) -> usize {
    // SAFETY: the caller vouches for the call.
    let (team, result) = unsafe { start_team(call, ENDS_SEPARATELY, functions) };
    if let Some(team) = team {
        begin(team);
    }
    result
}

/// Handles `GOMP_parallel_end`, in which the master waits at the closing barrier of a region from [`start_region`].
pub unsafe extern "C-unwind" fn parallel_end(call: InterceptedCall) -> usize {
    let team = with_thread(|thread| {
        let is_ending = |&(team, leads): &(&OmpTeam, bool)| leads && team.payload(KIND_WORD) == ENDS_SEPARATELY;
        let team = thread.openmp.team().filter(is_ending).filter(|_| thread.open_call().is_none());
        team.map(|(team, _)| thread.openmp.arrive(&mut thread.core, team).map(|()| team)).transpose()
    });
    let result = forward(call);
    if let Some(team) = team.flatten() {
        with_thread(|thread| thread.openmp.join(&mut thread.core, team));
    }
    result
}
