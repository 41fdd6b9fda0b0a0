//! Changes a value inside a loaded object, such as a slot of its global offset table.

use std::ffi::c_void;
use std::ops::Range;

use crate::loader::object::find_object;

const PAGE: usize = 4096;

/// Writes `value` at `address` in a loaded object, even if that page is read-only. Does nothing if the system forbids
/// it, or if no object holds the address.
///
/// # Safety
/// `address` must hold an aligned `T`, and all code that reads it must work with `value`.
pub(super) unsafe fn overwrite<T>(address: usize, value: T) {
    let page = address & !(PAGE - 1);
    // Linux has no call that returns a page's protection, so it is worked out from the program headers.
    let protection = find_object(|object| {
        let (_, flags) = object.segment_at(address)?;
        // After relocating, the loader makes the pages of the RELRO segment read-only. It rounds both ends down.
        let covers_page =
            |(range, _): (Range<usize>, u32)| (range.start & !(PAGE - 1)..range.end & !(PAGE - 1)).contains(&page);
        let writable = flags & libc::PF_W != 0 && !object.segments(libc::PT_GNU_RELRO).any(covers_page);
        let grant = |allowed: bool, protection| if allowed { protection } else { 0 };
        Some(libc::PROT_READ | grant(writable, libc::PROT_WRITE) | grant(flags & libc::PF_X != 0, libc::PROT_EXEC))
    });
    let Some(protection) = protection else { return };
    // SAFETY: the page only gains write access, and then gets its old protection back. The caller vouches for the
    // write.
    unsafe {
        if libc::mprotect(page as *mut c_void, PAGE, protection | libc::PROT_WRITE) == 0 {
            (address as *mut T).write_volatile(value);
            libc::mprotect(page as *mut c_void, PAGE, protection);
        }
    }
}
