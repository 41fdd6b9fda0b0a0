//! Counts events through PAPI, for those names that perf does not know.
//!
//! popmeter does not link PAPI. It loads the library with `dlopen` when the first event needs it, so one build works
//! with PAPI 5 and later, and without PAPI. `declarations` has the types and constants, generated from `papi.h`.
//!
//! Errors are messages for the user, which give the cause and then what to do about it.

mod declarations;

use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::OnceLock;

use popmeter_recording::MAX_EVENTS;

use crate::papi::declarations::*;
use crate::reading::CounterReading;

/// The file names that are tried, in this order. The first exists only where PAPI's development files are installed.
const LIBRARY_NAMES: [&CStr; 8] = [
    c"libpapi.so",
    c"libpapi.so.7.2",
    c"libpapi.so.7.1",
    c"libpapi.so.7.0",
    c"libpapi.so.6.0",
    c"libpapi.so.6",
    c"libpapi.so.5.7",
    c"libpapi.so.5",
];

/// The index of PAPI's component for the processor's own counters.
const PROCESSOR_COMPONENT: c_int = 0;

/// The function pointer type inside `F`. bindgen wraps each one in an `Option`, since C allows it to be null.
type NonNullFn<F> = <F as IntoIterator>::Item;

/// The functions of a loaded and initialised PAPI library, each without its prefix `PAPI_`.
pub struct PapiLibrary {
    event_name_to_code: NonNullFn<PAPI_event_name_to_code_fn>,
    create_eventset: NonNullFn<PAPI_create_eventset_fn>,
    add_event: NonNullFn<PAPI_add_event_fn>,
    start: NonNullFn<PAPI_start_fn>,
    read: NonNullFn<PAPI_read_fn>,
    stop: NonNullFn<PAPI_stop_fn>,
    cleanup_eventset: NonNullFn<PAPI_cleanup_eventset_fn>,
    destroy_eventset: NonNullFn<PAPI_destroy_eventset_fn>,
    register_thread: NonNullFn<PAPI_register_thread_fn>,
    unregister_thread: NonNullFn<PAPI_unregister_thread_fn>,
    strerror: NonNullFn<PAPI_strerror_fn>,
    get_component_info: NonNullFn<PAPI_get_component_info_fn>,
}

static LIBRARY: OnceLock<Result<PapiLibrary, String>> = OnceLock::new();

/// Looks up the function `name` with `dlsym`.
///
/// # Safety
/// `scope` must be an open handle or a pseudo-handle, and `T` the type of a pointer to the function.
unsafe fn function<T: Copy>(scope: *mut c_void, name: &CStr) -> Option<T> {
    // SAFETY: the caller vouches for the scope and the type. `dlerror` keeps a failure from showing in the program.
    unsafe {
        let address = libc::dlsym(scope, name.as_ptr());
        libc::dlerror();
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// The name of the counter library, PAPI or LIKWID, that the program itself is linked with, if any. `is_defined` tells
/// whether the process has a symbol.
pub fn used_by_program(is_defined: fn(&CStr) -> bool) -> Option<&'static str> {
    [(c"PAPI_library_init", "PAPI"), (c"likwid_markerInit", "LIKWID")]
        .into_iter()
        .find(|(name, _)| is_defined(name))
        .map(|(_, name)| name)
}

impl PapiLibrary {
    /// Loads and initialises PAPI at the first call. Later calls return the same library or the same error.
    pub fn get() -> Result<&'static Self, String> {
        LIBRARY.get_or_init(|| Self::load(&LIBRARY_NAMES)).as_ref().map_err(String::clone)
    }

    /// Loads the first of `files` that exists. It refuses if the program uses PAPI itself, since the two would share
    /// PAPI's global state.
    fn load(files: &[&CStr]) -> Result<Self, String> {
        let open = |flags| {
            // SAFETY: the names are C strings, and PAPI's constructors may run at any time.
            let handle =
                files.iter().map(|file| unsafe { libc::dlopen(file.as_ptr(), flags) }).find(|handle| !handle.is_null());
            // SAFETY: the call takes no arguments. It keeps the failures out of the program's next `dlerror`.
            unsafe { libc::dlerror() };
            handle
        };
        // SAFETY: RTLD_DEFAULT is a pseudo-handle, and the address is only tested, never called.
        let is_global = |name: &CStr| unsafe { function::<usize>(libc::RTLD_DEFAULT, name) }.is_some();
        if used_by_program(is_global) == Some("PAPI") || open(libc::RTLD_LAZY | libc::RTLD_NOLOAD).is_some() {
            return Err("the program uses PAPI itself. Ask for perf's names or raw codes".into());
        }
        let handle = open(libc::RTLD_LAZY)
            .ok_or("perf has no such name, and libpapi.so was not found. Install PAPI, or add it to LD_LIBRARY_PATH")?;
        // SAFETY: the handle is that of a PAPI library, and is never closed.
        unsafe { Self::initialise(handle) }.ok_or_else(|| "libpapi.so does not start. Check it with papi_avail".into())
    }

    /// Initialises PAPI for use by several threads, and looks up its functions.
    ///
    /// # Safety
    /// `handle` must be that of a PAPI library which stays loaded.
    unsafe fn initialise(handle: *mut c_void) -> Option<Self> {
        // SAFETY: each function is given the type that was generated from papi.h, and the handle is open.
        unsafe {
            let library_init: NonNullFn<PAPI_library_init_fn> = function(handle, c"PAPI_library_init")?;
            let thread_init: NonNullFn<PAPI_thread_init_fn> = function(handle, c"PAPI_thread_init")?;
            // PAPI starts only if it is passed its own major and minor version, so all from 9.9 down to 5.0 are tried.
            let mut versions = (5..=9).rev().flat_map(|major| (0..=9).map(move |minor| major << 24 | minor << 16));
            versions.find(|&version| library_init(version) == version)?;
            if thread_init(Some(libc::pthread_self)) != PAPI_OK {
                return None;
            }
            Some(Self {
                event_name_to_code: function(handle, c"PAPI_event_name_to_code")?,
                create_eventset: function(handle, c"PAPI_create_eventset")?,
                add_event: function(handle, c"PAPI_add_event")?,
                start: function(handle, c"PAPI_start")?,
                read: function(handle, c"PAPI_read")?,
                stop: function(handle, c"PAPI_stop")?,
                cleanup_eventset: function(handle, c"PAPI_cleanup_eventset")?,
                destroy_eventset: function(handle, c"PAPI_destroy_eventset")?,
                register_thread: function(handle, c"PAPI_register_thread")?,
                unregister_thread: function(handle, c"PAPI_unregister_thread")?,
                strerror: function(handle, c"PAPI_strerror")?,
                get_component_info: function(handle, c"PAPI_get_component_info")?,
            })
        }
    }

    /// Turns the return code of a PAPI function into a result.
    fn check(&self, result: c_int) -> Result<(), String> {
        if result == PAPI_OK {
            return Ok(());
        }
        // SAFETY: `PAPI_strerror` returns null, or a C string that is never freed.
        let text = unsafe { (self.strerror)(result).as_ref().map(|text| CStr::from_ptr(text).to_string_lossy()) };
        let advice = self.advice("papi_event_chooser tells which events work together here");
        Err(format!("PAPI says {:?}. {advice}", text.unwrap_or_default()))
    }

    /// PAPI's code for the preset or native event `name`.
    pub fn code(&self, name: &str) -> Result<c_int, String> {
        // PAPI crashes in the look-up on a thread that is not registered, as this one is after it has dropped an event
        // set. Registering it twice does no harm.
        // SAFETY: the call takes no arguments.
        self.check(unsafe { (self.register_thread)() })?;
        let name = CString::new(name).unwrap_or_default();
        let mut code = 0;
        // SAFETY: `name` is a C string, and `code` is an `int` for PAPI to write to.
        let is_known = unsafe { (self.event_name_to_code)(name.as_ptr(), &mut code) } == PAPI_OK;
        is_known.then_some(code).ok_or_else(|| {
            let advice = self.advice("\"perf list\", papi_avail and papi_native_avail list theirs");
            format!("neither perf nor PAPI has such an event. {advice}")
        })
    }

    /// What to advise the user after an error. On a processor that is newer than itself, PAPI starts but can count
    /// nothing, and the `usual` advice is no help then.
    fn advice(&self, usual: &str) -> String {
        match self.why_disabled() {
            Some(reason) => {
                format!("PAPI's part for this processor is off ({reason:?}). Try a newer PAPI, or perf's names")
            }
            None => usual.into(),
        }
    }

    /// PAPI's reason for having disabled its processor component, or `None` if it has not.
    fn why_disabled(&self) -> Option<String> {
        // SAFETY: the call takes only an index, which PAPI checks.
        let info = unsafe { (self.get_component_info)(PROCESSOR_COMPONENT) };
        if info.is_null() {
            return None;
        }
        // SAFETY: the description lasts as long as the library. In every version of PAPI, its field `disabled_reason`
        // is at this offset and has at least this length.
        let field = unsafe {
            std::slice::from_raw_parts(info.cast::<u8>().add(DISABLED_REASON_OFFSET), PAPI_MAX_STR_LEN as usize)
        };
        let reason = field.split(|&byte| byte == 0).next()?;
        (!reason.is_empty()).then(|| String::from_utf8_lossy(reason).into_owned())
    }
}

/// The PAPI events of one thread. A set has at most [`MAX_EVENTS`] events, which the plan ensures.
pub struct PapiEventSet {
    library: &'static PapiLibrary,
    handle: c_int,
    /// For each event of the set, its index in the array of readings.
    positions: Vec<usize>,
}

impl PapiEventSet {
    pub fn new(library: &'static PapiLibrary) -> Result<Self, String> {
        let mut handle = PAPI_NULL;
        // SAFETY: `handle` is an `int` for PAPI to write to.
        library.check(unsafe { (library.create_eventset)(&mut handle) })?;
        Ok(Self { library, handle, positions: Vec::new() })
    }

    /// Adds the event with PAPI's `code`. Its readings get the index `position`.
    pub fn add(&mut self, code: c_int, position: usize) -> Result<(), String> {
        // SAFETY: the call takes only numbers, which PAPI checks.
        self.library.check(unsafe { (self.library.add_event)(self.handle, code) })?;
        self.positions.push(position);
        Ok(())
    }

    pub fn start(&self) -> Option<()> {
        // SAFETY: the call takes only the handle, which PAPI checks.
        (unsafe { (self.library.start)(self.handle) } == PAPI_OK).then_some(())
    }

    /// Fills in the readings of the set's events. This function is not async-signal-safe.
    pub fn read(&self, readings: &mut [CounterReading]) -> Option<()> {
        let mut counts = [0; MAX_EVENTS];
        // SAFETY: PAPI writes one count for each event, and a set has no more events than `counts` has room for.
        if unsafe { (self.library.read)(self.handle, counts.as_mut_ptr()) } != PAPI_OK {
            return None;
        }
        for (&position, count) in self.positions.iter().zip(counts) {
            readings[position] = CounterReading { count: count as u64, enabled: 0, running: 0 };
        }
        Some(())
    }
}

impl Drop for PapiEventSet {
    fn drop(&mut self) {
        // SAFETY: PAPI checks the handle, and the buffer has room for every event. A thread has only one set at a time,
        // so unregistering the thread affects no other set.
        unsafe {
            (self.library.stop)(self.handle, [0; MAX_EVENTS].as_mut_ptr());
            (self.library.cleanup_eventset)(self.handle);
            (self.library.destroy_eventset)(&mut self.handle);
            (self.library.unregister_thread)();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_for_a_missing_library_says_how_to_get_it() {
        let error = PapiLibrary::load(&[c"libpapi-that-is-not-there.so"]).err().unwrap();
        assert!(error.contains("libpapi.so was not found. Install PAPI"), "{error}");
    }

    #[test]
    fn a_name_can_be_looked_up_after_an_event_set_is_dropped_and_on_another_thread() {
        let library = PapiLibrary::get().expect("scripts/test installs PAPI");
        // A PAPI that does not know this processor has no such event, and must then give the same error each time.
        let look_up = move || library.code("perf::PAGE-FAULTS");
        let first = look_up();
        drop(PapiEventSet::new(library).unwrap());
        assert_eq!(look_up(), first);
        assert_eq!(std::thread::spawn(look_up).join().unwrap(), first);
    }
}
