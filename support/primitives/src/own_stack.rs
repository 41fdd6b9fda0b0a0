//! Stacks of popmeter's own, on which its slow paths run.
//!
//! The program may call from a thread, a fiber or a signal stack with only a few kilobytes left. So all that unwinds,
//! allocates or reads a file first moves to a stack from a pool. Signals and cancellation wait meanwhile. The
//! program's handlers therefore never find themselves on a foreign stack, and can neither jump out of popmeter nor
//! stop or cancel a thread that holds one of its locks.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use corosensei::stack::{Stack, StackPointer};

use crate::address_space::page_size;
use crate::cancellation::without_cancellation;
use crate::errno::keeping_errno;
use crate::out_of_memory::OutOfMemory;
use crate::thread_status::status;
use crate::{address_space, signal_mask};

/// The usable size of a stack in the pool, in bytes. Unoptimised code has much larger frames.
const POOLED_BYTES: usize = if cfg!(debug_assertions) { 512 << 10 } else { 128 << 10 };

/// The start addresses of the stacks that are not in use. 0 marks an empty place.
static POOL: [AtomicUsize; 16] = [const { AtomicUsize::new(0) }; 16];
static IS_SWITCHING_OFF: AtomicBool = AtomicBool::new(false);

/// A mapping that serves as a stack. When it is dropped, it returns to the pool or to the system.
pub struct OwnStack {
    start: usize,
    bytes: usize,
}

impl OwnStack {
    /// Maps a stack of `bytes`, which must be a multiple of 64 KiB, and one inaccessible page below it.
    pub fn new(bytes: usize) -> Result<Self, OutOfMemory> {
        let bytes = bytes + page_size();
        let start = address_space::map(bytes)?.as_ptr();
        // SAFETY: the page belongs to the new mapping. If the call fails, the stack only lacks its guard.
        unsafe { libc::mprotect(start.cast(), page_size(), libc::PROT_NONE) };
        Ok(Self { start: start as usize, bytes })
    }

    /// Takes a stack from the pool, or maps one like those. This function is async-signal-safe.
    pub fn pooled() -> Result<Self, OutOfMemory> {
        let filled = POOL.iter().filter(|place| place.load(Ordering::Relaxed) != 0);
        match filled.map(|place| place.swap(0, Ordering::Acquire)).find(|&start| start != 0) {
            Some(start) => Ok(Self { start, bytes: POOLED_BYTES + page_size() }),
            None => Self::new(POOLED_BYTES),
        }
    }

    /// The addresses that a thread may use.
    pub fn usable(&self) -> Range<usize> {
        self.start + page_size()..self.start + self.bytes
    }

    /// Runs `work` on this stack, and leaves the signal mask as it is. A panic is passed on to the caller.
    pub fn run<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.run_uncaught(|| catch_unwind(AssertUnwindSafe(work))).unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Like [`Self::run`], for `work` that does not panic.
    #[inline(always)]
    fn run_uncaught<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let bounds = [self.start, self.start + self.bytes];
        corosensei::on_stack(self, move || {
            let outer = status().own_stack.replace(bounds);
            let result = work();
            status().own_stack.set(outer);
            result
        })
    }
}

// SAFETY: the addresses are those of a mapping of whole pages with a guard, which only its owner uses.
unsafe impl Stack for OwnStack {
    fn base(&self) -> StackPointer {
        self.limit().saturating_add(self.bytes)
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new(self.start).unwrap_or(StackPointer::MIN)
    }
}

impl Drop for OwnStack {
    fn drop(&mut self) {
        let fill =
            |place: &AtomicUsize| place.compare_exchange(0, self.start, Ordering::Release, Ordering::Relaxed).is_ok();
        if self.bytes != POOLED_BYTES + page_size() || !POOL.iter().any(fill) {
            // SAFETY: `new` has mapped this range, and nothing runs on it.
            unsafe { address_space::unmap(self.start as *mut u8, self.bytes) };
        }
    }
}

/// The addresses of popmeter's stack that the calling thread is running on. The range is empty if there is none.
pub fn current() -> Range<usize> {
    let [start, end] = status().own_stack.get();
    start..end
}

/// Makes all work stay on the program's stacks from now on. Sanitizers and valgrind keep track of stacks, and would
/// report errors after a switch that they have not been told of.
pub fn never_switch() {
    IS_SWITCHING_OFF.store(true, Ordering::Relaxed);
}

/// Runs `work` on a stack from the pool, and keeps `errno`. Returns `false` if there is no memory for a stack. A failed
/// allocation ends `work`, and any other panic is passed on.
///
/// This function and its callers are the last to run on the program's stack, so their frames are kept small.
#[inline(never)]
fn switch(work: &mut dyn FnMut()) -> bool {
    #[inline(never)]
    fn caught(work: &mut dyn FnMut()) -> Option<Box<dyn Any + Send>> {
        catch_unwind(AssertUnwindSafe(work)).err().filter(|panic| !panic.is::<OutOfMemory>())
    }
    #[inline(never)]
    fn caught_on(mut stack: OwnStack, work: &mut dyn FnMut()) -> Option<Box<dyn Any + Send>> {
        stack.run_uncaught(|| caught(work))
    }
    let ended = keeping_errno(|| {
        if !current().is_empty() || IS_SWITCHING_OFF.load(Ordering::Relaxed) {
            return Ok(caught(work));
        }
        let on_pooled = || OwnStack::pooled().map(|stack| caught_on(stack, work));
        without_cancellation(|| signal_mask::blocking(signal_mask::ASYNCHRONOUS, on_pooled))
    });
    match ended {
        Ok(Some(panic)) => resume_unwind(panic),
        Ok(None) => true,
        Err(OutOfMemory) => false,
    }
}

/// Runs `work` on a stack of popmeter's, with asynchronous signals blocked. It fails if there is no memory for a stack,
/// or if any allocation in `work` fails. This function keeps `errno`, and is async-signal-safe if `work` is.
#[inline(always)]
pub fn try_on_own_stack<T>(work: impl FnOnce() -> Result<T, OutOfMemory>) -> Result<T, OutOfMemory> {
    let (mut work, mut result) = (Some(work), Err(OutOfMemory));
    switch(&mut || result = work.take().map_or(Err(OutOfMemory), |work| work()));
    result
}

/// Makes room for `additional` more items. If `items` must grow for that, it does so on a stack of popmeter's, since the
/// frames on the way from `try_reserve` to the allocator would take about 300 bytes more of the program's.
#[inline(always)]
pub fn reserve_on_own_stack<T>(items: &mut Vec<T>, additional: usize) -> Result<(), OutOfMemory> {
    #[cold]
    #[inline(never)]
    fn grow<T>(items: &mut Vec<T>, additional: usize) -> Result<(), OutOfMemory> {
        try_on_own_stack(|| Ok(items.try_reserve(additional)?))
    }
    if items.capacity() - items.len() >= additional { Ok(()) } else { grow(items, additional) }
}

/// Like [`try_on_own_stack`], for work that cannot be left out. Without memory for a stack, that runs on the present
/// one. A failed allocation in it stays a panic.
#[inline(always)]
pub fn on_own_stack<T>(work: impl FnOnce() -> T) -> T {
    /// This is not inlined, so that the frame of `work` does not become a part of the caller's.
    #[inline(never)]
    fn switch_or_stay(work: &mut dyn FnMut()) {
        if !switch(work) {
            keeping_errno(work);
        }
    }
    let (mut work, mut result) = (Some(work), None);
    switch_or_stay(&mut || result = work.take().map(|work| work()));
    result.unwrap_or_else(|| resume_unwind(Box::new(OutOfMemory)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_on_own_stack() -> bool {
        let local = 0;
        current().contains(&(std::hint::black_box(&raw const local) as usize))
    }

    #[test]
    fn work_runs_on_one_own_stack_with_signals_blocked_and_sees_the_programs_mask() {
        let masks = || (signal_mask::change(libc::SIG_BLOCK, 0), signal_mask::of_program());
        let usr2 = signal_mask::only(libc::SIGUSR2);
        signal_mask::change(libc::SIG_SETMASK, usr2);
        on_own_stack(|| {
            let unblockable = signal_mask::only(libc::SIGKILL) | signal_mask::only(libc::SIGSTOP);
            assert_eq!(masks(), (signal_mask::ASYNCHRONOUS & !unblockable, usr2));
            assert!(is_on_own_stack());
            assert_eq!(on_own_stack(current), current());
        });
        assert_eq!((masks(), current()), ((usr2, usr2), 0..0));
    }

    #[test]
    fn a_failed_allocation_becomes_an_error_and_any_other_panic_goes_on() {
        assert_eq!(try_on_own_stack::<()>(|| resume_unwind(Box::new(OutOfMemory))), Err(OutOfMemory));
        let panic = catch_unwind(|| try_on_own_stack::<()>(|| panic!("planted"))).unwrap_err();
        assert_eq!((&*crate::describe_panic(&*panic), current()), ("internal error: planted", 0..0));
    }
}
