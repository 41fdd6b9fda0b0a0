//! Applies the user's filter to instrumented functions and to marked regions, as each is first seen.

use std::ffi::CString;
use std::path::Path;
use std::sync::OnceLock;

use popmeter_primitives::Mutex;
use popmeter_recording::Address;
use popmeter_settings::{Filter, FilterSubject};
use popmeter_symbols::FunctionNamer;

use crate::host::guard::{guarded_on_large_stack, require_large_stack};

static FILTER: OnceLock<Result<Filter, String>> = OnceLock::new();

/// Reads the filter file, at the first call only. Returns a message if it cannot be used.
pub fn load(path: &Path) -> Option<String> {
    FILTER.get_or_init(|| Filter::load(path)).as_ref().err().map(|error| format!("{error} Nothing is filtered."))
}

pub fn is_loaded() -> bool {
    matches!(FILTER.get(), Some(Ok(_)))
}

/// Whether `text` matches a pattern with the shell's wildcards.
fn matches(pattern: &str, text: &str) -> bool {
    let (Ok(pattern), Ok(text)) = (CString::new(pattern), CString::new(text)) else { return false };
    // SAFETY: both pointers are to C strings that outlive the call.
    unsafe { libc::fnmatch(pattern.as_ptr(), text.as_ptr(), 0) == 0 }
}

pub fn excludes_region(name: &str) -> bool {
    let Some(Ok(filter)) = FILTER.get() else { return false };
    filter.excludes(|subject, pattern| subject != FilterSubject::File && matches(pattern, name))
}

/// Whether the filter excludes the function that starts at `address`. This reads the module's symbols, and so is slow.
pub fn excludes_function(address: Address) -> bool {
    static NAMER: Mutex<Option<FunctionNamer>> = Mutex::new(None);
    let Some(Ok(filter)) = FILTER.get() else { return false };
    let name = || {
        require_large_stack();
        NAMER.lock().get_or_insert_default().name(
            &popmeter_callpath::module(address.module),
            address,
            filter.looks_at_files(),
        )
    };
    let Some(function) = guarded_on_large_stack(name) else { return false };
    filter.excludes(|subject, pattern| match subject {
        FilterSubject::File => function.start.iter().chain(&function.at).any(|line| matches(pattern, &line.file)),
        FilterSubject::MangledName => matches(pattern, &function.symbol),
        // Filter files are Score-P's, which names a C++ function with its parameters, and a Fortran one by its symbol.
        FilterSubject::Name => [&function.name, function.signature.as_ref().unwrap_or(&function.symbol)]
            .iter()
            .any(|name| matches(pattern, name)),
    })
}
