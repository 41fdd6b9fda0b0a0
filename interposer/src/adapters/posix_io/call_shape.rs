//! The terms in which the table of exports describes a call: what it acts on, and how many bytes it moves.

use std::ffi::{CStr, c_int};

use popmeter_profile::entry::InterceptedCall;

/// What a call acts on. The numbers are those of arguments.
#[derive(Clone, Copy)]
pub enum FileOperand {
    Descriptor,
    Stream(usize),
    /// For a name that ISO C leaves to programs, so that a library may have a function of its own by it.
    StreamIfStandard(usize),
    StandardInput,
    StandardOutput,
    /// What it opens, and returns.
    NewDescriptor,
    NewStream,
}

/// How many bytes a call moves.
#[derive(Clone, Copy)]
pub enum BytesMoved {
    Nothing,
    /// Nothing, and the descriptor's number is free afterwards.
    Closes,
    /// As many as it returns, as a `ssize_t` or an `int`.
    Size,
    Int,
    /// Items whose size and number are this argument and the next.
    Items(usize),
    Character,
    /// Its first argument, a string, and so many more.
    Text(usize),
    /// The string that it returns.
    Line,
    /// What it takes from the stream's buffer.
    Scanned,
}

/// # Safety
/// `text` must be null or a string.
unsafe fn length(text: usize) -> usize {
    // SAFETY: the caller vouches for it.
    if text == 0 { 0 } else { unsafe { CStr::from_ptr(text as _) }.count_bytes() }
}

impl BytesMoved {
    /// # Safety
    /// This must describe the call.
    pub unsafe fn wanted(self, call: InterceptedCall) -> Option<usize> {
        // SAFETY: the caller vouches for it.
        unsafe {
            match self {
                Self::Items(size) => call.argument(size).checked_mul(call.argument(size + 1)),
                Self::Character => Some(1),
                Self::Text(more) => Some(length(call.argument(0)) + more),
                _ => None,
            }
        }
    }

    /// # Safety
    /// This must describe the call, which has returned `result`.
    pub unsafe fn done(self, call: InterceptedCall, result: usize) -> usize {
        // SAFETY: the caller vouches for it.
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
