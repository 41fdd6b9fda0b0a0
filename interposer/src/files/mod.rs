//! POSIX and stdio calls on files.
//!
//! They are measured only on a thread that popmeter knows and that is computing, which leaves out those of MPI, of the
//! OpenMP runtime and of popmeter itself.

mod descriptors;
mod stream;
mod table;

use std::ffi::{CStr, c_int};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_callpath::linking::is_own;
use popmeter_callpath::loader::find_object;
use popmeter_metrics::{CallClass, Count};
use popmeter_profile::entry::Call;
use popmeter_profile::{Site, Tally, Visit, with_known_thread};

use crate::context::LeaveOnUnwind;
use crate::signals::real;
use stream::Stream;

pub use table::prepare;

static IS_ON: AtomicBool = AtomicBool::new(false);

pub fn measure(is_on: bool) {
    descriptors::note_pseudo_file_systems();
    IS_ON.store(is_on, Ordering::Relaxed);
}

/// What a call acts on. The numbers are those of arguments.
#[derive(Clone, Copy)]
enum On {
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
enum Moves {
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

impl Moves {
    /// # Safety
    /// This must describe the call.
    unsafe fn wanted(self, call: Call) -> Option<usize> {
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
    unsafe fn done(self, call: Call, result: usize) -> usize {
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

fn count(tally: &Tally, class: CallClass, bytes: usize) {
    let (operations, moved) = match class {
        CallClass::FileRead => (Count::FileReads, Some(Count::FileBytesRead)),
        CallClass::FileWrite => (Count::FileWrites, Some(Count::FileBytesWritten)),
        _ => (Count::FileMetadataOperations, None),
    };
    tally.add(operations, 1);
    moved.inspect(|&moved| tally.add(moved, bytes as u64));
}

unsafe extern "C" {
    static mut stdin: usize;
    static mut stdout: usize;
}

/// Whether a function is the C library's.
fn is_standard(function: usize) -> bool {
    static CODE: OnceLock<Option<(Range<usize>, u32)>> = OnceLock::new();
    let code =
        CODE.get_or_init(|| find_object(|object| object.segment_at(libc::gnu_get_libc_version as *const () as usize)));
    code.as_ref().is_some_and(|(code, _)| code.contains(&function))
}

/// The stream that a call acts on, if any, and the descriptor, if it has one yet.
///
/// # Safety
/// `on` must describe the call.
#[inline(always)]
unsafe fn subject(call: Call, on: On) -> (Option<Stream>, Option<c_int>) {
    // SAFETY: the caller vouches for it.
    let stream = unsafe {
        match on {
            On::Descriptor => return (None, Some(call.argument(0) as c_int)),
            On::NewDescriptor | On::NewStream => return (None, None),
            On::Stream(place) => Stream::at(call.argument(place)),
            On::StreamIfStandard(place) => {
                is_standard(real(&call.export().next)).then(|| Stream::at(call.argument(place))).flatten()
            }
            On::StandardInput => Stream::at(stdin),
            On::StandardOutput => Stream::at(stdout),
        }
    };
    (stream, Some(stream.map_or(-1, Stream::descriptor)))
}

enum Entered {
    Timed(Visit),
    /// The stream's buffer serves it, in less time than two readings of the clock take.
    Counted(&'static Tally),
}

/// # Safety
/// `on` and `moves` must describe the call.
#[inline(never)]
unsafe fn pass(call: Call, on: On, moves: Moves) -> usize {
    let (function, operation) = (real(&call.export().next), call.export().operation);
    if !IS_ON.load(Ordering::Relaxed) {
        return call.forward_to(function);
    }
    // SAFETY: the caller vouches for it.
    let (stream, descriptor) = unsafe { subject(call, on) };
    let entered = with_known_thread(|thread| {
        if !thread.is_computing()
            || !descriptor.is_none_or(descriptors::is_file)
            || is_own(call.origin().return_address)
        {
            return Ok(None);
        }
        let site = Site::call(operation, call.origin());
        // SAFETY: as above.
        match stream.and_then(|stream| Some(unsafe { moves.wanted(call) }? <= stream.room(operation.class))) {
            Some(true) => Ok(thread.find_file_call(&site)?.map(Entered::Counted)),
            _ => Ok(thread.enter_file_call(&site)?.map(Entered::Timed)),
        }
    });
    let entered = entered.flatten();
    let guard = if let Some(Entered::Timed(visit)) = entered { Some(LeaveOnUnwind(visit)) } else { None };
    let unread = stream.filter(|_| entered.is_some() && matches!(moves, Moves::Scanned)).map(Stream::position);
    let result = call.forward_to(function);
    std::mem::forget(guard);

    let opened = match on {
        On::NewDescriptor => Some(result as c_int),
        // SAFETY: the call has returned a stream, or null.
        On::NewStream => unsafe { Stream::at(result) }.map(Stream::descriptor),
        _ => None,
    };
    opened.or(descriptor.filter(|_| matches!(moves, Moves::Closes))).inspect(|&number| descriptors::forget(number));
    let Some(entered) = entered else { return result };
    let bytes = match stream.zip(unread) {
        Some((stream, before)) => stream.taken_since(before),
        // SAFETY: as above.
        None => unsafe { moves.done(call, result) },
    };
    with_known_thread(|thread| {
        match entered {
            Entered::Timed(visit) if opened.is_some_and(|number| number >= 0 && !descriptors::is_file(number)) => {
                thread.disown(visit)
            }
            Entered::Timed(visit) => {
                thread.leave(visit);
                count(visit.tally(), operation.class, bytes);
            }
            Entered::Counted(tally) => {
                tally.add(Count::Visits, 1);
                count(tally, operation.class, bytes);
            }
        }
        Ok(())
    });
    result
}
