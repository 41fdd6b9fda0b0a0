//! A map from the handles of live MPI objects, which all threads read without a lock.
//!
//! Handles can be addresses on the heap, so a program that keeps making and freeing objects need never repeat one. To
//! bound the memory, the entries of freed objects are reused. They stay in their bucket, since a reader may be passing
//! through them.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use popmeter_primitives::{Mutex, OutOfMemory, keeping_errno, try_leak, try_on_own_stack};

use crate::adapters::mpi::library::handle::Handle;

const BUCKET_BITS: u32 = 9;
/// The key of an entry that is free. No live object has this handle.
const VACANT: usize = 0;

type EntryLink<V> = popmeter_primitives::OnceRef<HandleEntry<V>>;

#[derive(Default)]
struct HandleEntry<V: 'static> {
    /// The handle of the live object, or [`VACANT`].
    key: AtomicUsize,
    value: V,
    next: EntryLink<V>,
    /// The handle of the last object that had this entry, even if that is freed. It changes only under the lock.
    latest_key: AtomicUsize,
    /// Counts the objects that have had this entry. It changes only under the lock.
    generation: AtomicU64,
}

pub struct HandleMap<V: 'static> {
    buckets: [EntryLink<V>; 1 << BUCKET_BITS],
    /// Taken to insert or to remove, but not to read.
    lock: Mutex<()>,
}

/// Identifies one object by its entry and generation, even if another object has its handle by now.
pub struct ObjectToken<V: 'static>(&'static HandleEntry<V>, u64);

impl<V: Default> HandleMap<V> {
    pub const fn new() -> Self {
        Self { buckets: [const { EntryLink::new() }; 1 << BUCKET_BITS], lock: Mutex::new(()) }
    }

    #[inline(always)]
    fn bucket(&self, handle: Handle) -> &EntryLink<V> {
        &self.buckets[handle.hash(BUCKET_BITS)]
    }

    #[inline(always)]
    fn entries(&self, handle: Handle) -> impl Iterator<Item = &'static HandleEntry<V>> {
        std::iter::successors(self.bucket(handle).get(), |entry| entry.next.get())
    }

    #[inline(always)]
    fn entry(&self, handle: Handle) -> Option<&'static HandleEntry<V>> {
        let mut entry = self.bucket(handle).get()?;
        while entry.key.load(Ordering::Acquire) != handle.0 {
            popmeter_arch::cold_path();
            entry = entry.next.get()?;
        }
        Some(entry)
    }

    /// Returns the value of a live object. Once that is freed, the value may pass to another.
    #[inline(always)]
    pub fn get(&self, handle: Handle) -> Option<&'static V> {
        self.entry(handle).map(|entry| &entry.value)
    }

    /// Enters a new object, in place of any that had its handle. `reset` must initialise the value, which may have been
    /// another object's.
    #[cold]
    pub fn insert(&self, handle: Handle, reset: impl FnOnce(&V)) -> Result<&'static V, OutOfMemory> {
        try_on_own_stack(|| {
            let _guard = self.lock.lock();
            let had_it = |entry: &&HandleEntry<V>| entry.latest_key.load(Ordering::Relaxed) == handle.0;
            let is_vacant = |entry: &&HandleEntry<V>| entry.key.load(Ordering::Relaxed) == VACANT;
            let entry = match self.entries(handle).find(had_it).or_else(|| self.entries(handle).find(is_vacant)) {
                Some(entry) => entry,
                None => {
                    let new: &'static HandleEntry<V> = try_leak(HandleEntry::default())?;
                    self.entries(handle).last().map_or(self.bucket(handle), |last| &last.next).set(new);
                    new
                }
            };
            entry.latest_key.store(handle.0, Ordering::Relaxed);
            reset(&entry.value);
            entry.generation.fetch_add(1, Ordering::Relaxed);
            entry.key.store(handle.0, Ordering::Release);
            Ok(&entry.value)
        })
    }

    /// Returns a token with which to remove the object after it is freed. It must be taken while the object lives,
    /// since another thread may get the handle afterwards.
    pub fn token(&self, handle: Handle) -> Option<ObjectToken<V>> {
        self.entry(handle).map(|entry| ObjectToken(entry, entry.generation.load(Ordering::Relaxed)))
    }

    /// Removes the object of `token`, unless another object has got its entry meanwhile.
    pub fn remove(&self, token: Option<ObjectToken<V>>) {
        if let Some(ObjectToken(entry, generation)) = token {
            self.vacate(entry, || entry.generation.load(Ordering::Relaxed) == generation);
        }
    }

    /// Removes the entry of `handle` if `is_meant` holds for its value. This is for values that tell which object they
    /// belong to.
    pub fn remove_if(&self, handle: Handle, is_meant: impl FnOnce(&V) -> bool) {
        if let Some(entry) = self.entry(handle) {
            self.vacate(entry, || is_meant(&entry.value));
        }
    }

    fn vacate(&self, entry: &HandleEntry<V>, is_meant: impl FnOnce() -> bool) {
        keeping_errno(|| {
            let _guard = self.lock.lock();
            if is_meant() {
                entry.key.store(VACANT, Ordering::Release);
            }
        });
    }

    /// Removes whatever has `handle`, which MPI has just given to a new object.
    pub fn clear(&self, handle: Handle) {
        if let Some(entry) = self.entry(handle) {
            self.vacate(entry, || entry.key.load(Ordering::Relaxed) == handle.0);
        }
    }
}
