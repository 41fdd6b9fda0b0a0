//! Measures one call on a file, and forwards it.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_callpath::loader::find_object;
use popmeter_metrics::{CallClass, Count};
use popmeter_profile::entry::InterceptedCall;
use popmeter_profile::paradigms::io;
use popmeter_profile::{EventSite, NodeMetrics, Visit, with_known_thread};

use crate::adapters::posix_io::call_shape::{BytesMoved, FileOperand};
use crate::adapters::posix_io::descriptors;
use crate::adapters::posix_io::stream::StdioStream;
use crate::host::c_library::real_function;

/// Whether the settings ask for calls on files to be measured.
pub static IS_ON: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// Counts one call of a class, and the bytes that it has moved.
#[inline(always)]
pub fn count(metrics: &NodeMetrics, class: CallClass, bytes: usize) {
    let (operations, moved) = match class {
        CallClass::FileRead => (Count::FileReads, Some(Count::FileBytesRead)),
        CallClass::FileWrite => (Count::FileWrites, Some(Count::FileBytesWritten)),
        _ => (Count::FileMetadataOperations, None),
    };
    metrics.add(operations, 1);
    if let Some(moved) = moved {
        metrics.add(moved, bytes as u64);
    }
}

unsafe extern "C" {
    static mut stdin: usize;
    static mut stdout: usize;
}

/// Whether the function at this address is the C library's.
pub fn is_standard(function: usize) -> bool {
    static CODE: OnceLock<Option<(Range<usize>, u32)>> = OnceLock::new();
    let code =
        CODE.get_or_init(|| find_object(|object| object.segment_at(libc::gnu_get_libc_version as *const () as usize)));
    code.as_ref().is_some_and(|(code, _)| code.contains(&function))
}

/// The stream that a call acts on, if any, and its descriptor. That is `None` for a call that has yet to open its file.
///
/// # Safety
/// `operand` must describe the call.
#[inline(always)]
pub unsafe fn resolve_operand(call: InterceptedCall, operand: FileOperand) -> (Option<StdioStream>, Option<c_int>) {
    // SAFETY: the caller vouches that the call has the argument which `operand` names. The program keeps a stream open
    // during a call on it.
    let stream = unsafe {
        match operand {
            FileOperand::Descriptor => return (None, Some(call.argument(0) as c_int)),
            FileOperand::NewDescriptor | FileOperand::NewStream => return (None, None),
            FileOperand::Stream(place) => StdioStream::at(call.argument(place)),
            FileOperand::StreamIfStandard(place) => {
                if is_standard(real_function(&call.export().next)) {
                    StdioStream::at(call.argument(place))
                } else {
                    None
                }
            }
            FileOperand::StandardInput => StdioStream::at(stdin),
            FileOperand::StandardOutput => StdioStream::at(stdout),
        }
    };
    (stream, Some(stream.map_or(-1, StdioStream::descriptor)))
}

/// How a call on a file is being measured.
enum EnteredFileCall {
    Timed(Visit),
    /// The call is counted but not timed. The stream's buffer serves it, in less time than two readings of the clock
    /// take.
    Counted(&'static NodeMetrics),
}

/// Forwards a call, and measures it if it is the program's own and acts on a file.
///
/// # Safety
/// `operand` and `bytes_moved` must describe the call.
#[inline(never)]
pub unsafe fn measure_file_call(call: InterceptedCall, operand: FileOperand, bytes_moved: BytesMoved) -> usize {
    let function = real_function(&call.export().next);
    let operation = call.export().operation;
    // SAFETY: the caller vouches that `operand` describes the call.
    let (stream, descriptor) = unsafe { resolve_operand(call, operand) };
    let entered = with_known_thread(|thread| {
        if !thread.is_computing_at(call.origin()) || !descriptor.is_none_or(descriptors::is_file) {
            return Ok(None);
        }
        let site = EventSite::call(operation, call.origin());
        // SAFETY: the caller vouches that `bytes_moved` describes the call.
        match stream.and_then(|stream| Some(unsafe { bytes_moved.wanted(call) }? <= stream.room(operation.class))) {
            Some(true) => Ok(io::find_file_call(thread, &site)?.map(EnteredFileCall::Counted)),
            _ => {
                let visit = io::enter_file_call(thread, &site)?;
                if let Some(visit) = visit.filter(|_| stream.is_some() && bytes_moved.is_known_only_afterwards()) {
                    thread.note_timed(&site, visit)?;
                }
                Ok(visit.map(EnteredFileCall::Timed))
            }
        }
    });
    let entered = entered.flatten();
    let unread =
        stream.filter(|_| entered.is_some() && matches!(bytes_moved, BytesMoved::Scanned)).map(StdioStream::position);
    // SAFETY: the function is the next definition of the export's own name.
    let result = unsafe { call.forward_to(function) };

    let opened = match operand {
        FileOperand::NewDescriptor => Some(result as c_int),
        // SAFETY: the call has returned a stream, or null.
        FileOperand::NewStream => unsafe { StdioStream::at(result) }.map(StdioStream::descriptor),
        _ => None,
    };
    let closed = descriptor.filter(|_| matches!(bytes_moved, BytesMoved::Closes));
    if let Some(number) = opened.or(closed) {
        descriptors::forget(number);
    }
    let Some(entered) = entered else { return result };
    let bytes = match stream.zip(unread) {
        Some((stream, before)) => stream.taken_since(before),
        // SAFETY: the caller vouches that `bytes_moved` describes the call, which has returned `result`.
        None => unsafe { bytes_moved.done(call, result) },
    };
    with_known_thread(|thread| {
        match entered {
            EnteredFileCall::Timed(visit)
                if opened.is_some_and(|number| number >= 0 && !descriptors::is_file(number)) =>
            {
                io::retract_file_call(thread, visit)
            }
            EnteredFileCall::Timed(visit) => {
                thread.leave(visit);
                count(visit.metrics(), operation.class, bytes);
            }
            EnteredFileCall::Counted(metrics) => {
                metrics.add(Count::Visits, 1);
                count(metrics, operation.class, bytes);
            }
        }
        Ok(())
    });
    result
}
