//! The types that are the same on all processors.

use crate::{REGISTER_ARGUMENTS, SAVED_REGISTERS};

/// The stack frame of an entry point, from its lowest address up. It ends at the caller's stack pointer, so on every
/// processor the return address lies in the word below that. `E` is the type that describes an exported function.
#[repr(C)]
pub struct EntryFrame<E: 'static> {
    /// The caller's values of the registers with which a stack walk starts.
    callee_saved: [usize; SAVED_REGISTERS],
    pub(crate) register_arguments: [usize; REGISTER_ARGUMENTS],
    /// The description of the function that was called.
    pub export: &'static E,
    pub return_address: usize,
    /// Marks where the arguments that were passed on the stack begin.
    stack_arguments: [usize; 0],
}

impl<E> EntryFrame<E> {
    /// The address at which the integer or pointer argument with this index, from 0, is stored.
    #[inline(always)]
    pub fn argument(frame: *mut Self, index: usize) -> *mut usize {
        let (start, index) = match index.checked_sub(REGISTER_ARGUMENTS) {
            None => (std::mem::offset_of!(Self, register_arguments), index),
            Some(index) => (std::mem::offset_of!(Self, stack_arguments), index),
        };
        frame.wrapping_byte_add(start).cast::<usize>().wrapping_add(index)
    }
}

/// What the handler of a diverting entry point returns. It is passed in two registers.
#[repr(C)]
pub struct Continuation {
    result: usize,
    /// The address of the function to jump to, or 0 to return `result`.
    function: usize,
}

impl Continuation {
    /// The entry point returns `result` to its caller.
    #[inline(always)]
    pub fn returning(result: usize) -> Self {
        Self { result, function: 0 }
    }

    /// The entry point removes its frame and jumps to `function`. That finds the arguments, the stack and the return
    /// address as if the program had called it directly.
    #[inline(always)]
    pub fn jumping_to(function: usize) -> Self {
        Self { result: 0, function }
    }
}

/// The state of a thread at the moment when a signal interrupted it, as far as a stack walk needs it.
pub struct Interruption {
    /// The address of the next instruction to run.
    pub instruction: usize,
    pub stack_pointer: usize,
    /// The addresses, not the values, of the [`SAVED_REGISTERS`] in the context that the kernel has passed to the
    /// handler.
    pub registers: [usize; SAVED_REGISTERS],
}

/// Where the kernel saves an interrupted thread's registers, in bytes from the stack pointer with which the handler returns.
pub struct SignalFrame {
    pub instruction: i32,
    pub stack_pointer: i32,
    pub registers: [i32; SAVED_REGISTERS],
}

/// The model of a processor, in its vendor's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessorModel {
    Intel {
        family: u32,
        model: u32,
    },
    Amd {
        family: u32,
        model: u32,
    },
    /// The fields of the register `MIDR_EL1`.
    Arm {
        implementer: u32,
        part: u32,
    },
    Unknown,
}

/// The size of the memory that [`crate::thread_area`] points at.
pub const THREAD_AREA_BYTES: usize = 64;

/// Tells the compiler that the branch which calls this is rarely taken.
#[cold]
#[inline]
pub fn cold_path() {}

/// Eight doubles, aligned like a cache line.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(64))]
pub struct CacheLine(pub [f64; 8]);
