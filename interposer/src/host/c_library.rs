//! Exports functions of the C library, and finds their real definitions.

use popmeter_callpath::linking::visibility::withdraw_exports;
use popmeter_callpath::linking::{NextDefinition, SymbolScope};
use popmeter_callpath::loader::find_object;
use popmeter_metrics::CallClass;
use popmeter_primitives::keeping_errno;
use popmeter_profile::entry::{Continuation, InterceptedCall};
use popmeter_recording::Operation;

/// Returns the address of the real function. It is looked up now if popmeter's constructor has not run yet.
#[inline]
pub fn real_function(function: &NextDefinition) -> usize {
    function.global().unwrap_or_else(|| {
        keeping_errno(|| function.prepare());
        function.global().unwrap_or_else(|| function.fail_as_undefined())
    })
}

/// Lets a call go on to the real function, as if popmeter had not been there.
#[inline]
pub fn pass_on(call: InterceptedCall) -> Continuation {
    Continuation::jumping_to(real_function(&call.export().next))
}

/// Calls the real function, and returns its result.
#[inline]
pub fn call_real(call: InterceptedCall) -> usize {
    // SAFETY: the function is the next definition of the export's own name.
    unsafe { call.forward_to(real_function(&call.export().next)) }
}

/// The operation of exports whose calls are not measured.
pub static UNMEASURED: Operation = Operation { name: "", class: CallClass::Mark };

/// Exports functions whose calls are not measured, and defines the static `$list` of them. A row has a handler, which
/// returns a [`Continuation`], and the symbols that lead to it.
macro_rules! unmeasured_exports {
    ($list:ident; $($handler:path: $($symbol:ident)*;)*) => {
        pub static $list: &[&popmeter_profile::entry::Export] = &[$($({
            use popmeter_profile::entry::{Export, c_name};
            static EXPORT: Export = Export {
                next: popmeter_callpath::linking::NextDefinition::new(c_name(concat!(stringify!($symbol), "\0")), c""),
                operation: &$crate::host::c_library::UNMEASURED,
                arity: popmeter_arch::REGISTER_ARGUMENTS,
            };
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $symbol() {
                popmeter_profile::entry_point!(diverting EXPORT, $handler)
            }
            &EXPORT
        },)*)*];
    };
}
pub(crate) use unmeasured_exports;

/// Looks up the real functions ahead of time, since the program may call them in a signal handler, where the loader
/// must not be called. The exports that an older C library has no function for are hidden for good.
pub fn prepare<'a>(functions: impl Iterator<Item = &'a NextDefinition>) {
    let missing = functions.inspect(|function| function.prepare()).filter(|function| function.global().is_none());
    withdraw_exports(missing.map(|function| function.name), &SymbolScope::NEXT);
}

/// Whether the function at this address is the C library's own. This takes a lock of the loader's.
pub fn is_in_c_library(function: usize) -> bool {
    find_object(|object| object.segment_at(function).map(|_| object.is_c_library())) == Some(true)
}
