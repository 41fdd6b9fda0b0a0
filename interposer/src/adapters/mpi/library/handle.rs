//! Handles, and other small things that all calls to MPI need.

use std::ffi::c_int;
use std::ptr;

/// `MPI_SUCCESS`, which is 0 in every ABI.
pub const SUCCESS: c_int = 0;

/// Any MPI handle. Where the ABI has `int` handles, the upper half of the word is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handle(pub usize);

/// A count of elements, and their datatype.
#[derive(Clone, Copy)]
pub struct Data(pub i64, pub Handle);

impl Data {
    /// No data. Without elements, the datatype is never looked at.
    pub const NONE: Self = Self(0, Handle(0));
}

/// Turns a variable into the argument through which a C function sets it.
pub fn out<T>(place: &mut T) -> usize {
    ptr::from_mut(place) as usize
}
