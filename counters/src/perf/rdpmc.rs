//! Reads a hardware counter without a system call.
//!
//! For each event the kernel shares a page with the process. It names the processor's register that holds the event
//! now, and an offset to add to that. An instruction reads the register, which is `rdpmc` on x86-64. perf_event_open(2) describes the
//! protocol under "MMAP layout".

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{Ordering, compiler_fence};

use perf_event_open_sys::bindings::perf_event_mmap_page;
use popmeter_primitives::address_space::page_size;

/// The bit `cap_user_rdpmc` of the page's capabilities: user space may execute `rdpmc`.
const USER_RDPMC: u64 = 1 << 2;

/// The mapped page of one event.
pub struct RdpmcPage(*const perf_event_mmap_page);

/// Whether this is the process that mapped the events' pages, and not a forked child, which does not inherit them. It
/// reads a page that the kernel zeroes in a child, however that was forked. Returns `None` if the kernel cannot do so.
fn is_parent() -> Option<bool> {
    static MARKER_PAGE: OnceLock<Option<usize>> = OnceLock::new();
    // SAFETY: the page is a new private mapping that is never unmapped.
    unsafe {
        let marker = MARKER_PAGE.get_or_init(|| {
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let page = libc::mmap(std::ptr::null_mut(), page_size(), access, kind, -1, 0);
            if page == libc::MAP_FAILED || libc::madvise(page, page_size(), libc::MADV_WIPEONFORK) != 0 {
                return None;
            }
            page.cast::<u8>().write(1);
            Some(page as usize)
        });
        marker.map(|marker| (marker as *const u8).read_volatile() == 1)
    }
}

impl RdpmcPage {
    /// Maps the page of the perf event that `descriptor` refers to.
    pub fn map(descriptor: c_int) -> Option<Self> {
        is_parent()?;
        // SAFETY: this makes a new mapping or fails, and touches no existing memory.
        let page =
            unsafe { libc::mmap(std::ptr::null_mut(), page_size(), libc::PROT_READ, libc::MAP_SHARED, descriptor, 0) };
        (page != libc::MAP_FAILED).then(|| Self(page.cast()))
    }

    /// The event's count, or `None` if it cannot be read from a register. Only the counted thread may call this.
    pub fn count(&self) -> Option<u64> {
        if !is_parent()? {
            return None;
        }
        // SAFETY: `count` calls this only if the page says that user space may read the counter.
        let register = |index| unsafe { popmeter_arch::event_counter(index) };
        // SAFETY: the page is mapped, since this process is not a forked child.
        unsafe { count(self.0, register) }
    }
}

impl Drop for RdpmcPage {
    fn drop(&mut self) {
        if is_parent() == Some(true) {
            // SAFETY: this is the mapping that `map` made.
            unsafe { libc::munmap(self.0.cast_mut().cast(), page_size()) };
        }
    }
}

/// Computes an event's count from its page. `register` executes `rdpmc`. Returns `None` unless the event is on a
/// register that user space may read, and has never been multiplexed.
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
    // `lock` is a sequence lock: the kernel changes it whenever it updates the page, and the read is then repeated.
    loop {
        let sequence = field!(lock);
        compiler_fence(Ordering::SeqCst);
        // The index is the number of the register plus 1, or 0 while the event has none.
        let index = field!(index);
        let width = u32::from(field!(pmc_width));
        let is_readable = field!(__bindgen_anon_1.capabilities) & USER_RDPMC != 0
            && index.checked_sub(1).is_some_and(popmeter_arch::is_plain_counter)
            && (1..=64).contains(&width);
        let count = (is_readable && field!(time_enabled) == field!(time_running)).then(|| {
            // The register has only `width` bits, and its value is signed.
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
        // SAFETY: `page` points at a local variable that is still alive.
        assert_eq!(unsafe { count(page, register) }, Some(5040));
    }

    #[test]
    fn no_register_is_read_that_is_forbidden_or_shared_or_gone_or_holds_fractions() {
        let changes: [fn(&mut perf_event_mmap_page); 4] = [
            |page| page.__bindgen_anon_1.capabilities = 0,
            |page| page.time_enabled = 9,
            |page| page.index = 0,
            |page| page.index = (1 << 29) + 1,
        ];
        for change in changes {
            let mut page = page();
            change(&mut page);
            // SAFETY: the page is alive.
            assert_eq!(unsafe { count(&page, |_| panic!("rdpmc would fault")) }, None);
        }
    }
}
