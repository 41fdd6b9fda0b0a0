//! Stores the stack samples of one thread as a tree.
//!
//! Each sample carries a tag and a fixed number of amounts, whose meaning is up to the caller. (The recorder's tag names
//! the call that preceded the sample, and its amounts are times and counter values.) Samples with the same tag, kind and
//! stack share a node, where their amounts are summed.

use popmeter_arch::Interruption;
use popmeter_primitives::{OutOfMemory, try_on_own_stack};
use popmeter_recording::{Address, SampleKind};

use crate::loader::epoch;
use crate::unwind::sample_walk::{SampleScope, SampleUnwinder, SampledFrame};
use crate::unwind::step::WalkEnd;

/// The most nodes in a tree. Once it has half of these, a sample at a new instruction keeps only its function, as if it were
/// at that function's entry. A sample that needs a new node in a full tree is dropped.
const MAX_NODES: usize = 1 << 16;

/// What tells a node of the tree from its siblings.
#[derive(Clone, Copy, PartialEq)]
enum SampleLabel {
    /// Labels a child of the root, where each sample's path starts. `is_lost` says that the walk did not reach the
    /// ceiling or the outermost frame.
    Start {
        tag: u64,
        kind: SampleKind,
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

/// All samples of a thread that have the same stack, tag and kind.
pub struct SampledStack {
    /// The tag that was given to [`SampleTree::take`].
    pub tag: u64,
    pub kind: SampleKind,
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

/// What a thread has done just before a sample, as far as its stack does not tell.
#[derive(Clone, Copy)]
pub enum RecentActivity {
    /// It has returned from a call that blocks.
    Blocked,
    /// It has run. If it has yielded its core again and again, `yield_loop` is the return address of the last such call.
    Running { yield_loop: Option<usize> },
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

impl SampleTree {
    /// Prepares for taking samples on the calling thread. Each sample will have `width` amounts.
    pub fn prepare(&mut self, width: usize) {
        if let Some(unwinder) = &mut self.unwinder {
            unwinder.move_to_this_thread();
        }
        self.width = width;
    }

    /// Frees all memory but that of the samples taken so far. A program may start and end any number of threads, and
    /// each keeps its tree.
    pub fn release(&mut self) {
        self.unwinder = None;
    }

    /// Adds a sample of the stack at `at`, and returns its kind.
    ///
    /// The interrupted code must hold none of popmeter's locks. No sample is taken while any thread is inside `dlclose`.
    pub fn take(
        &mut self,
        at: &Interruption,
        scope: SampleScope,
        tag: u64,
        activity: RecentActivity,
        amounts: &[u64],
    ) -> Result<Option<SampleKind>, OutOfMemory> {
        if epoch::is_unloading() {
            return Ok(None);
        }
        try_on_own_stack(|| {
            let unwinder = self.unwinder.get_or_insert_with(SampleUnwinder::for_this_thread);
            let is_lost = unwinder.walk(at, scope.ceiling) != WalkEnd::Outermost;
            let kind = match activity {
                _ if unwinder.frames.is_empty() => return Ok(None),
                RecentActivity::Blocked => SampleKind::Blocked,
                RecentActivity::Running { yield_loop } if unwinder.is_spinning(at, yield_loop) => SampleKind::Spinning,
                RecentActivity::Running { .. } => SampleKind::Computing,
            };
            let is_lost = unwinder.add_python_frames(scope, is_lost);
            self.add(SampleLabel::Start { tag, kind, is_lost }, amounts).map(|()| Some(kind))
        })
    }

    /// Adds the frames of the last walk below `start`.
    fn add(&mut self, start: SampleLabel, amounts: &[u64]) -> Result<(), OutOfMemory> {
        let Self { unwinder, nodes, sums, width, latest } = self;
        if nodes.is_empty() {
            nodes.push(SampleNode { label: start, parent: 0, first_child: 0, next_sibling: 0, count: 0, sums: 0 });
        }
        let frames = unwinder.iter().flat_map(|unwinder| unwinder.frames.iter().rev());
        let mut frames = frames.map(|&frame| SampleLabel::Frame(frame));
        let innermost = frames.next_back();
        let caller = std::iter::once(start).chain(frames).try_fold(0, |at, label| find_or_add_child(nodes, at, label));
        let index = caller.zip(innermost).and_then(|(caller, label)| match label {
            SampleLabel::Frame(SampledFrame::Native { code, function, .. }) if nodes.len() >= MAX_NODES / 2 => {
                let entry = SampleLabel::Frame(SampledFrame::Native { code, pc: function, function });
                find_child(nodes, caller, label).or_else(|| find_or_add_child(nodes, caller, entry))
            }
            _ => find_or_add_child(nodes, caller, label),
        });
        let Some(index) = index.or(caller.filter(|_| innermost.is_none())) else { return Ok(()) };
        let leaf = &mut nodes[index as usize];
        if leaf.count == 0 {
            sums.try_reserve(*width)?;
            leaf.sums = sums.len() as u32;
            sums.resize(sums.len() + *width, 0);
        }
        if !matches!(start, SampleLabel::Start { kind: SampleKind::Blocked, .. }) {
            *latest = index;
        }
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
                    SampleLabel::Frame(frame) => {
                        frames.push(frame.address()?);
                        node = &self.nodes[node.parent as usize];
                    }
                    SampleLabel::Start { tag, kind, is_lost } => {
                        let end = if is_lost { WalkEnd::Lost } else { WalkEnd::Outermost };
                        let sums = self.sums[leaf.sums as usize..][..self.width].to_vec();
                        let has_latest = std::ptr::eq(leaf, &self.nodes[self.latest as usize]);
                        return Some(SampledStack {
                            tag,
                            kind,
                            frames,
                            end,
                            count: leaf.count.into(),
                            has_latest,
                            sums,
                        });
                    }
                }
            }
        })
    }
}

fn find_child(nodes: &[SampleNode], parent: u32, label: SampleLabel) -> Option<u32> {
    let first = nodes[parent as usize].first_child;
    let siblings = std::iter::successors(Some(first), |&node| Some(nodes[node as usize].next_sibling));
    siblings.take_while(|&node| node != 0).find(|&node| nodes[node as usize].label == label)
}

/// The child of `parent` that has this label. It is added if it is new. Returns `None` if the tree is full.
fn find_or_add_child(nodes: &mut Vec<SampleNode>, parent: u32, label: SampleLabel) -> Option<u32> {
    if let Some(child) = find_child(nodes, parent, label) {
        return Some(child);
    }
    let first = nodes[parent as usize].first_child;
    if nodes.len() >= MAX_NODES {
        return None;
    }
    let child = nodes.len() as u32;
    nodes.push(SampleNode { label, parent, first_child: 0, next_sibling: first, count: 0, sums: 0 });
    nodes[parent as usize].first_child = child;
    Some(child)
}
