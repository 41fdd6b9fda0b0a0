//! What is known of each OpenCL device: which device of the host it is, and how its clock differs from the host's.

use std::collections::BTreeMap;

use popmeter_primitives::Mutex;
use popmeter_profile::entry::call;
use popmeter_recording::DeviceIdentity;

use super::library::OpenCl;

const DEVICE_TYPE: u32 = 0x1000;
const DEVICE_NAME: u32 = 0x102B;
const DEVICE_PLATFORM: u32 = 0x1031;
const DEVICE_UUID: u32 = 0x106A;
const TYPE_CPU: u64 = 2;
const TYPE_ALL: usize = 0xFFFF_FFFF;

struct Device {
    identity: DeviceIdentity,
    /// What to add to the device's times to get those of the host's monotonic clock.
    clock_offset: Option<i64>,
}

/// The devices by their handles.
static DEVICES: Mutex<BTreeMap<usize, Device>> = Mutex::new(BTreeMap::new());

/// Finds out which device this is.
///
/// # Safety
/// `device` must be a live handle of this library.
pub unsafe fn register(opencl: &OpenCl, device: usize) {
    if DEVICES.lock().contains_key(&device) {
        return;
    }
    let info = opencl.device_info;
    // SAFETY: the caller vouches for the device, and each property has the type that is asked for.
    let identity = unsafe {
        let name =
            info.with_text(device, DEVICE_NAME, |name| String::from_utf8_lossy(name).into_owned()).unwrap_or_default();
        let position = || {
            let mut all = [0usize; 64];
            let platform = info.get(device, DEVICE_PLATFORM)?;
            call(opencl.device_ids, [platform, TYPE_ALL, all.len(), all.as_mut_ptr() as usize, 0]);
            all.iter().position(|&other| other == device)
        };
        let is_cpu = info.get::<u64>(device, DEVICE_TYPE).is_some_and(|kind| kind & TYPE_CPU != 0);
        let key = match info.get::<[u8; 16]>(device, DEVICE_UUID).map(u128::from_be_bytes) {
            // A CPU device is a pool of this process's own threads, which no other process shares.
            _ if is_cpu => format!("{device:#x} in process {}", std::process::id()),
            Some(uuid @ 1..) => format!("{uuid:032x}"),
            _ => {
                let visible =
                    ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"].map(std::env::var_os);
                format!("{name} {:?} of {visible:?}", position())
            }
        };
        DeviceIdentity { key, name, is_cpu }
    };
    DEVICES.lock().insert(device, Device { identity, clock_offset: None });
}

pub fn identity(device: usize) -> DeviceIdentity {
    DEVICES.lock().get(&device).map(|device| device.identity.clone()).unwrap_or_default()
}

/// Converts `times` from the device's clock to the host's. They belong to a command that was `queued` at that time of the
/// device, during a call that the host has entered and left at the times `call`.
///
/// The call thus bounds the offset between the clocks. The offset is kept as long as it is within each command's bounds, and
/// moved no further than needed otherwise. So it converges, and follows a drift.
pub fn on_host_clock(device: usize, call: [u64; 2], queued: u64, times: [u64; 2]) -> Option<[u64; 2]> {
    let mut devices = DEVICES.lock();
    let known = &mut devices.get_mut(&device)?.clock_offset;
    let [least, most] = call.map(|time| time.wrapping_sub(queued) as i64);
    let offset = *known.insert(known.unwrap_or(least).max(least).min(most));
    Some(times.map(|time| time.wrapping_add_signed(offset)))
}
