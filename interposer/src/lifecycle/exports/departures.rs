//! Ways to end a process without exit handlers, and to leave a measured call without returning from it.

use popmeter_profile::entry::{Continuation, InterceptedCall};
use popmeter_profile::with_known_thread;

use crate::host::c_library::{pass_on, unmeasured_exports};
use crate::host::identity::{has_measured_process, is_forked_child};
use crate::lifecycle::snapshots::{self, EarlyEnd};
use crate::signals::termination;

unmeasured_exports! {
    EXPORTS;
    exit_at_once: _exit _Exit;
    replace_program: execve execveat fexecve execv execvp execvpe execl execlp execle;
    jump: longjmp _longjmp siglongjmp __longjmp_chk;
}

extern "C-unwind" fn exit_at_once(call: InterceptedCall) -> Continuation {
    end_without_handlers(EarlyEnd::Exit);
    pass_on(call)
}

extern "C-unwind" fn replace_program(call: InterceptedCall) -> Continuation {
    end_without_handlers(EarlyEnd::Exec);
    pass_on(call)
}

extern "C-unwind" fn jump(call: InterceptedCall) -> Continuation {
    popmeter_profile::note_jump();
    pass_on(call)
}

/// Saves what has been measured, as the process is about to end without its exit handlers. Writing a profile would not
/// be safe, since this may be a signal handler.
pub fn end_without_handlers(end: EarlyEnd) {
    if has_measured_process() && !is_forked_child() {
        termination::die_if_terminated();
        with_known_thread(|thread| thread.flush());
        snapshots::save_before(end);
    }
}
