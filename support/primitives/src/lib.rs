//! Building blocks for code that runs inside another program. They leave its `errno` alone, report a lack of memory
//! instead of aborting, and, where threads share them, are read without a lock.

mod errno;
mod once_ref;
mod stable_map;

pub use errno::keeping_errno;
pub use once_ref::OnceRef;
pub use stable_map::StableMap;

/// A hash map for integer keys. Its hasher has a fixed seed, so making one needs no system call for random numbers.
pub type FastMap<K, V> = std::collections::HashMap<K, V, std::hash::BuildHasherDefault<ahash::AHasher>>;

/// The error for a failed allocation. Rust would normally abort the program, so everything that grows during a run
/// grows through `try_reserve` or [`try_leak`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

impl From<std::collections::TryReserveError> for OutOfMemory {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self
    }
}

/// Moves `value` to memory that is never freed. This is `Box::leak(Box::new(value))`, except that it can fail.
pub fn try_leak<T>(value: T) -> Result<&'static mut T, OutOfMemory> {
    let mut room = Vec::new();
    room.try_reserve_exact(1)?;
    room.push(value);
    Ok(&mut room.leak()[0])
}
