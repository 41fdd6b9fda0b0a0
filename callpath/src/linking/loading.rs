//! Makes a `dlopen` give the result that it would without popmeter.
//!
//! While a library is loaded, the loader sees all of popmeter's exports. So it can bind a reference to one of them that
//! it would otherwise have left null, if it is weak, or have refused to load, if it is not. Both are put right here.

use std::ffi::{CStr, CString, c_void};

use object::elf;
use popmeter_primitives::keeping_errno;

use crate::linking::patch::overwrite;
use crate::linking::scope::SymbolScope;
use crate::linking::visibility;
use crate::loader::imports::ImportSlot;
use crate::loader::object::{LoadedObject, find_object, is_own};

/// Whether `dlopen` finds the same file for `name` when popmeter calls it, as for the code at the address `caller`.
/// The loader tells its caller by the return address, and uses that object's search paths and its `$ORIGIN`.
pub fn is_independent_of_caller(name: &CStr, caller: usize) -> bool {
    // `DT_RPATH` is inherited from the objects that have loaded the caller, and the executable's applies to all.
    let has_own_paths = |object: &LoadedObject<'_>| {
        let is_involved = object.is_own() || object.segment_at(caller).is_some();
        let skips_default_paths = object.dynamic(elf::DT_FLAGS_1).is_some_and(|flags| flags & NO_DEFAULT_PATHS != 0);
        (is_involved && (object.dynamic(elf::DT_RUNPATH).is_some() || skips_default_paths))
            || (object.dynamic(elf::DT_RPATH).is_some() && !object.name().is_empty())
    };
    let name = name.to_bytes();
    !name.contains(&b'$')
        && (name.contains(&b'/') || find_object(|object| has_own_paths(object).then_some(())).is_none())
}

/// `DF_1_NODEFLIB`.
const NO_DEFAULT_PATHS: usize = 0x800;

/// The name and the address of each weak, or else each strong, reference in the selected objects that is bound to one
/// of popmeter's exports.
fn bound_to_exports(mut is_selected: impl FnMut(&LoadedObject<'_>) -> bool, is_weak: bool) -> Vec<(CString, usize)> {
    let mut slots = Vec::new();
    find_object(|object| {
        if is_selected(object) {
            let is_wanted = |slot: &ImportSlot<'_>| slot.is_weak == is_weak && is_own(slot.value);
            slots.extend(object.imports().filter(is_wanted).map(|slot| (slot.symbol.to_owned(), slot.address)));
        }
        None::<()>
    });
    slots
}

/// Whether neither the global scope nor `scope` has a definition of `name`, were popmeter not preloaded. A library
/// that is linked with popmeter has its exports in its own scope.
fn is_absent(name: &CStr, scope: Option<&SymbolScope>) -> bool {
    scope.is_none_or(|scope| scope.symbol(name).is_none()) && SymbolScope::NEXT.symbol(name).is_none()
}

/// Sets to null each weak reference of the selected objects that only popmeter's export has satisfied. `is_absent`
/// gets the name and the address of each candidate.
fn clear_weak(is_selected: impl FnMut(&LoadedObject<'_>) -> bool, is_absent: impl Fn(&CStr, usize) -> bool) {
    for (name, address) in bound_to_exports(is_selected, true) {
        if is_absent(&name, address) {
            // SAFETY: the slot holds a pointer, and null is what the loader would have put there without popmeter.
            unsafe { overwrite(address, 0usize) };
        }
    }
}

/// Sets to null each weak reference to an export that `is_selected`, if neither the global scope nor `scope` has
/// another definition. This looks through all loaded objects.
pub fn clear_weak_references(scope: &SymbolScope, is_selected: impl Fn(&CStr) -> bool) {
    clear_weak(|_| true, |name, _| is_selected(name) && is_absent(name, Some(scope)));
}

/// Clears the weak references of the library behind `handle`, and of those that have come with it. Returns the first
/// symbol that the library needs and would not have found without popmeter.
///
/// # Safety
/// `handle` must be open.
unsafe fn check_bindings(handle: *mut c_void) -> Option<CString> {
    let mut link_map: *const [usize; 3] = std::ptr::null();
    // SAFETY: the handle is open. The third word of a `link_map` is the address of the object's dynamic section.
    let (scope, dynamic_section) = unsafe {
        libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut link_map).cast());
        (SymbolScope::borrowed(handle), link_map.as_ref()?[2])
    };
    let is_opened = |object: &LoadedObject<'_>| object.segment_at(dynamic_section).is_some();
    // A library's new dependencies follow it in the loader's list. So may what its constructors or other threads have
    // loaded, which is why each object's own scope counts too.
    let mut has_come = false;
    let from_opened_on = |object: &LoadedObject<'_>| {
        has_come |= is_opened(object);
        has_come
    };
    clear_weak(from_opened_on, |name, address| {
        is_absent(name, Some(&scope)) && is_absent(name, SymbolScope::around(address).as_ref())
    });
    bound_to_exports(is_opened, false).into_iter().map(|(name, _)| name).find(|name| is_absent(name, Some(&scope)))
}

fn load_count() -> Option<u64> {
    find_object(|object| Some(object.load_count()))
}

/// Makes the program's call of `dlopen` with `open`, and returns the handle. If the library has loaded only thanks to
/// popmeter's exports, it is unloaded with `close` and opened again without them, so that the loader reports its usual
/// error.
///
/// # Safety
/// `open` must return null or an open handle, and `close` must close such a handle.
pub unsafe fn load_library(open: impl Fn() -> *mut c_void, close: impl FnOnce(*mut c_void)) -> *mut c_void {
    let loads = keeping_errno(|| {
        visibility::before_loading();
        load_count()
    });
    let mut handle = open();
    // SAFETY: the handle is open. If memory runs out, it stays unchecked.
    let check = || std::panic::catch_unwind(|| unsafe { check_bindings(handle) }).ok().flatten();
    if let Some(name) = keeping_errno(|| (!handle.is_null() && load_count() != loads).then(check).flatten()) {
        close(handle);
        handle = visibility::while_hidden(&name, open);
    }
    keeping_errno(visibility::after_loading);
    handle
}
