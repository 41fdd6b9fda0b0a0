//! The calling thread's events, through a PAPI library that is loaded when an event needs it.

use std::ffi::{CStr, CString, c_char, c_int, c_longlong, c_void};
use std::sync::OnceLock;

use popmeter_recording::MAX_EVENTS;

use crate::Reading;

const FILES: [&CStr; 8] = [
    c"libpapi.so",
    c"libpapi.so.7.2",
    c"libpapi.so.7.1",
    c"libpapi.so.7.0",
    c"libpapi.so.6.0",
    c"libpapi.so.6",
    c"libpapi.so.5.7",
    c"libpapi.so.5",
];
const OK: c_int = 0;
const NO_SET: c_int = -1;
const PROCESSOR_COMPONENT: c_int = 0;

pub struct Library {
    name_to_code: unsafe extern "C" fn(*const c_char, &mut c_int) -> c_int,
    create_set: unsafe extern "C" fn(&mut c_int) -> c_int,
    add_event: unsafe extern "C" fn(c_int, c_int) -> c_int,
    start: unsafe extern "C" fn(c_int) -> c_int,
    read: unsafe extern "C" fn(c_int, &mut [c_longlong; MAX_EVENTS]) -> c_int,
    stop: unsafe extern "C" fn(c_int, &mut [c_longlong; MAX_EVENTS]) -> c_int,
    clean_set: unsafe extern "C" fn(c_int) -> c_int,
    destroy_set: unsafe extern "C" fn(&mut c_int) -> c_int,
    unregister_thread: unsafe extern "C" fn() -> c_int,
    describe: unsafe extern "C" fn(c_int) -> *const c_char,
    component: unsafe extern "C" fn(c_int) -> *const Component,
}

/// The start of `PAPI_component_info_t`, as far as its versions agree.
#[repr(C)]
struct Component {
    names_and_versions: [u8; 512],
    disabled_reason: [u8; 128],
}

static LIBRARY: OnceLock<std::result::Result<Library, String>> = OnceLock::new();

/// # Safety
/// `T` must be the type of the function.
unsafe fn function<T: Copy>(scope: *mut c_void, name: &CStr) -> Option<T> {
    // SAFETY: the scope is open, and the caller vouches for the type. A failure is kept out of the program's `dlerror`.
    unsafe {
        let address = libc::dlsym(scope, name.as_ptr());
        libc::dlerror();
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// The library for counters that the program has itself, if any.
pub fn of_the_program() -> Option<&'static str> {
    // SAFETY: the functions are not called.
    let has = |name| unsafe { function::<usize>(libc::RTLD_DEFAULT, name) }.is_some();
    [(c"PAPI_library_init", "PAPI"), (c"likwid_markerInit", "LIKWID")]
        .into_iter()
        .find(|(name, _)| has(name))
        .map(|(_, name)| name)
}

impl Library {
    /// The error is the cause, and then the cure.
    pub fn get() -> Result<&'static Self, String> {
        LIBRARY.get_or_init(|| Self::load(&FILES)).as_ref().map_err(String::clone)
    }

    fn load(files: &[&CStr]) -> Result<Self, String> {
        // SAFETY: the names end in a zero, and each function gets the type that papi.h gives it.
        unsafe {
            let open = |flags| {
                let handle =
                    files.iter().map(|file| libc::dlopen(file.as_ptr(), flags)).find(|handle| !handle.is_null());
                libc::dlerror();
                handle
            };
            if of_the_program() == Some("PAPI") || open(libc::RTLD_LAZY | libc::RTLD_NOLOAD).is_some() {
                return Err("the program uses PAPI itself. Ask for perf's names or raw codes".into());
            }
            let handle = open(libc::RTLD_LAZY).ok_or(
                "perf has no such name, and libpapi.so was not found. Install PAPI, or add it to LD_LIBRARY_PATH",
            )?;
            let start = || {
                let initialise: unsafe extern "C" fn(c_int) -> c_int = function(handle, c"PAPI_library_init")?;
                let know_threads: unsafe extern "C" fn(unsafe extern "C" fn() -> libc::pthread_t) -> c_int =
                    function(handle, c"PAPI_thread_init")?;
                // It starts only for a caller that names its own version.
                let mut versions = (5..=9).rev().flat_map(|major| (0..=9).map(move |minor| major << 24 | minor << 16));
                versions.find(|&version| initialise(version) == version)?;
                (know_threads(libc::pthread_self) == OK).then_some(())?;
                Some(Self {
                    name_to_code: function(handle, c"PAPI_event_name_to_code")?,
                    create_set: function(handle, c"PAPI_create_eventset")?,
                    add_event: function(handle, c"PAPI_add_event")?,
                    start: function(handle, c"PAPI_start")?,
                    read: function(handle, c"PAPI_read")?,
                    stop: function(handle, c"PAPI_stop")?,
                    clean_set: function(handle, c"PAPI_cleanup_eventset")?,
                    destroy_set: function(handle, c"PAPI_destroy_eventset")?,
                    unregister_thread: function(handle, c"PAPI_unregister_thread")?,
                    describe: function(handle, c"PAPI_strerror")?,
                    component: function(handle, c"PAPI_get_component_info")?,
                })
            };
            start().ok_or_else(|| "libpapi.so does not start. Check it with papi_avail".into())
        }
    }

    fn check(&self, result: c_int) -> Result<(), String> {
        if result == OK {
            return Ok(());
        }
        // SAFETY: the text is null or a constant.
        let text = unsafe { (self.describe)(result).as_ref().map(|text| CStr::from_ptr(text).to_string_lossy()) };
        let cure = self.cure("papi_event_chooser tells which events work together here");
        Err(format!("PAPI says {:?}. {cure}", text.unwrap_or_default()))
    }

    pub fn code(&self, name: &str) -> Result<c_int, String> {
        let (name, mut code) = (CString::new(name).unwrap_or_default(), 0);
        // SAFETY: the name ends in a zero.
        let is_known = unsafe { (self.name_to_code)(name.as_ptr(), &mut code) } == OK;
        is_known.then_some(code).ok_or_else(|| {
            let cure = self.cure("\"perf list\", papi_avail and papi_native_avail list theirs");
            format!("neither perf nor PAPI has such an event. {cure}")
        })
    }

    /// On a processor that is newer than itself, PAPI starts but counts nothing. The `usual` cure is no help then.
    fn cure(&self, usual: &str) -> String {
        // SAFETY: the pointer is null, or to a description that lasts as long as the library.
        let component = unsafe { (self.component)(PROCESSOR_COMPONENT).as_ref() };
        let reason = component.and_then(|component| component.disabled_reason.split(|&byte| byte == 0).next());
        reason.filter(|reason| !reason.is_empty()).map(String::from_utf8_lossy).map_or(usual.into(), |reason| {
            format!("PAPI's part for this processor is off ({reason:?}). Try a newer PAPI, or perf's names")
        })
    }
}

pub struct EventSet {
    library: &'static Library,
    handle: c_int,
    /// Each event's place in a reading.
    places: Vec<usize>,
}

// SAFETY, for all calls below: PAPI checks the handle, and a set has no more events than the buffer has room for.
impl EventSet {
    pub fn new(library: &'static Library) -> Result<Self, String> {
        let mut handle = NO_SET;
        // SAFETY: see above.
        library.check(unsafe { (library.create_set)(&mut handle) })?;
        Ok(Self { library, handle, places: Vec::new() })
    }

    pub fn add(&mut self, code: c_int, place: usize) -> Result<(), String> {
        // SAFETY: see above.
        self.library.check(unsafe { (self.library.add_event)(self.handle, code) }).map(|()| self.places.push(place))
    }

    pub fn start(&self) -> Option<()> {
        // SAFETY: see above.
        (unsafe { (self.library.start)(self.handle) } == OK).then_some(())
    }

    pub fn read(&self, readings: &mut [Reading]) -> Option<()> {
        let mut counts = [0; MAX_EVENTS];
        // SAFETY: see above.
        (unsafe { (self.library.read)(self.handle, &mut counts) } == OK).then(|| {
            for (&place, count) in self.places.iter().zip(counts) {
                readings[place] = Reading { count: count as u64, enabled: 0, running: 0 };
            }
        })
    }
}

impl Drop for EventSet {
    fn drop(&mut self) {
        // SAFETY: see above. A thread has one set at a time.
        unsafe {
            (self.library.stop)(self.handle, &mut [0; MAX_EVENTS]);
            (self.library.clean_set)(self.handle);
            (self.library.destroy_set)(&mut self.handle);
            (self.library.unregister_thread)();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_library_gets_its_cure() {
        let error = Library::load(&[c"libpapi-that-is-not-there.so"]).err().unwrap();
        assert!(error.contains("libpapi.so was not found. Install PAPI"), "{error}");
    }
}
