//! Storage that one thread writes and any thread may read, with no lock and no read-modify-write instruction.
//!
//! Nothing here is ever freed, because the end of the run reads both threads that are still alive and threads that are
//! long gone.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use popmeter_primitives::{OutOfMemory, try_leak};

/// A word that only one thread at a time writes. Its accesses are atomic but unordered, so they compile to plain moves.
#[derive(Debug, Default)]
pub struct RelaxedU64(AtomicU64);

impl RelaxedU64 {
    #[expect(clippy::declare_interior_mutable_const, reason = "each use is meant to be a new word")]
    pub const ZERO: Self = Self(AtomicU64::new(0));

    /// Adds with wrapping, as a load and a store. With two writers at once, an addition could be lost.
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Ordering::Relaxed);
    }

    /// Takes back what has been added. It stops at zero.
    #[inline(always)]
    pub fn subtract(&self, amount: u64) {
        self.set(self.get().saturating_sub(amount));
    }

    #[inline(always)]
    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// A linked list that only grows. One thread appends through a [`ListTail`], while any may iterate.
pub struct AppendList<T: 'static>(OnceLock<&'static ListNode<T>>);

/// A node has its cache lines to itself. Its thread keeps writing to the value, and must not slow down another thread
/// whose memory was allocated next to it.
#[repr(align(64))]
struct ListNode<T: 'static> {
    value: T,
    rest: AppendList<T>,
}

impl<T> Default for AppendList<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> AppendList<T> {
    pub fn iter(&self) -> impl Iterator<Item = &'static T> + use<T> {
        std::iter::successors(self.0.get().copied(), |node| node.rest.0.get().copied()).map(|node| &node.value)
    }
}

/// The writer's end of an [`AppendList`].
pub struct ListTail<T: 'static>(pub &'static AppendList<T>);

impl<T> ListTail<T> {
    pub fn push(&mut self, value: T) -> Result<&'static T, OutOfMemory> {
        let node: &'static ListNode<T> = try_leak(ListNode { value, rest: AppendList::default() })?;
        assert!(self.0.0.set(node).is_ok(), "a list has one writer");
        self.0 = &node.rest;
        Ok(&node.value)
    }
}
