//! Gets an answer about an object that another thread may free during a call.
//!
//! popmeter asks about a call's arguments only after the call has succeeded, since a question about an invalid handle
//! would raise an error that the program does not get bare. But MPI lets another thread free a datatype or a group as
//! soon as the call has begun. So the calling thread *watches* the handle, which needs no call to MPI. A thread that is
//! about to free a watched object asks the question first, and leaves the answer in the watch.

use std::sync::atomic::{AtomicUsize, Ordering};

use popmeter_primitives::{Mutex, OnceRef, keeping_errno, try_leak};

use crate::adapters::mpi::library::handle::Handle;

const BUCKET_BITS: u32 = 8;
/// The handle in a watch that is not in use. No object has it.
const UNUSED: usize = 0;

/// One call's interest in one object. It is never freed, and is used again once the call has ended.
pub struct Watch<A: 'static> {
    handle: AtomicUsize,
    /// This is locked while MPI is being asked, which keeps the object from being freed meanwhile.
    answer: Mutex<Option<A>>,
    next: OnceRef<Self>,
}

impl<A> Watch<A> {
    fn handle(&self) -> Handle {
        Handle(self.handle.load(Ordering::Acquire))
    }

    /// Passes the answer to `read`. Unless a thread that frees the object has left one, it comes from `ask`.
    pub fn answer<T>(&self, ask: impl FnOnce(Handle) -> A, read: impl FnOnce(&mut A) -> T) -> T {
        keeping_errno(|| read(self.answer.lock().get_or_insert_with(|| ask(self.handle()))))
    }

    /// Gives the watch up. It must not be used afterwards.
    pub fn end(&self) {
        keeping_errno(|| {
            let mut answer = self.answer.lock();
            *answer = None;
            self.handle.store(UNUSED, Ordering::Release);
        });
    }
}

/// The watches on one kind of object, by a hash of their handles.
pub struct Watches<A: 'static> {
    buckets: [OnceRef<Watch<A>>; 1 << BUCKET_BITS],
    /// Taken to lengthen a bucket.
    growing: Mutex<()>,
}

impl<A> Watches<A> {
    pub const fn new() -> Self {
        Self { buckets: [const { OnceRef::new() }; 1 << BUCKET_BITS], growing: Mutex::new(()) }
    }

    fn bucket(&self, handle: Handle) -> &OnceRef<Watch<A>> {
        &self.buckets[handle.hash(BUCKET_BITS)]
    }

    fn in_bucket(&self, handle: Handle) -> impl Iterator<Item = &'static Watch<A>> {
        std::iter::successors(self.bucket(handle).get(), |watch| watch.next.get())
    }

    /// Starts to watch `handle`, which need not be valid. `None` if it is null, or there is no memory.
    pub fn begin(&self, handle: Handle) -> Option<&'static Watch<A>> {
        if handle.0 == UNUSED {
            return None;
        }
        let claim = |watch: &&Watch<A>| {
            watch.handle.compare_exchange(UNUSED, handle.0, Ordering::AcqRel, Ordering::Relaxed).is_ok()
        };
        self.in_bucket(handle).find(claim).or_else(|| keeping_errno(|| self.add(handle)))
    }

    #[cold]
    fn add(&self, handle: Handle) -> Option<&'static Watch<A>> {
        let new = &*try_leak(Watch { handle: handle.0.into(), answer: Mutex::new(None), next: OnceRef::new() }).ok()?;
        let _guard = self.growing.lock();
        self.in_bucket(handle).last().map_or(self.bucket(handle), |last| &last.next).set(new);
        Some(new)
    }

    /// Leaves the answer of `ask` in each watch on `handle`. To be called before the object is freed.
    pub fn before_free(&self, handle: Handle, ask: impl Fn(Handle) -> A) {
        for watch in self.in_bucket(handle).filter(|watch| handle.0 != UNUSED && watch.handle() == handle) {
            keeping_errno(|| {
                let mut answer = watch.answer.lock();
                // The call may have ended meanwhile.
                if watch.handle() == handle {
                    answer.get_or_insert_with(|| ask(handle));
                }
            });
        }
    }
}
