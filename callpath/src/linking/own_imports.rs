//! Binds popmeter's own calls directly to the C library.
//!
//! The loader binds them like anyone's: to the program's functions of the same names, to other preloaded libraries, and
//! to popmeter's own exports. Those might fake the time, count popmeter's files as the program's, or be called at the
//! exit after their destructors have run.

use std::ffi::CStr;

use crate::linking::patch::while_writable;
use crate::loader::object::{find_object, with_own_object};

/// These stay the program's. popmeter uses them only to free what the C library or MPI has allocated.
const ALLOCATION_FUNCTIONS: [&CStr; 5] = [c"malloc", c"calloc", c"realloc", c"posix_memalign", c"free"];

/// Points popmeter's imports at the C library's own functions. A second call changes nothing.
pub fn bind_to_c_library() {
    with_own_object(|own| {
        let is_in_c_library = |address| find_object(|object| object.segment_at(address).map(|_| object.is_c_library()));
        let in_c_library =
            |name| find_object(|object| object.is_c_library().then(|| object.definitions().find(name)?.function)?);
        let changes = Vec::from_iter(
            own.symbol_pointers()
                .filter(|slot| {
                    is_in_c_library(slot.value) == Some(false) && !ALLOCATION_FUNCTIONS.contains(&slot.symbol)
                })
                .filter_map(|slot| Some((slot.address, in_c_library(slot.symbol)?))),
        );
        // The library is linked with full RELRO, so all its slots lie together.
        let addresses = || changes.iter().map(|&(address, _)| address);
        if let Some((first, last)) = addresses().min().zip(addresses().max()) {
            while_writable(first..last + size_of::<usize>(), || {
                for &(address, function) in &changes {
                    // SAFETY: the slot holds a pointer to a function of the same name, and so of the same signature.
                    unsafe { (address as *mut usize).write_volatile(function) };
                }
            });
        }
    });
}
