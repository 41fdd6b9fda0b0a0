//! Reads memory at addresses that may be wrong, without ever faulting. All of this is async-signal-safe, but changes
//! `errno`.

/// The smallest size of a page. Memory is probed in these units, which is right for any larger size too.
pub(crate) const PAGE: usize = 4096;

/// Asks the kernel whether the page with this number is readable.
pub(crate) fn is_page_readable(page: usize) -> bool {
    const COMPARE_AND_MOVE: std::ffi::c_int = libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG;
    let word = page * PAGE;
    // SAFETY: the kernel compares the word with 0, and fails with EFAULT if it cannot read it. It then wakes no thread and
    // moves none. Sandboxes that forbid process_vm_readv allow this call.
    let result = unsafe { libc::syscall(libc::SYS_futex, word, COMPARE_AND_MOVE, 0, 0usize, word, 0) };
    result >= 0 || std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)
}

/// A way to read the program's memory.
///
/// # Safety
/// [`Self::is_readable`] may return `true` only for memory that can be read.
pub(crate) unsafe trait Memory {
    /// Whether the addresses that are read may be wrong ones.
    const MAY_BE_WRONG: bool = true;

    fn is_readable(&mut self, address: usize, length: usize) -> bool;

    #[inline(always)]
    fn bytes<const N: usize>(&mut self, address: usize) -> Option<[u8; N]> {
        // SAFETY: the bytes are readable, and need no alignment.
        self.is_readable(address, N).then(|| unsafe { (address as *const [u8; N]).read() })
    }

    /// The word at `offset` bytes from `base`.
    #[inline(always)]
    fn word(&mut self, base: usize, offset: usize) -> Option<usize> {
        self.bytes(base.wrapping_add(offset)).map(usize::from_ne_bytes)
    }

    #[inline(always)]
    fn int(&mut self, base: usize, offset: usize) -> Option<i32> {
        self.bytes(base.wrapping_add(offset)).map(i32::from_ne_bytes)
    }

    #[inline(always)]
    fn byte(&mut self, base: usize, offset: usize) -> Option<u8> {
        self.bytes(base.wrapping_add(offset)).map(u8::from_ne_bytes)
    }

    fn copy(&mut self, address: usize, length: usize) -> Option<Vec<u8>> {
        // SAFETY: the bytes are readable.
        self.is_readable(address, length).then(|| unsafe { std::slice::from_raw_parts(address as _, length) }.to_vec())
    }
}

/// Asks the kernel about each page, and remembers some of the answers. Pages can be unmapped, so a value of this type
/// must be used only for a moment.
#[derive(Default)]
pub(crate) struct ProbedMemory {
    /// A direct-mapped cache of the numbers of readable pages.
    readable: [usize; 32],
}

// SAFETY: every page of the range has just been found readable.
unsafe impl Memory for ProbedMemory {
    fn is_readable(&mut self, address: usize, length: usize) -> bool {
        let Some(end) = address.checked_add(length).filter(|_| address >= PAGE) else { return false };
        (address / PAGE..end.div_ceil(PAGE)).all(|page| {
            let known = &mut self.readable[page % 32];
            if *known != page && is_page_readable(page) {
                *known = page;
            }
            *known == page
        })
    }
}

#[cfg(test)]
mod tests {
    use popmeter_primitives::address_space::page_size;

    use super::*;

    #[test]
    fn a_value_is_read_only_if_all_of_its_pages_are_readable() {
        // SAFETY: this makes a new anonymous mapping, and touches no existing memory.
        let start = unsafe {
            let start = libc::mmap(0 as _, 2 * page_size(), libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0);
            libc::mprotect(start, page_size(), libc::PROT_READ);
            start as usize
        };
        let mut memory = ProbedMemory::default();
        assert_eq!([page_size() - 9, page_size() - 8].map(|offset| memory.word(start, offset)), [Some(0); 2]);
        for address in [start + page_size() - 7, start + page_size(), 0, 8, usize::MAX - 3] {
            assert_eq!(memory.word(address, 0), None, "{address:#x}");
        }
    }
}
