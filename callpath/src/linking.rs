//! Finds the definition that a call would have reached had popmeter not been preloaded.
//!
//! Usually that is the next one in the global scope. A library loaded with `RTLD_LOCAL`, as by Python, is not there:
//! then it depends on the calling module, and two modules may each have their own copy.

use std::ffi::{CStr, CString, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use popmeter_primitives::StableMap;
use popmeter_primitives::keeping_errno;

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

    fn versioned_symbol(&self, name: &CStr, version: &CStr) -> Option<usize> {
        // SAFETY: as in `symbol`.
        let address = unsafe { libc::dlvsym(self.0, name.as_ptr(), version.as_ptr()) } as usize;
        (address != 0).then_some(address).or_else(forget_error)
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

fn own_address() -> usize {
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

/// By export, and by return address or module.
static LOCAL_TARGETS: StableMap<Target, 2> = StableMap::new();

impl Next {
    pub const fn new(name: &'static CStr, landmark: &'static CStr) -> Self {
        Self { name, landmark, global: AtomicUsize::new(0) }
    }

    /// Finds the function now if it is in the global scope. A look-up in the middle of the run would wait for the
    /// loader's lock, and discard an error that the program has yet to fetch with `dlerror`.
    pub fn prepare(&self) {
        self.global.store(Scope::NEXT.foreign_symbol(self.name).unwrap_or(0), Ordering::Relaxed);
    }

    /// Interposes a function that must not be exported: libraries have it in several versions that work on different
    /// data, and an export would stand for all. Objects that are loaded now, and would reach the same definition as
    /// the first that needs one of `versions`, are pointed at `entry`. Others are left alone.
    pub fn redirect(&self, versions: &[&CStr], entry: usize) {
        let mut slots = Vec::new();
        find_object(|object| {
            let own = object.imports().filter(|import| import.symbol == self.name);
            slots.extend(own.filter_map(|import| {
                Some((import.address, *versions.iter().find(|version| object.mentions(version))?))
            }));
            None::<()>
        });
        for (address, version) in slots {
            let target = Scope::NEXT.versioned_symbol(self.name, version);
            if target.is_some_and(|target| self.global().is_none_or(|global| global == target)) {
                self.global.store(target.unwrap_or(0), Ordering::Relaxed);
                // SAFETY: `entry` stands in for the function that the slot is for.
                unsafe { crate::probes::overwrite(address, entry) };
            }
        }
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

    fn key(&self, place: usize) -> [usize; 2] {
        [std::ptr::from_ref(self) as usize, place]
    }

    #[cold]
    #[inline(never)]
    fn local_target(&self, caller: usize) -> Option<Target> {
        LOCAL_TARGETS.get(self.key(caller)).copied().or_else(|| keeping_errno(|| self.resolve(caller)))
    }

    #[cold]
    fn resolve(&self, caller: usize) -> Option<Target> {
        let module = module_start(caller);
        let target =
            LOCAL_TARGETS.get(self.key(module)).copied().or_else(|| self.bind(module, &self.scope_for(caller)?))?;
        // Without memory, the next call looks it up again.
        LOCAL_TARGETS.get_or_insert_with(self.key(caller), || target).ok();
        Some(target)
    }

    /// A module that the loader has already bound to one copy of an OpenMP runtime stays with that, even if another
    /// has become global since.
    fn scope_for(&self, caller: usize) -> Option<Scope> {
        let bound = find_object(|object| {
            object.segment_at(caller).filter(|_| self.landmark.to_bytes().starts_with(b"omp_"))?;
            let is_bound = |value: usize| value != 0 && !is_own(value) && object.segment_at(value).is_none();
            let is_openmp =
                |name: &[u8]| [&b"omp_get_"[..], b"GOMP_", b"__kmpc_"].iter().any(|start| name.starts_with(start));
            object
                .imports()
                .find(|import| is_openmp(import.symbol.to_bytes()) && is_bound(import.value))
                .map(|import| import.value)
        });
        let bound = bound.and_then(Scope::around).filter(|scope| scope.foreign_symbol(self.name).is_some());
        bound.or_else(|| Scope::providing(self.name, caller))
    }

    fn bind(&self, module: usize, scope: &Scope) -> Option<Target> {
        let library = scope.is_local().then(|| scope.symbol(self.landmark).unwrap_or(0));
        let target = Target { address: pin(scope.foreign_symbol(self.name)?), library };
        LOCAL_TARGETS.get_or_insert_with(self.key(module), || target).ok();
        Some(target)
    }

    /// Finds `others` where this is found, for the module of `caller`. Its other threads then need not call the
    /// loader, whose lock this one may be holding as it runs a constructor.
    #[inline(always)]
    pub fn prepare_module<'a>(&self, caller: usize, others: impl Iterator<Item = &'a Self>) {
        if self.global().is_none() && LOCAL_TARGETS.get(self.key(caller)).is_none() {
            keeping_errno(|| {
                let module = module_start(caller);
                let mut unbound = others.filter(|other| LOCAL_TARGETS.get(other.key(module)).is_none());
                let scope = LOCAL_TARGETS.get(self.key(module)).is_none().then(|| self.scope_for(caller)).flatten();
                scope.inspect(|scope| unbound.by_ref().for_each(|other| _ = other.bind(module, scope)));
            });
        }
    }
}

/// Stands for all the code of the module that holds `address`. It is never a return address.
fn module_start(address: usize) -> usize {
    find_object(|object| object.segment_at(address)).map_or(address, |(code, _)| code.start)
}
