//! Calls that would fail only because of popmeter's snapshot thread, or because of the size of its library.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use popmeter_callpath::loader::memory_map::{mappings, read_memory_map};
use popmeter_callpath::loader::with_own_object;
use popmeter_primitives::{address_space, on_own_stack};
use popmeter_profile::entry::{Continuation, InterceptedCall, call_for_word};

use crate::host::c_library::{call_real, pass_on, real_function, unmeasured_exports};
use crate::host::guard::guarded;
use crate::lifecycle::snapshots;

unmeasured_exports! {
    EXPORTS;
    change_namespace: unshare setns;
    lock_all_memory: mlockall;
}

/// Only a process with one thread may change its user namespace.
extern "C-unwind" fn change_namespace(call: InterceptedCall) -> Continuation {
    if snapshots::has_thread() {
        Continuation::returning(snapshots::without_thread(|| call_real(call)))
    } else {
        pass_on(call)
    }
}

/// Handles `mlockall`, so that neither popmeter's library nor the memory that it maps later counts against `ulimit -l`.
extern "C-unwind" fn lock_all_memory(call: InterceptedCall) -> Continuation {
    // SAFETY: the only argument is the flags.
    let flags = unsafe { call.argument(0) } as c_int;
    if flags & libc::MCL_FUTURE != 0 {
        address_space::avoid_locking();
    }
    let errno = std::io::Error::last_os_error().raw_os_error().unwrap_or(0);
    let result = call_real(call);
    let Some(library) = own_library().filter(|_| flags & libc::MCL_CURRENT != 0) else {
        return Continuation::returning(result);
    };
    if result as c_int == 0 {
        // SAFETY: unlocking changes no memory.
        unsafe { libc::munlock(library.start as *const c_void, library.len()) };
        return Continuation::returning(0);
    }
    let is_too_large = std::io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM);
    if !is_too_large || on_own_stack(|| guarded(|| lock_all_but(library, flags))).flatten().is_none() {
        return Continuation::returning(result);
    }
    // SAFETY: the location is the calling thread's `errno`. Without MCL_CURRENT, `mlockall` checks no size.
    unsafe {
        *libc::__errno_location() = errno;
        let future = (flags & libc::MCL_FUTURE != 0).then_some((flags & !libc::MCL_CURRENT) as usize);
        Continuation::returning(future.map_or(0, |flags| call_for_word(real_function(&call.export().next), [flags])))
    }
}

/// The pages of popmeter's library.
fn own_library() -> Option<Range<usize>> {
    let page = address_space::page_size();
    with_own_object(|own| {
        let ends = || own.segments(libc::PT_LOAD).flat_map(|(range, _)| [range.start, range.end]);
        Some(ends().min()? / page * page..ends().max()?.next_multiple_of(page))
    })?
}

/// Locks all mappings outside `library`, if they fit within the limit. As with `mlockall`, it is no error that some
/// cannot be brought into memory, such as guard pages.
fn lock_all_but(library: Range<usize>, flags: c_int) -> Option<()> {
    let memory_map = read_memory_map()?;
    let outside = |(range, _): (Range<usize>, _)| {
        [range.start..range.end.min(library.start), range.start.max(library.end)..range.end]
    };
    let ranges = || mappings(&memory_map).flat_map(outside).filter(|range| !range.is_empty());
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call only fills in `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) };
    if ranges().map(|range| range.len() as u64).sum::<u64>() > limit.rlim_cur {
        return None;
    }
    let on_fault = if flags & libc::MCL_ONFAULT != 0 { libc::MLOCK_ONFAULT } else { 0 };
    for range in ranges() {
        // SAFETY: locking changes no memory.
        unsafe { libc::syscall(libc::SYS_mlock2, range.start, range.len(), on_fault) };
    }
    Some(())
}
