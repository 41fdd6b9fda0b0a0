//! Finds the real definition of a C library function that popmeter exports too.

use popmeter_callpath::linking::Next;
use popmeter_primitives::keeping_errno;

/// For a function of the C library, which may be called before popmeter's constructor has run.
#[inline]
pub fn real_function(function: &Next) -> usize {
    function.global().unwrap_or_else(|| {
        keeping_errno(|| function.prepare());
        function.global().expect("the C library has it")
    })
}
