//! Finds and loads CUPTI, and declares the few of its functions that are used. They are the same from CUDA 11.8 to 13.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_callpath::linking::SymbolScope;
use popmeter_callpath::loader::find_object;
use popmeter_settings::Settings;

/// A `CUptiResult`.
pub type Status = c_int;
pub const SUCCESS: Status = 0;

/// The endings of the file names of CUPTI and of the CUDA runtime, for each major version, the newest first.
const VERSIONS: [(&str, &str); 3] = [("13", "13"), ("12", "12"), ("11.8", "11")];

static IS_SHUTTING_DOWN: AtomicBool = AtomicBool::new(false);

/// Notes that the exit handlers of the driver and of CUPTI may run from now on, so that neither may be called any more.
pub fn note_shutdown() {
    IS_SHUTTING_DOWN.store(true, Ordering::Relaxed);
}

pub fn is_shutting_down() -> bool {
    IS_SHUTTING_DOWN.load(Ordering::Relaxed)
}

macro_rules! functions {
    ($($field:ident = $symbol:literal: fn($($parameter:ty),*);)*) => {
        pub struct Cupti {
            $(pub $field: unsafe extern "C" fn($($parameter),*) -> Status,)*
        }

        impl Cupti {
            /// Fails with the name of a function that `scope` lacks.
            fn from_scope(scope: &SymbolScope) -> Result<Self, &'static CStr> {
                Ok(Self {
                    // SAFETY: this is the function's signature in CUPTI's headers.
                    $($field: unsafe {
                        std::mem::transmute::<usize, unsafe extern "C" fn($($parameter),*) -> Status>(
                            scope.foreign_symbol($symbol).ok_or($symbol)?,
                        )
                    },)*
                })
            }
        }
    };
}

functions! {
    subscribe = c"cuptiSubscribe": fn(*mut usize, unsafe extern "C-unwind" fn(), *mut c_void);
    unsubscribe = c"cuptiUnsubscribe": fn(usize);
    enable_callback = c"cuptiEnableCallback": fn(u32, usize, u32, u32);
    callback_name = c"cuptiGetCallbackName": fn(u32, u32, *mut *const c_char);
    result_string = c"cuptiGetResultString": fn(Status, *mut *const c_char);
    last_error = c"cuptiGetLastError": fn();
    register_clock = c"cuptiActivityRegisterTimestampCallback": fn(extern "C" fn() -> u64);
    register_buffers = c"cuptiActivityRegisterCallbacks":
        fn(extern "C" fn(&mut *mut u8, &mut usize, &mut usize), extern "C" fn(usize, u32, *mut u8, usize, usize));
    enable_activity = c"cuptiActivityEnable": fn(u32);
    disable_activity = c"cuptiActivityDisable": fn(u32);
    next_record = c"cuptiActivityGetNextRecord": fn(*mut u8, usize, *mut *const u8);
    dropped_records = c"cuptiActivityGetNumDroppedRecords": fn(usize, u32, *mut usize);
    flush_all = c"cuptiActivityFlushAll": fn(u32);
}

/// The path of the first loaded library whose file name begins with `start`.
fn loaded(start: &str) -> Option<PathBuf> {
    find_object(|object| {
        object.file_name().starts_with(start.as_bytes()).then(|| OsStr::from_bytes(object.name().to_bytes()).into())
    })
}

/// The files to try, in order. CUPTI must fit the program's CUDA version, which is known if its runtime is a shared library.
fn candidates() -> Vec<PathBuf> {
    // A process can have only one CUPTI at work, so a copy that the program has brought comes before all others.
    if let Some(only) = loaded("libcupti.so").or_else(|| Settings::read(std::env::vars_os()).0.cupti) {
        return vec![only];
    }
    let runtime = loaded("libcudart.so");
    // The empty directory stands for the loader's search path.
    let mut directories = vec![PathBuf::new()];
    let toolkits =
        ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os).chain(["/usr/local/cuda".into()]);
    directories
        .extend(toolkits.flat_map(|toolkit| ["lib64", "extras/CUPTI/lib64"].map(|it| Path::new(&toolkit).join(it))));
    if let Some(beside) = runtime.as_deref().and_then(Path::parent) {
        // The layouts are those of the toolkit, and of Python's packages.
        let layouts = ["", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64", "../../cuda_cupti/lib"];
        directories.splice(0..0, layouts.map(|layout| beside.join(layout)));
    }
    let fits = |(_, major): &&(&str, &str)| runtime.is_none() || loaded(&format!("libcudart.so.{major}")).is_some();
    let names = Vec::from_iter(VERSIONS.iter().filter(fits).map(|(version, _)| format!("libcupti.so.{version}")));
    directories.iter().flat_map(|directory| names.iter().map(|name| directory.join(name))).collect()
}

impl Cupti {
    /// Fails with the cause and the cure, as sentences.
    pub fn load() -> Result<Self, [String; 2]> {
        let cure =
            || "Set POPMETER_CUPTI to the libcupti.so of the program's CUDA toolkit, version 11.8 to 13.".to_owned();
        let candidates = candidates();
        let mut error = None;
        for path in &candidates {
            let Ok(name) = CString::new(path.as_os_str().as_bytes()) else { continue };
            // SAFETY: `name` is a C string. The library is never closed, and adds nothing to the global scope.
            let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL) };
            if !handle.is_null() {
                // SAFETY: the handle stays open.
                return Self::from_scope(&*unsafe { SymbolScope::borrowed(handle) })
                    .map_err(|missing| [format!("{path:?} has no function {}", missing.to_string_lossy()), cure()]);
            }
            // SAFETY: after a failure, `dlerror` gives a C string. Fetching it also hides it from the program.
            error = unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text).to_string_lossy().into_owned()) };
        }
        let detail = error.filter(|_| candidates.len() == 1).map(|error| format!(" ({error})")).unwrap_or_default();
        Err([format!("NVIDIA's profiling library CUPTI was not found{detail}"), cure()])
    }

    /// Has the buffers handed over whose records are all complete, or with `is_forced` all buffers.
    pub fn flush(&self, is_forced: bool) {
        if !is_shutting_down() {
            // SAFETY: the function takes a flag, and no caller is in a callback for buffers.
            unsafe { (self.flush_all)(is_forced.into()) };
        }
    }

    /// CUPTI's name for an error.
    pub fn describe(&self, status: Status) -> String {
        let mut text = std::ptr::null();
        // SAFETY: the function writes a pointer to a static C string, or nothing.
        unsafe {
            (self.result_string)(status, &mut text);
            text.as_ref().map_or(format!("error {status}"), |text| CStr::from_ptr(text).to_string_lossy().into_owned())
        }
    }
}
