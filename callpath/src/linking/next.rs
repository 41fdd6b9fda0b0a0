//! Finds the definition that a call would have reached if popmeter had not been preloaded.
//!
//! Usually that is the next definition in the global scope, and it is looked up once. A library that was loaded with
//! `RTLD_LOCAL`, as Python loads its extensions, is not in that scope. The definition then depends on the calling
//! module, and two modules may each have their own copy of a library. Such definitions are looked up at the first call
//! from each module, and cached by return address.

use std::cell::LazyCell;
use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering};

use popmeter_primitives::{StableMap, on_own_stack};

use crate::linking::patch::overwrite;
use crate::linking::scope::{SymbolScope, pin};
use crate::loader::object::{find_object, is_own};

/// The function that one of popmeter's exports hides, and to which it forwards its calls.
pub struct NextDefinition {
    pub name: &'static CStr,
    /// Another symbol of the function's library, which popmeter does not export. Its address tells one copy of the
    /// library from another.
    probe_symbol: &'static CStr,
    /// The function's address if it has been found in the global scope, and otherwise 0.
    global: AtomicUsize,
}

/// The definition to which one call is forwarded.
#[derive(Clone, Copy, Debug)]
pub struct ResolvedFunction {
    pub address: usize,
    /// `None` if the function is in the global scope. Otherwise this identifies the copy of the library that has it:
    /// the address of the probe symbol in that copy, or 0 if it has none.
    pub library: Option<usize>,
}

/// The functions found outside the global scope. The key is the address of the [`NextDefinition`], and either the
/// return address of a call or the [`module_start`] of the calling module.
static LOCAL_TARGETS: StableMap<ResolvedFunction, 2> = StableMap::new();

impl NextDefinition {
    /// `probe_symbol` may be empty if there is no need to tell copies of the library apart.
    pub const fn new(name: &'static CStr, probe_symbol: &'static CStr) -> Self {
        Self { name, probe_symbol, global: AtomicUsize::new(0) }
    }

    /// Looks the function up now, if it is in the global scope. A look-up in the middle of the run would wait for the
    /// loader's lock, and would discard an error that the program has yet to fetch with `dlerror`.
    pub fn prepare(&self) {
        self.global.store(SymbolScope::NEXT.foreign_symbol(self.name).unwrap_or(0), Ordering::Relaxed);
    }

    /// Interposes on functions without exporting them, by pointing the import slots of the loaded objects at the entry
    /// point that `functions` pairs each with. This reads all relocations of all objects, which can take milliseconds.
    ///
    /// This is for functions that libraries define in several symbol versions with different data layouts, such as
    /// OpenMP's lock routines, where one export would capture the callers of all versions. The first importing object
    /// that needs one of `versions` decides which definition is forwarded to. Objects that would reach another
    /// definition are left alone, and so are objects that are loaded later.
    ///
    /// # Safety
    /// Each entry point must be the address of a function with the same signature as the one that it is paired with.
    pub unsafe fn redirect(functions: &[(&Self, usize)], versions: &[&CStr]) {
        let mut slots = Vec::new();
        find_object(|object| {
            let version = LazyCell::new(|| versions.iter().find(|version| object.has_dynamic_string(version)));
            for import in object.imports() {
                if let Some(&function) = functions.iter().find(|(next, _)| next.name == import.symbol)
                    && let Some(&version) = *version
                {
                    slots.push((function, import.address, version));
                }
            }
            None::<()>
        });
        for ((next, entry), address, version) in slots {
            let Some(target) = SymbolScope::NEXT.versioned_symbol(next.name, version) else { continue };
            if next.global().is_none_or(|global| global == target) {
                next.global.store(target, Ordering::Relaxed);
                // SAFETY: the slot holds a pointer to this function, and `entry` has its signature and forwards to it.
                unsafe { overwrite(address, entry) };
            }
        }
    }

    /// The function's address, if [`Self::prepare`] or [`Self::redirect`] has found it in the global scope.
    #[inline(always)]
    pub fn global(&self) -> Option<usize> {
        Some(self.global.load(Ordering::Relaxed)).filter(|&address| address != 0)
    }

    /// The definition that a call with the return address `caller` is to be forwarded to.
    #[inline(always)]
    pub fn target(&self, caller: usize) -> Option<ResolvedFunction> {
        match self.global() {
            None => self.local_target(caller),
            Some(address) => Some(ResolvedFunction { address, library: None }),
        }
    }

    /// Ends the process as the loader does when a program calls a function that no library defines. The caller has
    /// reached popmeter's export of that name, and returning would pass work off as done.
    #[cold]
    pub fn fail_as_undefined(&self) -> ! {
        const STATUS: usize = 127;
        let parts: [&[u8]; 3] = [
            b"popmeter: symbol lookup error: undefined symbol: ",
            self.name.to_bytes(),
            b". The program has called it, but no loaded library defines it, so the program ends. Link the caller \
              with the library that has it.\n",
        ];
        let parts = parts.map(std::io::IoSlice::new);
        loop {
            // SAFETY: an `IoSlice` has the layout of an `iovec`.
            unsafe {
                libc::syscall(libc::SYS_writev, libc::STDERR_FILENO, parts.as_ptr(), parts.len());
                libc::syscall(libc::SYS_exit_group, STATUS);
            }
        }
    }

    fn key(&self, code_address: usize) -> [usize; 2] {
        [std::ptr::from_ref(self) as usize, code_address]
    }

    #[cold]
    #[inline(never)]
    fn local_target(&self, caller: usize) -> Option<ResolvedFunction> {
        LOCAL_TARGETS.get(self.key(caller)).copied().or_else(|| on_own_stack(|| self.resolve(caller)))
    }

    /// Handles the first call from the return address `caller`.
    #[cold]
    fn resolve(&self, caller: usize) -> Option<ResolvedFunction> {
        let module = module_start(caller);
        let target =
            LOCAL_TARGETS.get(self.key(module)).copied().or_else(|| self.bind(module, &self.scope_for(caller)?))?;
        // If memory has run out, the result is not cached, and the next call looks it up again.
        LOCAL_TARGETS.get_or_insert_with(self.key(caller), || target).ok();
        Some(target)
    }

    /// The scope in which to look the function up for a call from `caller`. For OpenMP, a module that the loader has
    /// already bound to one copy of a runtime stays with that copy, even if another has become global since.
    fn scope_for(&self, caller: usize) -> Option<SymbolScope> {
        let bound = find_object(|object| {
            if object.segment_at(caller).is_none() || !self.probe_symbol.to_bytes().starts_with(b"omp_") {
                return None;
            }
            // A slot that is still unbound points into its own object, or is null.
            let is_bound = |value: usize| value != 0 && !is_own(value) && object.segment_at(value).is_none();
            let is_openmp =
                |name: &[u8]| [&b"omp_get_"[..], b"GOMP_", b"__kmpc_"].iter().any(|start| name.starts_with(start));
            object
                .imports()
                .find(|import| is_openmp(import.symbol.to_bytes()) && is_bound(import.value))
                .map(|import| import.value)
        });
        let bound = bound.and_then(SymbolScope::around).filter(|scope| scope.foreign_symbol(self.name).is_some());
        bound.or_else(|| SymbolScope::providing(self.name, caller))
    }

    /// Looks the function up in `scope`, keeps its library loaded, and caches it for the module that starts at
    /// `module`.
    fn bind(&self, module: usize, scope: &SymbolScope) -> Option<ResolvedFunction> {
        let library = scope.is_local().then(|| scope.symbol(self.probe_symbol).unwrap_or(0));
        let target = ResolvedFunction { address: pin(scope.foreign_symbol(self.name)?), library };
        LOCAL_TARGETS.get_or_insert_with(self.key(module), || target).ok();
        Some(target)
    }

    /// Looks up `others` for the module of `caller`, in the scope that has this function. Other threads that run the
    /// module's code then need not call the loader. They would deadlock there if this thread holds the loader's lock,
    /// as it does when a library's constructor starts a parallel region.
    #[inline(always)]
    pub fn prepare_module<'a>(&self, caller: usize, others: impl Iterator<Item = &'a Self>) {
        if self.global().is_none() && LOCAL_TARGETS.get(self.key(caller)).is_none() {
            self.bind_all(caller, others);
        }
    }

    #[cold]
    #[inline(never)]
    fn bind_all<'a>(&self, caller: usize, others: impl Iterator<Item = &'a Self>) {
        let bind_all = || {
            let module = module_start(caller);
            if LOCAL_TARGETS.get(self.key(module)).is_none()
                && let Some(scope) = self.scope_for(caller)
            {
                for other in others.filter(|other| LOCAL_TARGETS.get(other.key(module)).is_none()) {
                    other.bind(module, &scope);
                }
            }
        };
        on_own_stack(bind_all);
    }
}

/// The start of the segment that holds `address`, which is the cache key for all calls from that module. It cannot be
/// confused with a return address, since no call precedes it.
fn module_start(address: usize) -> usize {
    find_object(|object| object.segment_at(address)).map_or(address, |(code, _)| code.start)
}
