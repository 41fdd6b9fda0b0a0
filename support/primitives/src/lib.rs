//! Building blocks for code that runs inside another program. They leave its `errno` and its stacks alone, report a
//! lack of memory instead of aborting, and never call its `malloc` or the dynamic loader.
//!
//! - `stable_map` and `once_ref` are containers that threads read without a lock, and `mutex` is the lock for the rest.
//! - [`address_space`] maps all of popmeter's memory, within a share of the process's limits. `out_of_memory` has the
//!   error for when that fails, and `deferred_failure` chooses an allocation at which failing is safe.
//! - [`own_stack`] runs slow work on a stack of popmeter's, with the help of [`signal_mask`] and `cancellation`.
//! - `thread_status` is what the modules above remember about the calling thread.

pub mod address_space;
mod cancellation;
mod deferred_failure;
mod errno;
mod mutex;
mod once_ref;
mod out_of_memory;
pub mod own_stack;
pub mod signal_mask;
mod stable_map;
mod thread_status;

pub use cancellation::without_cancellation;
pub use deferred_failure::allocate_deferring_failure;
pub use errno::keeping_errno;
pub use mutex::{Mutex, MutexGuard, holds_lock, raise_after_unlocking};
pub use once_ref::OnceRef;
pub use out_of_memory::{OutOfMemory, describe_panic, try_leak};
pub use own_stack::{on_own_stack, reserve_on_own_stack, try_on_own_stack};
pub use stable_map::StableMap;
pub use thread_status::without_reentry;

/// A hash map for integer keys. Its hasher has a fixed seed, so making one needs no system call for random numbers.
pub type FastMap<K, V> = std::collections::HashMap<K, V, std::hash::BuildHasherDefault<ahash::AHasher>>;
