//! popmeter's memory comes from the C library's own allocator. The program may have replaced `malloc` with one that
//! writes to a file under its lock, or is instrumented, and so calls popmeter.

use std::alloc::{GlobalAlloc, Layout};

/// What `malloc` guarantees.
const ALIGNMENT: usize = 16;

unsafe extern "C" {
    fn __libc_malloc(size: usize) -> *mut u8;
    fn __libc_memalign(alignment: usize, size: usize) -> *mut u8;
    fn __libc_realloc(block: *mut u8, size: usize) -> *mut u8;
    fn __libc_free(block: *mut u8);
}

struct Libc;

#[global_allocator]
static ALLOCATOR: Libc = Libc;

// SAFETY: these functions keep the promises of `malloc`, and every block is aligned as it was asked for.
unsafe impl GlobalAlloc for Libc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: a layout's alignment is a power of two.
        unsafe {
            if layout.align() <= ALIGNMENT {
                __libc_malloc(layout.size())
            } else {
                __libc_memalign(layout.align(), layout.size())
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the block has come from here.
        unsafe { __libc_free(block) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block has come from here with this layout, and the caller vouches for the size.
        unsafe {
            if layout.align() <= ALIGNMENT {
                return __libc_realloc(block, size);
            }
            let moved = __libc_memalign(layout.align(), size);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                __libc_free(block);
            }
            moved
        }
    }
}
