//! The terms in which the table of exports describes a call: what it acts on, and how many bytes it moves.

use std::ffi::{CStr, c_int};

use popmeter_profile::entry::InterceptedCall;

/// The file that a call acts on. A number is the index of the argument that names it.
#[derive(Clone, Copy)]
pub enum FileOperand {
    /// The descriptor in the first argument.
    Descriptor,
    Stream(usize),
    /// A stream, but only if the real function is the C library's. ISO C leaves some names, such as `getline`, to
    /// programs, so a library may have an unrelated function of that name.
    StreamIfStandard(usize),
    StandardInput,
    StandardOutput,
    /// The file that the call opens, and whose descriptor it returns.
    NewDescriptor,
    /// The file that the call opens, and whose stream it returns.
    NewStream,
}

/// How to tell the number of bytes that a call reads or writes.
#[derive(Clone, Copy)]
pub enum BytesMoved {
    Nothing,
    /// No bytes, and the descriptor's number is free afterwards.
    Closes,
    /// As many as the call returns, as a `ssize_t`.
    Size,
    /// As many as the call returns, as an `int`.
    Int,
    /// Items, as for `fread`. Their size is the argument at this index, and their number is the next.
    Items(usize),
    Character,
    /// The length of the string in the first argument, plus this many bytes.
    Text(usize),
    /// The length of the string that the call returns.
    Line,
    /// As many as the call takes from the stream's buffer.
    Scanned,
}

/// # Safety
/// `text` must be null or a string.
unsafe fn length(text: usize) -> usize {
    // SAFETY: the caller vouches that a pointer which is not null is to a C string.
    if text == 0 { 0 } else { unsafe { CStr::from_ptr(text as _) }.count_bytes() }
}

impl BytesMoved {
    /// Whether the call moves bytes, of which [`Self::wanted`] cannot tell the number.
    #[inline(always)]
    pub fn is_known_only_afterwards(self) -> bool {
        matches!(self, Self::Size | Self::Int | Self::Line | Self::Scanned)
    }

    /// The bytes that the call asks for, where its arguments tell that in advance.
    ///
    /// # Safety
    /// `self` must describe the call.
    #[inline(always)]
    pub unsafe fn wanted(self, call: InterceptedCall) -> Option<usize> {
        // SAFETY: the caller vouches that the call has the arguments which `self` names.
        unsafe {
            match self {
                Self::Items(size) => call.argument(size).checked_mul(call.argument(size + 1)),
                Self::Character => Some(1),
                Self::Text(more) => Some(length(call.argument(0)) + more),
                _ => None,
            }
        }
    }

    /// The bytes that the call has read or written. For `Scanned` the stream tells that instead, and this gives 0.
    ///
    /// # Safety
    /// `self` must describe the call, which has returned `result`.
    #[inline(always)]
    pub unsafe fn done(self, call: InterceptedCall, result: usize) -> usize {
        // SAFETY: the caller vouches that the call has the arguments and the kind of result which `self` names.
        unsafe {
            match self {
                Self::Nothing | Self::Closes | Self::Scanned => 0,
                Self::Size => (result as isize).max(0) as usize,
                Self::Int => (result as c_int).max(0) as usize,
                Self::Items(size) => result.saturating_mul(call.argument(size)),
                Self::Character | Self::Text(_) => self.wanted(call).filter(|_| result as c_int >= 0).unwrap_or(0),
                Self::Line => length(result),
            }
        }
    }
}
