//! The loading and unloading of libraries.

use std::ffi::{CStr, c_char, c_int};

use popmeter_callpath::linking::{NextDefinition, loading, visibility};
use popmeter_callpath::{loader, python};
use popmeter_primitives::keeping_errno;
use popmeter_profile::entry::{Continuation, InterceptedCall, call_for_word};

use crate::host::c_library::{call_real, is_in_c_library, pass_on, real_function, unmeasured_exports};
use crate::lifecycle::adapter::all_adapters;

unmeasured_exports! {
    EXPORTS;
    open: dlopen;
    open_in_namespace: dlmopen;
    close: dlclose;
}

/// Handles `dlopen`. The new library may bring MPI or an OpenMP runtime, so the exports for those must be visible to it.
extern "C-unwind" fn open(call: InterceptedCall) -> Continuation {
    static CLOSE: NextDefinition = NextDefinition::new(c"dlclose", c"");
    // SAFETY: `dlopen` takes null or a C string, and flags.
    let (name, flags) = unsafe {
        ((call.argument(0) as *const c_char).as_ref().map(|name| CStr::from_ptr(name)), call.argument(1) as c_int)
    };
    let Some(name) = name.filter(|_| flags & libc::RTLD_NOLOAD == 0) else { return pass_on(call) };
    // Another library that interposes `dlopen` may go by its caller too.
    let is_real = is_in_c_library(real_function(&call.export().next));
    if !is_real || !loading::is_independent_of_caller(name, call.origin().return_address) {
        return pass_on_unwatched(call);
    }
    let close = |handle| {
        // SAFETY: the handle is the one that `dlopen` has just returned.
        unloading(|| unsafe { call_for_word(real_function(&CLOSE), [handle as usize]) });
    };
    // SAFETY: the closures call the real `dlopen` and `dlclose`.
    Continuation::returning(unsafe { loading::load_library(|| call_real(call) as _, close) } as usize)
}

/// Handles `dlmopen`. No other namespace than the program's own has popmeter in it.
extern "C-unwind" fn open_in_namespace(call: InterceptedCall) -> Continuation {
    // SAFETY: the first argument is the namespace.
    if unsafe { call.argument(0) } == libc::LM_ID_BASE as usize { pass_on_unwatched(call) } else { pass_on(call) }
}

/// Lets a call load its library directly. popmeter cannot see it return, so all exports stay visible from then on.
fn pass_on_unwatched(call: InterceptedCall) -> Continuation {
    keeping_errno(visibility::before_loading);
    pass_on(call)
}

/// Handles `dlclose`. Code addresses may mean something else after a library has gone, and there is no other way to
/// learn of that in time.
extern "C-unwind" fn close(call: InterceptedCall) -> Continuation {
    Continuation::returning(unloading(|| call_real(call)))
}

fn unloading(close: impl FnOnce() -> usize) -> usize {
    let result = loader::while_unloading(|| {
        let result = close();
        keeping_errno(python::forget_unloaded_interpreter);
        result
    });
    for adapter in all_adapters() {
        adapter.after_dlclose();
    }
    result
}
