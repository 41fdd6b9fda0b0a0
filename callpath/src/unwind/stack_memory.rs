//! Reads stack words without ever faulting, even if wrong unwind information leads to an unmapped address.

use std::ops::Range;

use popmeter_primitives::address_space::page_size;

use crate::memory::{PAGE, is_page_readable};

/// More than the size of glibc's descriptor of a thread.
const DESCRIPTOR_BYTES: usize = 4096;

/// What is known about which memory a walk on one thread may read. It must be used only on that thread.
pub struct StackMemory {
    /// The thread's stack. For the main thread this is only the range into which the stack may grow: its lower part is
    /// unmapped, or may be taken by the heap.
    reserved: Range<usize>,
    /// Every page from this address to the end of `reserved` is known to be mapped.
    mapped_from: usize,
    /// The number of the last page outside that range which the current walk has found readable.
    probed_page: Option<usize>,
}

impl StackMemory {
    /// This does not use `pthread_getattr_np`, which calls the program's `malloc`. The thread may be inside that, and
    /// in a thread that never allocates, the first call reserves 64 MiB of address space.
    pub fn of_this_thread() -> Self {
        let mut memory = Self { reserved: 0..0, mapped_from: 0, probed_page: None };
        memory.reserved = memory.block_of_pthread().unwrap_or_else(main_stack);
        memory.mapped_from = memory.reserved.end;
        memory
    }

    /// The memory that glibc has mapped or been given as the calling thread's stack. `None` on the main thread.
    ///
    /// glibc puts a thread's descriptor at the top of that block, and stores the block's address and size in two
    /// adjacent words of the descriptor. Their offset differs between versions, so they are recognised by their values.
    fn block_of_pthread(&mut self) -> Option<Range<usize>> {
        // SAFETY: the call takes nothing and cannot fail.
        let descriptor = unsafe { libc::pthread_self() } as usize;
        let end = popmeter_arch::end_of_descriptor().unwrap_or(descriptor + DESCRIPTOR_BYTES);
        for address in (descriptor..end - 8).step_by(8) {
            let block = stack_block(self.read(address)?, self.read(address + 8)?, descriptor, address);
            if block.is_some() {
                return block;
            }
        }
        None
    }

    /// The size of the thread's stack in bytes.
    pub fn size(&self) -> usize {
        self.reserved.len()
    }

    /// Prepares for a walk whose lowest word is at the address `bottom`. If that is deeper in the thread's stack than
    /// any walk before, the range that is known to be mapped is extended.
    pub fn begin(&mut self, bottom: usize) {
        self.probed_page = None;
        let page = bottom & !(page_size() - 1);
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
        if self.probed_page != page {
            self.probed_page = page.filter(|&page| is_page_readable(page));
        }
        self.probed_page == page
    }
}

/// The block of `size` bytes at `start`, if the `descriptor` and its word at `address` lie at the top of that.
fn stack_block(start: usize, size: usize, descriptor: usize, address: usize) -> Option<Range<usize>> {
    /// Nothing is mapped below this address. A smaller number, such as the thread's id, would pass the other checks
    /// together with a pointer into the descriptor.
    const LOWEST_ADDRESS: usize = 1 << 16;
    let has_tls_at_top = popmeter_arch::end_of_descriptor().is_some();
    // The most that the descriptor, its alignment and any thread-local storage above it can take of the block.
    let top_bytes = if has_tls_at_top { 1 << 30 } else { 2 * DESCRIPTOR_BYTES };
    let end = start.checked_add(size)?;
    let is_at_top = (LOWEST_ADDRESS..descriptor).contains(&start) && (address..descriptor + top_bytes).contains(&end);
    // With much room at the top, even a larger number and a pointer could pass. But no block is larger than its address.
    let is_size = size >= libc::PTHREAD_STACK_MIN && (size < start || !has_tls_at_top);
    (is_size && is_at_top).then_some(start..end)
}

/// The addresses into which the main thread's stack may grow.
fn main_stack() -> Range<usize> {
    unsafe extern "C" {
        /// The stack pointer with which the process has started. The loader defines it.
        static __libc_stack_end: usize;
    }
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the call only fills in `limit`, and the variable does not change once the process runs.
    let end = unsafe {
        libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
        (__libc_stack_end + 1).next_multiple_of(page_size())
    };
    end.saturating_sub(limit.rlim_cur as usize)..end
}

#[cfg(test)]
mod tests {
    use std::ffi::c_void;
    use std::mem::MaybeUninit;

    use super::*;

    #[test]
    fn a_threads_stack_is_the_one_that_the_c_library_reports() {
        extern "C" fn compare(result: *mut c_void) -> *mut c_void {
            let (mut attributes, mut start, mut size, mut guard) = (MaybeUninit::uninit(), std::ptr::null_mut(), 0, 0);
            // SAFETY: the attributes are initialised before they are read, and `result` points at two ranges.
            unsafe {
                libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr());
                libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
                libc::pthread_attr_getguardsize(attributes.as_ptr(), &mut guard);
                *result.cast() =
                    [start as usize - guard..start as usize + size, StackMemory::of_this_thread().reserved];
            }
            result
        }
        let mut given = vec![0u8; 200_000];
        for (size, is_given) in [(8 << 20, false), (128 << 10, false), (given.len(), true)] {
            let (mut attributes, mut thread, mut ranges) = (MaybeUninit::uninit(), 0, [0..1usize, 0..2]);
            // SAFETY: the attributes are initialised before their use, and the thread ends before its stack does.
            unsafe {
                libc::pthread_attr_init(attributes.as_mut_ptr());
                libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), size);
                if is_given {
                    libc::pthread_attr_setstack(attributes.as_mut_ptr(), given.as_mut_ptr().cast(), size);
                }
                libc::pthread_create(&mut thread, attributes.as_ptr(), compare, (&raw mut ranges).cast());
                libc::pthread_join(thread, std::ptr::null_mut());
            }
            assert_eq!(ranges[0], ranges[1], "{size}");
        }
    }

    #[test]
    fn no_thread_id_passes_for_a_stack_together_with_the_pointer_that_follows_it() {
        let descriptor = 0x7f00_0000_0000;
        for id in 0..100_000 {
            assert_eq!(stack_block(id, descriptor + 0x2e0, descriptor, descriptor + 0x2d0), None, "{id}");
        }
        let start = descriptor + 0x940 - (8 << 20);
        assert_eq!(stack_block(start, 8 << 20, descriptor, descriptor + 0x690), Some(start..descriptor + 0x940));
    }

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
