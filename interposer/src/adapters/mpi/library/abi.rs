//! The binary interfaces of Open MPI, of the MPICH family and of the standard: what their `mpi.h` would have told a
//! compiler.
//!
//! The end-to-end tests include this file and check its values against the installed headers, so it depends on no
//! other.

use std::ffi::{CStr, c_int};
use std::ops::Range;

/// The value of a predefined handle.
#[derive(Clone, Copy, Debug)]
pub enum Constant {
    Value(usize),
    /// The handle is the address of the global variable with this name.
    AddressOf(&'static CStr),
}

/// Where a status keeps the size of a message, and whether it was cancelled. Offsets are in bytes.
#[derive(Clone, Copy, Debug)]
pub enum Arrival {
    /// The flag is an `int`, and the size a `size_t`.
    Separate { cancelled: usize, bytes: usize },
    /// One `int` has the size's low 32 bits. Another has its high bits, above the flag in bit 0.
    Packed { low: usize, high_and_cancelled: usize },
    /// The layout is the library's own, so it has to be asked. These are the addresses of `MPI_Test_cancelled` and
    /// `MPI_Get_count_c`.
    Private { test_cancelled: usize, get_count: usize },
}

/// One ABI. A field without a comment is the value of the constant of that name, such as `MPI_ANY_SOURCE`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Abi {
    // The fields that measured calls read come first, and `repr(C)` keeps them together in memory.
    /// The size of a handle in bytes. Handles are pointers or `int`s.
    pub handle_size: usize,
    /// The size of an `MPI_Status` in bytes.
    pub status_size: usize,
    /// The offset of `MPI_SOURCE` in a status. `MPI_TAG` is the `int` after it.
    pub status_source: usize,
    /// The offset of `MPI_ERROR` in a status.
    pub status_error: usize,
    pub status_arrival: Arrival,
    pub status_ignore: usize,
    pub in_place: usize,
    pub any_source: c_int,
    pub proc_null: c_int,
    pub root: c_int,
    pub err_in_status: c_int,
    pub cart: c_int,
    pub graph: c_int,
    pub lock_exclusive: c_int,
    pub mode_noprecede: c_int,
    pub mode_nosucceed: c_int,
    pub thread_multiple: c_int,
    pub comm_world: Constant,
    pub comm_self: Constant,
    pub comm_null: Constant,
    pub byte: Constant,
    pub datatype_null: Constant,
    pub no_op: Constant,
    pub errors_return: Constant,
    pub message_no_proc: Constant,
    /// Whether the status of `MPI_Isendrecv` tells what arrived.
    pub reports_isendrecv: bool,
}

/// `MPI_THREAD_MULTIPLE`, in Open MPI and in the MPICH family.
pub const THREAD_MULTIPLE: c_int = 3;

pub static OPEN_MPI: Abi = Abi {
    handle_size: 8,
    status_size: 24,
    status_source: 0,
    status_error: 8,
    status_arrival: Arrival::Separate { cancelled: 12, bytes: 16 },
    status_ignore: 0,
    in_place: 1,
    any_source: -1,
    proc_null: -2,
    root: -4,
    err_in_status: 18,
    cart: 1,
    graph: 2,
    lock_exclusive: 1,
    mode_noprecede: 2,
    mode_nosucceed: 16,
    thread_multiple: THREAD_MULTIPLE,
    comm_world: Constant::AddressOf(c"ompi_mpi_comm_world"),
    comm_self: Constant::AddressOf(c"ompi_mpi_comm_self"),
    comm_null: Constant::AddressOf(c"ompi_mpi_comm_null"),
    byte: Constant::AddressOf(c"ompi_mpi_byte"),
    datatype_null: Constant::AddressOf(c"ompi_mpi_datatype_null"),
    no_op: Constant::AddressOf(c"ompi_mpi_op_no_op"),
    errors_return: Constant::AddressOf(c"ompi_mpi_errors_return"),
    message_no_proc: Constant::AddressOf(c"ompi_message_no_proc"),
    reports_isendrecv: true,
};

/// MPICH's ABI, which Intel MPI, MVAPICH, Cray MPICH and ParaStation MPI share.
pub static MPICH: Abi = Abi {
    handle_size: 4,
    status_size: 20,
    status_source: 8,
    status_error: 16,
    status_arrival: Arrival::Packed { low: 0, high_and_cancelled: 4 },
    status_ignore: 1,
    in_place: usize::MAX,
    any_source: -2,
    proc_null: -1,
    root: -3,
    err_in_status: 17,
    cart: 2,
    graph: 1,
    lock_exclusive: 234,
    mode_noprecede: 8192,
    mode_nosucceed: 16384,
    thread_multiple: THREAD_MULTIPLE,
    comm_world: Constant::Value(0x4400_0000),
    comm_self: Constant::Value(0x4400_0001),
    comm_null: Constant::Value(0x0400_0000),
    byte: Constant::Value(0x4c00_010d),
    datatype_null: Constant::Value(0x0c00_0000),
    no_op: Constant::Value(0x5800_000e),
    errors_return: Constant::Value(0x5400_0001),
    message_no_proc: Constant::Value(0x6c00_0000),
    reports_isendrecv: false,
};

/// Version 1 of the standard ABI (MPI 5.0, chapter 20), whichever library is behind it.
pub const fn standard(status_arrival: Arrival, errors_return: usize) -> Abi {
    Abi {
        handle_size: 8,
        status_size: 32,
        status_source: 0,
        status_error: 8,
        status_arrival,
        status_ignore: 0,
        in_place: 1,
        any_source: -1,
        proc_null: -3,
        root: -4,
        err_in_status: 19,
        cart: 211,
        graph: 212,
        lock_exclusive: 301,
        mode_noprecede: 2048,
        mode_nosucceed: 16384,
        thread_multiple: 4096,
        comm_world: Constant::Value(0x101),
        comm_self: Constant::Value(0x102),
        comm_null: Constant::Value(0x100),
        byte: Constant::Value(STANDARD_BYTE),
        datatype_null: Constant::Value(0x200),
        no_op: Constant::Value(0x3d),
        errors_return: Constant::Value(errors_return),
        message_no_proc: Constant::Value(0x129),
        reports_isendrecv: false,
    }
}

pub const STANDARD_BYTE: usize = 0x247;
pub const STANDARD_FILE_NULL: usize = 0x118;
/// In the standard ABI, the handles of all predefined datatypes lie in this range, and no others do.
pub const STANDARD_DATATYPES: Range<usize> = 0x200..0x300;
/// The values that `MPI_ERRORS_RETURN` has in libraries with the standard ABI. MPICH has the first. Intel MPI 2021.18
/// swaps it with `MPI_ERRORS_ABORT`, and so has the second.
pub const STANDARD_ERRORS_RETURN: [usize; 2] = [0x143, 0x142];

/// The handles of MPICH's built-in objects. The top two bits of a handle say where its object is kept.
pub const MPICH_BUILT_IN: Range<usize> = 1 << 30..2 << 30;

/// Whether the text of `MPI_Get_library_version` is like that of MPICH or one of its descendants. MPICH's lines do
/// not count after any other first line: a layer with an ABI of its own may quote the text of the library under it.
pub fn is_mpich_family(version: &str) -> bool {
    let first_line = version.lines().next().unwrap_or_default();
    ["MPICH", "MVAPICH", "Intel(R) MPI"].iter().any(|name| first_line.starts_with(name))
        || first_line.contains("CRAY MPICH")
        || (first_line.starts_with("=== ParaStation MPI") && version.contains("\nMPICH Version:"))
}
