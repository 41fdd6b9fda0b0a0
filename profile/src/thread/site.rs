//! Describes the call or construct that a thread has come to, in the terms that its call path is looked up by.

use popmeter_callpath::{Key, Origin};
use popmeter_recording::Operation;

use crate::accounting::path_node::PathNode;

/// What a thread has come to, and how to learn the path to it.
#[derive(Clone, Copy)]
pub struct EventSite {
    operation: &'static Operation,
    /// With a stack pointer of 0 if the stack does not matter.
    pub(crate) origin: Origin,
    /// The construct's own code, or 0.
    pub(super) code: usize,
    /// Whether `origin` is in a runtime, and `code` the program's return address.
    is_callback: bool,
}

impl EventSite {
    pub const NO_STACK: Origin = Origin { return_address: 0, stack_pointer: 0, registers: 0 };

    /// A call that the program has made itself.
    #[inline(always)]
    pub fn call(operation: &'static Operation, origin: Origin) -> Self {
        Self { operation, origin, code: 0, is_callback: false }
    }

    /// A runtime's report of a call that the program has made with the return address `caller`.
    #[inline(always)]
    pub fn callback(operation: &'static Operation, origin: Origin, caller: usize) -> Self {
        Self { operation, origin, code: caller, is_callback: true }
    }

    /// Something that belongs directly below the enclosing region.
    #[inline(always)]
    pub fn direct(operation: &'static Operation) -> Self {
        Self::call(operation, Self::NO_STACK)
    }

    /// Names the construct after `code`, which a tail call cannot hide.
    #[inline(always)]
    pub fn with_code(self, code: usize) -> Self {
        Self { code, ..self }
    }

    pub(crate) fn operation(&self) -> &'static Operation {
        self.operation
    }

    pub(crate) fn is_callback(&self) -> bool {
        self.is_callback
    }

    /// The path below `base`, if it is the one that followed `last` the time before. It cannot panic.
    #[inline(always)]
    pub(crate) fn expected(&self, base: &PathNode, last: &PathNode) -> Option<&'static PathNode> {
        let (expected, hit) = last.successor.get()?;
        let key = self.key(base);
        // Word by word, since comparing the arrays as a whole may be compiled to a call.
        let ([a, b, c], [x, y, z]) = (expected.context, key.context);
        let is_same = expected.return_address == key.return_address && expected.stack_pointer == key.stack_pointer;
        (is_same && a == x && b == y && c == z && hit.is_confirmed(stack_word)).then_some(hit.value)
    }

    #[inline(always)]
    pub(super) fn key(&self, base: &PathNode) -> Key {
        cache_key(
            self.origin,
            [std::ptr::from_ref(self.operation) as usize, self.code, std::ptr::from_ref(base) as usize],
        )
    }
}

/// Reads a word for a cache.
#[inline(always)]
pub(super) fn stack_word(address: usize) -> usize {
    // SAFETY: the caches hold only `Stack::dependencies`: aligned words of this thread's stack, which stay mapped.
    unsafe { (address as *const usize).read_volatile() }
}

#[inline(always)]
pub(super) fn cache_key(origin: Origin, context: [usize; 3]) -> Key {
    Key { return_address: origin.return_address, stack_pointer: origin.stack_pointer, context }
}
