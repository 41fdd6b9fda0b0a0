//! Gives out the small numbers by which the event log names communicators and windows.
//!
//! The log keeps some state for each number, so numbers must be used again, or a program that makes and frees
//! communicators without end would fill its memory. But a request may still be pending on a communicator that has been
//! freed. So a number is used again when MPI gives out the same handle, which proves that the earlier object is gone, or
//! else only after many others have been freed.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use popmeter_primitives::{OutOfMemory, keeping_errno};

use crate::adapters::mpi::library::handle::Handle;

/// A number whose handle has not come back waits until so many others have been released.
const KEPT: usize = 1024;

struct Numbers {
    /// The lowest number that has never been used.
    unused: u32,
    /// The released numbers with their last handles, the oldest first. It has room for all numbers.
    released: VecDeque<(Handle, u32)>,
}

static NUMBERS: Mutex<Numbers> = Mutex::new(Numbers { unused: 0, released: VecDeque::new() });

/// The number for a new object with this handle.
pub fn take(handle: Handle) -> Result<u32, OutOfMemory> {
    let Numbers { unused, released } = &mut *NUMBERS.lock().unwrap_or_else(PoisonError::into_inner);
    let of_handle = released.iter().rposition(|&(last, _)| last == handle);
    let reusable = of_handle.or((released.len() > KEPT).then_some(0));
    if let Some((_, number)) = reusable.and_then(|index| released.remove(index)) {
        return Ok(number);
    }
    released.try_reserve(*unused as usize + 1 - released.len()).map_err(|_| OutOfMemory)?;
    *unused += 1;
    Ok(*unused - 1)
}

/// Notes that the object with this handle and number has been freed. This runs on the program's stack, and allocates
/// nothing.
pub fn release(handle: Handle, number: u32) {
    keeping_errno(|| {
        let released = &mut NUMBERS.lock().unwrap_or_else(PoisonError::into_inner).released;
        // Another tool may pass the call on to `PMPI_X`, which then releases the number a second time.
        if !released.iter().any(|&(_, other)| other == number) {
            released.push_back((handle, number));
        }
    });
}
