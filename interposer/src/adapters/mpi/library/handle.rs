//! Handles, and other small things that all calls to MPI need.

use std::ffi::c_int;
use std::ptr;

/// `MPI_SUCCESS`, which is 0 in every ABI.
pub const SUCCESS: c_int = 0;

/// Any MPI handle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handle(pub usize);

/// A count of elements, and their datatype.
#[derive(Clone, Copy)]
pub struct Data(pub i64, pub Handle);

impl Data {
    pub const NONE: Self = Self(0, Handle(0));
}

/// Passes a place for a result.
pub fn out<T>(place: &mut T) -> usize {
    ptr::from_mut(place) as usize
}
