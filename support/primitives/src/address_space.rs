//! Maps the memory for popmeter's heap and stacks, and keeps it from using up what the program needs.
//!
//! Without a limit on the address space (`ulimit -v`) or on data (`ulimit -d`), any mapping is tried. Under such a
//! limit there are two rules, which are checked anew for each mapping, since the program may change the limit:
//!
//! - While the program runs, popmeter stays within its [`share`] of the limit.
//! - It always leaves some *headroom* unmapped, so that the C library and MPI can still allocate.
//!
//! Memory is mapped by direct system calls, since this also happens in signal handlers. MPI libraries patch hooks into the C
//! library's `mmap` and its kin. Those hooks take locks, and UCX has each function spin while it installs its hook.

use std::ffi::{c_long, c_void};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::out_of_memory::OutOfMemory;

/// popmeter's share is this fraction of the limit, or [`LEAST_SHARE`] bytes if that is more.
const SHARE_DIVISOR: usize = 32;
const LEAST_SHARE: usize = 4 << 20;
/// Up to this many bytes are mapped without regard to headroom. They are needed to start, and to report a failure.
const START_UP_BYTES: usize = 1 << 20;

/// The bytes that are mapped now.
static MAPPED: AtomicUsize = AtomicUsize::new(0);
/// The bytes that the user's settings add to the share.
static GRANTED: AtomicUsize = AtomicUsize::new(0);
/// The number of calls of [`beyond_share`] that are in progress, and that of [`as_essential`].
static BEYOND_SHARE: AtomicUsize = AtomicUsize::new(0);
static ESSENTIAL: AtomicUsize = AtomicUsize::new(0);
static HEADROOM: AtomicUsize = AtomicUsize::new(2 << 20);
/// Whether the kernel locks each new mapping, as it does after `mlockall(MCL_FUTURE)`.
static LOCKS_NEW_MAPPINGS: AtomicBool = AtomicBool::new(false);
/// Whether memory must be unmapped through the C library. See [`announce_unmapping`].
static ANNOUNCES_UNMAPPING: AtomicBool = AtomicBool::new(false);

/// The size of a page in bytes. On aarch64 it is 4, 16 or 64 KiB. This function is async-signal-safe.
pub fn page_size() -> usize {
    // SAFETY: the call takes only a number, and the kernel always passes this entry.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// The lower of the process's limits on address space and on data, in bytes, if it has one.
fn limit() -> Option<usize> {
    let of = |resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the call only fills in `limit`.
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur
    };
    Some(of(libc::RLIMIT_AS).min(of(libc::RLIMIT_DATA)))
        .filter(|&bytes| bytes != libc::RLIM_INFINITY)
        .map(|bytes| bytes as _)
}

/// The bytes that popmeter may map while the program runs, before any [`grant`]. `None` if there is no limit.
pub fn share() -> Option<usize> {
    limit().map(|limit| (limit / SHARE_DIVISOR).max(LEAST_SHARE))
}

/// Whether popmeter has used half of its share. Caches should then stop growing, and leave the rest to the recording.
pub fn is_scarce() -> bool {
    share().is_some_and(|share| MAPPED.load(Relaxed) > share.saturating_add(GRANTED.load(Relaxed)) / 2)
}

/// Lets popmeter map `bytes` more than its share, because the user has asked for that much memory.
pub fn grant(bytes: usize) {
    GRANTED.store(bytes, Relaxed);
}

/// Runs `work` with `counter` raised by one.
fn counted<T>(counter: &AtomicUsize, work: impl FnOnce() -> T) -> T {
    struct Lower<'a>(&'a AtomicUsize);
    impl Drop for Lower<'_> {
        fn drop(&mut self) {
            self.0.fetch_sub(1, Relaxed);
        }
    }
    counter.fetch_add(1, Relaxed);
    let _lower = Lower(counter);
    work()
}

/// Runs `work`, during which popmeter may take more than its share, as the program has ended or waits for it.
pub fn beyond_share<T>(work: impl FnOnce() -> T) -> T {
    counted(&BEYOND_SHARE, work)
}

/// Runs `work`, during which popmeter may take the headroom too. This is for small steps that other ranks wait for.
pub fn as_essential<T>(work: impl FnOnce() -> T) -> T {
    counted(&ESSENTIAL, work)
}

/// Whether memory would be refused now only by the kernel. Destructors that run during a panic must not fail.
pub fn is_essential() -> bool {
    ESSENTIAL.load(Relaxed) > 0 || std::thread::panicking()
}

/// Releases a quarter of the headroom. To be called when memory has run out, since dealing with that takes memory too.
pub fn release_headroom() {
    HEADROOM.store(HEADROOM.load(Relaxed) / 4 * 3, Relaxed);
}

/// Keeps later mappings from being locked, so that they do not count against the program's `ulimit -l`.
pub fn avoid_locking() {
    LOCKS_NEW_MAPPINGS.store(true, Relaxed);
}

/// Has [`unmap`] go through the C library from now on. To be called before popmeter's memory holds large messages: MPI may
/// register those pages with the network card, and only its hook in `munmap` tells it that they are gone.
pub fn announce_unmapping() {
    ANNOUNCES_UNMAPPING.store(true, Relaxed);
}

/// # Safety
/// The range must not be used again.
unsafe fn unmap_directly(start: *mut c_void, bytes: usize) -> bool {
    // SAFETY: the caller vouches for the range.
    unsafe { libc::syscall(libc::SYS_munmap, start, bytes) == 0 }
}

fn map_unchecked(bytes: usize) -> Option<*mut c_void> {
    let address = |result: c_long| (result != -1).then_some(result as *mut c_void);
    let [anywhere, access, kind, no_file, offset, may_move] =
        [0, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0, libc::MREMAP_MAYMOVE]
            .map(c_long::from);
    // SAFETY: all calls act on a new mapping, which nothing else knows of.
    unsafe {
        let map = |bytes: usize| address(libc::syscall(libc::SYS_mmap, anywhere, bytes, access, kind, no_file, offset));
        if !LOCKS_NEW_MAPPINGS.load(Relaxed) {
            return map(bytes);
        }
        // Only one page is ever locked, since a mapping that has been unlocked stays so when it grows.
        let page = map(1)?;
        libc::munlock(page, 1);
        let grown = address(libc::syscall(libc::SYS_mremap, page, 1_usize, bytes, may_move));
        if grown.is_none() {
            unmap_directly(page, 1);
        }
        grown
    }
}

/// Whether the kernel would map `bytes` more now.
pub fn has_room_for(bytes: usize) -> bool {
    // SAFETY: the mapping is new, and is removed untouched.
    map_unchecked(bytes).is_some_and(|start| unsafe { unmap_directly(start, bytes) })
}

/// Maps `bytes` of zeros, which must be a number of whole pages. This may change `errno`, and is async-signal-safe.
pub fn map(bytes: usize) -> Result<NonNull<u8>, OutOfMemory> {
    let total = MAPPED.fetch_add(bytes, Relaxed).saturating_add(bytes);
    let is_allowed = is_essential()
        || share().is_none_or(|share| {
            let is_in_share = total <= share.saturating_add(GRANTED.load(Relaxed)) || BEYOND_SHARE.load(Relaxed) > 0;
            is_in_share && (total <= START_UP_BYTES || has_room_for(bytes.saturating_add(HEADROOM.load(Relaxed))))
        });
    let start = is_allowed.then(|| map_unchecked(bytes)).flatten().and_then(|start| NonNull::new(start.cast()));
    if start.is_none() {
        MAPPED.fetch_sub(bytes, Relaxed);
    }
    start.ok_or(OutOfMemory)
}

/// Gives memory back to the system, and returns whether that has worked.
///
/// # Safety
/// The range must consist of whole pages from [`map`], which are not used again.
pub unsafe fn unmap(start: *mut u8, bytes: usize) -> bool {
    // SAFETY: the caller vouches for the range.
    let is_unmapped = unsafe {
        match ANNOUNCES_UNMAPPING.load(Relaxed) {
            true => libc::munmap(start.cast(), bytes) == 0,
            false => unmap_directly(start.cast(), bytes),
        }
    };
    if is_unmapped {
        MAPPED.fetch_sub(bytes, Relaxed);
    }
    is_unmapped
}
