//! The arguments of an MPI call, with types.
//!
//! A pointer among them may be dereferenced only where the standard says that it is significant, and mostly only after
//! the call has succeeded. The types leave that judgement to the code for each kind of call.

use std::ffi::{CStr, c_char, c_int};

use popmeter_profile::entry::{InterceptedCall, call};

use crate::adapters::mpi::library::abi::{Abi, Arrival, STANDARD_BYTE};
use crate::adapters::mpi::library::handle::out;
use crate::adapters::mpi::library::instance::MpiLibrary;

pub use super::handle::Handle;

/// How one kind of parameter is read from its machine word. `build.rs` chooses the type for each parameter.
pub trait Parameter {
    type Value;
    /// # Safety
    /// The call's argument number `index` must be of this type.
    unsafe fn read(call: InterceptedCall, mpi: &MpiLibrary, index: usize) -> Self::Value;
}

/// A row has the kind of parameter, the type of its value, and how that is made from the word, the library and the
/// index.
macro_rules! parameters {
    ($($type:ident -> $value:ty = |$word:tt, $mpi:tt, $index:tt| $read:expr;)*) => {$(
        impl Parameter for $type {
            type Value = $value;
            #[inline(always)]
            unsafe fn read(call: InterceptedCall, mpi: &MpiLibrary, index: usize) -> $value {
                // SAFETY: the caller vouches for the index.
                let ($word, $mpi, $index) = (unsafe { call.argument(index) }, mpi, index);
                $read
            }
        }
    )*};
}

/// An `int`. Like the other empty enums here, this only names a kind of parameter.
pub enum Int {}
/// An `MPI_Count`.
pub enum Long {}
/// A count on whose type libraries disagree, as `api/errata.txt` explains.
pub enum IntOrLong {}
/// An array of counts of type `int`.
pub enum IntCounts {}
/// An array of counts of type `MPI_Count`.
pub enum LongCounts {}
pub enum OneStatus {}
pub enum ManyStatuses {}

parameters! {
    Int -> i64 = |word, _, _| (word as c_int).into();
    Long -> i64 = |word, _, _| word as i64;
    IntOrLong -> i64 = |word, mpi, _| if mpi.has_large_partitions { (word as c_int).into() } else { word as i64 };
    Ints -> Ints = |word, _, _| Ints(word as *const c_int);
    IntCounts -> CountArray = |word, _, _| CountArray::Int(word as *const c_int);
    LongCounts -> CountArray = |word, _, _| CountArray::Long(word as *const i64);
    StringArgument -> StringArgument = |word, _, _| StringArgument(word as *const c_char);
    Buffer -> Buffer = |word, mpi, _| Buffer { in_place: word == mpi.abi.in_place };
    Handle -> Handle = |word, mpi, _| Handle(word & mpi.handle_mask);
    Handles -> Handles = |word, mpi, _| Handles { address: word, size: mpi.abi.handle_size };
    OneStatus -> StatusArgument = |word, _, index| StatusArgument { index, address: word, many: false };
    ManyStatuses -> StatusArgument = |word, _, index| StatusArgument { index, address: word, many: true };
}

/// A buffer argument. All that matters about it is whether it is `MPI_IN_PLACE`.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub in_place: bool,
}

#[derive(Clone, Copy)]
pub struct StringArgument(*const c_char);

impl StringArgument {
    /// Hashes the string. To be called only after the call has succeeded.
    pub fn hash(self) -> u64 {
        // SAFETY: MPI has accepted it as a string.
        let bytes = if self.0.is_null() { &[] } else { unsafe { CStr::from_ptr(self.0) }.to_bytes() };
        popmeter_replay::stable_hash(bytes.iter().map(|&byte| byte.into()))
    }
}

/// An array of `int`s, or a pointer to one such as a flag.
#[derive(Clone, Copy)]
pub struct Ints(*const c_int);

impl Ints {
    /// # Safety
    /// The array must have such an element.
    #[inline(always)]
    pub unsafe fn get(self, index: usize) -> c_int {
        // SAFETY: the caller vouches that the array has this element.
        unsafe { self.0.add(index).read_unaligned() }
    }
}

/// An array of counts, of the ordinary or of the large-count form of a call.
#[derive(Clone, Copy)]
pub enum CountArray {
    Int(*const c_int),
    Long(*const i64),
}

impl CountArray {
    /// # Safety
    /// The array must have such an element.
    #[inline(always)]
    pub unsafe fn get(self, index: usize) -> i64 {
        // SAFETY: the caller vouches that the array has this element.
        unsafe {
            match self {
                Self::Int(counts) => counts.add(index).read_unaligned().into(),
                Self::Long(counts) => counts.add(index).read_unaligned(),
            }
        }
    }
}

/// An array of handles, or a pointer to one.
#[derive(Clone, Copy)]
pub struct Handles {
    address: usize,
    /// The size of one handle in bytes.
    size: usize,
}

impl Handles {
    pub fn is_null(self) -> bool {
        self.address == 0
    }

    /// # Safety
    /// The array must have such an element.
    #[inline(always)]
    pub unsafe fn get(self, index: usize) -> Handle {
        // SAFETY: the caller vouches that the array has this element.
        Handle(unsafe {
            match self.size {
                4 => (self.address as *const u32).add(index).read_unaligned() as usize,
                _ => (self.address as *const usize).add(index).read_unaligned(),
            }
        })
    }

    /// Calls `visit` with the index and the value of each of the first `count` handles.
    ///
    /// # Safety
    /// The array must have that many elements.
    #[inline(always)]
    pub unsafe fn each(self, count: usize, mut visit: impl FnMut(usize, Handle)) {
        for index in 0..count {
            // SAFETY: the caller vouches that the array has this element.
            visit(index, unsafe { self.get(index) });
            // This keeps the loop a plain one. For a few handles, unrolling or `memcpy` would be slower.
            std::hint::black_box(());
        }
    }

    /// The handle behind a pointer that the call is going to read. `None` for a null pointer, which is left to MPI to
    /// report.
    #[inline(always)]
    pub fn input(self) -> Option<Handle> {
        // SAFETY: the program has passed this as a handle to be read.
        (!self.is_null()).then(|| unsafe { self.get(0) })
    }
}

/// Where a call is to put its status or statuses.
#[derive(Clone, Copy)]
pub struct StatusArgument {
    /// The index of the argument.
    index: usize,
    address: usize,
    /// Whether the argument is an array of statuses.
    pub many: bool,
}

/// The number of 64-bit words that holds a status of any ABI.
pub const STATUS_WORDS: usize = 4;

impl StatusArgument {
    pub fn is_ignored(self, abi: &Abi) -> bool {
        self.address == abi.status_ignore
    }

    /// Where the statuses are, if this argument was read again after [`Self::observe`] and the call.
    #[inline(always)]
    pub fn observed(self, abi: &'static Abi) -> StatusPointer {
        StatusPointer { address: self.address, abi }
    }

    /// Returns where the statuses will be. If the program ignores them, the call gets `room` in place of
    /// `MPI_STATUS_IGNORE`.
    ///
    /// # Safety
    /// This must be an argument of `call`. `room` must fit all statuses of the call, and outlive it.
    #[inline(always)]
    pub unsafe fn observe(self, call: InterceptedCall, abi: &'static Abi, room: *mut u64) -> StatusPointer {
        if self.address != abi.status_ignore {
            return StatusPointer { address: self.address, abi };
        }
        // SAFETY: the index is that of the status argument, and the caller vouches for the room.
        unsafe { call.replace(self.index, room as usize) };
        StatusPointer { address: room as usize, abi }
    }
}

/// The address of a status, or of an array of them.
#[derive(Clone, Copy)]
pub struct StatusPointer {
    address: usize,
    abi: &'static Abi,
}

/// The fields of one status, whatever the ABI.
#[derive(Clone, Copy)]
pub struct StatusFields {
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
    pub cancelled: bool,
    pub bytes: u64,
}

impl StatusPointer {
    pub fn at(room: &[u64; STATUS_WORDS], abi: &'static Abi) -> Self {
        Self { address: room.as_ptr() as usize, abi }
    }

    /// # Safety
    /// The call must have filled in status number `index`.
    #[inline(always)]
    pub unsafe fn get(self, index: usize) -> StatusFields {
        let start = self.address + index * self.abi.status_size;
        // SAFETY: the offsets lie inside a status, and the caller vouches that it is one.
        unsafe {
            let int = |offset: usize| ((start + offset) as *const u32).read_unaligned();
            let (cancelled, bytes) = match self.abi.status_arrival {
                Arrival::Separate { cancelled, bytes } => {
                    (int(cancelled), ((start + bytes) as *const u64).read_unaligned())
                }
                Arrival::Packed { low, high_and_cancelled } => {
                    let high = int(high_and_cancelled);
                    (high & 1, u64::from(high >> 1) << 32 | u64::from(int(low)))
                }
                Arrival::Private { test_cancelled, get_count } => ask_arrival(start, test_cancelled, get_count),
            };
            let [source, tag] = [0, 4].map(|offset| int(self.abi.status_source + offset) as c_int);
            StatusFields { source, tag, error: int(self.abi.status_error) as c_int, cancelled: cancelled != 0, bytes }
        }
    }
}

/// Asks the library whether a status is that of a cancelled operation, and for its size in bytes.
///
/// # Safety
/// `status` must be the address of a status, and the functions those of [`Arrival::Private`].
#[cold]
unsafe fn ask_arrival(status: usize, test_cancelled: usize, get_count: usize) -> (u32, u64) {
    let (mut cancelled, mut bytes) = (0u32, 0i64);
    // SAFETY: the caller vouches for the status and the functions, and each gets the arguments of its signature.
    unsafe {
        call(test_cancelled, [status, out(&mut cancelled)]);
        call(get_count, [status, STANDARD_BYTE, out(&mut bytes)]);
    }
    (cancelled, bytes.max(0) as u64)
}
