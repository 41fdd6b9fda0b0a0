//! The host's calls of the CUDA runtime and of the driver, as CUPTI reports them.
//!
//! Both are watched, since libraries such as NCCL launch through the driver. If one call makes another, the outer one gets
//! the time, and so does an MPI call that uses CUDA.

use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use popmeter_callpath::linking::NextDefinition;
use popmeter_counters::monotonic_nanos;
use popmeter_metrics::CallClass;
use popmeter_profile::entry::{Export, InterceptedCall};
use popmeter_profile::paradigms::gpu::entered_by_callback;
use popmeter_profile::{EventSite, entry_point, with_known_thread};
use popmeter_recording::Operation;

use super::cupti::{Cupti, SUCCESS, Status};
use super::launches;
use crate::adapters::gpu::recording;
use crate::host::c_library::UNMEASURED;
use crate::lifecycle::standalone;

/// `CUPTI_CB_DOMAIN_DRIVER_API` and `CUPTI_CB_DOMAIN_RUNTIME_API`.
const DOMAINS: [u32; 2] = [1, 2];
/// No callback id of CUDA 13 is half as large.
const CALLBACK_IDS: u32 = 2048;
/// After this many launches, the next wait for the device fetches CUPTI's buffers. Each thread has its own, and that of a
/// thread which seldom launches would otherwise come too late.
const LAUNCHES_PER_FLUSH: u32 = 4096;

/// The start of `CUpti_CallbackData`.
#[repr(C)]
struct CallbackData {
    /// 0 at the entry, and 1 at the exit.
    site: u32,
    unused: [usize; 6],
    /// A word that CUPTI keeps from the entry to the exit.
    kept: *mut u64,
    correlation: u32,
}

struct MeasuredCalls {
    cupti: &'static Cupti,
    /// For each of the [`DOMAINS`], the operation of each callback id.
    operations: [Vec<Option<&'static Operation>>; 2],
}

static MEASURED: OnceLock<MeasuredCalls> = OnceLock::new();
static LAUNCHES_SINCE_FLUSH: AtomicU32 = AtomicU32::new(0);

/// The class of the CUDA function with this name. `None` for one that only reads or sets a value on the host: those are
/// frequent, and take less time than a callback.
fn class_of(name: &str) -> Option<CallClass> {
    let has_any = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    Some(match name {
        "cudaGetDeviceProperties" | "cudaMemGetInfo" | "cuMemGetInfo" => CallClass::CudaSetup,
        "" => return None,
        _ if has_any(&["Get", "Peek", "IsCapturing", "Current", "Occupancy", "Attribute"]) => return None,
        "cudaGraphLaunch" | "cuGraphLaunch" => CallClass::CudaLaunch,
        _ if has_any(&["Graph", "HostFunc"]) => CallClass::CudaSetup,
        _ if has_any(&["Launch"]) => CallClass::CudaLaunch,
        _ if has_any(&["Memcpy", "Memset", "Prefetch"]) => CallClass::CudaCopy,
        _ if has_any(&["Synchronize", "EventQuery", "StreamQuery"]) => CallClass::CudaSync,
        _ if has_any(&["Malloc", "Free", "Alloc", "HostRegister", "HostUnregister", "cuMem"]) => CallClass::CudaMemory,
        _ => CallClass::CudaSetup,
    })
}

fn operation_of(cupti: &Cupti, domain: u32, id: u32) -> Option<&'static Operation> {
    let mut name = std::ptr::null();
    // SAFETY: on success, the function has written a pointer to a static C string.
    let name = unsafe {
        let is_named = (cupti.callback_name)(domain, id, &mut name) == SUCCESS && !name.is_null();
        is_named.then(|| CStr::from_ptr(name))
    };
    // The suffixes are those of versions, as in `cudaMemcpy_ptds_v7000`. Internal functions begin with an underscore, and
    // so does the one that CUDA 13's compiler calls for `<<<...>>>`.
    let name = name?.to_str().ok()?;
    let name = if name.starts_with("__cudaLaunchKernel") { "cudaLaunchKernel" } else { name.split('_').next()? };
    let class = class_of(name)?;
    Some(Box::leak(Box::new(Operation { name: name.to_owned().leak(), class })))
}

/// Asks for the callbacks of all calls that are measured.
pub fn enable(cupti: &'static Cupti, subscriber: usize) -> Status {
    let operations = DOMAINS.map(|domain| Vec::from_iter((0..CALLBACK_IDS).map(|id| operation_of(cupti, domain, id))));
    let measured = MEASURED.get_or_init(|| MeasuredCalls { cupti, operations });
    let ids = DOMAINS.into_iter().zip(&measured.operations).flat_map(|(domain, operations)| {
        (1..).zip(&operations[1..]).filter(|(_, operation)| operation.is_some()).map(move |(id, _)| (domain, id))
    });
    // SAFETY: the subscriber is popmeter's, and CUPTI has given a name for each id.
    let statuses =
        Vec::from_iter(ids.map(|(domain, id)| unsafe { (cupti.enable_callback)(1, subscriber, domain, id) }));
    // CUPTI may still name functions that it no longer reports.
    statuses.into_iter().min().unwrap_or(SUCCESS)
}

/// CUPTI's callback passes through an entry point, as an interposed call does, so that its handler can walk the stack.
#[unsafe(naked)]
pub unsafe extern "C-unwind" fn callback() {
    entry_point!(CALLBACK, handle)
}

static CALLBACK: Export = Export { next: NextDefinition::new(c"", c""), operation: &UNMEASURED, arity: 4 };

extern "C-unwind" fn handle(call: InterceptedCall) -> usize {
    // SAFETY: the arguments are a word for the tool, the domain, the callback id, and the data.
    let (domain, id, data) = unsafe { (call.argument(1) as u32, call.argument(2) as u32, call.argument(3)) };
    let Some(measured) = MEASURED.get() else { return 0 };
    let operations = measured.operations.get((domain as usize).wrapping_sub(1));
    if let Some(&Some(operation)) = operations.and_then(|operations| operations.get(id as usize)) {
        // SAFETY: in both domains, the data is a `CUpti_CallbackData`.
        let data = unsafe { &*(data as *const CallbackData) };
        if data.site == 0 { on_entry(call, operation, data) } else { on_exit(measured.cupti, operation, data) }
    }
    0
}

fn on_entry(call: InterceptedCall, operation: &'static Operation, data: &CallbackData) {
    // Launchers and MPI libraries look at the GPUs too, but only a program gives them memory or work.
    if !recording::is_measuring() && operation.class != CallClass::CudaSetup {
        standalone::start_implicitly();
    }
    let Some(entered) = recording::enter(&EventSite::callback(operation, call.origin(), 0)) else { return };
    if operation.class.submits_device_work() {
        recording::contained(|| launches::remember(data.correlation, entered.launch));
        LAUNCHES_SINCE_FLUSH.fetch_add(1, Ordering::Relaxed);
    }
    if entered.visit.is_some() && operation.class.may_wait_for_device() {
        // SAFETY: the word is the subscriber's to use.
        unsafe { data.kept.write(monotonic_nanos()) };
    }
}

fn on_exit(cupti: &Cupti, operation: &'static Operation, data: &CallbackData) {
    let Some(visit) = with_known_thread(|thread| Ok(entered_by_callback(thread, operation))).flatten() else { return };
    // SAFETY: `on_entry` has written the word for such a call.
    let start = if operation.class.may_wait_for_device() { unsafe { data.kept.read() } } else { 0 };
    recording::leave(visit, operation, start);
    if operation.class == CallClass::CudaSync && LAUNCHES_SINCE_FLUSH.load(Ordering::Relaxed) >= LAUNCHES_PER_FLUSH {
        LAUNCHES_SINCE_FLUSH.store(0, Ordering::Relaxed);
        recording::as_overhead(|| cupti.flush(false));
    }
}
