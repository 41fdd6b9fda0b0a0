//! Takes the stack samples of one thread, and stores them as a tree.
//!
//! A sample is taken in a signal handler, so [`SampleTree::take`] neither allocates nor takes a lock: all memory is
//! reserved beforehand, and modules come from the lock-free code table. Each sample carries a tag and a fixed number of
//! amounts, whose meaning is up to the caller. (The recorder's tag names the call that preceded the sample, and its
//! amounts are CPU time and counter values.) Samples with the same tag and stack share a node, where their amounts are
//! summed.

use std::sync::atomic::Ordering;

use corosensei::stack::DefaultStack;
use gimli::UnwindContext;

use popmeter_arch::Interruption;
use popmeter_primitives::OutOfMemory;
use popmeter_recording::Address;

use crate::eh_frame::UnwindRule;
use crate::loader::code_table::{self, CodeSegment, ModuleSignature};
use crate::loader::epoch;
use crate::unwind::stack_memory::StackMemory;
use crate::unwind::step::{FrameCursor, MAX_FRAMES, WalkEnd};

/// The most nodes in a tree. All are reserved at the start, but only pages that are touched take memory. A sample that
/// needs a new node in a full tree is dropped.
const MAX_NODES: usize = 1 << 16;
/// The number of entries in each thread's direct-mapped cache of unwind rules.
const CACHED_RULES: usize = 512;
/// Samples are unwound on a separate stack of this size, because evaluating unwind information can need more stack than
/// the program has left.
const UNWINDER_STACK_BYTES: usize = 128 << 10;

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
    /// The unwinder and the stack that it runs on. They exist between `prepare` and `release`.
    unwinder: Option<(SampleUnwinder, DefaultStack)>,
    /// Node 0 is the root.
    nodes: Vec<SampleNode>,
    /// The sums of the amounts: `width` of them for each node that has samples.
    sums: Vec<u64>,
    /// The number of amounts in a sample.
    width: usize,
    /// The node of the most recent sample.
    latest: u32,
}

fn try_with_capacity<T>(length: usize) -> Result<Vec<T>, OutOfMemory> {
    let mut items = Vec::new();
    items.try_reserve_exact(length)?;
    Ok(items)
}

/// Moves `items` to an allocation of exactly their size. Shrinking the large reservation in place would keep it as a
/// memory mapping of its own, and the kernel limits how many of those a process may have.
fn move_to_exact_allocation<T>(items: &mut Vec<T>) {
    if let Ok(mut tight) = try_with_capacity(items.len()) {
        tight.append(items);
        *items = tight;
    }
}

impl SampleUnwinder {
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
    /// Reserves all memory for taking samples on the calling thread. Each sample will have `width` amounts.
    pub fn prepare(&mut self, width: usize) -> Result<(), OutOfMemory> {
        if let Some((unwinder, _)) = &mut self.unwinder {
            unwinder.memory = StackMemory::of_this_thread();
            return Ok(());
        }
        let mut rules = try_with_capacity(CACHED_RULES)?;
        rules.resize(CACHED_RULES, None);
        self.nodes.try_reserve_exact(MAX_NODES - self.nodes.len())?;
        self.sums.try_reserve_exact(MAX_NODES * width - self.sums.len())?;
        self.width = width;
        if self.nodes.is_empty() {
            let label = SampleLabel::Start { tag: 0, is_lost: false };
            self.nodes.push(SampleNode { label, parent: 0, first_child: 0, next_sibling: 0, count: 0, sums: 0 });
        }
        let memory = StackMemory::of_this_thread();
        let frames = try_with_capacity(MAX_FRAMES)?;
        let stack = DefaultStack::new(UNWINDER_STACK_BYTES).map_err(|_| OutOfMemory)?;
        self.unwinder = Some((SampleUnwinder { memory, rules, context: Box::default(), frames }, stack));
        Ok(())
    }

    /// Frees all memory but that of the samples taken so far. A program may start and end any number of threads, and
    /// each keeps its tree.
    pub fn release(&mut self) {
        self.unwinder = None;
        move_to_exact_allocation(&mut self.nodes);
        move_to_exact_allocation(&mut self.sums);
    }

    /// Adds a sample of the interrupted stack, up to the stack address `ceiling`. All signals must be blocked during
    /// the call, and it may change `errno`. No sample is taken while any thread is inside `dlclose`.
    pub fn take(&mut self, at: &Interruption, ceiling: usize, tag: u64, amounts: &[u64]) {
        if epoch::is_unloading() {
            return;
        }
        let Self { unwinder: Some((unwinder, stack)), nodes, sums, width, latest } = self else { return };
        let is_lost = corosensei::on_stack(stack, || unwinder.walk(at, ceiling)) != WalkEnd::Outermost;
        let frames = unwinder.frames.iter().rev().map(|&frame| SampleLabel::Frame(frame));
        let mut labels = std::iter::once(SampleLabel::Start { tag, is_lost }).chain(frames);
        let Some(leaf) = labels.try_fold(0, |parent, label| find_or_add_child(nodes, parent, label)) else { return };
        if unwinder.frames.is_empty() {
            return;
        }
        *latest = leaf;
        let leaf = &mut nodes[leaf as usize];
        if leaf.count == 0 {
            leaf.sums = sums.len() as u32;
            sums.resize(sums.len() + *width, 0);
        }
        leaf.count = leaf.count.saturating_add(1);
        for (sum, &amount) in sums[leaf.sums as usize..][..*width].iter_mut().zip(amounts) {
            *sum = sum.saturating_add(amount);
        }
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
