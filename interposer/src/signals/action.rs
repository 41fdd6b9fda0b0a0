//! Reads and sets the action that the kernel really has for a signal.

use std::ffi::c_int;

use popmeter_callpath::linking::NextDefinition;
use popmeter_profile::entry::call;

use crate::host::c_library::real_function;

pub static SIGACTION: NextDefinition = NextDefinition::new(c"sigaction", c"");

/// Calls the real `sigaction`, and returns the previous action. With `None`, the action is only read.
pub fn real_action(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: all zeros is the default action, and each pointer is null or valid.
    unsafe {
        let mut before = std::mem::zeroed();
        call(
            real_function(&SIGACTION),
            [signal as usize, new.map_or(0, |new| std::ptr::from_ref(new) as usize), &raw mut before as usize],
        );
        before
    }
}

/// Whether the action is to call a function.
pub fn is_handler(action: &libc::sigaction) -> bool {
    ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
}
