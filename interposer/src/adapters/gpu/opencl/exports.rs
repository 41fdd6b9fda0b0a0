//! The interposed functions of OpenCL, as a table, and their handlers. Calls that only read or set a value on the host, such
//! as `clSetKernelArg`, are left alone.

use std::ffi::c_int;

use popmeter_callpath::linking::NextDefinition;
use popmeter_counters::monotonic_nanos;
use popmeter_metrics::CallClass;
use popmeter_profile::entry::{self, Export, InterceptedCall, c_name};
use popmeter_profile::{EventSite, entry_point};
use popmeter_recording::{DeviceWork, NodeId, Operation, WorkKind};

use super::commands::{self, Command};
use super::library::{PROBE_SYMBOL, SUCCESS, forward};
use super::queues;
use crate::adapters::gpu::recording::{self, GpuCall, contained};
use crate::lifecycle::standalone;

/// A row has a class of calls, a function with its number of arguments, and an expression that handles a call of it.
macro_rules! exports {
    ($($class:ident $function:ident $arity:literal $handler:expr;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $function() {
            static OPERATION: Operation = Operation { name: stringify!($function), class: CallClass::$class };
            static EXPORT: Export = Export {
                next: NextDefinition::new(c_name(concat!(stringify!($function), "\0")), PROBE_SYMBOL),
                operation: &OPERATION,
                arity: $arity,
            };
            extern "C-unwind" fn handle(call: InterceptedCall) -> usize {
                ($handler)(call)
            }
            entry_point!(EXPORT, handle)
        }
    )*};
}

use Bytes::{At, Region, Unknown};
use WorkKind::{DeviceToDevice, DeviceToHost, HostToDevice, Memset, OtherCopy};

exports! {
    OpenClLaunch clEnqueueNDRangeKernel 9 |call| enqueue(call, Enqueued::KERNEL);
    OpenClLaunch clEnqueueTask 5 |call| enqueue(call, Enqueued::KERNEL);

    OpenClCopy clEnqueueReadBuffer 9 |call| enqueue(call, copy(DeviceToHost, At(4)).blocks_if(2));
    OpenClCopy clEnqueueReadBufferRect 14 |call| enqueue(call, copy(DeviceToHost, Region(5)).blocks_if(2));
    OpenClCopy clEnqueueReadImage 11 |call| enqueue(call, copy(DeviceToHost, Unknown).blocks_if(2));
    OpenClCopy clEnqueueWriteBuffer 9 |call| enqueue(call, copy(HostToDevice, At(4)).blocks_if(2));
    OpenClCopy clEnqueueWriteBufferRect 14 |call| enqueue(call, copy(HostToDevice, Region(5)).blocks_if(2));
    OpenClCopy clEnqueueWriteImage 11 |call| enqueue(call, copy(HostToDevice, Unknown).blocks_if(2));
    OpenClCopy clEnqueueCopyBuffer 9 |call| enqueue(call, copy(DeviceToDevice, At(5)));
    OpenClCopy clEnqueueCopyBufferRect 13 |call| enqueue(call, copy(DeviceToDevice, Region(5)));
    OpenClCopy clEnqueueCopyImage 9 |call| enqueue(call, copy(DeviceToDevice, Unknown));
    OpenClCopy clEnqueueCopyImageToBuffer 9 |call| enqueue(call, copy(DeviceToDevice, Unknown));
    OpenClCopy clEnqueueCopyBufferToImage 9 |call| enqueue(call, copy(DeviceToDevice, Unknown));
    OpenClCopy clEnqueueFillBuffer 9 |call| enqueue(call, copy(Memset, At(5)));
    OpenClCopy clEnqueueFillImage 8 |call| enqueue(call, copy(Memset, Unknown));
    OpenClCopy clEnqueueMapBuffer 10 |call| enqueue(call, copy(OtherCopy, Unknown).blocks_if(2).returning_a_pointer());
    OpenClCopy clEnqueueMapImage 12 |call| enqueue(call, copy(OtherCopy, Unknown).blocks_if(2).returning_a_pointer());
    OpenClCopy clEnqueueUnmapMemObject 6 |call| enqueue(call, copy(OtherCopy, Unknown));
    OpenClCopy clEnqueueMigrateMemObjects 7 |call| enqueue(call, copy(OtherCopy, Unknown));
    OpenClCopy clEnqueueSVMMemcpy 8 |call| enqueue(call, copy(OtherCopy, At(4)).blocks_if(1));
    OpenClCopy clEnqueueSVMMemFill 8 |call| enqueue(call, copy(Memset, At(4)));
    OpenClCopy clEnqueueSVMMap 8 |call| enqueue(call, copy(OtherCopy, Unknown).blocks_if(1));
    OpenClCopy clEnqueueSVMUnmap 5 |call| enqueue(call, copy(OtherCopy, Unknown));
    OpenClCopy clEnqueueSVMMigrateMem 8 |call| enqueue(call, copy(OtherCopy, Unknown));

    OpenClSync clFinish 1 wait;
    OpenClSync clWaitForEvents 2 wait;
    OpenClSync clFlush 1 timed;
    OpenClSync clGetEventInfo 5 poll;

    OpenClMemory clCreateBuffer 5 timed;
    OpenClMemory clCreateBufferWithProperties 6 timed;
    OpenClMemory clCreateImage 6 timed;
    OpenClMemory clReleaseMemObject 1 timed;
    OpenClMemory clSVMAlloc 4 timed;
    OpenClMemory clSVMFree 2 timed;

    OpenClSetup clCreateContext 6 |call| starting(call, forward);
    OpenClSetup clCreateContextFromType 5 |call| starting(call, forward);
    OpenClSetup clCreateCommandQueue 4 |call| starting(call, queues::create_with_flags);
    OpenClSetup clCreateCommandQueueWithProperties 4 |call| starting(call, queues::create_with_list);
    OpenClSetup clCreateProgramWithBinary 7 timed;
    OpenClSetup clBuildProgram 6 timed;
    OpenClSetup clCompileProgram 9 timed;
    OpenClSetup clLinkProgram 9 timed;
    OpenClSetup clCreateKernel 3 timed;
    OpenClSetup clReleaseCommandQueue 1 release;
    OpenClSetup clReleaseContext 1 release;

    Mark clGetCommandQueueInfo 5 queues::get_info;
    Mark clGetEventProfilingInfo 5 queues::get_profiling_info;
}

/// Times `real_call`. It gets the call path under which device work hangs, or `None` if nothing is being measured. Also
/// returns whether the call was made outside all other measured calls.
#[inline(always)]
fn measured(call: InterceptedCall, real_call: impl FnOnce(Option<NodeId>) -> usize) -> (usize, bool) {
    let operation = call.export().operation;
    let Some(GpuCall { visit, launch }) = recording::enter(&EventSite::call(operation, call.origin())) else {
        return (real_call(None), false);
    };
    let start = if operation.class.may_wait_for_device() { monotonic_nanos() } else { 0 };
    let result = real_call(Some(launch));
    visit.into_iter().for_each(|visit| recording::leave(visit, operation, start));
    (result, visit.is_some())
}

fn timed(call: InterceptedCall) -> usize {
    measured(call, |_| forward(call)).0
}

/// Handles a call that only a program which computes on a device makes, and that therefore starts a measurement.
fn starting(call: InterceptedCall, real_call: fn(InterceptedCall) -> usize) -> usize {
    if recording::is_switched_off() {
        return forward(call);
    }
    standalone::start_implicitly();
    measured(call, |_| real_call(call)).0
}

/// To be called after the program has waited for a device. The events that popmeter holds are then released, so the program
/// finds their reference counts as it would without popmeter.
fn after_waiting() {
    if !recording::is_switched_off() {
        recording::as_overhead(|| {
            commands::note_program_thread();
            commands::collect_completed();
        });
    }
}

fn wait(call: InterceptedCall) -> usize {
    let result = timed(call);
    after_waiting();
    result
}

/// Handles `clGetEventInfo`, with which a program can wait for a command in a loop.
fn poll(call: InterceptedCall) -> usize {
    // SAFETY: the second argument is the property that is asked for.
    if unsafe { call.argument(1) } as u32 == commands::EXECUTION_STATUS { timed(call) } else { forward(call) }
}

/// Handles the release of a queue or a context, which the events that popmeter holds would keep alive.
fn release(call: InterceptedCall) -> usize {
    if commands::is_program_thread() {
        recording::as_overhead(commands::collect_completed);
    }
    timed(call)
}

/// Where a call's arguments give the bytes that it moves.
#[derive(Clone, Copy)]
enum Bytes {
    /// The argument with this index is their number.
    At(u8),
    /// The argument with this index points to three numbers whose product it is.
    Region(u8),
    Unknown,
}

/// What a function enqueues, and how its arguments are laid out. The first is the queue.
#[derive(Clone, Copy)]
struct Enqueued {
    /// `None` for a kernel, which is the second argument.
    transfer: Option<WorkKind>,
    bytes: Bytes,
    /// The index of the argument that says whether the call waits for the command to complete.
    blocking_flag: Option<u8>,
    /// If so, the address for the event is the last argument but one. Otherwise it is the last, and a status is returned.
    returns_pointer: bool,
}

const fn copy(kind: WorkKind, bytes: Bytes) -> Enqueued {
    Enqueued { transfer: Some(kind), bytes, ..Enqueued::KERNEL }
}

impl Enqueued {
    const KERNEL: Self = Self { transfer: None, bytes: Unknown, blocking_flag: None, returns_pointer: false };

    const fn blocks_if(self, argument: u8) -> Self {
        Self { blocking_flag: Some(argument), ..self }
    }

    const fn returning_a_pointer(self) -> Self {
        Self { returns_pointer: true, ..self }
    }
}

#[inline(never)]
fn enqueue(call: InterceptedCall, what: Enqueued) -> usize {
    // SAFETY: the table gives the index of an argument that is a `cl_bool`.
    let is_blocking = what.blocking_flag.is_some_and(|index| unsafe { call.argument(index.into()) } as u32 != 0);
    let (result, is_outermost) =
        measured(call, |launch| launch.map_or_else(|| forward(call), |launch| enqueue_with_event(call, what, launch)));
    if is_blocking {
        after_waiting();
    } else if is_outermost && commands::are_many_uncollected() && commands::is_program_thread() {
        recording::as_overhead(commands::collect_completed);
    }
    result
}

/// Makes the real call so that it gives an event, and keeps a reference to that.
fn enqueue_with_event(call: InterceptedCall, what: Enqueued, launch: NodeId) -> usize {
    let event_argument = call.export().arity - 1 - usize::from(what.returns_pointer);
    let mut own_event = 0usize;
    // SAFETY: the table says where these arguments are. The runtime writes an event only if the call succeeds.
    unsafe {
        let (queue, programs_event) =
            (queues::profiled(call.argument(0)), call.argument(event_argument) as *const usize);
        if queue.is_some() && programs_event.is_null() {
            call.replace(event_argument, &raw mut own_event as usize);
        }
        let entered = monotonic_nanos();
        let result = forward(call);
        let times = [entered, monotonic_nanos()];
        let has_succeeded = if what.returns_pointer { result != 0 } else { result as c_int == SUCCESS };
        match queue {
            _ if !has_succeeded => {}
            None => _ = recording::with_log(|log| log.lost += 1),
            Some(queue) => {
                let event = programs_event.as_ref().map_or(own_event, |&event| {
                    entry::call(queue.opencl.retain_event, [event]);
                    event
                });
                contained(|| remember(call, what, launch, (queue, event, times)));
            }
        }
        result
    }
}

/// # Safety
/// `call` must have succeeded, and `what` must describe it.
#[inline(never)]
unsafe fn remember(
    call: InterceptedCall,
    what: Enqueued,
    launch: NodeId,
    (queue, event, times): (commands::Queue, usize, [u64; 2]),
) {
    const KERNEL_FUNCTION_NAME: u32 = 0x1190;
    // SAFETY: the runtime has accepted these arguments.
    let (kind, bytes) = unsafe {
        let number = |symbol: &[u8]| recording::with_log(|log| log.kernel(symbol));
        let kernel = || queue.opencl.kernel_info.with_text(call.argument(1), KERNEL_FUNCTION_NAME, number).flatten();
        let bytes = match what.bytes {
            At(index) => call.argument(index.into()),
            Region(index) => (*(call.argument(index.into()) as *const [usize; 3])).iter().product(),
            Unknown => 0,
        };
        (what.transfer.or_else(kernel).unwrap_or(WorkKind::UNNAMED_KERNEL), bytes as u64)
    };
    let (work, measurement) = (DeviceWork { launch, kind }, recording::measurement_id());
    commands::add(Command { queue, event, work, bytes, call: times, measurement });
}
