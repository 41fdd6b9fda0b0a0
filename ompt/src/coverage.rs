//! Finds out whether the program may have OpenMP threads that could not be measured.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_callpath::linking::{SymbolScope, is_own};
use popmeter_callpath::loader::find_object;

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
pub fn why_threads_are_unmeasured(saw_regions: bool) -> Option<&'static str> {
    // The runtime may have been loaded with `dlopen` since the last check.
    check_ompt_availability();
    let is_static = || {
        (!saw_regions && has_static_libgomp())
            .then_some("the program has a static libgomp; link it with the shared one")
    };
    WHY_DISABLED.get().copied().or_else(is_static)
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
