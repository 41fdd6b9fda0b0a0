//! The sampler's signal, shared with the program.
//!
//! Once popmeter's handler is in place, the program's action for that signal is only kept here. The program sees it as
//! if it were installed, and gets every signal that is not the sampler's.

use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use popmeter_callpath::Interruption;
use popmeter_callpath::linking::Next;
use popmeter_counters::{SAMPLE_SIGNAL, is_sample};
use popmeter_primitives::keeping_errno;
use popmeter_profile::entry::{call, call_for_word};
use popmeter_profile::hold_samples;

use crate::host::blocking_signals;
use crate::termination;

static SIGACTION: Next = Next::new(c"sigaction", c"");
static SIGNAL: Next = Next::new(c"signal", c"");
static SYSV_SIGNAL: Next = Next::new(c"__sysv_signal", c"");

static PTHREAD_SIGMASK: Next = Next::new(c"pthread_sigmask", c"");
static SIGPROCMASK: Next = Next::new(c"sigprocmask", c"");

/// The process that has popmeter's handler, or 0.
static SHARED_BY: AtomicU32 = AtomicU32::new(0);
/// Held only with all signals blocked, so a handler never finds it held by its own thread.
static PROGRAMS: Mutex<Option<libc::sigaction>> = Mutex::new(None);

/// For a function of the C library, which may be called before popmeter's constructor has run.
#[inline]
pub fn real(function: &Next) -> usize {
    function.global().unwrap_or_else(|| {
        keeping_errno(|| function.prepare());
        function.global().expect("the C library has it")
    })
}

/// These functions may be called in a signal handler, where the loader may not.
pub fn prepare() {
    [&SIGACTION, &SIGNAL, &SYSV_SIGNAL, &PTHREAD_SIGMASK, &SIGPROCMASK].into_iter().for_each(Next::prepare);
}

/// `sigaction` for popmeter itself. Returns the action before.
pub fn real_action(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: all zeros is the default action, and each pointer is null or valid.
    unsafe {
        let mut before = std::mem::zeroed();
        call(
            real(&SIGACTION),
            [signal as usize, new.map_or(0, |new| std::ptr::from_ref(new) as usize), &raw mut before as usize],
        );
        before
    }
}

fn is_handler(action: &libc::sigaction) -> bool {
    ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
}

/// Installs the handler so that it interrupts and uses stacks as the program's would; an alternate stack that is meant
/// for other signals may be tiny or stale. Returns the action before.
fn install(programs: &libc::sigaction) -> libc::sigaction {
    const INHERITED: c_int = libc::SA_RESTART | libc::SA_ONSTACK;
    // SAFETY: both structures are initialised, and the handler has the signature that the flags name.
    unsafe {
        let mut ours: libc::sigaction = std::mem::zeroed();
        ours.sa_sigaction = handle as *const () as usize;
        ours.sa_flags =
            libc::SA_SIGINFO | if is_handler(programs) { programs.sa_flags & INHERITED } else { libc::SA_RESTART };
        libc::sigfillset(&mut ours.sa_mask);
        real_action(SAMPLE_SIGNAL, Some(&ours))
    }
}

fn with_programs<T>(action: impl FnOnce(&mut Option<libc::sigaction>) -> T) -> T {
    blocking_signals(None, || action(&mut PROGRAMS.lock().unwrap_or_else(|poisoned| poisoned.into_inner())))
}

pub fn share() {
    with_programs(|programs| {
        if programs.is_none() {
            // SAFETY: all zeros is the default action.
            install(programs.insert(install(&unsafe { std::mem::zeroed() })));
            SHARED_BY.store(std::process::id(), Ordering::Release);
        }
    });
}

/// For the child of a `fork`, which has no timers.
pub fn give_back() {
    if let Some(programs) = PROGRAMS.try_lock().ok().and_then(|programs| *programs).filter(|_| is_shared(SAMPLE_SIGNAL))
    {
        real_action(SAMPLE_SIGNAL, Some(&programs));
    }
    SHARED_BY.store(0, Ordering::Release);
}

unsafe extern "C-unwind" fn handle(signal: c_int, info: &libc::siginfo_t, context: &libc::ucontext_t) {
    if is_sample(info) {
        return keeping_errno(|| popmeter_profile::sample(&Interruption::of(context)));
    }
    let once = |programs: &mut Option<libc::sigaction>| {
        let action = *programs;
        programs
            .iter_mut()
            .filter(|action| action.sa_flags & libc::SA_RESETHAND != 0)
            .for_each(|action| action.sa_sigaction = libc::SIG_DFL);
        action
    };
    let Some(programs) = with_programs(once).filter(is_handler) else { return };
    // SAFETY: the sets are initialised. The handler gets the mask and the arguments that the kernel would give it.
    unsafe {
        let mut mask = programs.sa_mask;
        let is_blocked = |other| {
            libc::sigismember(&context.uc_sigmask, other) == 1
                || (other == signal && programs.sa_flags & libc::SA_NODEFER == 0)
        };
        keeping_errno(|| {
            (1..=64).filter(|&other| is_blocked(other)).for_each(|other| _ = libc::sigaddset(&mut mask, other))
        });
        set_own_mask(libc::SIG_SETMASK, &mask);
        let arguments = [signal as usize, std::ptr::from_ref(info) as usize, std::ptr::from_ref(context) as usize];
        call_for_word(programs.sa_sigaction, arguments);
    }
}

fn note_flags(flags: c_int) {
    if flags & libc::SA_NODEFER != 0 {
        popmeter_callpath::note_unmasked_handler();
    }
}

fn is_shared(signal: c_int) -> bool {
    signal == SAMPLE_SIGNAL && SHARED_BY.load(Ordering::Acquire) != 0
}

/// Returns the program's action before.
fn exchange(new: Option<libc::sigaction>) -> libc::sigaction {
    with_programs(|programs| {
        let programs = programs.as_mut().expect("the signal is shared");
        let Some(new) = new else { return *programs };
        // The child of a `vfork` has its parent's memory, but actions of its own.
        if SHARED_BY.load(Ordering::Relaxed) != std::process::id() {
            real_action(SAMPLE_SIGNAL, Some(&new));
            return *programs;
        }
        install(&new);
        std::mem::replace(programs, new)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: the pointers are the program's, and each is null or valid.
    unsafe {
        note_flags(new.as_ref().map_or(0, |new| new.sa_flags));
        if !is_shared(signal) {
            let result = call(real(&SIGACTION), [signal as usize, new as usize, old as usize]);
            if result == 0 && termination::hides(signal, old.as_ref().map_or(libc::SIG_DFL, |old| old.sa_sigaction)) {
                *old = std::mem::zeroed();
            }
            return result;
        }
        let before = exchange(new.as_ref().copied());
        old.as_mut().into_iter().for_each(|old| *old = before);
    }
    0
}

fn set_handler(function: &Next, flags: c_int, signal: c_int, handler: usize) -> usize {
    note_flags(flags);
    // SAFETY: the arguments are the program's, and all zeros is an empty mask.
    unsafe {
        if !is_shared(signal) || handler == libc::SIG_ERR {
            let before = call_for_word(real(function), [signal as usize, handler]);
            return if termination::hides(signal, before) { libc::SIG_DFL } else { before };
        }
        exchange(Some(libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..std::mem::zeroed() })).sa_sigaction
    }
}

#[unsafe(no_mangle)]
extern "C" fn signal(signal: c_int, handler: usize) -> usize {
    set_handler(&SIGNAL, libc::SA_RESTART, signal, handler)
}

/// What `signal` is in strict ISO C.
#[unsafe(no_mangle)]
extern "C" fn __sysv_signal(signal: c_int, handler: usize) -> usize {
    set_handler(&SYSV_SIGNAL, libc::SA_RESETHAND | libc::SA_NODEFER, signal, handler)
}

/// `pthread_sigmask` for popmeter itself, which leaves the timer alone. Returns the mask before.
pub fn set_own_mask(how: c_int, set: &libc::sigset_t) -> libc::sigset_t {
    let mut before = *set;
    // SAFETY: both sets are initialised.
    unsafe { call(real(&PTHREAD_SIGMASK), [how as usize, std::ptr::from_ref(set) as usize, &raw mut before as usize]) };
    before
}

/// The timer stands still while the signal is blocked. Left pending, it would end a `sigwait`, `ppoll` or `sigsuspend`.
///
/// # Safety
/// Each pointer must be null or valid.
unsafe fn set_mask(function: &Next, how: c_int, set: *const libc::sigset_t, old: *mut libc::sigset_t) -> c_int {
    // SAFETY: the caller vouches for the pointers, and all zeros is an empty set.
    unsafe {
        let forward = |old: *mut libc::sigset_t| call(real(function), [how as usize, set as usize, old as usize]);
        if set.is_null() || !is_shared(SAMPLE_SIGNAL) {
            return forward(old);
        }
        let blocks = match (how, libc::sigismember(set, SAMPLE_SIGNAL) == 1) {
            (libc::SIG_BLOCK | libc::SIG_SETMASK, true) => true,
            (libc::SIG_UNBLOCK, true) | (libc::SIG_SETMASK, false) => false,
            _ => return forward(old),
        };
        let has_held = blocks && keeping_errno(|| hold_samples(true));
        let mut own = std::mem::zeroed();
        let old = if old.is_null() { &raw mut own } else { old };
        let result = forward(old);
        // If it was blocked already, this is a handler, whose return unblocks it unseen.
        if !blocks || (has_held && (result != 0 || libc::sigismember(old, SAMPLE_SIGNAL) == 1)) {
            keeping_errno(|| hold_samples(false));
        }
        result
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(how: c_int, set: *const libc::sigset_t, old: *mut libc::sigset_t) -> c_int {
    // SAFETY: the pointers are the program's.
    unsafe { set_mask(&PTHREAD_SIGMASK, how, set, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, set: *const libc::sigset_t, old: *mut libc::sigset_t) -> c_int {
    // SAFETY: the pointers are the program's.
    unsafe { set_mask(&SIGPROCMASK, how, set, old) }
}
