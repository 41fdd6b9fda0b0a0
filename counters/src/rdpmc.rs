//! Reads a counter without a system call, from the page that the kernel shares and from the processor's register.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{Ordering, compiler_fence};

use perf_event_open_sys::bindings::perf_event_mmap_page;

const PAGE: usize = 4096;
/// Among the page's capabilities.
const USER_RDPMC: u64 = 1 << 2;

pub struct Page(*const perf_event_mmap_page);

/// A word that a child finds zero, however it was forked. The child lacks the counters' pages.
fn is_parent() -> Option<bool> {
    static WORD: OnceLock<Option<usize>> = OnceLock::new();
    // SAFETY: the page is new, private, and never unmapped.
    unsafe {
        let word = WORD.get_or_init(|| {
            let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            let page = libc::mmap(std::ptr::null_mut(), PAGE, access, kind, -1, 0);
            (page != libc::MAP_FAILED && libc::madvise(page, PAGE, libc::MADV_WIPEONFORK) == 0).then(|| {
                page.cast::<u8>().write(1);
                page as usize
            })
        });
        word.map(|word| (word as *const u8).read_volatile() == 1)
    }
}

impl Page {
    pub fn map(descriptor: c_int) -> Option<Self> {
        is_parent()?;
        // SAFETY: makes a new mapping, or fails.
        let page = unsafe { libc::mmap(std::ptr::null_mut(), PAGE, libc::PROT_READ, libc::MAP_SHARED, descriptor, 0) };
        (page != libc::MAP_FAILED).then(|| Self(page.cast()))
    }

    /// Only on the thread that is counted.
    pub fn count(&self) -> Option<u64> {
        // SAFETY: it is called only if the page says that user space may read this counter.
        let register = |index| unsafe { popmeter_arch::event_counter(index) };
        // SAFETY: the page is mapped, as this is no child.
        is_parent()?.then(|| unsafe { count(self.0, register) })?
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        if is_parent() == Some(true) {
            // SAFETY: this is the mapping that `map` made.
            unsafe { libc::munmap(self.0.cast_mut().cast(), PAGE) };
        }
    }
}

/// `None` unless the event is on a register that may be read, and has always been on one.
///
/// # Safety
/// `page` must be readable.
unsafe fn count(page: *const perf_event_mmap_page, mut register: impl FnMut(u32) -> u64) -> Option<u64> {
    macro_rules! field {
        ($($name:ident).*) => {
            // SAFETY: the caller vouches for the page, which the kernel may change at any moment.
            unsafe { (&raw const (*page).$($name).*).read_volatile() }
        };
    }
    loop {
        let sequence = field!(lock);
        compiler_fence(Ordering::SeqCst);
        let (index, width) = (field!(index), u32::from(field!(pmc_width)));
        let is_readable =
            field!(__bindgen_anon_1.capabilities) & USER_RDPMC != 0 && index != 0 && (1..=64).contains(&width);
        let count = (is_readable && field!(time_enabled) == field!(time_running)).then(|| {
            let signed = (register(index - 1) << (64 - width)) as i64 >> (64 - width);
            field!(offset).wrapping_add(signed) as u64
        });
        compiler_fence(Ordering::SeqCst);
        if field!(lock) == sequence {
            return count;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page() -> perf_event_mmap_page {
        let mut page = perf_event_mmap_page { index: 3, offset: 1000, pmc_width: 48, ..Default::default() };
        page.__bindgen_anon_1.capabilities = USER_RDPMC;
        page
    }

    #[test]
    fn the_register_is_as_wide_as_the_page_says_and_has_a_sign() {
        let read = |register: u64| {
            let third = |index| if index == 2 { register } else { panic!("register {index}") };
            // SAFETY: the page is alive.
            unsafe { count(&page(), third) }
        };
        assert_eq!([7, (1 << 48) - 10, 0xabcd << 48 | 7].map(read), [Some(1007), Some(990), Some(1007)]);
    }

    #[test]
    fn a_read_that_the_kernel_interrupts_is_made_again() {
        let mut page = page();
        let page = &raw mut page;
        let register = |index| {
            // SAFETY: the page is alive, and is used only through this pointer.
            unsafe {
                if index == 2 {
                    ((*page).lock, (*page).index, (*page).offset) = (2, 1, 5000);
                }
            }
            u64::from(index) + 40
        };
        // SAFETY: as above.
        assert_eq!(unsafe { count(page, register) }, Some(5040));
    }

    #[test]
    fn no_register_is_read_that_is_forbidden_or_shared_or_gone() {
        let changes: [fn(&mut perf_event_mmap_page); 3] =
            [|page| page.__bindgen_anon_1.capabilities = 0, |page| page.time_enabled = 9, |page| page.index = 0];
        for change in changes {
            let mut page = page();
            change(&mut page);
            // SAFETY: the page is alive.
            assert_eq!(unsafe { count(&page, |_| panic!("rdpmc would fault")) }, None);
        }
    }
}
