//! The user regions and instrumented functions that one thread has begun and not yet ended.

use popmeter_primitives::{OutOfMemory, try_on_own_stack};
use popmeter_recording::Operation;

use crate::accounting::path_node::PathNode;

/// One visit of an instrumented function.
#[derive(Clone, Copy)]
pub(crate) struct FunctionActivation {
    /// The address at which the function starts.
    pub code: usize,
    /// The address that the function returns to.
    pub caller: usize,
    /// The return address of the function's call of the entry hook.
    pub hook: usize,
    /// The function's stack pointer at that call.
    pub stack_pointer: usize,
    /// The tick at which the function was entered.
    pub since: u64,
}

/// Says which region or instrumented function has begun, apart from its place in the call tree. So it can be begun
/// again elsewhere.
#[derive(Clone, Copy)]
pub struct RegionKey {
    pub(crate) operation: &'static Operation,
    /// `None` for a region that is not a function.
    pub(crate) function: Option<FunctionActivation>,
}

impl RegionKey {
    pub fn region(operation: &'static Operation) -> Self {
        Self { operation, function: None }
    }

    pub(crate) fn code(&self) -> usize {
        self.function.map_or(0, |function| function.code)
    }

    /// Whether both are the same region, or visits of the same function.
    pub(crate) fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self.operation, other.operation) && self.code() == other.code()
    }
}

/// A region or an instrumented function that a thread is in.
#[derive(Clone, Copy)]
pub(crate) struct OpenRegion {
    pub key: RegionKey,
    /// The region's call path. A region that is nested too deeply has that of the region around it.
    pub path: &'static PathNode,
    /// The thread's base before the region began.
    pub outer: &'static PathNode,
    /// The thread's nesting level when the region began: how many teams and tasks it was in.
    pub level: usize,
    /// How many recursive visits of the region are open that have got no call path of their own.
    pub folded: u64,
    /// The stack address at which walks inside this region stop.
    pub ceiling: usize,
}

/// One thread's open regions, the outermost first.
#[derive(Default)]
pub(crate) struct RegionStack {
    pub open: Vec<OpenRegion>,
}

impl RegionStack {
    /// For call paths that hang directly under their base, and so need no stack walk.
    pub const EMPTY: &Self = &Self { open: Vec::new() };

    /// The stack address at which a walk below `base` stops. The frames from there up are on the path to `base`
    /// already, apart from the frame of the innermost instrumented function.
    pub fn ceiling(&self, base: &PathNode) -> usize {
        self.open.iter().rfind(|region| std::ptr::eq(region.path, base)).map_or(usize::MAX, |region| region.ceiling)
    }

    /// The keys of the regions from `index` on, the outermost first.
    #[cold]
    #[inline(never)]
    pub fn keys_from(&self, index: usize) -> Result<Vec<RegionKey>, OutOfMemory> {
        try_on_own_stack(|| Ok(self.open[index..].iter().map(|region| region.key).collect()))
    }

    /// The index of the innermost region that satisfies `is_wanted`, unless that was begun at another nesting level.
    #[inline(always)]
    pub fn innermost(&self, level: usize, is_wanted: impl Fn(&RegionKey) -> bool) -> Option<usize> {
        let found = self.open.iter().rposition(|region| is_wanted(&region.key));
        found.filter(|&index| self.open[index].level == level)
    }

    /// The innermost instrumented function that was begun at the nesting level `level`, with its index.
    pub fn innermost_function(&self, level: usize) -> Option<(usize, FunctionActivation)> {
        let mut own = self.open.iter().enumerate().rev().take_while(|(_, region)| region.level == level);
        own.find_map(|(index, region)| Some((index, region.key.function?)))
    }
}
