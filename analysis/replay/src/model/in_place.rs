//! Appending to a vector without a copy.

/// Use this instead of `push` for what the replay appends in every call of the program.
///
/// `push` gets a finished value, which the compiler writes to the stack field by field and then copies in large pieces.
/// A processor stalls when it loads what several recent stores have written.
pub trait PushInPlace<T> {
    /// Makes room first, and then has `make` write the value there.
    fn push_with(&mut self, make: impl FnOnce() -> T);
}

impl<T> PushInPlace<T> for Vec<T> {
    #[inline(always)]
    fn push_with(&mut self, make: impl FnOnce() -> T) {
        self.extend(std::iter::once_with(make));
    }
}
