//! The arguments of a call, typed.
//!
//! A pointer among them may be followed only where the standard says that it is significant, and mostly only after
//! the call has succeeded. The types leave that judgement to the code for each kind of call.

use std::ffi::{CStr, c_char, c_int};

use popmeter_profile::entry::{InterceptedCall, call};

use crate::adapters::mpi::library::abi::{Abi, Arrival, STANDARD_BYTE};
use crate::adapters::mpi::library::handle::out;
use crate::adapters::mpi::library::instance::MpiLibrary;

pub use super::handle::Handle;

/// How one parameter of a signature is read.
pub trait Parameter {
    type Value;
    /// # Safety
    /// The call's argument number `index` must be of this type.
    unsafe fn read(call: InterceptedCall, mpi: &MpiLibrary, index: usize) -> Self::Value;
}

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

pub enum Int {}
pub enum Long {}
pub enum IntCounts {}
pub enum LongCounts {}
pub enum OneStatus {}
pub enum ManyStatuses {}

parameters! {
    Int -> i64 = |word, _, _| (word as c_int).into();
    Long -> i64 = |word, _, _| word as i64;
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

#[derive(Clone, Copy)]
pub struct Buffer {
    pub in_place: bool,
}

#[derive(Clone, Copy)]
pub struct StringArgument(*const c_char);

impl StringArgument {
    /// To be called only after the call has succeeded.
    pub fn hash(self) -> u64 {
        // SAFETY: MPI has accepted it as a string.
        let bytes = if self.0.is_null() { &[] } else { unsafe { CStr::from_ptr(self.0) }.to_bytes() };
        popmeter_replay::mix(bytes.iter().map(|&byte| byte.into()))
    }
}

#[derive(Clone, Copy)]
pub struct Ints(*const c_int);

impl Ints {
    /// # Safety
    /// The array must have such an element.
    #[inline(always)]
    pub unsafe fn get(self, index: usize) -> c_int {
        // SAFETY: the caller vouches for it.
        unsafe { self.0.add(index).read_unaligned() }
    }
}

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
        // SAFETY: the caller vouches for it.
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
        // SAFETY: the caller vouches for it.
        Handle(unsafe {
            match self.size {
                4 => (self.address as *const u32).add(index).read_unaligned() as usize,
                _ => (self.address as *const usize).add(index).read_unaligned(),
            }
        })
    }

    /// Shows `visit` the first `count`.
    ///
    /// # Safety
    /// The array must have so many.
    #[inline(always)]
    pub unsafe fn each(self, count: usize, mut visit: impl FnMut(usize, Handle)) {
        for index in 0..count {
            // SAFETY: the caller vouches for it.
            visit(index, unsafe { self.get(index) });
            // Keeps this a plain loop. For a few handles, unrolling or `memcpy` would be slower.
            std::hint::black_box(());
        }
    }

    /// The handle behind a pointer that the call will read. MPI itself deals with a null one.
    #[inline(always)]
    pub fn input(self) -> Option<Handle> {
        // SAFETY: the program has passed this as a handle to be read.
        (!self.is_null()).then(|| unsafe { self.get(0) })
    }
}

/// Where a call is to put its status or statuses.
#[derive(Clone, Copy)]
pub struct StatusArgument {
    index: usize,
    address: usize,
    pub many: bool,
}

/// Room for a status of any ABI.
pub const STATUS_WORDS: usize = 4;

impl StatusArgument {
    pub fn is_ignored(self, abi: &Abi) -> bool {
        self.address == abi.status_ignore
    }

    /// For an argument that is read after `observe` and the call.
    #[inline(always)]
    pub fn observed(self, abi: &'static Abi) -> StatusPointer {
        StatusPointer { address: self.address, abi }
    }

    /// Where the statuses will be. If the program ignores them, the call gets `room` in their place.
    ///
    /// # Safety
    /// `room` must fit all statuses of the call, and outlive it.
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

#[derive(Clone, Copy)]
pub struct StatusPointer {
    address: usize,
    abi: &'static Abi,
}

/// What a status says.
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

/// # Safety
/// `status` must be the address of one, and the functions those of [`Arrival::Private`].
#[cold]
unsafe fn ask_arrival(status: usize, test_cancelled: usize, get_count: usize) -> (u32, u64) {
    let (mut cancelled, mut bytes) = (0u32, 0i64);
    // SAFETY: each gets the arguments of its signature.
    unsafe {
        call(test_cancelled, [status, out(&mut cancelled)]);
        call(get_count, [status, STANDARD_BYTE, out(&mut bytes)]);
    }
    (cancelled, bytes.max(0) as u64)
}
