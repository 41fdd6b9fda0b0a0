//! Changes a value inside a loaded object, such as a slot of its global offset table.

use std::ffi::c_void;
use std::ops::Range;

use popmeter_primitives::address_space::page_size;

use crate::loader::object::find_object;

/// Writes `value` at `address` in a loaded object, even if that page is read-only. Does nothing if the system forbids
/// it, or if no object holds the address.
///
/// # Safety
/// `address` must hold an aligned `T`, and all code that reads it must work with `value`.
pub(super) unsafe fn overwrite<T>(address: usize, value: T) {
    // SAFETY: the caller vouches for the write.
    while_writable(address..address + size_of::<T>(), || unsafe { (address as *mut T).write_volatile(value) });
}

/// Runs `write` while `range` is writable. The range must lie in one segment of a loaded object, and on one side of the
/// end of its RELRO part. `write` does not run if the system forbids that, and the rules of `find_object` apply to it.
pub(super) fn while_writable(range: Range<usize>, write: impl FnOnce()) {
    let page_of = |address: usize| address & !(page_size() - 1);
    let (address, page) = (range.start, page_of(range.start));
    let mut write = Some(write);
    // Linux has no call that returns a page's protection, so it is worked out from the program headers.
    // The loader's list stays locked until it is restored, which keeps two threads from changing one page at once.
    find_object(|object| {
        let (_, flags) = object.segment_at(address)?;
        // After relocating, the loader makes the pages of the RELRO segment read-only. It rounds both ends down.
        let covers_page = |(range, _): (Range<usize>, u32)| (page_of(range.start)..page_of(range.end)).contains(&page);
        let writable = flags & libc::PF_W != 0 && !object.segments(libc::PT_GNU_RELRO).any(covers_page);
        let grant = |allowed: bool, protection| if allowed { protection } else { 0 };
        let protection =
            libc::PROT_READ | grant(writable, libc::PROT_WRITE) | grant(flags & libc::PF_X != 0, libc::PROT_EXEC);
        // SAFETY: the pages only gain write access, and then get their old protection back.
        let protect = |protection| unsafe { libc::mprotect(page as *mut c_void, range.end - page, protection) } == 0;
        if protect(protection | libc::PROT_WRITE) {
            write.take()?();
            protect(protection);
        }
        Some(())
    });
}
