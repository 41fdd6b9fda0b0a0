//! What the dynamic loader has mapped, and when it unmaps something.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use popmeter_primitives::keeping_errno;

use crate::code_table;

/// An executable or library in memory. It stays mapped while it is lent.
pub struct Object<'a>(&'a libc::dl_phdr_info);

impl<'a> Object<'a> {
    /// As given to the loader; empty for the program.
    pub fn name(&self) -> &'a CStr {
        // SAFETY: the loader gives every object a name.
        unsafe { CStr::from_ptr(self.0.dlpi_name) }
    }

    /// What to add to an address in the file to get the one in memory.
    pub fn bias(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    /// The memory and the flags of each segment of one kind.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> + use<'a> {
        // SAFETY: the loader passes this many program headers.
        let headers = unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        let bias = self.bias();
        headers.iter().filter(move |header| header.p_type == kind).map(move |header| {
            let start = bias.wrapping_add(header.p_vaddr as usize);
            (start..start + header.p_memsz as usize, header.p_flags)
        })
    }

    /// The loaded segment that holds `address`.
    pub fn segment_at(&self, address: usize) -> Option<(Range<usize>, u32)> {
        self.segments(libc::PT_LOAD).find(|(range, _)| range.contains(&address))
    }

    /// The readable bytes from `address` to the end of its segment.
    pub fn bytes_from(&self, address: usize) -> Option<&'a [u8]> {
        let (segment, _) = self.segment_at(address).filter(|(_, flags)| flags & libc::PF_R != 0)?;
        // SAFETY: the range lies in a mapped, readable segment.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, segment.end - address) })
    }

    /// The content of each segment of one kind.
    pub fn contents(&self, kind: u32) -> impl Iterator<Item = &'a [u8]> {
        self.segments(kind).filter_map(|(range, _)| self.bytes_from(range.start)?.get(..range.len()))
    }
}

/// Shows `visit` each loaded object until it returns something. The loader's list is locked meanwhile, so `visit`
/// must not call the loader, wait for another thread, or panic.
pub fn find_object<T>(mut visit: impl FnMut(&Object<'_>) -> Option<T>) -> Option<T> {
    type Step<'a> = &'a mut dyn FnMut(&Object<'_>) -> bool;
    unsafe extern "C" fn callback(info: *mut libc::dl_phdr_info, _: usize, step: *mut c_void) -> c_int {
        // SAFETY: `step` is the pointer passed below, and `info` is valid during the callback.
        unsafe { (*step.cast::<Step<'_>>())(&Object(&*info)).into() }
    }
    let mut found = None;
    let mut step: Step<'_> = &mut |object| {
        found = visit(object);
        found.is_some()
    };
    // SAFETY: the callback expects exactly this argument.
    unsafe { libc::dl_iterate_phdr(Some(callback), (&raw mut step).cast()) };
    found
}

/// Grows at the start and at the end of each `dlclose`, and with each alert.
static EPOCH: AtomicU64 = AtomicU64::new(0);
static CLOSING: AtomicU64 = AtomicU64::new(0);

/// Runs a call that may unload modules. Whoever caches code addresses learns of it through an [`UnloadWatch`].
pub fn while_unloading<T>(unload: impl FnOnce() -> T) -> T {
    CLOSING.fetch_add(1, Ordering::SeqCst);
    alert();
    keeping_errno(code_table::before_unloading);
    let result = unload();
    keeping_errno(code_table::after_unloading);
    alert();
    CLOSING.fetch_sub(1, Ordering::SeqCst);
    result
}

pub(crate) fn is_unloading() -> bool {
    CLOSING.load(Ordering::SeqCst) > 0
}

/// Sends each thread down its slow path once. Safe in a signal handler.
pub(crate) fn alert() {
    EPOCH.fetch_add(1, Ordering::SeqCst);
    crate::forget_hits();
}

#[derive(Default)]
pub(crate) struct UnloadWatch {
    epoch: u64,
    unloads: u64,
}

impl UnloadWatch {
    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        EPOCH.load(Ordering::Relaxed) == self.epoch
    }

    /// Whether a module has gone since the last call.
    #[inline(always)]
    pub fn fired(&mut self) -> bool {
        !self.is_quiet() && self.ask_loader()
    }

    #[cold]
    fn ask_loader(&mut self) -> bool {
        let epoch = EPOCH.load(Ordering::SeqCst);
        // While another thread is inside `dlclose`, the module may go at any moment: keep asking.
        if CLOSING.load(Ordering::SeqCst) == 0 {
            self.epoch = epoch;
        }
        code_table::refresh_if_stale();
        let unloads = find_object(|object| Some(object.0.dlpi_subs)).unwrap_or_default();
        std::mem::replace(&mut self.unloads, unloads) != unloads
    }
}
