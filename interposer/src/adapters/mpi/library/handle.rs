//! Handles, and other small things that all calls to MPI need.

use std::ffi::c_int;
use std::ptr;

/// `MPI_SUCCESS`, which is 0 in every ABI.
pub const SUCCESS: c_int = 0;

/// Any MPI handle. Where the ABI has `int` handles, the upper half of the word is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handle(pub usize);

impl Handle {
    /// A hash of so many bits. The factor is 2^64 divided by the golden ratio.
    #[inline(always)]
    pub fn hash(self, bits: u32) -> usize {
        self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - bits)
    }
}

/// Turns a variable into the argument through which a C function sets it.
pub fn out<T>(place: &mut T) -> usize {
    ptr::from_mut(place) as usize
}
