//! Finds the real definition of a C library function that popmeter exports too.

use popmeter_callpath::linking::NextDefinition;
use popmeter_primitives::keeping_errno;

/// Returns the address of the real function. It is looked up now if popmeter's constructor has not run yet.
#[inline]
pub fn real_function(function: &NextDefinition) -> usize {
    function.global().unwrap_or_else(|| {
        keeping_errno(|| function.prepare());
        function.global().expect("the C library has it")
    })
}
