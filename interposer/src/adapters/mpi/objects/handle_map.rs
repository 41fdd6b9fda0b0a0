//! A map from the handles of live objects that all threads read without a lock.
//!
//! Handles can be addresses on the heap, so a program that makes and frees objects without end need never repeat
//! one. Entries are therefore used again. They stay in their bucket, where a reader may be passing through them.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use parking_lot::Mutex;
use popmeter_primitives::{OutOfMemory, keeping_errno, try_leak};

use crate::adapters::mpi::library::handle::Handle;

const BUCKET_BITS: u32 = 9;
/// No handle of a live object.
const VACANT: usize = 0;

type EntryLink<V> = popmeter_primitives::OnceRef<HandleEntry<V>>;

#[derive(Default)]
struct HandleEntry<V: 'static> {
    key: AtomicUsize,
    value: V,
    next: EntryLink<V>,
    /// These two change only under the lock.
    latest_key: AtomicUsize,
    generation: AtomicU64,
}

pub struct HandleMap<V: 'static> {
    buckets: [EntryLink<V>; 1 << BUCKET_BITS],
    lock: Mutex<()>,
}

/// Stands for one object, even if its handle is another's by now.
pub struct ObjectToken<V: 'static>(&'static HandleEntry<V>, u64);

impl<V: Default> HandleMap<V> {
    pub const fn new() -> Self {
        Self { buckets: [const { EntryLink::new() }; 1 << BUCKET_BITS], lock: Mutex::new(()) }
    }

    #[inline(always)]
    fn bucket(&self, handle: Handle) -> &EntryLink<V> {
        &self.buckets[handle.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - BUCKET_BITS)]
    }

    #[inline(always)]
    fn entries(&self, handle: Handle) -> impl Iterator<Item = &'static HandleEntry<V>> {
        std::iter::successors(self.bucket(handle).get(), |entry| entry.next.get())
    }

    #[inline(always)]
    fn entry(&self, handle: Handle) -> Option<&'static HandleEntry<V>> {
        let mut entry = self.bucket(handle).get()?;
        while entry.key.load(Ordering::Acquire) != handle.0 {
            entry = entry.next.get()?;
        }
        Some(entry)
    }

    /// The value is the object's own only as long as that lives.
    #[inline(always)]
    pub fn get(&self, handle: Handle) -> Option<&'static V> {
        self.entry(handle).map(|entry| &entry.value)
    }

    /// Enters a new object, in place of any that had its handle. `reset` gets a value that may have been another
    /// object's, and whether that one had the same handle.
    #[cold]
    pub fn insert(&self, handle: Handle, reset: impl FnOnce(&V, bool)) -> Result<&'static V, OutOfMemory> {
        keeping_errno(|| {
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
            reset(&entry.value, entry.latest_key.swap(handle.0, Ordering::Relaxed) == handle.0);
            entry.generation.fetch_add(1, Ordering::Relaxed);
            entry.key.store(handle.0, Ordering::Release);
            Ok(&entry.value)
        })
    }

    /// To be taken while the object lives: once it is freed, another thread may get its handle.
    pub fn token(&self, handle: Handle) -> Option<ObjectToken<V>> {
        self.entry(handle).map(|entry| ObjectToken(entry, entry.generation.load(Ordering::Relaxed)))
    }

    pub fn remove(&self, token: Option<ObjectToken<V>>) {
        if let Some(ObjectToken(entry, generation)) = token {
            self.vacate(entry, || entry.generation.load(Ordering::Relaxed) == generation);
        }
    }

    /// For values that tell which object they are of.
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

    /// For the handle of a new object.
    pub fn clear(&self, handle: Handle) {
        if let Some(entry) = self.entry(handle) {
            self.vacate(entry, || entry.key.load(Ordering::Relaxed) == handle.0);
        }
    }
}
