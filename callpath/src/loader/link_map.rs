//! Finds the library that holds an address without taking the loader's lock, for the handler of the sampling signal.
//!
//! It follows the list of libraries that the loader keeps for debuggers (`struct r_debug` in `link.h`). Another thread may
//! be changing that, so every read is checked.

use crate::loader::object::LoadedObject;
use crate::memory::{Memory, ProbedMemory};

/// The offset of `r_map` in `struct r_debug`.
const FIRST_LIBRARY: usize = 8;
/// The offsets of `l_addr`, `l_name`, `l_ld` and `l_next` in `struct link_map`.
const BIAS: usize = 0;
const NAME: usize = 8;
const DYNAMIC_SECTION: usize = 16;
const NEXT: usize = 24;
/// A longer list is taken to be corrupt.
const MAX_LIBRARIES: usize = 1 << 14;

/// The address and the number of the program headers of the object that is loaded with `bias`.
fn program_headers(bias: usize, memory: &mut ProbedMemory) -> Option<(usize, u16)> {
    // Only an executable that is not position-independent has no bias.
    if bias == 0 {
        // SAFETY: the calls only read the values that the kernel has passed to the process.
        return Some(unsafe { (libc::getauxval(libc::AT_PHDR) as usize, libc::getauxval(libc::AT_PHNUM) as u16) });
    }
    memory.bytes(bias).filter(|magic| magic == b"\x7fELF")?;
    let headers = bias.checked_add(memory.word(bias, std::mem::offset_of!(libc::Elf64_Ehdr, e_phoff))?)?;
    Some((headers, u16::from_ne_bytes(memory.bytes(bias + std::mem::offset_of!(libc::Elf64_Ehdr, e_phnum))?)))
}

/// Calls `visit` with the executable or library that holds the code at `pc`, which is a return address from the calling
/// thread's stack, so that the library stays loaded. A wrong step of the unwinder can make it any number, though.
pub(super) fn with_library_at(pc: usize, visit: impl FnOnce(&LoadedObject<'_>)) -> Option<()> {
    unsafe extern "C" {
        static _r_debug: usize;
    }
    let mut memory = ProbedMemory::default();
    let mut entry = memory.word(&raw const _r_debug as usize, FIRST_LIBRARY)?;
    // Linkers put a library's ELF header at its address 0, so only the library with the nearest bias can hold `pc`.
    let mut nearest = None;
    for _ in 0..MAX_LIBRARIES {
        let Some(bias) = memory.word(entry, BIAS) else { break };
        if bias <= pc && nearest.is_none_or(|(nearest_bias, _)| bias > nearest_bias) {
            nearest = Some((bias, entry));
        }
        entry = memory.word(entry, NEXT)?;
    }
    let (bias, entry) = nearest?;
    let (name, dynamic_section) = (memory.word(entry, NAME)?, memory.word(entry, DYNAMIC_SECTION)?);
    let (headers, count) = program_headers(bias, &mut memory)?;
    memory.is_readable(headers, usize::from(count) * size_of::<libc::Elf64_Phdr>()).then_some(())?;
    // SAFETY: all zeros is a valid value. The program headers are readable, and nothing else is read unless they show
    // that they are those of the loader's entry, by the place of the dynamic section, and that this library holds `pc`.
    unsafe {
        let info = libc::dl_phdr_info {
            dlpi_addr: bias as u64,
            dlpi_name: name as _,
            dlpi_phdr: headers as _,
            dlpi_phnum: count,
            ..std::mem::zeroed()
        };
        let object = LoadedObject::described_by(&info);
        object.segments(libc::PT_DYNAMIC).find(|(range, _)| range.start == dynamic_section)?;
        object.segment_at(pc).map(|_| visit(&object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loader::object::find_object;

    #[test]
    fn an_address_is_in_a_library_exactly_if_the_loader_says_so() {
        let mut addresses = Vec::from_iter((0..1 << 16).step_by(256).chain([usize::MAX]));
        find_object(|object| {
            let edges = object.segments(libc::PT_LOAD).map(|(range, _)| [range.start, range.end - 1, range.end]);
            addresses.extend(edges.flatten());
            None::<()>
        });
        for address in addresses {
            let mut found = None;
            with_library_at(address, |object| found = Some(object.bias()));
            assert_eq!(found, find_object(|object| object.segment_at(address).map(|_| object.bias())), "{address:#x}");
        }
    }
}
