//! Tells the program's own functions from those of general-purpose libraries, and knows the library functions whose time
//! is useful by POP's definition but does nothing for the result.
//!
//! A library that is not listed here counts as part of the program, since many programs are mostly shared libraries.

use std::collections::BTreeSet;

use popmeter_cube::{Anchor, Region};
use popmeter_metrics::Paradigm;

use super::call_tree::{is_program_code, paradigm_of};
use crate::format::names::without_arguments;

/// The C library, and the runtime libraries of languages and compilers, by their file names up to a dot, dash or digit.
const RUNTIMES: [&str; 24] = [
    "libc",
    "libm",
    "libmvec",
    "ld",
    "linux",
    "libpthread",
    "librt",
    "libdl",
    "libgcc_s",
    "libstdc++",
    "libc++",
    "libgfortran",
    "libquadmath",
    "libifcore",
    "libifcoremt",
    "libimf",
    "libsvml",
    "libintlc",
    "libflang",
    "libnvf",
    "libtcmalloc",
    "libjemalloc",
    "libjulia",
    "libtbb",
];
/// The beginnings of the names of numerical and I/O libraries that programs use as they come.
const GENERAL_LIBRARIES: [&str; 27] = [
    "libcuda",
    "libcublas",
    "libcufft",
    "libcusparse",
    "libcusolver",
    "libcudnn",
    "libnccl",
    "libOpenCL",
    "libclblast",
    "libtorch",
    "libscipy_openblas",
    "libblas",
    "libcblas",
    "libopenblas",
    "libblis",
    "libmkl",
    "libarmpl",
    "libsci",
    "liblapack",
    "libscalapack",
    "libfftw",
    "libhdf5",
    "libnetcdf",
    "libpnetcdf",
    "libz.",
    "libzstd",
    "libxc.",
];
/// The Python packages that programs use as they come. The first is the standard library.
const PYTHON_PACKAGES: [&str; 14] = [
    "python",
    "cupy",
    "cupy_backends",
    "torch",
    "pyopencl",
    "numpy",
    "scipy",
    "pandas",
    "h5py",
    "netCDF4",
    "numba",
    "llvmlite",
    "mpi4py",
    "petsc4py",
];
/// The name of the library for the functions in [`STANDARD_SCOPES`].
pub(crate) const STANDARD_LIBRARY: &str = "standard library";
/// The namespaces of standard libraries, whose templates are compiled into the program. The last three are `std::` in
/// names that could not be demangled.
const STANDARD_SCOPES: [&str; 9] =
    ["std::", "tbb::", "__gnu_cxx::", "core::", "alloc::", "__cxxabiv1::", "_ZSt", "_ZNSt", "_ZNKSt"];

/// Functions that get or release memory, without leading underscores and `libc_`.
const ALLOCATORS: [&str; 21] = [
    "malloc",
    "calloc",
    "realloc",
    "free",
    "cfree",
    "memalign",
    "posix_memalign",
    "aligned_alloc",
    "operator new",
    "operator new[]",
    "operator delete",
    "operator delete[]",
    "mmap",
    "mmap64",
    "munmap",
    "mremap",
    "madvise",
    "brk",
    "sbrk",
    "for_allocate",
    "for_dealloc_allocatable",
];
/// The beginnings of the names of functions that turn numbers into text or back.
const FORMATTERS: [&str; 21] = [
    "formatted_transfer",
    "gfortrani_list_formatted_",
    "for_write_seq_fmt",
    "for_write_seq_lis",
    "for_read_seq_fmt",
    "for_read_seq_lis",
    "FortranAioOutput",
    "FortranAioInput",
    "strtod",
    "strtof",
    "atof",
    "std::ostream::operator<<",
    "std::ostream::_M_insert",
    "std::basic_ostream::operator<<",
    "std::basic_ostream::_M_insert",
    "std::istream::operator>>",
    "std::istream::_M_extract",
    "std::basic_istream::operator>>",
    "std::basic_istream::_M_extract",
    "std::num_put::",
    "std::num_get::",
];

/// A kind of useful time that a program can mostly do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HiddenLoss {
    Allocation,
    Formatting,
}

/// The shared library that holds a function, if that is known. Without debug information, a profile of release 0.1.0 has
/// the library's name in place of the source file.
fn library_of(region: &Region) -> Option<&str> {
    [&region.library, &region.file].into_iter().map(String::as_str).find(|name| name.contains(".so"))
}

/// The name of the general-purpose library that this function belongs to, if any, as in `libc` or `libopenblas`.
pub fn general_library(region: &Region) -> Option<&str> {
    let package = region.library.split_once('/').map(|(package, _)| package);
    if package.is_some_and(|package| PYTHON_PACKAGES.contains(&package)) {
        return package;
    }
    let file = library_of(region).and_then(|library| library.rsplit('/').next()).unwrap_or_default();
    let stem = file.split(['.', '-']).next().unwrap_or(file);
    match RUNTIMES.contains(&stem) || GENERAL_LIBRARIES.iter().any(|start| file.starts_with(start)) {
        true => Some(stem),
        false => STANDARD_SCOPES.iter().any(|scope| region.name.starts_with(scope)).then_some(STANDARD_LIBRARY),
    }
}

/// Whether this is the name of `printf`, `scanf` or one of their kin.
pub(crate) fn is_formatted_call(name: &str) -> bool {
    name.contains("printf") || name.contains("scanf")
}

/// The kind of loss that the time in a function and in all that it calls is, going by its name.
fn hidden_loss(region: &Region, is_library: bool) -> Option<HiddenLoss> {
    let name = without_arguments(&region.name);
    let name =
        name.trim_start_matches('_').trim_start_matches("GI_").trim_start_matches('_').trim_start_matches("libc_");
    let is_formatter = FORMATTERS.iter().any(|start| name.starts_with(start)) || is_library && is_formatted_call(name);
    match ALLOCATORS.contains(&name) {
        true => Some(HiddenLoss::Allocation),
        false => is_formatter.then_some(HiddenLoss::Formatting),
    }
}

/// Whose code each cnode of a profile is.
pub struct CodeOwners {
    /// For each cnode, the innermost cnode on its path that is the program's own: a function, a marked region or a
    /// parallel region. It is the root if there is none.
    pub owner: Vec<usize>,
    /// For each cnode, the outermost cnode on its path below `owner` that is in a library, if any.
    pub library_entry: Vec<Option<usize>>,
    /// For each cnode, the kind of loss that its useful time is, if any.
    pub hidden: Vec<Option<HiddenLoss>>,
}

impl CodeOwners {
    pub fn new(anchor: &Anchor) -> Self {
        let classify = |region: &Region| {
            let is_library = general_library(region).is_some();
            let is_function = paradigm_of(region) != Some(Paradigm::User);
            (is_library, hidden_loss(region, is_library).filter(|_| is_function))
        };
        let by_region = Vec::from_iter(anchor.regions.iter().map(classify));
        let mut code = Self { owner: Vec::new(), library_entry: Vec::new(), hidden: Vec::new() };
        for (index, cnode) in anchor.cnodes.iter().enumerate() {
            let (is_library, loss) = by_region[cnode.region];
            // Memory that is allocated in the course of formatting is part of that.
            let hidden = cnode.parent.and_then(|parent| code.hidden[parent]).or(loss);
            let is_library = is_library || hidden.is_some();
            let caller = cnode.parent.filter(|_| is_library || !is_program_code(anchor, index));
            code.owner.push(caller.map_or(index, |caller| code.owner[caller]));
            code.library_entry
                .push(caller.and_then(|caller| code.library_entry[caller].or(is_library.then_some(index))));
            code.hidden.push(hidden);
        }
        code.add_fortran_statements(anchor);
        code
    }

    /// libgfortran has the same entry points for formatted and unformatted I/O, and they end in a jump to functions that
    /// may have no name. So its I/O counts as formatting under those of the program's functions for which it has been
    /// seen to format a number.
    fn add_fortran_statements(&mut self, anchor: &Anchor) {
        let is_fortran = |entry: &usize| general_library(anchor.region_of(*entry)) == Some("libgfortran");
        let call = |cnode: usize| {
            let entry = self.library_entry[cnode].filter(is_fortran)?;
            Some((anchor.cnodes[self.owner[cnode]].region, anchor.cnodes[entry].region))
        };
        let calls = Vec::from_iter((0..anchor.cnodes.len()).map(call));
        let formatting = calls.iter().zip(&self.hidden).filter(|(_, hidden)| **hidden == Some(HiddenLoss::Formatting));
        let (functions, entries): (BTreeSet<_>, BTreeSet<_>) = formatting.filter_map(|(call, _)| *call).unzip();
        let is_statement = |entry: usize| {
            let name = &anchor.regions[entry].name;
            entries.contains(&entry) || name.starts_with("_gfortran_st_") || name.starts_with("_gfortran_transfer_")
        };
        for (hidden, call) in self.hidden.iter_mut().zip(calls) {
            if call.is_some_and(|(function, entry)| functions.contains(&function) && is_statement(entry)) {
                *hidden = Some(HiddenLoss::Formatting);
            }
        }
    }

    /// The name of the program's own function that a cnode belongs to.
    pub fn function_of(&self, anchor: &Anchor, cnode: usize) -> String {
        anchor.region_of(self.owner[cnode]).name.clone()
    }
}

/// For each cnode, whether it is a function that a general-purpose library has called within itself. Lists of call paths
/// leave those out, since the user can change only the call of the library.
pub fn library_internals(anchor: &Anchor) -> Vec<bool> {
    let is_internal = |(cnode, entry): (usize, Option<usize>)| {
        entry.is_some_and(|entry| entry != cnode) && paradigm_of(anchor.region_of(cnode)) == Some(Paradigm::Function)
    };
    CodeOwners::new(anchor).library_entry.into_iter().enumerate().map(is_internal).collect()
}
