//! The error for a failed allocation.

use std::any::Any;
use std::fmt;

/// An allocation has failed.
///
/// What grows in a measured call grows through `try_reserve` or [`try_leak`], and returns this error. Elsewhere in the
/// library, a failed allocation is a panic with this as its payload, where Rust would normally abort the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

impl fmt::Display for OutOfMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("memory ran out")
    }
}

impl From<std::collections::TryReserveError> for OutOfMemory {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self
    }
}

/// Moves `value` to memory that is never freed. This is `Box::leak(Box::new(value))`, except that it can fail.
pub fn try_leak<T>(value: T) -> Result<&'static mut T, OutOfMemory> {
    let mut room = Vec::new();
    room.try_reserve_exact(1)?;
    room.push(value);
    Ok(&mut room.leak()[0])
}

/// Describes the payload of a caught panic, as a clause for the user.
pub fn describe_panic(payload: &(dyn Any + Send)) -> String {
    if payload.is::<OutOfMemory>() {
        return OutOfMemory.to_string();
    }
    let text = payload.downcast_ref::<String>().map(String::as_str).or_else(|| payload.downcast_ref().copied());
    format!("internal error: {}", text.unwrap_or("no description"))
}
