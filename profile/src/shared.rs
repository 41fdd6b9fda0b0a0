//! Storage that one thread writes and any may read, with no lock and no read-modify-write instruction.
//! Nothing here is ever freed: the end of the run reads threads that are still alive, and those long gone.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use popmeter_callpath::{OutOfMemory, try_leak};

/// A sum with a single writer.
#[derive(Debug, Default)]
pub struct Sum(AtomicU64);

impl Sum {
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// An append-only list.
pub struct List<T: 'static>(OnceLock<&'static Link<T>>);

struct Link<T: 'static> {
    value: T,
    rest: List<T>,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> List<T> {
    pub fn iter(&self) -> impl Iterator<Item = &'static T> + use<T> {
        std::iter::successors(self.0.get().copied(), |link| link.rest.0.get().copied()).map(|link| &link.value)
    }
}

/// The writer's end of a [`List`].
pub struct Tail<T: 'static>(pub &'static List<T>);

impl<T> Tail<T> {
    pub fn push(&mut self, value: T) -> Result<&'static T, OutOfMemory> {
        let link: &'static Link<T> = try_leak(Link { value, rest: List::default() })?;
        assert!(self.0.0.set(link).is_ok(), "a list has one writer");
        self.0 = &link.rest;
        Ok(&link.value)
    }
}

/// Two words that change together, under a sequence counter.
#[derive(Default)]
pub struct Pair {
    sequence: AtomicU64,
    words: [AtomicU64; 2],
}

impl Pair {
    #[inline(always)]
    pub fn set(&self, [first, second]: [u64; 2]) {
        let sequence = self.sequence.load(Ordering::Relaxed);
        self.sequence.store(sequence + 1, Ordering::Relaxed);
        fence(Ordering::Release);
        self.words[0].store(first, Ordering::Relaxed);
        self.words[1].store(second, Ordering::Relaxed);
        self.sequence.store(sequence + 2, Ordering::Release);
    }

    /// `None` if the writer stays in the middle of a change, as when a signal handler has interrupted it.
    pub fn get(&self) -> Option<[u64; 2]> {
        (0..10_000).find_map(|_| {
            let before = self.sequence.load(Ordering::Acquire);
            let words = [self.words[0].load(Ordering::Relaxed), self.words[1].load(Ordering::Relaxed)];
            fence(Ordering::Acquire);
            let steady = before.is_multiple_of(2) && self.sequence.load(Ordering::Relaxed) == before;
            if !steady {
                std::thread::yield_now();
            }
            steady.then_some(words)
        })
    }
}
