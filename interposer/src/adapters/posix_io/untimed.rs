//! The short ways for a call on a stream whose site is throttled. Only a call that the stream's buffer serves may take them,
//! since a system call can block for long. The code is inlined into each export, where the call's shape is a constant.

use std::ffi::c_int;

use popmeter_profile::entry::InterceptedCall;
use popmeter_profile::{EventSite, count_untimed, enter_untimed, leave_untimed};
use popmeter_recording::Operation;

use crate::adapters::posix_io::call_shape::{BytesMoved, FileOperand};
use crate::adapters::posix_io::descriptors;
use crate::adapters::posix_io::stream::StdioStream;
use crate::adapters::posix_io::wrapper::{count, resolve_operand};
use crate::host::c_library::real_function;

/// The stream that a call reads or writes, its descriptor, and whether that is a file. `None` if any of them is not known.
///
/// # Safety
/// `operand` and `bytes_moved` must describe the call.
#[inline(always)]
unsafe fn known_stream(
    call: InterceptedCall,
    operand: FileOperand,
    bytes_moved: BytesMoved,
) -> Option<(StdioStream, c_int, bool)> {
    if matches!(operand, FileOperand::Descriptor) || matches!(bytes_moved, BytesMoved::Nothing | BytesMoved::Closes) {
        return None;
    }
    // SAFETY: the caller vouches that `operand` describes the call.
    let (Some(stream), Some(descriptor)) = (unsafe { resolve_operand(call, operand) }) else { return None };
    Some((stream, descriptor, descriptors::is_known_file(descriptor)?))
}

/// Whether all that is left to do for a call is to jump to the real function. That is so if its stream is known not to be a
/// file, or if it tells its size in advance and is to go untimed. In the second case, this counts it.
///
/// # Safety
/// `operand` and `bytes_moved` must describe the call, and `operation` must be its export's.
#[inline(always)]
pub unsafe fn settle_in_advance(
    call: InterceptedCall,
    operation: &'static Operation,
    operand: FileOperand,
    bytes_moved: BytesMoved,
) -> bool {
    // SAFETY: the caller vouches that `operand` and `bytes_moved` describe the call.
    let Some((stream, _, is_file)) = (unsafe { known_stream(call, operand, bytes_moved) }) else { return false };
    if !is_file {
        return true;
    }
    // SAFETY: the caller vouches that `bytes_moved` describes the call.
    let buffered = unsafe { bytes_moved.wanted(call) }.filter(|&bytes| bytes <= stream.room(operation.class));
    let Some(bytes) = buffered else { return false };
    let Some(metrics) = count_untimed(operation, call.origin().return_address) else { return false };
    count(metrics, operation.class, bytes);
    true
}

/// If a call does not tell its size in advance and is to go untimed, makes it, counts it and returns its result. Returns
/// `None`, and has done nothing, for any other.
///
/// # Safety
/// As for [`settle_in_advance`].
#[inline(always)]
pub unsafe fn forward_untimed(
    call: InterceptedCall,
    operation: &'static Operation,
    operand: FileOperand,
    bytes_moved: BytesMoved,
) -> Option<usize> {
    if !bytes_moved.is_known_only_afterwards() {
        return None;
    }
    // SAFETY: the caller vouches that `operand` and `bytes_moved` describe the call.
    let (stream, descriptor, is_file) = unsafe { known_stream(call, operand, bytes_moved) }?;
    let expected = descriptors::longest_expected_call(descriptor);
    if !is_file || stream.room(operation.class) < expected {
        return None;
    }
    let function = real_function(&call.export().next);
    let metrics = enter_untimed(&EventSite::call(operation, call.origin()))?;
    let before = matches!(bytes_moved, BytesMoved::Scanned).then(|| stream.position());
    // SAFETY: the function is the next definition of the export's own name, and takes its arguments in registers.
    let result = unsafe { call.forward_with(function, popmeter_arch::REGISTER_ARGUMENTS) };
    // SAFETY: the caller vouches that `bytes_moved` describes the call, which has returned `result`.
    let bytes = before.map_or_else(|| unsafe { bytes_moved.done(call, result) }, |before| stream.taken_since(before));
    count(metrics, operation.class, bytes);
    leave_untimed(call.origin());
    if bytes > expected {
        descriptors::expect_calls_of(descriptor, bytes);
    }
    Some(result)
}
