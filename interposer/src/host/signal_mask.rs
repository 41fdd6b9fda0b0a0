//! Changes the calling thread's signal mask on popmeter's own account.

use std::ffi::c_int;

use popmeter_callpath::linking::NextDefinition;
use popmeter_profile::entry::call;

use crate::host::c_library::real_function;

pub static PTHREAD_SIGMASK: NextDefinition = NextDefinition::new(c"pthread_sigmask", c"");

/// Calls the real `pthread_sigmask`, and returns the previous mask. Unlike the exported function, this leaves the
/// sampling timer alone.
pub fn set_own_mask(how: c_int, set: &libc::sigset_t) -> libc::sigset_t {
    let mut before = *set;
    // SAFETY: both sets are initialised.
    unsafe {
        call(
            real_function(&PTHREAD_SIGMASK),
            [how as usize, std::ptr::from_ref(set) as usize, &raw mut before as usize],
        )
    };
    before
}

/// Runs `work` with `signals` blocked on this thread. `None` stands for all signals.
pub fn blocking_signals<T>(signals: Option<&[c_int]>, work: impl FnOnce() -> T) -> T {
    struct Restore(libc::sigset_t);
    impl Drop for Restore {
        fn drop(&mut self) {
            set_own_mask(libc::SIG_SETMASK, &self.0);
        }
    }
    let _restore = Restore(set_own_mask(libc::SIG_BLOCK, &signal_set(signals)));
    work()
}

/// Makes a set of `signals`. `None` stands for all signals.
pub fn signal_set(signals: Option<&[c_int]>) -> libc::sigset_t {
    // SAFETY: a set of all zeros is the empty one.
    unsafe {
        let mut set = std::mem::zeroed();
        match signals {
            Some(signals) => {
                for &signal in signals {
                    libc::sigaddset(&mut set, signal);
                }
            }
            None => _ = libc::sigfillset(&mut set),
        }
        set
    }
}
