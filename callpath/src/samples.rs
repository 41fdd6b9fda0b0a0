//! One thread's sampled stacks. Taking one is safe in a signal handler: all memory is there beforehand, and it takes
//! no lock.

use std::sync::atomic::Ordering;

use corosensei::stack::DefaultStack;
use gimli::UnwindContext;

use popmeter_primitives::OutOfMemory;
use popmeter_recording::Address;

use crate::code_table::{self, Code};
use crate::rule::Rule;
use crate::stack_memory::StackMemory;
use crate::unwind::Cursor;
use crate::{End, Interruption, MAX_FRAMES, loader};

/// Only the part that is used takes memory. Samples that no longer fit are dropped.
const MAX_NODES: usize = 1 << 16;
const CACHED_RULES: usize = 512;
/// Reading unwind information takes more stack than the program may have left.
const STACK: usize = 128 << 10;

#[derive(Clone, Copy)]
struct Frame {
    code: &'static Code,
    pc: usize,
    function: usize,
}

#[derive(Clone, Copy)]
enum Label {
    /// What the thread was doing, and whether the walk was lost.
    Start(u64, bool),
    Frame(Frame),
}

struct Node {
    label: Label,
    parent: u32,
    first_child: u32,
    next_sibling: u32,
    count: u32,
    /// Where its sums start, once it has a sample.
    sums: u32,
}

/// All samples with one stack and one occasion.
pub struct Sample {
    pub occasion: u64,
    /// Innermost first.
    pub frames: Vec<Address>,
    pub end: End,
    pub count: u64,
    pub has_latest: bool,
    /// Of the amounts that were given with them.
    pub sums: Vec<u64>,
}

struct Unwinder {
    memory: StackMemory,
    rules: Vec<Option<(Frame, Option<Rule>)>>,
    context: Box<UnwindContext<usize>>,
    frames: Vec<Frame>,
}

#[derive(Default)]
pub struct Samples {
    /// Only while a thread has this.
    tools: Option<(Unwinder, DefaultStack)>,
    /// The first is the root.
    nodes: Vec<Node>,
    sums: Vec<u64>,
    /// The number of amounts in a sample.
    width: usize,
    /// The node of the latest sample.
    latest: u32,
}

fn room<T>(length: usize) -> Result<Vec<T>, OutOfMemory> {
    let mut room = Vec::new();
    room.try_reserve_exact(length)?;
    Ok(room)
}

/// Shrinking in place would keep a mapping, of which a process may have only so many.
fn tighten<T>(items: &mut Vec<T>) {
    if let Ok(mut tight) = room(items.len()) {
        tight.append(items);
        *items = tight;
    }
}

impl Unwinder {
    fn frame_at(&mut self, pc: usize) -> Option<(Frame, Option<Rule>)> {
        let place = (pc ^ pc >> 9) % CACHED_RULES;
        self.rules[place].filter(|(frame, _)| frame.pc == pc && !frame.code.is_gone.load(Ordering::Relaxed)).or_else(
            || {
                let code = code_table::find(pc)?;
                let (start, words) = code.signature;
                // The last of the words may lie beyond a very short table.
                if !words
                    .into_iter()
                    .zip((start..).step_by(8))
                    .take(3)
                    .all(|(word, address)| self.memory.read(address) == Some(word))
                {
                    code.is_gone.store(true, Ordering::Relaxed);
                    return None;
                }
                code.is_sampled.store(true, Ordering::Relaxed);
                let (function, rule) =
                    code.table.as_ref()?.look_up(pc, &mut self.context).unwrap_or((code.range.start, None));
                Some(*self.rules[place].insert((Frame { code, pc, function }, rule)))
            },
        )
    }

    fn walk(&mut self, at: &Interruption, ceiling: usize) -> End {
        self.frames.clear();
        self.memory.begin(at.stack_pointer.wrapping_sub(popmeter_arch::RED_ZONE).min(at.registers[0]));
        let mut cursor = Cursor::interrupted(at);
        while self.frames.len() < MAX_FRAMES {
            if cursor.stack_pointer >= ceiling {
                return End::Outermost;
            }
            let Some((frame, rule)) = self.frame_at(cursor.instruction()) else { return End::Lost };
            self.frames.push(frame);
            if let Err(end) =
                rule.ok_or(End::Lost).and_then(|rule| cursor.step(&rule, &mut |address| self.memory.read(address)))
            {
                return end;
            }
        }
        End::TooDeep
    }
}

impl Samples {
    /// Gets the memory for taking samples with `width` amounts each on the calling thread.
    pub fn prepare(&mut self, width: usize) -> Result<(), OutOfMemory> {
        if let Some((unwinder, _)) = &mut self.tools {
            unwinder.memory = StackMemory::of_this_thread();
            return Ok(());
        }
        let mut rules = room(CACHED_RULES)?;
        rules.resize(CACHED_RULES, None);
        self.nodes.try_reserve_exact(MAX_NODES - self.nodes.len())?;
        self.sums.try_reserve_exact(MAX_NODES * width - self.sums.len())?;
        self.width = width;
        if self.nodes.is_empty() {
            let label = Label::Start(0, false);
            self.nodes.push(Node { label, parent: 0, first_child: 0, next_sibling: 0, count: 0, sums: 0 });
        }
        let (memory, frames) = (StackMemory::of_this_thread(), room(MAX_FRAMES)?);
        let stack = DefaultStack::new(STACK).map_err(|_| OutOfMemory)?;
        self.tools = Some((Unwinder { memory, rules, context: Box::default(), frames }, stack));
        Ok(())
    }

    /// Keeps only the samples, as a program may start threads without end.
    pub fn release(&mut self) {
        self.tools = None;
        tighten(&mut self.nodes);
        tighten(&mut self.sums);
    }

    /// Adds a sample of the stack below `ceiling`. It may change `errno`, and all signals must be blocked.
    pub fn take(&mut self, at: &Interruption, ceiling: usize, occasion: u64, amounts: &[u64]) {
        if loader::is_unloading() {
            return;
        }
        let Self { tools: Some((unwinder, stack)), nodes, sums, width, latest } = self else { return };
        let is_lost = corosensei::on_stack(stack, || unwinder.walk(at, ceiling)) != End::Outermost;
        let labels = [Label::Start(occasion, is_lost)]
            .into_iter()
            .chain(unwinder.frames.iter().rev().map(|&frame| Label::Frame(frame)));
        if let Some(leaf) =
            { labels }.try_fold(0, |parent, label| child(nodes, parent, label)).filter(|_| !unwinder.frames.is_empty())
        {
            *latest = leaf;
            let leaf = &mut nodes[leaf as usize];
            if leaf.count == 0 {
                leaf.sums = sums.len() as u32;
                sums.resize(sums.len() + *width, 0);
            }
            leaf.count = leaf.count.saturating_add(1);
            let sums = sums[leaf.sums as usize..][..*width].iter_mut();
            sums.zip(amounts).for_each(|(sum, &amount)| *sum = sum.saturating_add(amount));
        }
    }

    pub fn read(&self) -> impl Iterator<Item = Sample> {
        self.nodes.iter().filter(|node| node.count > 0).filter_map(|leaf| {
            let (mut node, mut frames) = (leaf, Vec::new());
            loop {
                match node.label {
                    Label::Frame(Frame { code, pc, function }) => {
                        let [offset, function] = [pc, function].map(|address| address.wrapping_sub(code.bias) as u64);
                        frames.push(Address { module: code.module()?, offset, function });
                        node = &self.nodes[node.parent as usize];
                    }
                    Label::Start(occasion, is_lost) => {
                        let end = if is_lost { End::Lost } else { End::Outermost };
                        let sums = self.sums[leaf.sums as usize..][..self.width].to_vec();
                        let has_latest = std::ptr::eq(leaf, &self.nodes[self.latest as usize]);
                        return Some(Sample { occasion, frames, end, count: leaf.count.into(), has_latest, sums });
                    }
                }
            }
        })
    }
}

fn child(nodes: &mut Vec<Node>, parent: u32, label: Label) -> Option<u32> {
    let is_same = |other: Label| match (label, other) {
        (Label::Start(a, x), Label::Start(b, y)) => (a, x) == (b, y),
        (Label::Frame(a), Label::Frame(b)) => a.pc == b.pc && std::ptr::eq(a.code, b.code),
        _ => false,
    };
    let first = nodes[parent as usize].first_child;
    let mut siblings = std::iter::successors(Some(first), |&node| Some(nodes[node as usize].next_sibling))
        .take_while(|&node| node != 0);
    siblings.find(|&node| is_same(nodes[node as usize].label)).or_else(|| {
        let new = Some(nodes.len() as u32).filter(|_| nodes.len() < MAX_NODES)?;
        nodes.push(Node { label, parent, first_child: 0, next_sibling: first, count: 0, sums: 0 });
        nodes[parent as usize].first_child = new;
        Some(new)
    })
}
