//! Moves the failure of an allocation to one at which the caller can unwind.
//!
//! A failed allocation panics. The standard library's `BTreeMap` and `BTreeSet` survive that when they allocate a leaf,
//! but not an inner node: they are half changed by then, and abort the process if the node is a new root. So a refused
//! block that may be an inner node is taken from the headroom, and one of the thread's next allocations fails instead.
//!
//! An insertion allocates a leaf, and then at most one inner node for each level. An inner node is a leaf with the
//! pointers to its children added. `tests/deferred_failure.rs` checks this against the standard library.

use std::alloc::Layout;
use std::ptr::null_mut;

use crate::address_space::{as_essential, is_essential};
use crate::thread_status::status;

/// The size of an inner node's pointers to its children.
const POINTER_BYTES: usize = 12 * size_of::<usize>();
/// This is enough for entries of over 1 kB.
const LARGEST_NODE_BYTES: usize = 16 << 10;
/// No tree that fits into memory has so many levels.
const MOST_LEVELS: u8 = 16;

/// Returns the block from `allocate`, or null. `allocate` must return null if memory is refused.
pub fn allocate_deferring_failure(layout: Layout, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    if is_essential() {
        return allocate();
    }
    let (last_size, repeats) = status().deferred_failure.take();
    if repeats == 0
        && let block = allocate()
        && !block.is_null()
    {
        return block;
    }
    let size = layout.size();
    let may_be_node = layout.align() >= align_of::<usize>() && size > POINTER_BYTES && size <= LARGEST_NODE_BYTES;
    let repeats = match usize::from(last_size) {
        _ if !may_be_node => return null_mut(),
        last if last == 0 || size == last + POINTER_BYTES => 1,
        last if size == last && repeats < MOST_LEVELS => repeats + 1,
        _ => return null_mut(),
    };
    let block = as_essential(allocate);
    if !block.is_null() {
        status().deferred_failure.set((size as u16, repeats));
    }
    block
}
