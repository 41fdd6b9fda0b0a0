//! Checks the deferring of failures against the allocations that the standard library's `BTreeMap` really makes.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ptr::{NonNull, null_mut};

use popmeter_primitives::address_space::is_essential;
use popmeter_primitives::allocate_deferring_failure;

thread_local! {
    /// The layouts that this thread has allocated. They are noted only while the vector has room.
    static LAYOUTS: RefCell<Vec<Layout>> = const { RefCell::new(Vec::new()) };
}

struct NotingAllocator;

#[global_allocator]
static ALLOCATOR: NotingAllocator = NotingAllocator;

// SAFETY: all blocks are the system allocator's.
unsafe impl GlobalAlloc for NotingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        _ = LAYOUTS.try_with(|layouts| {
            let mut layouts = layouts.borrow_mut();
            if layouts.len() < layouts.capacity() {
                layouts.push(layout);
            }
        });
        // SAFETY: the caller vouches for the layout.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller vouches for the block and its layout.
        unsafe { System.dealloc(block, layout) }
    }
}

/// The allocations of inserting `keys` into a map, and the indices of those that are the first of their insertion.
fn allocations<K: Ord, V: Default>(keys: impl Iterator<Item = K>) -> (Vec<Layout>, Vec<usize>) {
    let (mut map, mut firsts) = (BTreeMap::new(), Vec::with_capacity(1 << 16));
    LAYOUTS.set(Vec::with_capacity(1 << 16));
    for key in keys {
        firsts.push(LAYOUTS.with_borrow(Vec::len));
        map.insert(key, V::default());
    }
    (LAYOUTS.take(), firsts)
}

#[test]
fn an_insertion_fails_only_before_it_has_changed_the_tree() {
    let scattered = (0..20_000u64).map(|number| number.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    for (layouts, firsts) in [
        allocations::<_, ()>(0..20_000u16),
        allocations::<_, u128>(0..20_000u32),
        allocations::<_, [u64; 32]>(scattered),
    ] {
        assert!(layouts.len() > 2000);
        let refused = || if is_essential() { NonNull::dangling().as_ptr() } else { null_mut() };
        for first_refused in 0..layouts.len() - 100 {
            let fails = |&index: &usize| allocate_deferring_failure(layouts[index], refused).is_null();
            let failed = (first_refused..first_refused + 40).find(fails).expect("the failure is not put off for long");
            assert!(firsts.binary_search(&failed).is_ok(), "allocation {failed} is not the first of its insertion");
        }
    }
}
