//! Symbol look-up with `dlsym`, in the global scope or in one library, that leaves no trace in the program's `dlerror`.

use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;

use crate::loader::object::{LoadedObject, find_object, is_own};

/// A set of objects in which symbols are looked up: a handle from `dlopen`, or one of `dlsym`'s two pseudo-handles.
#[derive(Debug)]
pub struct SymbolScope(*mut c_void);

impl SymbolScope {
    /// The objects of the global scope that come after popmeter's library in the search order.
    pub const NEXT: Self = Self(libc::RTLD_NEXT);
    /// The whole global scope. It starts with the executable, which may hold the live copies of libraries' variables
    /// (through copy relocations).
    pub const GLOBAL: Self = Self(libc::RTLD_DEFAULT);

    /// The scope in which the executable's references are resolved. Unlike [`Self::GLOBAL`], it lacks popmeter's own library
    /// if that has been loaded with `RTLD_LOCAL`.
    pub fn of_executable() -> Option<Self> {
        // SAFETY: a null name stands for the executable, and nothing is loaded.
        let handle = unsafe { libc::dlopen(std::ptr::null(), libc::RTLD_LAZY) };
        if handle.is_null() { forget_error() } else { Some(Self(handle)) }
    }

    /// The scope of the loaded library with this name, or `None` for the executable, whose name is empty. Opening a
    /// library runs any of its constructors that are still due, so this is only for libraries that are in use.
    fn named(name: &CStr) -> Option<Self> {
        if name.is_empty() {
            return None;
        }
        // SAFETY: `name` is a C string, and RTLD_NOLOAD only finds a library that is loaded already.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        if handle.is_null() { forget_error() } else { Some(Self(handle)) }
    }

    /// The library that holds `address`, together with the libraries that it depends on. The executable gives `None`.
    ///
    /// This is not inlined, since its buffer for a path would take 4 KiB of the program's stack in each of its callers.
    #[inline(never)]
    pub fn around(address: usize) -> Option<Self> {
        Self::of_first(|object| object.segment_at(address).is_some())?
    }

    /// Finds the first object that `is_wanted`, and gives its scope if it has one. This needs no memory from the heap,
    /// since a call must be forwarded even when that has run out.
    fn of_first(mut is_wanted: impl FnMut(&LoadedObject<'_>) -> bool) -> Option<Option<Self>> {
        // The name is copied, because `dlopen` must not be called while the loader's list is locked.
        let mut path = [0; libc::PATH_MAX as usize];
        find_object(|object| {
            let name = Some(object.name().to_bytes_with_nul()).filter(|_| is_wanted(object))?;
            path.get_mut(..name.len()).map(|room| room.copy_from_slice(name))
        })?;
        Some(CStr::from_bytes_until_nul(&path).ok().and_then(Self::named))
    }

    /// The scope of a handle that the program has got from `dlopen`. It stays the program's to close.
    ///
    /// # Safety
    /// The handle must stay open while the scope is used.
    pub unsafe fn borrowed(handle: *mut c_void) -> ManuallyDrop<Self> {
        ManuallyDrop::new(Self(handle))
    }

    /// The address of the first definition of `name` in this scope.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        // SAFETY: `name` is a C string, and the handle is open or a pseudo-handle.
        let address = unsafe { libc::dlsym(self.0, name.as_ptr()) } as usize;
        if address == 0 { forget_error() } else { Some(address) }
    }

    pub(super) fn versioned_symbol(&self, name: &CStr, version: &CStr) -> Option<usize> {
        // SAFETY: `name` and `version` are C strings, and the handle is open or a pseudo-handle.
        let address = unsafe { libc::dlvsym(self.0, name.as_ptr(), version.as_ptr()) } as usize;
        if address == 0 { forget_error() } else { Some(address) }
    }

    /// Like [`Self::symbol`], but gives `None` if the definition is one of popmeter's own exports.
    pub fn foreign_symbol(&self, name: &CStr) -> Option<usize> {
        self.symbol(name).filter(|&address| !is_own(address))
    }

    /// The scope in which a call with the return address `caller` would find `name` without popmeter: the global scope,
    /// or else that of the calling library. After a tail call, `caller` can lie in an unrelated library, so the last
    /// resort is any library that has the symbol.
    pub fn providing(name: &CStr, caller: usize) -> Option<Self> {
        let provides = |scope: &Self| scope.foreign_symbol(name).is_some();
        if provides(&Self::NEXT) {
            return Some(Self::NEXT);
        }
        if let Some(scope) = Self::around(caller).filter(provides) {
            return Some(scope);
        }
        Self::of_first(|object| !object.is_own() && object.definitions().find(name).is_some())?.filter(provides)
    }

    /// Whether this is the scope of one library, and not the global scope.
    pub fn is_local(&self) -> bool {
        self.0 != libc::RTLD_NEXT && self.0 != libc::RTLD_DEFAULT
    }
}

impl Drop for SymbolScope {
    fn drop(&mut self) {
        if self.is_local() {
            // SAFETY: closes the handle that `named` opened.
            unsafe { libc::dlclose(self.0) };
        }
    }
}

/// Clears the error of a failed look-up, which the program's next `dlerror` would otherwise return. Always gives
/// `None`.
fn forget_error<T>() -> Option<T> {
    // SAFETY: takes no arguments, and the text is not used.
    unsafe { libc::dlerror() };
    None
}

/// Keeps the library that holds `address` loaded for the rest of the run, so that the address stays valid. Returns
/// `address`.
pub fn pin(address: usize) -> usize {
    std::mem::forget(SymbolScope::around(address));
    address
}
