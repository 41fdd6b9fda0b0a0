//! The functions of OpenCL that popmeter calls itself, in the library that the program uses.

use std::ffi::{CStr, c_int};

use popmeter_callpath::linking::{ResolvedFunction, SymbolScope};
use popmeter_primitives::{Mutex, on_own_stack};
use popmeter_profile::entry::{InterceptedCall, call};

pub const SUCCESS: c_int = 0;
/// A function that every OpenCL library has and popmeter does not export. Its address tells copies of the library apart.
pub const PROBE_SYMBOL: &CStr = c"clGetPlatformIDs";

/// A function like `clGetDeviceInfo`, which takes an object, the number of a property, and room for its value.
#[derive(Clone, Copy)]
pub struct InfoFunction(usize);

pub struct OpenCl {
    pub device_info: InfoFunction,
    pub kernel_info: InfoFunction,
    pub event_info: InfoFunction,
    pub profiling_info: InfoFunction,
    pub device_ids: usize,
    pub retain_event: usize,
    pub release_event: usize,
}

/// The definition that an intercepted call is to reach.
#[inline]
pub fn target(call: InterceptedCall) -> ResolvedFunction {
    call.target().unwrap_or_else(|| call.export().next.fail_as_undefined())
}

#[inline]
pub fn forward(call: InterceptedCall) -> usize {
    // SAFETY: the target is the next definition of the export's own name.
    unsafe { call.forward_to(target(call).address) }
}

impl OpenCl {
    /// The library that `call` goes to. A process may have several, since Python's packages each bring their own.
    pub fn of(call: InterceptedCall) -> Option<&'static Self> {
        static KNOWN: Mutex<Vec<(Option<usize>, &OpenCl)>> = Mutex::new(Vec::new());
        let ResolvedFunction { address, library } = target(call);
        let known = KNOWN.lock().iter().find(|&&(copy, _)| copy == library).map(|&(_, functions)| functions);
        known.or_else(|| {
            on_own_stack(|| {
                // The next definition may be that of another tool, which need not have all functions.
                let scope = if library.is_some() { SymbolScope::around(address)? } else { SymbolScope::NEXT };
                let functions = &*Box::leak(Box::new(Self::from_scope(&scope)?));
                KNOWN.lock().push((library, functions));
                Some(functions)
            })
        })
    }

    fn from_scope(scope: &SymbolScope) -> Option<Self> {
        let info = |name| scope.foreign_symbol(name).map(InfoFunction);
        Some(Self {
            device_info: info(c"clGetDeviceInfo")?,
            kernel_info: info(c"clGetKernelInfo")?,
            event_info: info(c"clGetEventInfo")?,
            profiling_info: info(c"clGetEventProfilingInfo")?,
            device_ids: scope.foreign_symbol(c"clGetDeviceIDs")?,
            retain_event: scope.foreign_symbol(c"clRetainEvent")?,
            release_event: scope.foreign_symbol(c"clReleaseEvent")?,
        })
    }
}

impl InfoFunction {
    /// Reads a property into `value`. Returns `None` if the object lacks it, or it does not fit.
    ///
    /// # Safety
    /// `object` must be alive and of this function's type, and any bytes must be a valid `T`.
    pub unsafe fn read<T: ?Sized>(self, object: usize, property: u32, value: &mut T) -> Option<()> {
        let arguments = [object, property as usize, size_of_val(value), std::ptr::from_mut(value).addr(), 0];
        // SAFETY: the caller vouches for the object, and the function writes no more than the given size.
        (unsafe { call(self.0, arguments) } == SUCCESS).then_some(())
    }

    /// # Safety
    /// As for [`Self::read`].
    pub unsafe fn get<T: Default>(self, object: usize, property: u32) -> Option<T> {
        let mut value = T::default();
        // SAFETY: the caller vouches for both.
        unsafe { self.read(object, property, &mut value) }.map(|()| value)
    }

    /// Runs `work` on a property that is a text.
    ///
    /// # Safety
    /// As for [`Self::read`].
    #[inline(never)]
    pub unsafe fn with_text<T>(self, object: usize, property: u32, work: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let (mut short, mut long) = ([0u8; 96], Vec::new());
        let mut size = 0usize;
        // SAFETY: the caller vouches for the object. Without room for the value, the function writes only its size.
        let text = unsafe {
            call(self.0, [object, property as usize, 0, 0, &raw mut size as usize]);
            let text = short.get_mut(..size).unwrap_or_else(|| {
                long.resize(size, 0);
                &mut long
            });
            self.read(object, property, text)?;
            text
        };
        Some(work(CStr::from_bytes_until_nul(text).ok()?.to_bytes()))
    }
}
