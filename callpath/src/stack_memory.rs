//! Reading the stack without ever faulting, whatever the unwind tables say.

use std::mem::MaybeUninit;
use std::ops::Range;

const PAGE: usize = 4096;

/// The calling thread's stack.
pub struct StackMemory {
    /// What the thread library says. For the main thread this is only an upper limit: the heap may grow into it.
    reserved: Range<usize>,
    /// From here to the end of `reserved`, every page is mapped.
    mapped_from: usize,
    /// The last page elsewhere that was found readable in this walk.
    probed_page: Option<usize>,
}

impl StackMemory {
    pub fn of_this_thread() -> Self {
        let mut attributes = MaybeUninit::uninit();
        let (mut start, mut size) = (std::ptr::null_mut(), 0);
        // SAFETY: the attributes are used only once they are initialised, and then destroyed.
        unsafe {
            if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
                libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
                libc::pthread_attr_destroy(attributes.as_mut_ptr());
            }
        }
        let reserved = start as usize..start as usize + size;
        Self { mapped_from: reserved.end, reserved, probed_page: None }
    }

    /// Prepares a walk whose lowest word is at `bottom`.
    pub fn begin(&mut self, bottom: usize) {
        self.probed_page = None;
        let page = bottom & !(PAGE - 1);
        if self.reserved.contains(&bottom) && bottom < self.mapped_from {
            // SAFETY: with MS_ASYNC this does nothing but fail if the range has a hole.
            let gapless = unsafe { libc::syscall(libc::SYS_msync, page, self.mapped_from - page, libc::MS_ASYNC) } == 0;
            if gapless {
                self.mapped_from = page;
            }
        }
    }

    /// Whether `address` is a word that stays readable as long as the thread lives.
    pub fn is_own(&self, address: usize) -> bool {
        address.is_multiple_of(8) && (self.mapped_from..self.reserved.end).contains(&address)
    }

    /// Reads a word of this stack, or of a coroutine's or a signal handler's.
    pub fn read(&mut self, address: usize) -> Option<usize> {
        let readable = self.is_own(address) || (address.is_multiple_of(8) && self.probe(address));
        // SAFETY: the address is aligned and in readable memory.
        readable.then(|| unsafe { (address as *const usize).read_volatile() })
    }

    fn probe(&mut self, address: usize) -> bool {
        let page = Some(address / PAGE);
        if self.probed_page != page && address >= PAGE {
            // SAFETY: the kernel reads the new mask, failing with EFAULT if it cannot, and only then rejects the
            // invalid operation. So nothing changes. Sandboxes allow this call where they forbid process_vm_readv.
            unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, address, 0, 8) };
            self.probed_page = page.filter(|_| std::io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL));
        }
        self.probed_page == page
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_readable_words_are_read() {
        let (on_stack, on_heap) = (41usize, Box::new(42usize));
        let (on_stack, on_heap) = (std::hint::black_box(&raw const on_stack) as usize, &raw const *on_heap as usize);
        // SAFETY: a fresh anonymous mapping.
        let forbidden = unsafe { libc::mmap(0 as _, PAGE, libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0) };
        let mut memory = StackMemory::of_this_thread();
        memory.begin(on_stack);
        assert_eq!((memory.is_own(on_stack), memory.read(on_stack)), (true, Some(41)));
        assert_eq!((memory.is_own(on_heap), memory.read(on_heap)), (false, Some(42)));
        for address in [0, 8, on_stack + 1, forbidden as usize, usize::MAX - 7] {
            assert_eq!(memory.read(address), None, "{address:#x}");
        }
    }
}
