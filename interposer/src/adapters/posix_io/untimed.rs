//! The short way for a call on a stream whose site is throttled. Only a call that the stream's buffer serves may take it,
//! since a system call can block for long. The code is inlined into each export, where the call's shape is a constant.

use popmeter_profile::entry::{Continuation, InterceptedCall};
use popmeter_profile::{EventSite, count_untimed, enter_untimed, leave_untimed};
use popmeter_recording::Operation;

use crate::adapters::posix_io::call_shape::{BytesMoved, FileOperand};
use crate::adapters::posix_io::descriptors;
use crate::adapters::posix_io::wrapper::{count, resolve_operand};
use crate::host::c_library::{pass_on, real_function};

/// A call that does not tell its size in advance is taken to be served by a buffer that has room for this many bytes.
const ROOM_FOR_UNKNOWN_SIZE: usize = 128;

/// Deals with a call that is to go untimed, or whose stream is known not to be a file. Returns `None`, and has done
/// nothing, for any other.
///
/// # Safety
/// `operand` and `bytes_moved` must describe the call, and `operation` must be its export's.
#[inline(always)]
pub unsafe fn without_timing(
    call: InterceptedCall,
    operation: &'static Operation,
    operand: FileOperand,
    bytes_moved: BytesMoved,
) -> Option<Continuation> {
    if matches!(operand, FileOperand::Descriptor) || matches!(bytes_moved, BytesMoved::Nothing | BytesMoved::Closes) {
        return None;
    }
    // SAFETY: the caller vouches that `operand` describes the call.
    let (Some(stream), Some(descriptor)) = (unsafe { resolve_operand(call, operand) }) else { return None };
    if !descriptors::is_known_file(descriptor)? {
        return Some(pass_on(call));
    }
    let room = stream.room(operation.class);
    if !bytes_moved.is_known_only_afterwards() {
        // SAFETY: the caller vouches that `bytes_moved` describes the call.
        let bytes = unsafe { bytes_moved.wanted(call) }.filter(|&bytes| bytes <= room)?;
        count(count_untimed(operation, call.origin().return_address)?, operation.class, bytes);
        return Some(pass_on(call));
    }
    if room < ROOM_FOR_UNKNOWN_SIZE {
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
    Some(Continuation::returning(result))
}
