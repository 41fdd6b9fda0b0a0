//! Finds the definition that a call would have reached had popmeter not been preloaded.
//!
//! Usually that is the next one in the global scope. A library loaded with `RTLD_LOCAL`, as by Python, is not there:
//! then it depends on the calling module, and two modules may each have their own copy.

use std::ffi::{CStr, CString, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::StableMap;
use crate::loader::find_object;

/// Where symbols are looked up.
#[derive(Debug)]
pub struct Scope(*mut c_void);

impl Scope {
    /// The global scope after this library.
    pub const NEXT: Self = Self(libc::RTLD_NEXT);
    /// The global scope from the executable on, where its copies of the libraries' variables are.
    pub const GLOBAL: Self = Self(libc::RTLD_DEFAULT);

    /// This runs any constructors of the library that are still due, so it is for libraries in use only.
    fn named(name: &CStr) -> Option<Self> {
        // SAFETY: RTLD_NOLOAD only finds a library that is there already.
        let handle =
            (!name.is_empty()).then(|| unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) })?;
        (!handle.is_null()).then(|| Self(handle)).or_else(forget_error)
    }

    /// The library that holds `address`, and those it depends on.
    pub fn around(address: usize) -> Option<Self> {
        Self::named(&find_object(|object| object.segment_at(address).map(|_| object.name().to_owned()))?)
    }

    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is open, or one of the two special ones.
        let address = unsafe { libc::dlsym(self.0, name.as_ptr()) } as usize;
        (address != 0).then_some(address).or_else(forget_error)
    }

    /// libgomp has two versions of each lock routine, with different locks, and `dlsym` may find the old one.
    fn current_lock_routine(&self, name: &CStr) -> Option<usize> {
        name.to_bytes().starts_with(b"omp_").then_some(())?;
        // SAFETY: as in `symbol`.
        let address = unsafe { libc::dlvsym(self.0, name.as_ptr(), c"OMP_3.0".as_ptr()) } as usize;
        let is_same_library = |found: &usize| {
            let plain = self.symbol(name).unwrap_or(0);
            find_object(|object| object.segment_at(*found).and(object.segment_at(plain))).is_some()
        };
        (address != 0).then_some(address).or_else(forget_error).filter(is_same_library)
    }

    /// Like `symbol`, but never one of popmeter's own exports.
    pub fn foreign_symbol(&self, name: &CStr) -> Option<usize> {
        self.symbol(name).filter(|&address| !is_own(address))
    }

    /// The scope in which a call from `caller` finds `name`. If that has none, as after a tail call, any that has.
    pub fn providing(name: &CStr, caller: usize) -> Option<Self> {
        let provides = |scope: &Self| scope.foreign_symbol(name).is_some();
        Some(Self::NEXT).filter(provides).or_else(|| Self::around(caller).filter(provides)).or_else(|| {
            let mut names = Vec::<CString>::new();
            find_object(|object| {
                names.push(object.name().to_owned());
                None::<()>
            });
            names.iter().filter_map(|name| Self::named(name)).find(provides)
        })
    }

    pub fn is_local(&self) -> bool {
        self.0 != libc::RTLD_NEXT && self.0 != libc::RTLD_DEFAULT
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        if self.is_local() {
            // SAFETY: closes the handle that `named` opened.
            unsafe { libc::dlclose(self.0) };
        }
    }
}

/// Keeps a failed look-up of ours out of the program's next `dlerror`.
fn forget_error<T>() -> Option<T> {
    // SAFETY: takes no arguments, and the text is not used.
    unsafe { libc::dlerror() };
    None
}

pub(crate) fn own_address() -> usize {
    own_address as *const () as usize
}

/// Whether `address` is in popmeter's code.
pub fn is_own(address: usize) -> bool {
    static CODE: OnceLock<Option<Range<usize>>> = OnceLock::new();
    let code = CODE.get().unwrap_or_else(|| {
        let found = find_object(|object| object.segment_at(own_address()));
        CODE.get_or_init(|| found.map(|(code, _)| code))
    });
    code.as_ref().is_some_and(|code| code.contains(&address))
}

/// Keeps the library that holds `address` loaded for good, so that the address stays valid.
pub fn pin(address: usize) -> usize {
    std::mem::forget(Scope::around(address));
    address
}

/// The function behind one of popmeter's exports.
pub struct Next {
    pub name: &'static CStr,
    /// A symbol that popmeter does not export, whose address tells one copy of the library from another.
    landmark: &'static CStr,
    global: AtomicUsize,
}

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub address: usize,
    /// `None` in the global scope. Else the address of the landmark, or 0 if this copy has none.
    pub library: Option<usize>,
}

/// By export and return address.
static LOCAL_TARGETS: StableMap<Target, 2> = StableMap::new();

impl Next {
    pub const fn new(name: &'static CStr, landmark: &'static CStr) -> Self {
        Self { name, landmark, global: AtomicUsize::new(0) }
    }

    /// Finds the function now if it is in the global scope. A look-up in the middle of the run would wait for the
    /// loader's lock, and discard an error that the program has yet to fetch with `dlerror`.
    pub fn prepare(&self) {
        self.global.store(self.find(&Scope::NEXT).unwrap_or(0), Ordering::Relaxed);
    }

    fn find(&self, scope: &Scope) -> Option<usize> {
        scope.current_lock_routine(self.name).or_else(|| scope.foreign_symbol(self.name))
    }

    #[inline(always)]
    pub fn global(&self) -> Option<usize> {
        Some(self.global.load(Ordering::Relaxed)).filter(|&address| address != 0)
    }

    #[inline(always)]
    pub fn target(&self, caller: usize) -> Option<Target> {
        match self.global() {
            None => self.local_target(caller),
            Some(address) => Some(Target { address, library: None }),
        }
    }

    #[inline(never)]
    fn local_target(&self, caller: usize) -> Option<Target> {
        let key = [std::ptr::from_ref(self) as usize, caller];
        LOCAL_TARGETS.get(key).copied().or_else(|| keeping_errno(|| self.resolve(caller, key)))
    }

    #[cold]
    fn resolve(&self, caller: usize, key: [usize; 2]) -> Option<Target> {
        let scope = Scope::providing(self.name, caller)?;
        let library = scope.is_local().then(|| scope.symbol(self.landmark).unwrap_or(0));
        let target = Target { address: pin(self.find(&scope)?), library };
        if scope.is_local() {
            // Without memory, the next call looks it up again.
            LOCAL_TARGETS.get_or_insert_with(key, || target).ok();
        } else {
            self.global.store(target.address, Ordering::Relaxed);
        }
        Some(target)
    }
}

pub fn keeping_errno<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: the location is the calling thread's `errno`, and `action` stays on this thread.
    unsafe {
        let errno = libc::__errno_location();
        let saved = *errno;
        let result = action();
        *errno = saved;
        result
    }
}
