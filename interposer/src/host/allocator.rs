//! popmeter's heap.
//!
//! popmeter does not use `malloc`: the program may have replaced it, or may be inside it when it calls popmeter or gets
//! a signal. When an allocation fails, Rust would abort the program. Here it panics with [`OutOfMemory`] instead, which
//! stops only the step that needed the memory.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::{Cell, UnsafeCell};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use dlmalloc::Dlmalloc;
use popmeter_primitives::{
    Mutex, MutexGuard, OutOfMemory, address_space, allocate_deferring_failure, keeping_errno, on_own_stack,
};

/// Gives dlmalloc its memory, within popmeter's share of the address space.
struct HeapPages;

// SAFETY: `map` gives new pages of zeros, and dlmalloc returns only what it has got.
unsafe impl dlmalloc::Allocator for HeapPages {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        address_space::map(size).map_or((null_mut(), 0, 0), |start| (start.as_ptr(), size, 0))
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, start: *mut u8, old_size: usize, new_size: usize) -> bool {
        self.free(start.wrapping_add(new_size), old_size - new_size)
    }

    fn free(&self, start: *mut u8, size: usize) -> bool {
        // SAFETY: dlmalloc has got these pages from `alloc`, and has no more use for them.
        unsafe { address_space::unmap(start, size) }
    }

    fn can_release_part(&self, _: u32) -> bool {
        true
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        address_space::page_size()
    }
}

type Heap = Dlmalloc<HeapPages>;

static HEAP: Mutex<Heap> = Mutex::new(Dlmalloc::new_with_allocator(HeapPages));
/// Whether the heap is used only on popmeter's own stacks. That takes system calls, so it starts with a measurement.
static IS_ON_OWN_STACKS: AtomicBool = AtomicBool::new(false);
/// For tests: one more than the number of allocations that are still to succeed, or 0 if none is to fail.
static PLANTED_FAILURE: AtomicU64 = AtomicU64::new(0);

fn with_heap<T>(action: impl FnOnce(&mut Heap) -> T) -> T {
    let locked = || action(&mut HEAP.lock());
    if IS_ON_OWN_STACKS.load(Ordering::Relaxed) { on_own_stack(locked) } else { keeping_errno(locked) }
}

fn allocate(allocate: impl FnOnce(&mut Heap) -> *mut u8) -> *mut u8 {
    let is_planted = PLANTED_FAILURE.load(Ordering::Relaxed) > 0
        && !address_space::is_essential()
        && PLANTED_FAILURE.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)) == Ok(1);
    if is_planted { null_mut() } else { with_heap(allocate) }
}

/// A block for the exception object of a panic, which must be allocated just when there is no memory.
#[repr(C, align(16))]
struct SpareBlock(UnsafeCell<[u8; 128]>);

/// Threads take turns with the block, and each has it only while it unwinds.
struct Spare {
    block: SpareBlock,
    is_taken: AtomicBool,
}

// SAFETY: only the thread that has set `is_taken` uses the block.
unsafe impl Sync for Spare {}

static SPARE: Spare = Spare { block: SpareBlock(UnsafeCell::new([0; _])), is_taken: AtomicBool::new(false) };

impl Spare {
    fn address(&self) -> *mut u8 {
        self.block.0.get().cast()
    }

    /// Waits for the block, if this thread is panicking and `layout` fits. It gives up after a second, since this
    /// thread may be the one that has it.
    fn take(&self, layout: Layout) -> Option<*mut u8> {
        let fits = layout.size() <= size_of::<SpareBlock>() && layout.align() <= align_of::<SpareBlock>();
        for _ in (0..1000).take_while(|_| fits && std::thread::panicking()) {
            if !self.is_taken.swap(true, Ordering::Acquire) {
                return Some(self.address());
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        None
    }
}

struct OwnAllocator;

#[global_allocator]
static ALLOCATOR: OwnAllocator = OwnAllocator;

// SAFETY: every block comes from dlmalloc under its lock, or is the spare one, and goes back to where it came from.
unsafe impl GlobalAlloc for OwnAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller vouches for the layout.
        let malloc = |heap: &mut Heap| unsafe { heap.malloc(layout.size(), layout.align()) };
        let block = allocate_deferring_failure(layout, || allocate(malloc));
        if block.is_null() { SPARE.take(layout).unwrap_or(block) } else { block }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        if block == SPARE.address() {
            return if new_size <= size_of::<SpareBlock>() { block } else { null_mut() };
        }
        // SAFETY: the caller vouches for the block and its layout.
        allocate(|heap| unsafe { heap.realloc(block, layout.size(), layout.align(), new_size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if block == SPARE.address() {
            return SPARE.is_taken.store(false, Ordering::Release);
        }
        // SAFETY: the caller vouches for the block and its layout.
        with_heap(|heap| unsafe { heap.free(block, layout.size(), layout.align()) })
    }
}

/// Ends the present step as a failed allocation does.
pub fn run_out_of_memory() -> ! {
    address_space::release_headroom();
    std::panic::resume_unwind(Box::new(OutOfMemory))
}

/// Makes a failed allocation panic instead of abort.
pub fn panic_when_out_of_memory() {
    unsafe extern "Rust" {
        /// This is defined in `alloc_error_hook.rs`, beside `build.rs`.
        safe fn popmeter_set_alloc_error_hook(hook: fn(Layout));
    }
    popmeter_set_alloc_error_hook(|_| run_out_of_memory());
}

/// Keeps the heap off the program's stacks from now on. With `planted_failure`, the allocation of that number fails.
pub fn begin_measuring(planted_failure: Option<u64>) {
    IS_ON_OWN_STACKS.store(true, Ordering::Relaxed);
    PLANTED_FAILURE.store(planted_failure.unwrap_or(0), Ordering::Relaxed);
}

/// Has the heap locked across each `fork`, so that the child finds it whole. To be called once, and early: the lock is
/// then taken only after the program's own handlers have run.
pub fn lock_across_forks() {
    struct HeldHeap(Cell<Option<MutexGuard<'static, Heap>>>);
    // SAFETY: only the thread that holds the heap's lock uses the cell.
    unsafe impl Sync for HeldHeap {}
    static HELD: HeldHeap = HeldHeap(Cell::new(None));
    extern "C" fn lock() {
        HELD.0.set(Some(keeping_errno(|| HEAP.lock())));
    }
    extern "C" fn unlock() {
        drop(HELD.0.take());
    }
    // SAFETY: the handlers only take and release a futex.
    unsafe { libc::pthread_atfork(Some(lock), Some(unlock), Some(unlock)) };
}
