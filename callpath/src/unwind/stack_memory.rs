//! Reads stack words without ever faulting, even if wrong unwind information leads to an unmapped address.

use std::mem::MaybeUninit;
use std::ops::Range;

const PAGE: usize = 4096;

/// What is known about which memory a walk on one thread may read. It must be used only on that thread.
pub struct StackMemory {
    /// The thread's stack according to `pthread_getattr_np`. For the main thread this is only the range into which the
    /// stack may grow: its lower part is unmapped, or may be taken by the heap.
    reserved: Range<usize>,
    /// Every page from this address to the end of `reserved` is known to be mapped.
    mapped_from: usize,
    /// The number of the last page outside that range which the current walk has found readable.
    probed_page: Option<usize>,
}

impl StackMemory {
    pub fn of_this_thread() -> Self {
        let mut attributes = MaybeUninit::uninit();
        let mut start = std::ptr::null_mut();
        let mut size = 0;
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

    /// Prepares for a walk whose lowest word is at the address `bottom`. If that is deeper in the thread's stack than
    /// any walk before, the range that is known to be mapped is extended.
    pub fn begin(&mut self, bottom: usize) {
        self.probed_page = None;
        let page = bottom & !(PAGE - 1);
        if self.reserved.contains(&bottom) && bottom < self.mapped_from {
            // SAFETY: with MS_ASYNC, `msync` changes nothing. It only fails if part of the range is unmapped.
            let gapless = unsafe { libc::syscall(libc::SYS_msync, page, self.mapped_from - page, libc::MS_ASYNC) } == 0;
            if gapless {
                self.mapped_from = page;
            }
        }
    }

    /// Whether `address` is an aligned word of the thread's own stack, which stays readable as long as the thread
    /// lives.
    pub fn is_on_thread_stack(&self, address: usize) -> bool {
        address.is_multiple_of(8) && (self.mapped_from..self.reserved.end).contains(&address)
    }

    /// Reads the word at `address`, if it is aligned and readable. It may lie on another stack, such as a coroutine's
    /// or a signal handler's, but each page there costs a system call.
    pub fn read(&mut self, address: usize) -> Option<usize> {
        let readable = self.is_on_thread_stack(address) || (address.is_multiple_of(8) && self.probe(address));
        // SAFETY: the address is aligned and in readable memory.
        readable.then(|| unsafe { (address as *const usize).read_volatile() })
    }

    /// Asks the kernel whether the page of `address` is readable. This changes `errno`.
    fn probe(&mut self, address: usize) -> bool {
        let page = Some(address / PAGE);
        if self.probed_page != page && address >= PAGE {
            // SAFETY: the kernel first reads the new signal mask from `address`, and fails with EFAULT if it cannot.
            // Only then does it reject the invalid operation -1 with EINVAL, so the mask never changes. Sandboxes that
            // forbid process_vm_readv allow this call.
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
        // SAFETY: this makes a new anonymous mapping, and touches no existing memory.
        let forbidden = unsafe { libc::mmap(0 as _, PAGE, libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0) };
        let mut memory = StackMemory::of_this_thread();
        memory.begin(on_stack);
        assert_eq!((memory.is_on_thread_stack(on_stack), memory.read(on_stack)), (true, Some(41)));
        assert_eq!((memory.is_on_thread_stack(on_heap), memory.read(on_heap)), (false, Some(42)));
        for address in [0, 8, on_stack + 1, forbidden as usize, usize::MAX - 7] {
            assert_eq!(memory.read(address), None, "{address:#x}");
        }
    }
}
