//! Questions to the CUDA driver, if the program has loaded it. None of them initialises CUDA or makes a context.

use std::ffi::{CStr, c_int};

use popmeter_callpath::linking::SymbolScope;
use popmeter_callpath::loader::find_object;
use popmeter_primitives::Mutex;
use popmeter_profile::entry::call;
use popmeter_recording::DeviceIdentity;

/// The process's devices by their numbers, as far as the driver has told them.
static DEVICES: Mutex<Vec<Option<DeviceIdentity>>> = Mutex::new(Vec::new());

/// An address in the driver's library.
fn address() -> Option<usize> {
    find_object(|object| {
        let (segment, _) = object.segments(libc::PT_LOAD).next()?;
        object.file_name().starts_with(b"libcuda.so").then_some(segment.start)
    })
}

pub fn is_loaded() -> bool {
    address().is_some()
}

struct Driver(SymbolScope);

impl Driver {
    fn loaded() -> Option<Self> {
        SymbolScope::around(address()?).map(Self)
    }

    /// `None` if the driver lacks the function, or that fails.
    ///
    /// # Safety
    /// The arguments must be valid for the function.
    unsafe fn ask<const N: usize>(&self, function: &CStr, arguments: [usize; N]) -> Option<()> {
        // SAFETY: the caller vouches for the arguments.
        (unsafe { call(self.0.symbol(function)?, arguments) } == 0).then_some(())
    }

    /// The handle of each device that the process can see, in the order of their numbers.
    fn devices(&self) -> impl Iterator<Item = usize> {
        (0..).map_while(|number| {
            let mut device: c_int = 0;
            // SAFETY: the function writes one `CUdevice`.
            unsafe { self.ask(c"cuDeviceGet", [&raw mut device as usize, number]) }.map(|()| device as usize)
        })
    }
}

/// Whether the program has used a device. MPI libraries initialise the driver without doing that.
pub fn has_context() -> bool {
    let Some(driver) = Driver::loaded() else { return false };
    let mut context = 0usize;
    // SAFETY: the function writes one pointer.
    unsafe { driver.ask(c"cuCtxGetCurrent", [&raw mut context as usize]) };
    let is_active = |device| {
        let (mut flags, mut is_active) = (0u32, 0 as c_int);
        // SAFETY: the function writes these two numbers.
        unsafe {
            driver.ask(c"cuDevicePrimaryCtxGetState", [device, &raw mut flags as usize, &raw mut is_active as usize])
        };
        is_active != 0
    };
    context != 0 || driver.devices().any(is_active)
}

/// Asks for each device's UUID and model. This must not be called from one of CUPTI's callbacks.
pub fn identify_devices() {
    let Some(driver) = Driver::loaded() else { return };
    let identify = |device| {
        let (mut uuid, mut name) = ([0u8; 16], [0u8; 256]);
        // SAFETY: the functions write 16 bytes, and a C string of at most the given length.
        unsafe {
            driver.ask(c"cuDeviceGetUuid_v2", [uuid.as_mut_ptr() as usize, device])?;
            driver.ask(c"cuDeviceGetName", [name.as_mut_ptr() as usize, name.len(), device])?;
        }
        let name = CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned();
        Some(DeviceIdentity { key: format!("{:032x}", u128::from_be_bytes(uuid)), name, is_cpu: false })
    };
    let devices = Vec::from_iter(driver.devices().map(identify));
    if !devices.is_empty() {
        *DEVICES.lock() = devices;
    }
}

/// The device with this number. If the driver has not been asked, as for a snapshot, it goes by the devices that are visible.
pub fn identity(number: usize) -> DeviceIdentity {
    DEVICES.lock().get(number).cloned().flatten().unwrap_or_else(|| DeviceIdentity {
        key: format!("CUDA device {number} of {:?}", std::env::var_os("CUDA_VISIBLE_DEVICES")),
        name: "CUDA device".into(),
        is_cpu: false,
    })
}
