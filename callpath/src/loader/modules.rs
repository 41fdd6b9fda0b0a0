//! Numbers the modules of this process (the executable and its libraries), and finds the one that holds an address.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::OnceLock;

use popmeter_primitives::Mutex;
use popmeter_recording::{Address, FINGERPRINTED_SEGMENTS, KnownFunction, Module, ModuleId, ModuleKind, fingerprint};

use crate::eh_frame::UnwindTable;
use crate::loader::memory_map::{mappings, read_memory_map};
use crate::loader::object::{LoadedObject, find_object, is_own};

/// What the kernel adds to the path of a mapped file that is gone.
const DELETED: &[u8] = b" (deleted)";

/// Every module seen so far, indexed by its id. None is ever removed, since recorded call paths outlive a `dlclose`.
static MODULES: Mutex<Vec<Module>> = Mutex::new(Vec::new());

/// The module that has this id. Panics if no module has been given the id.
pub fn module(id: ModuleId) -> Module {
    MODULES.lock()[id as usize].clone()
}

/// Whether the module is an OpenMP runtime or popmeter itself. Call paths inside parallel regions end at their frames.
pub fn is_runtime(id: ModuleId) -> bool {
    static OWN: OnceLock<Option<ModuleId>> = OnceLock::new();
    *OWN.get_or_init(|| module_at(is_runtime as *const () as usize)) == Some(id) || module(id).is_openmp_runtime()
}

/// The id of the module that holds `address`. A module gets its id when it is first asked for.
pub fn module_at(address: usize) -> Option<ModuleId> {
    MappedModule::find(address).map(|mapping| mapping.module)
}

/// The address of code that is in no file.
pub(crate) fn generated_address(pc: usize) -> Address {
    let module = Module { path: b"[generated code]".to_vec(), kind: ModuleKind::Generated, ..Module::default() };
    Address { module: intern(module), offset: pc as u64, function: pc as u64 }
}

/// The functions that are exported by the libraries whose files have been deleted or replaced since they were loaded.
/// `is_wanted` is asked about each module's id and each function's offset.
pub fn exported_functions(is_wanted: impl Fn(ModuleId, u64) -> bool) -> Vec<KnownFunction> {
    let maps = read_memory_map().unwrap_or_default();
    let mut deleted = Vec::from_iter(mappings(&maps).filter(|(_, path)| path.is_some_and(|it| it.ends_with(DELETED))));
    deleted.dedup_by_key(|(_, path)| *path);
    let mut functions = Vec::new();
    for (range, _) in deleted {
        // The executable can still be read through `/proc`, with all of its symbols.
        let Some(id) = module_at(range.start).filter(|&id| !module(id).is_program) else { continue };
        find_object(|object| {
            object.segment_at(range.start)?;
            for definition in object.definitions().all() {
                let offset = definition.function.map(|address| address.wrapping_sub(object.bias()) as u64);
                functions.extend(offset.filter(|&offset| is_wanted(id, offset)).map(|function| KnownFunction {
                    module: id,
                    function,
                    name: definition.name.to_string_lossy().into_owned(),
                    first_line: 0,
                    lacks_scope: false,
                }));
            }
            Some(())
        });
    }
    functions
}

pub(crate) fn intern(module: Module) -> ModuleId {
    let mut modules = MODULES.lock();
    if let Some(id) = modules.iter().position(|known| *known == module) {
        return id as ModuleId;
    }
    modules.push(module);
    (modules.len() - 1) as ModuleId
}

/// A module's code where it lies in this process. It must be discarded when any module is unloaded.
pub(crate) struct MappedModule {
    /// The addresses of the segment that holds the code.
    pub code: Range<usize>,
    /// What to subtract from an address in memory to get the address in the module's file.
    pub bias: usize,
    pub module: ModuleId,
    /// Whether the module is an OpenMP runtime or popmeter itself.
    pub is_runtime: bool,
    pub table: Option<UnwindTable>,
}

impl MappedModule {
    /// Finds the module that holds the address `pc`. This is slow: it takes locks, hashes the module's unwind index,
    /// and may read `/proc`.
    pub fn find(pc: usize) -> Option<Self> {
        let (mut mapping, name, fingerprint) = find_object(|object: &LoadedObject<'_>| {
            let (code, _) = object.segment_at(pc)?;
            let mapping = Self {
                is_runtime: is_own(pc),
                code,
                bias: object.bias(),
                module: 0,
                // SAFETY: a walker consults the table only for code that its thread is running or about to run, which
                // keeps the module loaded, and drops the table when any module is unloaded.
                table: unsafe { object.unwind_table() },
            };
            let segments = FINGERPRINTED_SEGMENTS.into_iter().flat_map(|kind| object.contents(kind));
            Some((mapping, object.name().to_bytes().to_vec(), fingerprint(segments)))
        })?;
        let is_program = name.is_empty();
        let path = match name.first() {
            Some(b'/') => name,
            Some(_) => mapped_file(pc).unwrap_or(name),
            None => program_file(pc),
        };
        let module = Module { path, fingerprint, is_program, kind: ModuleKind::Binary };
        mapping.is_runtime |= module.is_openmp_runtime();
        mapping.module = intern(module);
        Some(mapping)
    }
}

/// The absolute path of the file that is mapped at `address`. The loader has no name for the executable, and a relative
/// name of a library is useless once the program changes directory.
fn mapped_file(address: usize) -> Option<Vec<u8>> {
    let maps = read_memory_map()?;
    let (_, path) = mappings(&maps).find(|(range, _)| range.contains(&address))?;
    let path = path?;
    Some(path.strip_suffix(DELETED).unwrap_or(path).to_vec())
}

/// The path of the executable, which holds `address`. Without `/proc`, it is the path that was started.
///
/// The answer is kept, since every thread asks, and the memory map grows with the number of threads.
fn program_file(address: usize) -> Vec<u8> {
    static PATH: OnceLock<Vec<u8>> = OnceLock::new();
    let path = PATH.get().or_else(|| mapped_file(address).map(|path| PATH.get_or_init(|| path)));
    // SAFETY: the kernel passes every process this entry, which is the address of a C string.
    path.cloned()
        .unwrap_or_else(|| unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as _) }.to_bytes().to_vec())
}
