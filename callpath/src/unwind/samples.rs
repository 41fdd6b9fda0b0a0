//! Takes the stack samples of one thread, and stores them as a tree.
//!
//! A sample is taken in a signal handler, so modules come from the lock-free code table, and the only lock that is
//! taken is that of popmeter's own allocator. Each sample carries a tag and a fixed number of
//! amounts, whose meaning is up to the caller. (The recorder's tag names the call that preceded the sample, and its
//! amounts are CPU time and counter values.) Samples with the same tag and stack share a node, where their amounts are
//! summed.

use std::sync::atomic::Ordering;

use gimli::UnwindContext;

use popmeter_arch::Interruption;
use popmeter_primitives::{OutOfMemory, try_on_own_stack};
use popmeter_recording::Address;

use crate::eh_frame::UnwindRule;
use crate::loader::code_table::{self, CodeSegment, ModuleSignature};
use crate::loader::epoch;
use crate::unwind::stack_memory::StackMemory;
use crate::unwind::step::{FrameCursor, MAX_FRAMES, WalkEnd};

/// The most nodes in a tree. A sample that needs a new node in a full tree is dropped.
const MAX_NODES: usize = 1 << 16;
/// The number of entries in each thread's direct-mapped cache of unwind rules.
const CACHED_RULES: usize = 512;

/// One frame of a sampled stack, with its addresses as they are in memory.
#[derive(Clone, Copy)]
struct SampledFrame {
    code: &'static CodeSegment,
    /// An address inside the instruction that the frame is executing.
    pc: usize,
    /// The start of the function that contains `pc`.
    function: usize,
}

/// What tells a node of the tree from its siblings.
#[derive(Clone, Copy)]
enum SampleLabel {
    /// Labels a child of the root, where each sample's path starts. `is_lost` says that the walk did not reach the
    /// ceiling or the outermost frame.
    Start {
        tag: u64,
        is_lost: bool,
    },
    Frame(SampledFrame),
}

/// A node of the tree. Links are indices into `SampleTree::nodes`. As a child or sibling, 0 means that there is none.
struct SampleNode {
    label: SampleLabel,
    parent: u32,
    first_child: u32,
    next_sibling: u32,
    /// The number of samples whose innermost frame is this node.
    count: u32,
    /// The index in `SampleTree::sums` at which this node's sums start. It is valid only if `count` is not 0.
    sums: u32,
}

/// All samples of a thread that have the same stack and the same tag.
pub struct SampledStack {
    /// The tag that was given to [`SampleTree::take`].
    pub tag: u64,
    /// The code address of each frame, innermost first.
    pub frames: Vec<Address>,
    /// `Outermost` if the stack is complete up to the ceiling, and otherwise `Lost`.
    pub end: WalkEnd,
    /// The number of samples.
    pub count: u64,
    /// Whether the thread's most recent sample is one of these.
    pub has_latest: bool,
    /// For each of the amounts that were given to [`SampleTree::take`], its sum over these samples.
    pub sums: Vec<u64>,
}

/// The state of the unwinder that runs in the signal handler.
struct SampleUnwinder {
    memory: StackMemory,
    /// A direct-mapped cache from a code address to its frame and unwind rule.
    rules: Vec<Option<(SampledFrame, Option<UnwindRule>)>>,
    /// Scratch space for evaluating unwind information.
    context: Box<UnwindContext<usize>>,
    /// The frames of the last walk, innermost first.
    frames: Vec<SampledFrame>,
}

/// The samples of one thread, or of several threads that have used it one after the other.
#[derive(Default)]
pub struct SampleTree {
    /// This is made for the first sample, so a thread that hardly computes takes no memory.
    unwinder: Option<SampleUnwinder>,
    /// Node 0 is the root.
    nodes: Vec<SampleNode>,
    /// The sums of the amounts: `width` of them for each node that has samples.
    sums: Vec<u64>,
    /// The number of amounts in a sample.
    width: usize,
    /// The node of the most recent sample.
    latest: u32,
}

impl SampleUnwinder {
    fn for_this_thread() -> Self {
        let memory = StackMemory::of_this_thread();
        Self { memory, rules: vec![None; CACHED_RULES], context: Box::default(), frames: Vec::new() }
    }

    /// The frame and the unwind rule at the code address `pc`, or `None` if that is in no known module.
    fn frame_at(&mut self, pc: usize) -> Option<(SampledFrame, Option<UnwindRule>)> {
        let index = (pc ^ pc >> 9) % CACHED_RULES;
        if let Some((frame, rule)) = self.rules[index]
            && frame.pc == pc
            && !frame.code.is_unloaded.load(Ordering::Relaxed)
        {
            return Some((frame, rule));
        }
        let code = code_table::find(pc)?;
        if !self.is_still_loaded(code.signature) {
            code.is_unloaded.store(true, Ordering::Relaxed);
            return None;
        }
        code.is_sampled.store(true, Ordering::Relaxed);
        let (function, rule) = code.table.as_ref()?.look_up(pc, &mut self.context).unwrap_or((code.range.start, None));
        Some(*self.rules[index].insert((SampledFrame { code, pc, function }, rule)))
    }

    /// Whether a module's signature is still in memory. Its last word is not compared, because that may lie beyond the
    /// end of a very short section.
    fn is_still_loaded(&mut self, ModuleSignature { address, words }: ModuleSignature) -> bool {
        (0..3).all(|index| self.memory.read(address + 8 * index) == Some(words[index]))
    }

    /// Fills `self.frames` with the interrupted stack, up to the stack address `ceiling`.
    fn walk(&mut self, at: &Interruption, ceiling: usize) -> WalkEnd {
        self.frames.clear();
        // The walk may read the red zone below the stack pointer, and the registers that the kernel has saved for the
        // handler.
        self.memory.begin(at.stack_pointer.wrapping_sub(popmeter_arch::RED_ZONE).min(at.registers[0]));
        let mut cursor = FrameCursor::interrupted(at);
        while self.frames.len() < MAX_FRAMES {
            if cursor.stack_pointer >= ceiling {
                return WalkEnd::Outermost;
            }
            let Some((frame, rule)) = self.frame_at(cursor.instruction()) else { return WalkEnd::Lost };
            self.frames.push(frame);
            let Some(rule) = rule else { return WalkEnd::Lost };
            if let Err(end) = cursor.step(&rule, &mut |address| self.memory.read(address)) {
                return end;
            }
        }
        WalkEnd::TooDeep
    }
}

impl SampleTree {
    /// Prepares for taking samples on the calling thread. Each sample will have `width` amounts.
    pub fn prepare(&mut self, width: usize) {
        if let Some(unwinder) = &mut self.unwinder {
            unwinder.memory = StackMemory::of_this_thread();
        }
        self.width = width;
    }

    /// Frees all memory but that of the samples taken so far. A program may start and end any number of threads, and
    /// each keeps its tree.
    pub fn release(&mut self) {
        self.unwinder = None;
    }

    /// Adds a sample of the interrupted stack, up to the stack address `ceiling`. The interrupted code must hold none
    /// of popmeter's locks. No sample is taken while any thread is inside `dlclose`.
    pub fn take(&mut self, at: &Interruption, ceiling: usize, tag: u64, amounts: &[u64]) -> Result<(), OutOfMemory> {
        if epoch::is_unloading() { Ok(()) } else { try_on_own_stack(|| self.add(at, ceiling, tag, amounts)) }
    }

    fn add(&mut self, at: &Interruption, ceiling: usize, tag: u64, amounts: &[u64]) -> Result<(), OutOfMemory> {
        let Self { unwinder, nodes, sums, width, latest } = self;
        let unwinder = unwinder.get_or_insert_with(SampleUnwinder::for_this_thread);
        let is_lost = unwinder.walk(at, ceiling) != WalkEnd::Outermost;
        if unwinder.frames.is_empty() {
            return Ok(());
        }
        if nodes.is_empty() {
            let label = SampleLabel::Start { tag: 0, is_lost: false };
            nodes.push(SampleNode { label, parent: 0, first_child: 0, next_sibling: 0, count: 0, sums: 0 });
        }
        let frames = unwinder.frames.iter().rev().map(|&frame| SampleLabel::Frame(frame));
        let mut labels = std::iter::once(SampleLabel::Start { tag, is_lost }).chain(frames);
        let Some(index) = labels.try_fold(0, |parent, label| find_or_add_child(nodes, parent, label)) else {
            return Ok(());
        };
        let leaf = &mut nodes[index as usize];
        if leaf.count == 0 {
            sums.try_reserve(*width)?;
            leaf.sums = sums.len() as u32;
            sums.resize(sums.len() + *width, 0);
        }
        *latest = index;
        leaf.count = leaf.count.saturating_add(1);
        for (sum, &amount) in sums[leaf.sums as usize..][..*width].iter_mut().zip(amounts) {
            *sum = sum.saturating_add(amount);
        }
        Ok(())
    }

    /// All distinct samples so far. Those with a frame in a module that could not be identified before it was unloaded
    /// are left out. This function is not async-signal-safe.
    pub fn read(&self) -> impl Iterator<Item = SampledStack> {
        self.nodes.iter().filter(|node| node.count > 0).filter_map(|leaf| {
            let mut node = leaf;
            let mut frames = Vec::new();
            loop {
                match node.label {
                    SampleLabel::Frame(SampledFrame { code, pc, function }) => {
                        let [offset, function] = [pc, function].map(|address| address.wrapping_sub(code.bias) as u64);
                        frames.push(Address { module: code.module()?, offset, function });
                        node = &self.nodes[node.parent as usize];
                    }
                    SampleLabel::Start { tag, is_lost } => {
                        let end = if is_lost { WalkEnd::Lost } else { WalkEnd::Outermost };
                        let sums = self.sums[leaf.sums as usize..][..self.width].to_vec();
                        let has_latest = std::ptr::eq(leaf, &self.nodes[self.latest as usize]);
                        return Some(SampledStack { tag, frames, end, count: leaf.count.into(), has_latest, sums });
                    }
                }
            }
        })
    }
}

/// Whether the interrupted code is known to be outside the C library and the program's allocator, so that the signal
/// handler may call functions that take their locks. That is so if the whole stack can be unwound, and only its
/// outermost frames, which have started the thread, lie in those modules. This must run on a stack of popmeter's.
pub fn is_outside_c_library(at: &Interruption) -> bool {
    /// `_start`, `__libc_start_main` and its helper, or `clone` and `start_thread`.
    const STARTING_FRAMES: usize = 3;
    let mut unwinder = SampleUnwinder::for_this_thread();
    !epoch::is_unloading()
        && unwinder.walk(at, usize::MAX) == WalkEnd::Outermost
        && unwinder.frames.first().is_some_and(|innermost| !innermost.code.is_c_library)
        && unwinder.frames.iter().rev().skip(STARTING_FRAMES).all(|frame| !frame.code.is_c_library)
}

/// The child of `parent` that has this label. It is added if it is new. Returns `None` if the tree is full.
fn find_or_add_child(nodes: &mut Vec<SampleNode>, parent: u32, label: SampleLabel) -> Option<u32> {
    let is_same = |other: SampleLabel| match (label, other) {
        (SampleLabel::Start { tag: a, is_lost: x }, SampleLabel::Start { tag: b, is_lost: y }) => (a, x) == (b, y),
        (SampleLabel::Frame(a), SampleLabel::Frame(b)) => a.pc == b.pc && std::ptr::eq(a.code, b.code),
        _ => false,
    };
    let first = nodes[parent as usize].first_child;
    let mut siblings = std::iter::successors(Some(first), |&node| Some(nodes[node as usize].next_sibling))
        .take_while(|&node| node != 0);
    if let Some(child) = siblings.find(|&node| is_same(nodes[node as usize].label)) {
        return Some(child);
    }
    if nodes.len() >= MAX_NODES {
        return None;
    }
    let child = nodes.len() as u32;
    nodes.push(SampleNode { label, parent, first_child: 0, next_sibling: first, count: 0, sums: 0 });
    nodes[parent as usize].first_child = child;
    Some(child)
}
