//! Keeps feature probes truthful.
//!
//! Programs ask whether a function exists, with `dlsym` or a weak reference. popmeter exports functions that the
//! program's MPI may lack, and must not be the reason for a yes.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;

use crate::linking::{Scope, is_own};
use crate::loader::find_object;

const PAGE: usize = 4096;
const RTLD_DL_SYMENT: c_int = 1;

/// Sets to null each weak reference that points at an export of ours with nothing behind it.
/// `scope` is where the symbols that this `concerns` would be found.
pub fn clear_weak_references(scope: &Scope, concerns: impl Fn(&CStr) -> bool) {
    let mut slots = Vec::<(usize, CString)>::new();
    find_object(|object| {
        let ours = object.imports().filter(|import| import.is_weak && is_own(import.value) && concerns(import.symbol));
        slots.extend(ours.map(|import| (import.address, import.symbol.into())));
        None::<()>
    });
    for (address, symbol) in slots {
        if [&Scope::NEXT, scope].iter().all(|scope| scope.foreign_symbol(&symbol).is_none()) {
            // SAFETY: null is what the loader would have put there.
            unsafe { overwrite(address, 0usize) };
        }
    }
}

/// Hides the exports that `scope` has nothing behind from all later look-ups.
pub fn withdraw_exports<'a>(names: impl Iterator<Item = &'a CStr>, scope: &Scope) {
    let missing = names.filter(|name| scope.foreign_symbol(name).is_none());
    for address in missing.filter_map(|name| Scope::GLOBAL.symbol(name)).filter(|&address| is_own(address)) {
        let mut info = std::mem::MaybeUninit::uninit();
        let mut entry = std::ptr::null_mut::<libc::Elf64_Sym>();
        // SAFETY: `dladdr1` gives our own symbol table's entry. The loader passes over symbols with local binding,
        // and one byte changes at once for any thread that is looking.
        unsafe {
            let found =
                libc::dladdr1(address as *const c_void, info.as_mut_ptr(), (&raw mut entry).cast(), RTLD_DL_SYMENT);
            if found != 0 && !entry.is_null() {
                overwrite(&raw const (*entry).st_info as usize, (*entry).st_info & 0xf);
            }
        }
    }
}

/// Writes into a loaded object, also where that is read-only. Does nothing if the system forbids it.
///
/// # Safety
/// `address` must hold an aligned `T`, for which `value` is fit.
pub(crate) unsafe fn overwrite<T>(address: usize, value: T) {
    let page = address & !(PAGE - 1);
    let protection = find_object(|object| {
        let (_, flags) = object.segment_at(address)?;
        // The loader protects the whole pages of this segment after relocating.
        let sealed =
            |(range, _): (Range<usize>, u32)| (range.start & !(PAGE - 1)..range.end & !(PAGE - 1)).contains(&page);
        let writable = flags & libc::PF_W != 0 && !object.segments(libc::PT_GNU_RELRO).any(sealed);
        let grant = |allowed: bool, protection| if allowed { protection } else { 0 };
        Some(libc::PROT_READ | grant(writable, libc::PROT_WRITE) | grant(flags & libc::PF_X != 0, libc::PROT_EXEC))
    });
    let Some(protection) = protection else { return };
    // SAFETY: the page only gains a right, and then gets back what it had. The caller vouches for the write.
    unsafe {
        if libc::mprotect(page as *mut c_void, PAGE, protection | libc::PROT_WRITE) == 0 {
            (address as *mut T).write_volatile(value);
            libc::mprotect(page as *mut c_void, PAGE, protection);
        }
    }
}
