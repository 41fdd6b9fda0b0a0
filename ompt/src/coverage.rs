//! Finds out whether the program may have OpenMP threads that could not be measured.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_callpath::linking::{SymbolScope, is_own};
use popmeter_callpath::loader::{LoadedObject, find_object};
use popmeter_profile::following::has_thread_with_function;
use popmeter_recording::is_openmp_runtime;

/// The reason and the cure, for a runtime that has taken another OMPT tool.
pub const OTHER_TOOL: &str = "another OMPT tool has the runtime's only place for one; run without that tool";

/// The reason, with its cure, why the runtime will not report parallel regions. Once this is set, the interposed
/// functions measure nothing either, since a part of the picture would mislead.
static WHY_DISABLED: OnceLock<&'static str> = OnceLock::new();

#[inline(always)]
pub fn is_disabled() -> bool {
    WHY_DISABLED.get().is_some()
}

/// Stops measuring OpenMP for good. The first reason is kept.
pub fn disable(why: &'static str) {
    WHY_DISABLED.get_or_init(|| why);
}

/// Whether a runtime has taken popmeter's OMPT tool, and reports all events that the tool needs.
pub static IS_TOOL_ACTIVE: AtomicBool = AtomicBool::new(false);

/// The code of the module whose runtime has taken the tool. That is the executable if the runtime is linked statically.
static RUNTIME_OF_TOOL: OnceLock<Range<usize>> = OnceLock::new();
/// Whether that module is a library.
static IS_RUNTIME_SHARED: AtomicBool = AtomicBool::new(false);

/// To be called with the address of one of the runtime's functions.
pub fn note_runtime_of_tool(function: usize) {
    if let Some((code, is_shared)) =
        find_object(|object| Some((object.segment_at(function)?.0, !object.name().is_empty())))
    {
        RUNTIME_OF_TOOL.get_or_init(|| code);
        IS_RUNTIME_SHARED.store(is_shared, Ordering::Relaxed);
    }
}

/// Whether the code at `address` is certain to belong to the runtime that has taken the tool. This takes no lock.
pub fn is_in_runtime_of_tool(address: usize) -> bool {
    IS_RUNTIME_SHARED.load(Ordering::Relaxed) && RUNTIME_OF_TOOL.get().is_some_and(|code| code.contains(&address))
}

/// Whether the object has the interface that the compilers of LLVM, Intel and NVIDIA call.
fn has_llvm_interface(object: &LoadedObject<'_>) -> bool {
    object.definitions().find(c"__kmpc_fork_call").is_some()
}

/// Whether the code at `address` belongs to an OpenMP runtime. This takes the loader's lock.
pub fn is_in_runtime(address: usize) -> bool {
    let is_runtime = |object: &LoadedObject<'_>| {
        is_openmp_runtime(&String::from_utf8_lossy(object.file_name()))
            || has_llvm_interface(object)
            || RUNTIME_OF_TOOL.get().is_some_and(|code| code.contains(&address))
    };
    find_object(|object| object.segment_at(address).map(|_| is_runtime(object))) == Some(true)
}

/// The file name of a runtime that has started threads without having asked for a tool.
fn runtime_without_ompt() -> Option<String> {
    find_object(|object| {
        let has_threads = || has_thread_with_function(|function| object.segment_at(function).is_some());
        (!IS_TOOL_ACTIVE.load(Ordering::Relaxed) && has_llvm_interface(object) && has_threads())
            .then(|| String::from_utf8_lossy(object.file_name()).into_owned())
    })
}

/// Whether the environment asks the runtime to load an OMPT tool.
pub fn names_other_tools() -> bool {
    std::env::var_os("OMP_TOOL_LIBRARIES").is_some_and(|libraries| !libraries.is_empty())
}

/// Disables the measurement of OpenMP if a loaded runtime has OMPT, but is not going to take popmeter's tool.
pub fn check_ompt_availability() {
    let has_ompt = find_object(|object| {
        let name = object.file_name();
        (name.starts_with(b"libomp.") || name.starts_with(b"libomp-") || name.starts_with(b"libiomp5")).then_some(())
    });
    if has_ompt.is_none() {
        return;
    }
    if std::env::var("OMP_TOOL").is_ok_and(|value| value.trim().eq_ignore_ascii_case("disabled")) {
        disable("OMP_TOOL is set to disabled; unset it");
    } else if !IS_TOOL_ACTIVE.load(Ordering::Relaxed)
        && (names_other_tools() || SymbolScope::GLOBAL.symbol(c"ompt_start_tool").is_some_and(|tool| !is_own(tool)))
    {
        disable(OTHER_TOOL);
    }
}

/// Returns why the OpenMP threads of this process may have been missed, and the cure. `saw_regions` says whether any
/// parallel region was recorded.
pub fn why_threads_are_unmeasured(saw_regions: bool) -> Option<String> {
    // The runtime may have been loaded with `dlopen` since the last check.
    check_ompt_availability();
    let is_static = || {
        (!saw_regions && has_static_libgomp())
            .then_some("the program has a static libgomp; link it with the shared one")
    };
    let lacks_ompt = || {
        let runtime = runtime_without_ompt().filter(|_| !saw_regions)?;
        let runtime = if runtime.is_empty() { "in the executable" } else { &runtime };
        Some(format!(
            "its runtime ({runtime}) has not turned on the tool interface, OMPT; link with -mp=ompt for NVIDIA's \
             compilers, or use a runtime that has OMPT"
        ))
    };
    WHY_DISABLED.get().copied().or_else(is_static).map(str::to_owned).or_else(lacks_ompt)
}

/// Whether libgomp is linked into the executable. Its symbols may be stripped, but the prefix of its error messages
/// stays.
fn has_static_libgomp() -> bool {
    let of_program = find_object(|object| {
        let readable = object.segments(libc::PT_LOAD).filter(|(_, flags)| flags & libc::PF_W == 0);
        // Constants lie in the last read-only segment, after the code, which need not be searched.
        let constants = readable.last().and_then(|(range, _)| object.bytes_from(range.start));
        Some(constants.is_some_and(|bytes| memchr::memmem::find(bytes, b"\nlibgomp: \0").is_some()))
    });
    of_program == Some(true)
}
