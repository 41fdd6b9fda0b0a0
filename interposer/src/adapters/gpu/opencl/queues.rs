//! Switches profiling on for each command queue, and hides that from a program that has not asked for it.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Once;

use popmeter_primitives::{Mutex, holds_lock};
use popmeter_profile::entry::InterceptedCall;

use super::library::{OpenCl, SUCCESS, forward};
use super::{commands, devices};
use crate::adapters::gpu::recording::{self, contained};

const QUEUE_PROPERTIES: u64 = 0x1093;
const QUEUE_PROPERTIES_ARRAY: u64 = 0x1098;
const EVENT_COMMAND_QUEUE: u32 = 0x11D0;
const PROFILING_ENABLE: u64 = 1 << 1;
/// A queue with this property takes its commands from kernels, and not from the host.
const ON_DEVICE: u64 = 1 << 2;
const PROFILING_INFO_NOT_AVAILABLE: c_int = -7;
const INVALID_VALUE: c_int = -30;

/// What the program has asked for, for a queue that has profiling only because of popmeter.
struct Request {
    /// The list of properties, with its closing zero. It is empty if the program has given none.
    properties: Vec<u64>,
}

/// The queues that have profiling, by their handles. A new queue replaces one that has had the same handle.
static QUEUES: Mutex<BTreeMap<usize, (commands::Queue, Option<Request>)>> = Mutex::new(BTreeMap::new());

pub fn profiled(queue: usize) -> Option<commands::Queue> {
    QUEUES.lock().get(&queue).map(|&(queue, _)| queue)
}

fn with_request<T>(queue: usize, work: impl FnOnce(&Request) -> T) -> Option<T> {
    QUEUES.lock().get(&queue)?.1.as_ref().map(work)
}

/// Creates a queue whose properties have these `flags`. `with_profiling` is the third argument that adds profiling to them.
fn create(call: InterceptedCall, flags: u64, with_profiling: usize, request: Request) -> usize {
    // SAFETY: both functions that create a queue take a context, a device and the properties. The replacement is of the same
    // type, and lives until the call returns.
    let (device, queue, is_hidden) = unsafe {
        let (device, as_asked) = (call.argument(1), call.argument(2));
        let mut queue = 0;
        if flags & (PROFILING_ENABLE | ON_DEVICE) == 0 {
            call.replace(2, with_profiling);
            queue = forward(call);
            call.replace(2, as_asked);
        }
        // If that has failed, the program gets the result of its own call.
        (device, if queue == 0 { forward(call) } else { queue }, queue != 0)
    };
    contained(|| {
        QUEUES.lock().remove(&queue);
        let opencl = OpenCl::of(call).filter(|_| queue != 0 && (is_hidden || flags & PROFILING_ENABLE != 0))?;
        QUEUES.lock().insert(queue, (commands::Queue { opencl, device, handle: queue }, is_hidden.then_some(request)));
        // SAFETY: a queue has just been created for the device.
        unsafe { devices::register(opencl, device) };
        commands::note_program_thread();
        collect_at_exit();
        Some(())
    });
    queue
}

fn collect_at_exit() {
    extern "C" fn at_exit() {
        if !holds_lock() {
            contained(commands::collect_all);
        }
    }
    static DONE: Once = Once::new();
    // Exit handlers run in reverse, so this one comes while the runtime still works.
    // SAFETY: the library is never unloaded.
    DONE.call_once(|| _ = unsafe { libc::atexit(at_exit) });
}

/// `clCreateCommandQueue`, whose properties are flags.
pub fn create_with_flags(call: InterceptedCall) -> usize {
    // SAFETY: the function has this argument.
    let flags = unsafe { call.argument(2) } as u64;
    create(call, flags, (flags | PROFILING_ENABLE) as usize, Request { properties: Vec::new() })
}

/// `clCreateCommandQueueWithProperties`, whose properties are null, or pairs of name and value with a zero after the last.
pub fn create_with_list(call: InterceptedCall) -> usize {
    let lists = contained(|| {
        // SAFETY: the argument is such a list.
        let given = unsafe {
            let list = call.argument(2) as *const u64;
            let length = || (0..).step_by(2).find(|&index| *list.add(index) == 0).unwrap_or(0) + 1;
            if list.is_null() { &[] } else { std::slice::from_raw_parts(list, length()) }
        };
        let mut pairs = given.as_chunks::<2>().0.to_vec();
        let position = pairs.iter().position(|&[name, _]| name == QUEUE_PROPERTIES);
        let flags = position.map_or(0, |position| pairs.remove(position)[1]);
        pairs.extend([[QUEUE_PROPERTIES, flags | PROFILING_ENABLE], [0, 0]]);
        (flags, pairs, Request { properties: given.to_vec() })
    });
    lists.map_or_else(|| forward(call), |(flags, pairs, request)| create(call, flags, pairs.as_ptr() as usize, request))
}

/// Handles `clGetCommandQueueInfo`, and answers with the properties that the program has asked for.
pub extern "C-unwind" fn get_info(call: InterceptedCall) -> usize {
    // SAFETY: the arguments are a queue, a property, the size and the address of room for its value, and null or the address
    // for the value's size. No more than that room is written.
    unsafe {
        let (queue, property, room) = (call.argument(0), u64::from(call.argument(1) as u32), call.argument(2));
        let (value, size) = (call.argument(3) as *mut u64, call.argument(4) as *mut usize);
        if recording::is_switched_off() || with_request(queue, |_| ()).is_none() {
            return forward(call);
        }
        if property != QUEUE_PROPERTIES_ARRAY {
            let status = forward(call);
            if property == QUEUE_PROPERTIES && status as c_int == SUCCESS && !value.is_null() {
                value.write_unaligned(value.read_unaligned() & !PROFILING_ENABLE);
            }
            return status;
        }
        // Before OpenCL 3.0, the runtime refuses this property.
        call.replace(3, 0);
        call.replace(4, 0);
        let status = forward(call);
        let answer = |Request { properties }: &Request| {
            let bytes = size_of_val(&properties[..]);
            if !value.is_null() && room < bytes {
                return INVALID_VALUE as usize;
            }
            if !value.is_null() {
                value.cast::<u8>().copy_from(properties.as_ptr().cast(), bytes);
            }
            if !size.is_null() {
                size.write_unaligned(bytes);
            }
            status
        };
        if status as c_int == SUCCESS { with_request(queue, answer).unwrap_or(status) } else { status }
    }
}

/// Handles `clGetEventProfilingInfo`, which must fail for a queue that the program has created without profiling.
pub extern "C-unwind" fn get_profiling_info(call: InterceptedCall) -> usize {
    let is_hidden = || {
        // SAFETY: the first argument is the program's event, which the real function would be given too.
        let queue = unsafe { OpenCl::of(call)?.event_info.get(call.argument(0), EVENT_COMMAND_QUEUE)? };
        with_request(queue, |_| ())
    };
    match !recording::is_switched_off() && contained(is_hidden).flatten().is_some() {
        true => PROFILING_INFO_NOT_AVAILABLE as usize,
        false => forward(call),
    }
}
