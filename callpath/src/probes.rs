//! Keeps feature probes truthful.
//!
//! Programs ask whether a function exists, with `dlsym` or a weak reference. popmeter exports functions that the
//! program's MPI may lack, and must not be the reason for a yes.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;

use crate::linking::{Scope, is_own, own_address};
use crate::loader::{Object, find_object};

const PAGE: usize = 4096;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const R_X86_64_64: u32 = 1;
const R_X86_64_GLOB_DAT: u32 = 6;
const STB_WEAK: u8 = 2;
const RTLD_DL_SYMENT: c_int = 1;

/// A pointer that the loader has filled in for a weak, undefined symbol.
struct WeakSlot {
    address: usize,
    symbol: CString,
}

/// Sets to null each weak reference that points at an export of ours with nothing behind it.
/// `scope` is where the symbols that this `concerns` would be found.
pub fn clear_weak_references(scope: &Scope, concerns: impl Fn(&CStr) -> bool) {
    let Some((own_code, _)) = find_object(|object| object.segment_at(own_address())) else { return };
    let mut slots = Vec::new();
    find_object(|object| {
        slots.extend(weak_slots(object, &own_code).into_iter().flatten());
        None::<()>
    });
    for WeakSlot { address, symbol } in slots.into_iter().filter(|slot| concerns(&slot.symbol)) {
        if [&Scope::NEXT, scope].iter().all(|scope| scope.foreign_symbol(&symbol).is_none()) {
            // SAFETY: null is what the loader would have put there.
            unsafe { overwrite(address, 0usize) };
        }
    }
}

fn weak_slots(object: &Object<'_>, own_code: &Range<usize>) -> Option<Vec<WeakSlot>> {
    let dynamic = object.contents(libc::PT_DYNAMIC).next()?;
    let word = |bytes: &[u8]| bytes.try_into().map_or(0, usize::from_ne_bytes);
    let value = |tag| dynamic.chunks_exact(16).find(|entry| word(&entry[..8]) == tag).map(|entry| word(&entry[8..]));
    // The loader has turned most of these offsets into addresses.
    let table =
        |tag| value(tag).and_then(|at| object.bytes_from(if at < object.bias() { at + object.bias() } else { at }));
    let (symbols, strings) = (table(DT_SYMTAB)?, table(DT_STRTAB)?);
    let relocations = table(DT_RELA)?.get(..value(DT_RELASZ)?)?.chunks_exact(size_of::<libc::Elf64_Rela>());
    let slot = |relocation: &[u8]| {
        let (address, info) = (object.bias().wrapping_add(word(&relocation[..8])), word(&relocation[8..16]));
        let symbol = symbols.get((info >> 32) * size_of::<libc::Elf64_Sym>()..)?.first_chunk::<8>()?;
        let weak_and_undefined = symbol[4] >> 4 == STB_WEAK && symbol[6..] == [0, 0];
        if !matches!(info as u32, R_X86_64_64 | R_X86_64_GLOB_DAT) || !weak_and_undefined {
            return None;
        }
        own_code.contains(&word(object.bytes_from(address)?.get(..8)?)).then_some(())?;
        let name = strings.get(u32::from_ne_bytes(*symbol.first_chunk()?) as usize..)?;
        Some(WeakSlot { address, symbol: CStr::from_bytes_until_nul(name).ok()?.into() })
    };
    Some(relocations.skip(value(DT_RELACOUNT).unwrap_or(0)).filter_map(slot).collect())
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
unsafe fn overwrite<T>(address: usize, value: T) {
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
