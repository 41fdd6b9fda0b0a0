//! Safe access to the dynamic loader's list of loaded objects, through `dl_iterate_phdr`.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::OnceLock;

use crate::eh_frame::UnwindTable;

/// The executable or a shared library in memory. The loader cannot unmap it while [`find_object`] lends it out.
pub struct LoadedObject<'a>(&'a libc::dl_phdr_info);

impl<'a> LoadedObject<'a> {
    /// # Safety
    /// The name and the program headers must be readable, and the object must stay mapped while the result is used.
    pub(super) unsafe fn described_by(info: &'a libc::dl_phdr_info) -> Self {
        Self(info)
    }

    /// The path by which the object was loaded, which may be relative. It is empty for the executable.
    pub fn name(&self) -> &'a CStr {
        // SAFETY: the loader gives every object a name.
        unsafe { CStr::from_ptr(self.0.dlpi_name) }
    }

    /// The last component of [`Self::name`].
    pub fn file_name(&self) -> &'a [u8] {
        self.name().to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    /// Whether this is the object that popmeter is linked into.
    pub fn is_own(&self) -> bool {
        self.segment_at(own_address()).is_some()
    }

    /// Whether this is the dynamic loader, or one of the libraries into which glibc is or was split.
    pub fn is_c_library(&self) -> bool {
        let parts = ["libc.so.", "libpthread.so.", "libdl.so.", "librt.so.", "ld-linux"];
        parts.iter().any(|start| self.file_name().starts_with(start.as_bytes()))
    }

    /// The load bias: what to add to an address in the file to get the address in memory.
    pub fn bias(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    /// The address range in memory and the `PF_*` flags of each segment whose `PT_*` type is `kind`.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> + use<'a> {
        // SAFETY: `dlpi_phdr` points at `dlpi_phnum` program headers, which stay mapped as long as the object does.
        let headers = unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        let bias = self.bias();
        headers.iter().filter(move |header| header.p_type == kind).map(move |header| {
            let start = bias.wrapping_add(header.p_vaddr as usize);
            (start..start + header.p_memsz as usize, header.p_flags)
        })
    }

    /// The address range and the `PF_*` flags of the loadable segment that holds `address`.
    pub fn segment_at(&self, address: usize) -> Option<(Range<usize>, u32)> {
        self.segments(libc::PT_LOAD).find(|(range, _)| range.contains(&address))
    }

    /// The bytes from `address` to the end of its segment, if it lies in a readable segment of this object.
    pub fn bytes_from(&self, address: usize) -> Option<&'a [u8]> {
        let (segment, _) = self.segment_at(address).filter(|(_, flags)| flags & libc::PF_R != 0)?;
        // SAFETY: the range lies in a mapped, readable segment.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, segment.end - address) })
    }

    /// The bytes of each readable segment whose `PT_*` type is `kind`.
    pub fn contents(&self, kind: u32) -> impl Iterator<Item = &'a [u8]> {
        self.segments(kind).filter_map(|(range, _)| self.bytes_from(range.start)?.get(..range.len()))
    }

    /// How many objects the loader has loaded into this process so far. All objects give the same number.
    pub(crate) fn load_count(&self) -> u64 {
        self.0.dlpi_adds
    }

    /// How many objects the loader has unloaded from this process so far. All objects give the same number.
    pub(super) fn unload_count(&self) -> u64 {
        self.0.dlpi_subs
    }

    /// The object's unwind information, if it has any. The table points into the object's memory.
    ///
    /// # Safety
    /// The table may be consulted only while the object stays loaded.
    pub(super) unsafe fn unwind_table(&self) -> Option<UnwindTable> {
        // SAFETY: the caller uses the table only while these bytes are mapped.
        let extend_lifetime = |bytes: &[u8]| unsafe { std::slice::from_raw_parts(bytes.as_ptr(), bytes.len()) };
        let header = extend_lifetime(self.contents(libc::PT_GNU_EH_FRAME).next()?);
        UnwindTable::parse(header, |address| self.bytes_from(address).map(extend_lifetime))
    }
}

/// Calls `visit` for each loaded object, the executable first, until it returns `Some`. The loader's list is locked
/// meanwhile, so `visit` must not load or look up anything, or wait for another thread. It may call this function.
pub fn find_object<T>(mut visit: impl FnMut(&LoadedObject<'_>) -> Option<T>) -> Option<T> {
    type ObjectVisitor<'a> = &'a mut dyn FnMut(&LoadedObject<'_>) -> bool;
    unsafe extern "C" fn callback(info: *mut libc::dl_phdr_info, _: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: `visitor` is the pointer passed below, and `info` is valid during the callback.
        unsafe { (*visitor.cast::<ObjectVisitor<'_>>())(&LoadedObject(&*info)).into() }
    }
    let mut found = Ok(None);
    // A panic must not unwind through the loader, which would stay locked.
    let mut visitor: ObjectVisitor<'_> = &mut |object| {
        found = catch_unwind(AssertUnwindSafe(|| visit(object)));
        !matches!(found, Ok(None))
    };
    // SAFETY: `callback` gets back the pointer to `visitor`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(callback), (&raw mut visitor).cast()) };
    found.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Calls `visit` with the object that popmeter is linked into. The rules of [`find_object`] apply.
pub fn with_own_object<T>(visit: impl FnOnce(&LoadedObject<'_>) -> T) -> Option<T> {
    let mut visit = Some(visit);
    find_object(|object| if object.is_own() { visit.take().map(|visit| visit(object)) } else { None })
}

fn own_address() -> usize {
    own_address as *const () as usize
}

/// Whether `address` is in the code of the object that popmeter is linked into, which is usually `libpopmeter.so`.
pub fn is_own(address: usize) -> bool {
    own_code().is_some_and(|code| code.contains(&address))
}

/// The addresses of that code. The first call takes a lock of the loader's, so a signal handler must not make it.
pub fn own_code() -> Option<&'static Range<usize>> {
    static CODE: OnceLock<Option<Range<usize>>> = OnceLock::new();
    // The search waits for the loader's lock, so it runs outside `get_or_init`, which would block other threads.
    let code = CODE.get().unwrap_or_else(|| {
        let found = find_object(|object| object.segment_at(own_address()));
        CODE.get_or_init(|| found.map(|(code, _)| code))
    });
    code.as_ref()
}
