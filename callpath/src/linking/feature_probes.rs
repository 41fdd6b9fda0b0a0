//! Keeps the answers to the program's feature probes truthful.
//!
//! Programs ask whether a function exists, with `dlsym` or through a weak reference. popmeter exports functions that
//! the program's MPI library may lack. A program that found one of those would call it, and there would be nothing to
//! forward the call to.

use std::ffi::{CStr, CString, c_int, c_void};

use crate::linking::patch::overwrite;
use crate::linking::scope::SymbolScope;
use crate::loader::object::{find_object, is_own};

/// The flag that makes `dladdr1` return the symbol's entry in the symbol table (from `dlfcn.h`).
const RTLD_DL_SYMENT: c_int = 1;

/// Sets to null each weak reference that the loader has bound to one of popmeter's exports, if neither the global scope
/// nor `scope` has another definition. Only symbols whose name `is_selected` are considered.
pub fn clear_weak_references(scope: &SymbolScope, is_selected: impl Fn(&CStr) -> bool) {
    let mut slots = Vec::<(usize, CString)>::new();
    find_object(|object| {
        let ours =
            object.imports().filter(|import| import.is_weak && is_own(import.value) && is_selected(import.symbol));
        slots.extend(ours.map(|import| (import.address, import.symbol.into())));
        None::<()>
    });
    for (address, symbol) in slots {
        if [&SymbolScope::NEXT, scope].iter().all(|scope| scope.foreign_symbol(&symbol).is_none()) {
            // SAFETY: the slot holds a pointer, and null is what the loader would have put there without popmeter.
            unsafe { overwrite(address, 0usize) };
        }
    }
}

/// Hides from all later look-ups those of popmeter's exports among `names` that `scope` has no other definition of. It
/// gives them local binding in popmeter's own symbol table, and the loader passes over local symbols.
pub fn withdraw_exports<'a>(names: impl Iterator<Item = &'a CStr>, scope: &SymbolScope) {
    let missing = names.filter(|name| scope.foreign_symbol(name).is_none());
    for address in missing.filter_map(|name| SymbolScope::GLOBAL.symbol(name)).filter(|&address| is_own(address)) {
        let mut info = std::mem::MaybeUninit::uninit();
        let mut entry = std::ptr::null_mut::<libc::Elf64_Sym>();
        // SAFETY: `dladdr1` gives an entry of popmeter's own symbol table. The write is of one byte, so a thread that
        // is looking up a symbol sees either the old or the new binding.
        unsafe {
            let found =
                libc::dladdr1(address as *const c_void, info.as_mut_ptr(), (&raw mut entry).cast(), RTLD_DL_SYMENT);
            if found != 0 && !entry.is_null() {
                // The low four bits are the symbol's type. The high four are its binding, where 0 is STB_LOCAL.
                overwrite(&raw const (*entry).st_info as usize, (*entry).st_info & 0xf);
            }
        }
    }
}
