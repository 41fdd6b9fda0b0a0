//! Describes the call or construct that a thread has come to, in the terms that its call path is looked up by.

use popmeter_callpath::{Origin, PathKey};
use popmeter_recording::Operation;

use crate::accounting::path_node::PathNode;

/// A call or a construct that a thread has come to, with what is needed to find its call path.
#[derive(Clone, Copy)]
pub struct EventSite {
    operation: &'static Operation,
    /// Where the walk up the stack starts. Its stack pointer is 0 if no walk is needed.
    pub(crate) origin: Origin,
    /// The address of the code that the construct is named after, or 0. For a callback, it is the program's return
    /// address.
    pub(super) code: usize,
    /// Whether a runtime's callback reports the event, so that `origin` lies in that runtime and not in the program.
    is_callback: bool,
}

impl EventSite {
    /// The origin of an event whose call path needs no stack walk.
    pub const NO_STACK: Origin = Origin { return_address: 0, stack_pointer: 0, registers: 0 };

    /// A call that the program has made itself.
    #[inline(always)]
    pub fn call(operation: &'static Operation, origin: Origin) -> Self {
        Self { operation, origin, code: 0, is_callback: false }
    }

    /// A runtime's report of a call that the program has made with the return address `caller`, which is 0 if that is not
    /// known.
    #[inline(always)]
    pub fn callback(operation: &'static Operation, origin: Origin, caller: usize) -> Self {
        Self { operation, origin, code: caller, is_callback: true }
    }

    /// An event whose call path hangs directly under the enclosing region, whatever is on the stack.
    #[inline(always)]
    pub fn direct(operation: &'static Operation) -> Self {
        Self::call(operation, Self::NO_STACK)
    }

    /// Names the construct after the code at the address `code`. Unlike a frame on the stack, a tail call cannot hide
    /// that.
    #[inline(always)]
    pub fn with_code(self, code: usize) -> Self {
        Self { code, ..self }
    }

    pub(crate) fn operation(&self) -> &'static Operation {
        self.operation
    }

    /// The address in the program that tells this site from others of the same operation.
    #[inline(always)]
    pub(crate) fn caller(&self) -> usize {
        if self.code == 0 { self.origin.return_address } else { self.code }
    }

    /// The program's stack pointer at the call, or 0 if only a runtime's callback reports that.
    #[inline(always)]
    pub(crate) fn caller_stack_pointer(&self) -> usize {
        if self.is_callback { 0 } else { self.origin.stack_pointer }
    }

    pub(crate) fn is_callback(&self) -> bool {
        self.is_callback
    }

    /// Returns this site's call path under `base`, if it is the one that followed the call `last` the time before and
    /// the stack still matches. This cannot panic.
    #[inline(always)]
    pub(crate) fn expected(&self, base: &PathNode, last: &PathNode) -> Option<&'static PathNode> {
        let (expected, hit) = last.successor.get()?;
        let key = self.key(base);
        // Word by word, since comparing the arrays as a whole may be compiled to a call.
        let ([a, b, c], [x, y, z]) = (expected.context, key.context);
        let is_same = expected.return_address == key.return_address && expected.stack_pointer == key.stack_pointer;
        (is_same && a == x && b == y && c == z && hit.is_confirmed(stack_word)).then_some(hit.value)
    }

    /// The key of this site's call path under `base`, in the thread's cache of paths.
    #[inline(always)]
    pub(super) fn key(&self, base: &PathNode) -> PathKey {
        cache_key(
            self.origin,
            [std::ptr::from_ref(self.operation) as usize, self.code, std::ptr::from_ref(base) as usize],
        )
    }
}

/// Reads a word of the stack, to check a cached call path. `address` must come from one of this thread's caches.
#[inline(always)]
pub(super) fn stack_word(address: usize) -> usize {
    // SAFETY: the caches hold only the addresses that a stack walk has depended on. Those are aligned words of this
    // thread's stack, which stay mapped.
    unsafe { (address as *const usize).read_volatile() }
}

#[inline(always)]
pub(super) fn cache_key(origin: Origin, context: [usize; 3]) -> PathKey {
    PathKey { return_address: origin.return_address, stack_pointer: origin.stack_pointer, context }
}
