//! Finds out which ABI an MPI library has, before any handle is passed to it.

use std::ffi::{CStr, c_int};
use std::ops::Range;

use popmeter_callpath::linking::SymbolScope;
use popmeter_callpath::loader::{LoadedObject, find_object};
use popmeter_profile::entry::call;

use crate::adapters::mpi::library::abi;
use crate::adapters::mpi::library::abi::{Abi, Arrival};
use crate::adapters::mpi::library::handle::out;

/// A library's ABI, and what follows from it about the values of handles.
pub struct AbiFamily {
    pub abi: &'static Abi,
    /// The ranges in which the handles of predefined datatypes lie. `MPI_Type_get_envelope` would tell which those are,
    /// but calling it is an error for a type that was made with large counts.
    pub predefined: Vec<Range<usize>>,
    /// The range of the shared handles that the library gives to requests which are complete from the start.
    pub completed_send_handles: Range<usize>,
}

impl AbiFamily {
    /// Identifies `library`, or says why it cannot be measured. `probe_address` is any address in it.
    pub fn of(library: &SymbolScope, probe_address: usize) -> Result<Self, String> {
        // The standard ABI is checked first. A library that has it may be built from Open MPI's or MPICH's code, and
        // report that name.
        // SAFETY: `MPI_Abi_get_version` takes places for a major and a minor version.
        let abi_version = unsafe { major_version(library, c"PMPI_Abi_get_version") }.filter(|&major| major > 0);
        // SAFETY: `MPI_Get_version` takes places for a major and a minor version.
        let is_final = || unsafe { major_version(library, c"PMPI_Get_version") }.is_some_and(|major| major >= 5);
        match abi_version {
            Some(1) if is_final() => return standard(library),
            Some(later @ 2..) => return Err(format!("it uses version {later} of the standard ABI")),
            None if !has_standard_name(probe_address) => {}
            _ => return Err("it uses a draft of the standard ABI".to_owned()),
        }
        if let Some(world) = library.symbol(c"ompi_mpi_comm_world") {
            // In Open MPI, predefined handles are the addresses of variables. The executable has its own copies of
            // those that it uses.
            let homes = [world, SymbolScope::GLOBAL.symbol(c"ompi_mpi_byte").unwrap_or(world)];
            let mut predefined = program_data();
            predefined.extend(homes.iter().filter_map(|&home| find_object(|object| Some(object.segment_at(home)?.0))));
            let completed_send_handles = library.symbol(c"ompi_request_empty").map_or(0..0, |empty| empty..empty + 1);
            return Ok(Self { abi: &abi::OPEN_MPI, predefined, completed_send_handles });
        }
        let version = version_text(library).ok_or("it does not tell its version")?;
        if !abi::is_mpich_family(&version) {
            return Err(format!("{:?} has an unknown ABI", version.lines().next().unwrap_or_default()));
        }
        Ok(Self {
            abi: &abi::MPICH,
            predefined: vec![abi::MPICH_BUILT_IN],
            completed_send_handles: abi::MPICH_BUILT_IN,
        })
    }
}

/// Describes a library with the standard ABI.
fn standard(library: &SymbolScope) -> Result<AbiFamily, String> {
    let find = |name: &CStr| library.symbol(name).ok_or_else(|| format!("it lacks {name:?}"));
    let arrival =
        Arrival::Private { test_cancelled: find(c"PMPI_Test_cancelled")?, get_count: find(c"PMPI_Get_count_c")? };
    let mut is_initialised: c_int = 0;
    // SAFETY: the function takes a place for an `int`, and may be called at any time.
    unsafe { call(find(c"PMPI_Initialized")?, [out(&mut is_initialised)]) };
    // Libraries disagree on the value of `MPI_ERRORS_RETURN`. It is the default error handler of files, so asking for
    // that tells the value. A library that is not initialised must not be asked, since that would end the program.
    let mut of_files = 0usize;
    if let Some(get_handler) = library.symbol(c"PMPI_File_get_errhandler").filter(|_| is_initialised != 0) {
        // SAFETY: the function takes a file, which may be the null one, and a place for a handle.
        unsafe { call(get_handler, [abi::STANDARD_FILE_NULL, out(&mut of_files)]) };
    }
    let known = abi::STANDARD_ERRORS_RETURN;
    let errors_return = if known.contains(&of_files) { of_files } else { known[0] };
    let abi = Box::leak(Box::new(abi::standard(arrival, errors_return)));
    Ok(AbiFamily { abi, predefined: vec![abi::STANDARD_DATATYPES], completed_send_handles: 0..0 })
}

/// The major version that the function `name` gives, if the library has that function.
///
/// # Safety
/// The function must take two pointers to `int`, for a major and a minor version.
unsafe fn major_version(library: &SymbolScope, name: &CStr) -> Option<c_int> {
    let (mut major, mut minor): (c_int, c_int) = (-1, -1);
    // SAFETY: the function takes two places for an `int`.
    unsafe { call(library.symbol(name)?, [out(&mut major), out(&mut minor)]) };
    Some(major)
}

/// The text of `MPI_Get_library_version`, which may be called at any time.
pub fn version_text(library: &SymbolScope) -> Option<String> {
    let (mut text, mut length) = (vec![0u8; 1 << 16], 0 as c_int);
    // SAFETY: the function takes a buffer and a place for the length, and no ABI allows a text longer than this buffer.
    unsafe { call(library.symbol(c"PMPI_Get_library_version")?, [text.as_mut_ptr() as usize, out(&mut length)]) };
    Some(CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned())
}

/// Whether the library that holds the address has the file name of the standard ABI. The first drafts of that ABI have
/// no function that tells.
fn has_standard_name(probe_address: usize) -> bool {
    let is_standard = |object: &LoadedObject<'_>| {
        object.segment_at(probe_address)?;
        Some(object.name().to_bytes().rsplit(|&byte| byte == b'/').next()?.starts_with(b"libmpi_abi."))
    };
    find_object(is_standard) == Some(true)
}

/// The writable segments of the executable, which is the first object that the loader lists.
fn program_data() -> Vec<Range<usize>> {
    let is_writable = |(range, flags): (Range<usize>, u32)| (flags & libc::PF_W != 0).then_some(range);
    find_object(|program| Some(program.segments(libc::PT_LOAD).filter_map(is_writable).collect())).unwrap_or_default()
}
