//! Numbers the executable and the libraries of this process, and finds the one that holds an address.

use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;

use parking_lot::Mutex;
use popmeter_recording::{FINGERPRINTED_SEGMENTS, Module, ModuleId, fingerprint};

use crate::loader::{Object, find_object};
use crate::rule::UnwindTable;

/// Every module ever seen. None is forgotten, since recorded paths outlive a `dlclose`.
static MODULES: Mutex<Vec<Module>> = Mutex::new(Vec::new());

pub fn module(id: ModuleId) -> Module {
    MODULES.lock()[id as usize].clone()
}

/// Whether it is an OpenMP runtime, or popmeter.
pub fn is_runtime(id: ModuleId) -> bool {
    static OWN: OnceLock<Option<ModuleId>> = OnceLock::new();
    *OWN.get_or_init(|| module_at(is_runtime as *const () as usize)) == Some(id) || module(id).is_openmp_runtime()
}

/// The module whose code holds `address`.
pub fn module_at(address: usize) -> Option<ModuleId> {
    Mapping::find(address).map(|mapping| mapping.module)
}

fn intern(module: Module) -> ModuleId {
    let mut modules = MODULES.lock();
    let known = modules.iter().position(|known| *known == module);
    known.unwrap_or_else(|| {
        modules.push(module);
        modules.len() - 1
    }) as ModuleId
}

/// A module's code where it lies in this process. Valid until a module is unloaded.
pub(crate) struct Mapping {
    pub code: Range<usize>,
    pub bias: usize,
    pub module: ModuleId,
    /// An OpenMP runtime, or popmeter.
    pub is_runtime: bool,
    pub table: Option<UnwindTable>,
}

impl Mapping {
    pub fn find(pc: usize) -> Option<Self> {
        let (mut mapping, name, fingerprint) = find_object(|object: &Object<'_>| {
            let (code, _) = object.segment_at(pc)?;
            let mapping = Self {
                is_runtime: crate::linking::is_own(pc),
                code,
                bias: object.bias(),
                module: 0,
                table: UnwindTable::of(object),
            };
            let segments = FINGERPRINTED_SEGMENTS.into_iter().flat_map(|kind| object.contents(kind));
            Some((mapping, object.name().to_bytes().to_vec(), fingerprint(segments)))
        })?;
        let is_program = name.is_empty();
        let path = if name.starts_with(b"/") { name } else { mapped_file(pc).unwrap_or(name) };
        let module = Module { path, fingerprint, is_program };
        mapping.is_runtime |= module.is_openmp_runtime();
        mapping.module = intern(module);
        Some(mapping)
    }
}

/// The file mapped at `address`. A relative name from the loader is useless once the program changes directory.
fn mapped_file(address: usize) -> Option<Vec<u8>> {
    let maps = popmeter_counters::without_cancellation(|| std::fs::read("/proc/self/maps")).ok();
    let from_maps = maps.iter().flat_map(|maps| maps.split(|&byte| byte == b'\n')).find_map(|line| {
        let range = str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?.split_once('-')?;
        let range = usize::from_str_radix(range.0, 16).ok()?..usize::from_str_radix(range.1, 16).ok()?;
        let path = &line[line.iter().position(|&byte| byte == b'/').filter(|_| range.contains(&address))?..];
        Some(path.strip_suffix(b" (deleted)").unwrap_or(path).to_vec())
    });
    // Without /proc, the program's own name is all there is.
    from_maps.or_else(|| maps.is_none().then(|| std::env::args_os().next().map(OsStringExt::into_vec))?)
}
