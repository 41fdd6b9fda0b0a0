//! Sanitizers and valgrind. popmeter measures nothing beside them: its synchronisation could hide a race, its pointers a
//! leak, and its reading of the stack would be reported as an error. Nor would the times mean anything.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use popmeter_callpath::linking::{SymbolScope, bind_to_c_library};
use popmeter_callpath::loader::find_object;
use popmeter_primitives::own_stack;
use popmeter_profile::entry::call_for_word;

/// A symbol that only one tool's runtime defines, and that tool's name. The first that is found counts.
const SANITIZERS: [(&CStr, &str); 6] = [
    (c"__asan_init", "AddressSanitizer"),
    (c"__hwasan_init", "HWAddressSanitizer"),
    (c"__tsan_init", "ThreadSanitizer"),
    (c"__msan_init", "MemorySanitizer"),
    (c"__lsan_do_leak_check", "LeakSanitizer"),
    (c"__lsan_init", "LeakSanitizer"),
];

/// The name of the checking tool that runs in this process, if there is one.
pub fn checking_tool() -> Option<&'static str> {
    find_object(|object| {
        // Tools that only count, such as callgrind, load no library but valgrind's core.
        let name = object.file_name();
        if name.starts_with(b"vgpreload_") && !name.starts_with(b"vgpreload_core") {
            return Some("valgrind");
        }
        let definitions = object.definitions();
        let defines = |symbol| definitions.find(symbol).is_some();
        // GCC's static runtimes export only what they intercept, and no other program defines this function.
        let is_static_runtime = name.is_empty() && defines(c"pthread_attr_getaffinity_np") && defines(c"malloc");
        SANITIZERS
            .iter()
            .find(|(symbol, _)| defines(symbol))
            .map(|&(_, tool)| tool)
            .or(is_static_runtime.then_some("a sanitizer"))
    })
}

/// Keeps popmeter's own work away from the interceptors of checking tools and other preloaded libraries, and from
/// stacks that those tools do not know. To be called before any such work. Only the first call does anything.
pub fn keep_clear_of_tools() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if !IS_DONE.swap(true, Ordering::Relaxed) {
        bind_to_c_library();
        if checking_tool().is_some() {
            own_stack::never_switch();
            HAS_CHECKING_TOOL.store(true, Ordering::Relaxed);
        }
    }
}

static HAS_CHECKING_TOOL: AtomicBool = AtomicBool::new(false);

/// Whether [`keep_clear_of_tools`] has found a checking tool. This takes no lock.
pub fn has_checking_tool() -> bool {
    HAS_CHECKING_TOOL.load(Ordering::Relaxed)
}

/// AddressSanitizer's shared runtime refuses to start unless it is the first library, since an earlier one might hide
/// its interceptors. popmeter's exports all forward to those, so this adds an option that turns the check off.
///
/// It is called before any constructor, and before the runtime can serve calls of the functions that it intercepts.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    static OPTIONS: [AtomicU8; 4096] = [const { AtomicU8::new(0) }; _];
    // SAFETY: the next definition has this signature.
    let next = SymbolScope::NEXT.symbol(c"__asan_default_options").map_or(0, |next| unsafe { call_for_word(next, []) });
    // SAFETY: that has returned null or a C string, which is read up to its end. The reads are volatile, so that the
    // compiler does not turn them into a call of `strlen`.
    let read = |address: usize| unsafe { (address as *const u8).read_volatile() };
    let bytes = (next..).take_while(|_| next != 0).map(read).take_while(|&byte| byte != 0);
    let mut options = b"verify_asan_link_order=0:".iter().copied().chain(bytes);
    for (place, byte) in OPTIONS[..OPTIONS.len() - 1].iter().zip(&mut options) {
        place.store(byte, Ordering::Relaxed);
    }
    if options.next().is_some() { next as _ } else { OPTIONS.as_ptr().cast() }
}
