//! The buffers in which CUPTI hands over a record for each kernel, copy and memset that has run.
//!
//! The records grow from one version of CUDA to the next, but the fields that are read here have kept their offsets from
//! 11.8 to 13. The tests check that against NVIDIA's headers.

use std::alloc::Layout;
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

use popmeter_counters::monotonic_nanos;
use popmeter_devices::Activity;
use popmeter_metrics::Paradigm;
use popmeter_recording::{DeviceWork, ROOT, WorkKind};

use super::cupti::{Cupti, SUCCESS, Status};
use super::launches;
use crate::adapters::gpu::recording;

// The values of `CUpti_ActivityKind`. The plain kind for kernels must never be enabled, as it runs them one at a time.
const COPY: u32 = 1;
const MEMSET: u32 = 2;
const CONCURRENT_KERNEL: u32 = 10;
const PEER_COPY: u32 = 22;
const KINDS: [u32; 4] = [CONCURRENT_KERNEL, COPY, MEMSET, PEER_COPY];

/// A buffer holds about 2,000 kernels.
const BUFFER: Layout = Layout::new::<[u64; 1 << 16]>();
/// If CUPTI holds this many buffers, it gets no more, and drops records.
const MAX_BUFFERS: usize = 256;

static CUPTI: OnceLock<&'static Cupti> = OnceLock::new();
static LENT_BUFFERS: AtomicUsize = AtomicUsize::new(0);
static IS_COLLECTING_ALL: AtomicBool = AtomicBool::new(false);
static CLOCK_OFFSET: LazyLock<u64> = LazyLock::new(|| {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64).saturating_sub(monotonic_nanos())
});

pub fn enable(cupti: &'static Cupti) -> Status {
    CUPTI.get_or_init(|| cupti);
    // SAFETY: the callbacks have the signatures that CUPTI expects, and it knows these kinds.
    unsafe {
        let mut statuses = [(cupti.register_buffers)(lend_buffer, take_buffer)]
            .into_iter()
            .chain(KINDS.into_iter().map(|kind| (cupti.enable_activity)(kind)));
        statuses.find(|&status| status != SUCCESS).unwrap_or(SUCCESS)
    }
}

pub fn disable(cupti: &Cupti) {
    for kind in KINDS {
        // SAFETY: CUPTI knows these kinds.
        unsafe { (cupti.disable_activity)(kind) };
    }
}

/// Has CUPTI hand over all records, including those of work that has not ended.
pub fn collect_all(cupti: &Cupti) {
    IS_COLLECTING_ALL.store(true, Ordering::Relaxed);
    cupti.flush(true);
    IS_COLLECTING_ALL.store(false, Ordering::Relaxed);
    launches::note_all_reported();
}

/// The clock of all records. It cannot be unregistered, and the program's own profiler expects the time of day from it. So it
/// is the monotonic clock, which never jumps, plus a constant.
pub extern "C" fn clock() -> u64 {
    monotonic_nanos() + *CLOCK_OFFSET
}

extern "C" fn lend_buffer(buffer: &mut *mut u8, size: &mut usize, max_records: &mut usize) {
    let may_lend = LENT_BUFFERS.load(Ordering::Relaxed) < MAX_BUFFERS;
    // SAFETY: the layout has a size.
    let allocate = || recording::contained(|| unsafe { std::alloc::alloc(BUFFER) });
    *buffer = may_lend.then(allocate).flatten().unwrap_or(std::ptr::null_mut());
    *size = if buffer.is_null() { 0 } else { BUFFER.size() };
    *max_records = 0;
    LENT_BUFFERS.fetch_add((!buffer.is_null()).into(), Ordering::Relaxed);
}

/// CUPTI calls this on a thread of its own, or on one that flushes. Its first `used` bytes hold records.
extern "C" fn take_buffer(context: usize, stream: u32, buffer: *mut u8, _: usize, used: usize) {
    let Some(cupti) = CUPTI.get() else { return };
    recording::contained(|| {
        let (mut record, mut dropped) = (std::ptr::null(), 0);
        // SAFETY: these are the buffer and the queue that CUPTI has named, and each record lies in that buffer.
        unsafe {
            while recording::is_measuring() && used > 0 && (cupti.next_record)(buffer, used, &mut record) == SUCCESS {
                add_record(record);
            }
            (cupti.dropped_records)(context, stream, &mut dropped);
        }
        if dropped > 0 {
            recording::with_log(|log| log.lost += dropped as u64);
        }
        if !buffer.is_null() {
            // SAFETY: `lend_buffer` has allocated it, and CUPTI is done with it.
            unsafe { std::alloc::dealloc(buffer, BUFFER) };
            LENT_BUFFERS.fetch_sub(1, Ordering::Relaxed);
        }
    });
}

/// The kind of work for a `CUpti_ActivityMemcpyKind`. CUDA's arrays lie on the device.
fn kind_of_copy(direction: u8) -> WorkKind {
    match direction {
        1 | 3 => WorkKind::HostToDevice,
        2 | 4 => WorkKind::DeviceToHost,
        5..=8 | 10 => WorkKind::DeviceToDevice,
        _ => WorkKind::OtherCopy,
    }
}

/// # Safety
/// `record` must point to a whole activity record.
unsafe fn add_record(record: *const u8) {
    // SAFETY: each offset below is that of a field of four bytes in records of that kind.
    let half = |offset| unsafe { record.add(offset).cast::<u32>().read_unaligned() };
    // SAFETY: the same, for eight bytes.
    let word = |offset| unsafe { record.add(offset).cast::<u64>().read_unaligned() };
    // The device's number is followed by those of the context and the stream.
    let (transfer, device_at, correlation_at) = match half(0) {
        CONCURRENT_KERNEL => (None, 40, 92),
        COPY => (Some(kind_of_copy(half(4) as u8)), 32, 44),
        MEMSET => (Some(WorkKind::Memset), 32, 44),
        PEER_COPY => (Some(WorkKind::DeviceToDevice), 32, 60),
        _ => return,
    };
    let launch = launches::of_record(half(correlation_at));
    // A time of 0 means that it is not known, and stays 0.
    let [start, end] = [16, 24].map(|offset| word(offset).saturating_sub(*CLOCK_OFFSET));
    // SAFETY: a kernel's name is null or a C string.
    let symbol =
        || unsafe { (word(104) as *const c_char).as_ref().map_or(c"[unnamed kernel]", |name| CStr::from_ptr(name)) };
    recording::with_log(|log| {
        if let Some(launch) = launch.filter(|_| end == 0 && IS_COLLECTING_ALL.load(Ordering::Relaxed)) {
            return log.note_unreported_since(launch.time);
        }
        let launch = launch.map_or(ROOT, |launch| launch.call_path);
        let activity = Activity {
            device: (Paradigm::Cuda, half(device_at) as usize),
            stream: word(device_at + 4) as usize,
            start,
            end,
            work: DeviceWork { launch, kind: transfer.unwrap_or_else(|| log.kernel(symbol().to_bytes())) },
            bytes: if transfer.is_some() { word(8) } else { 0 },
        };
        recording::add(log, activity);
    });
}
