//! The process's call tree. Threads share it, and come here only with a path that their cache does not know.

use popmeter_callpath::WalkEnd;
use popmeter_metrics::{CallClass, Paradigm};
use popmeter_primitives::{FastMap, OutOfMemory};
use popmeter_recording::{Address, Frame, MAX_DEPTH, MAX_REPEATS, Marker, Node, NodeId, ROOT};

/// A path that is too long loses its middle, and keeps this many of its innermost frames.
const INNER_FRAMES_KEPT: usize = 32;
/// An estimate of the bytes that a node takes, with its index entry and its share of a thread's totals.
const BYTES_PER_NODE: u64 = 256;

pub(crate) struct SharedCallTree {
    pub nodes: Vec<Node>,
    /// Set once a recursion was too deep to be kept in full.
    pub folded_recursion: bool,
    index: FastMap<Node, NodeId>,
    /// The number of nodes that fit in the memory for call paths.
    capacity: usize,
    /// Room for the path that is being inserted.
    path: Vec<Frame>,
}

impl SharedCallTree {
    /// Makes a tree that may grow to about `memory` bytes.
    pub fn new(memory: u64) -> Self {
        let nodes = vec![Node { parent: ROOT, frame: Frame::Root }];
        let capacity = (memory / BYTES_PER_NODE).min(1 << 30) as usize;
        Self { nodes, folded_recursion: false, index: FastMap::default(), capacity, path: Vec::new() }
    }

    /// Returns the node of `leaf`, called from `base` through `frames`, which are innermost first. `end` says how the
    /// stack walk has ended. Missing nodes are added.
    pub fn insert(
        &mut self,
        base: NodeId,
        frames: &[Address],
        end: WalkEnd,
        leaf: Frame,
    ) -> Result<NodeId, OutOfMemory> {
        self.shorten(frames, end)?;
        let mut parent = base;
        for depth in 0..self.path.len() {
            let node = Node { parent, frame: self.path[depth] };
            // Once the tree is three quarters full, the unknown rest of a new path is replaced by one marker for pooled
            // paths.
            if self.nodes.len() >= self.capacity / 4 * 3 && !self.index.contains_key(&node) {
                return self.pool(base, parent, leaf);
            }
            parent = self.child(node)?;
        }
        self.child(Node { parent, frame: leaf })
    }

    /// Like [`Self::insert`], for a sample whose innermost frame is machine code. Once the tree is half full, a sample at a
    /// new instruction keeps only its function, as if it were at that function's entry. That leaves room for call paths.
    pub fn insert_sample(&mut self, base: NodeId, frames: &[Address], end: WalkEnd) -> Result<NodeId, OutOfMemory> {
        if self.nodes.len() < self.capacity / 2 || frames.is_empty() {
            return self.insert(base, frames, end, Frame::Sample);
        }
        self.shorten(frames, end)?;
        let known = self.path.iter().try_fold(base, |parent, &frame| self.index.get(&Node { parent, frame }).copied());
        let mut frames = frames.to_vec();
        if known.is_none() {
            frames[0].offset = frames[0].function;
        }
        self.insert(base, &frames, end, Frame::Sample)
    }

    /// Returns the node that call paths hang under while a thread computes after `node`, and whether that lies inside
    /// an OpenMP construct.
    pub fn base_of(&self, node: NodeId) -> (NodeId, bool) {
        let ancestry =
            std::iter::successors(Some(node), |&node| (node != ROOT).then(|| self.nodes[node as usize].parent));
        let containers = ancestry.filter_map(|node| match self.nodes[node as usize].frame {
            Frame::Call(operation) | Frame::Construct(operation, _) => {
                operation.class.is_container().then_some((node, operation.class))
            }
            _ => None,
        });
        let base = containers.clone().next().map_or(ROOT, |(node, _)| node);
        // A thread that was started inside a construct is not in that construct.
        let mut own = containers.take_while(|&(_, class)| class != CallClass::Thread);
        (base, own.any(|(_, class)| class.paradigm() == Paradigm::OpenMp))
    }

    /// Places `leaf` under a marker for pooled paths. The marker is a child of `parent`, the known part of the path, or
    /// of `base` once the tree is completely full.
    pub fn pool(&mut self, base: NodeId, parent: NodeId, leaf: Frame) -> Result<NodeId, OutOfMemory> {
        let pool = Node { parent, frame: Frame::Marker(Marker::Pooled) };
        let known = self.index.get(&pool).is_some_and(|&parent| self.index.contains_key(&Node { parent, frame: leaf }));
        let parent = if known || self.nodes.len() < self.capacity { parent } else { base };
        let parent = self.child(Node { parent, ..pool })?;
        self.child(Node { parent, frame: leaf })
    }

    fn child(&mut self, node: Node) -> Result<NodeId, OutOfMemory> {
        if let Some(&id) = self.index.get(&node) {
            return Ok(id);
        }
        self.nodes.try_reserve(1)?;
        self.index.try_reserve(1)?;
        let id = self.nodes.len() as NodeId;
        self.nodes.push(node);
        self.index.insert(node, id);
        Ok(id)
    }

    /// Sets `self.path` to the frames to keep, outermost first. Deep recursion is folded, and a long path loses its
    /// middle.
    fn shorten(&mut self, frames: &[Address], end: WalkEnd) -> Result<(), OutOfMemory> {
        let path = &mut self.path;
        path.clear();
        path.try_reserve(frames.len() + 1)?;
        if matches!(end, WalkEnd::Lost | WalkEnd::TooDeep) {
            path.push(Frame::Marker(Marker::UnknownCallers));
        }
        for &address in frames.iter().rev() {
            let function = |address: Address| (address.module, address.function);
            let same = |frame: &Frame| matches!(*frame, Frame::Code(other) if function(other) == function(address));
            if let Some((last, _)) = path.iter().enumerate().filter(|(_, frame)| same(frame)).nth(MAX_REPEATS - 1) {
                path.truncate(last);
                self.folded_recursion = true;
            }
            path.push(Frame::Code(address));
        }
        if path.len() > MAX_DEPTH {
            let omitted = MAX_DEPTH - INNER_FRAMES_KEPT - 1..path.len() - INNER_FRAMES_KEPT;
            path.splice(omitted, [Frame::Marker(Marker::OmittedFrames)]);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use popmeter_recording::Operation;

    const SEND: Frame = Frame::Call(&Operation { name: "MPI_Send", class: CallClass::PointToPoint });

    fn code(function: u64) -> Address {
        Address { module: 0, offset: function, function }
    }

    /// Inserts a path given outermost first, and returns what was kept of it.
    fn insert(tree: &mut SharedCallTree, functions: impl DoubleEndedIterator<Item = u64>, end: WalkEnd) -> Vec<Frame> {
        let leaf = tree.insert(ROOT, &functions.rev().map(code).collect::<Vec<_>>(), end, SEND).unwrap();
        let ancestors = std::iter::successors(Some(leaf), |&id| Some(tree.nodes[id as usize].parent));
        let mut path: Vec<_> = ancestors.take_while(|&id| id != ROOT).map(|id| tree.nodes[id as usize].frame).collect();
        path.reverse();
        path
    }

    #[test]
    fn mutual_recursion_is_folded_and_keeps_the_innermost_call() {
        let mut tree = SharedCallTree::new(1 << 20);
        let path = |depth| [1].into_iter().chain([2, 3].repeat(depth)).chain([4]);
        let shallow = insert(&mut tree, path(MAX_REPEATS), WalkEnd::Outermost);
        assert!(!tree.folded_recursion);
        assert_eq!(insert(&mut tree, path(300), WalkEnd::Outermost), shallow);
        assert!(tree.folded_recursion);
    }

    #[test]
    fn a_long_path_loses_its_middle() {
        let path = insert(&mut SharedCallTree::new(1 << 20), 0..500, WalkEnd::Outermost);
        assert_eq!(path.len(), MAX_DEPTH + 1);
        assert_eq!(
            path[126..129],
            [Frame::Code(code(126)), Frame::Marker(Marker::OmittedFrames), Frame::Code(code(468))]
        );
    }

    #[test]
    fn a_path_without_its_start_is_marked() {
        let path = insert(&mut SharedCallTree::new(1 << 20), 7..8, WalkEnd::Lost);
        assert_eq!(path, [Frame::Marker(Marker::UnknownCallers), Frame::Code(code(7)), SEND]);
    }

    #[test]
    fn samples_at_ever_new_instructions_keep_their_function_and_do_not_fill_the_tree() {
        let mut tree = SharedCallTree::new(100 * BYTES_PER_NODE);
        let mut offset_kept = |offset| {
            let leaf = tree.insert_sample(ROOT, &[Address { offset, ..code(7) }, code(1)], WalkEnd::Outermost).unwrap();
            tree.nodes[tree.nodes[leaf as usize].parent as usize].frame.address().unwrap().offset
        };
        assert_eq!(
            Vec::from_iter((100..1100).map(&mut offset_kept)),
            [Vec::from_iter(100..124), vec![7; 976]].concat()
        );
        assert_eq!(offset_kept(110), 110);
    }

    #[test]
    fn a_full_tree_pools_new_paths_and_places_each_path_the_same_way_every_time() {
        let mut tree = SharedCallTree::new(100 * BYTES_PER_NODE);
        let mut round = || -> Vec<_> {
            (0..2000)
                .map(|path| insert(&mut tree, [1, 100 + path % 20, 1000 + path].into_iter(), WalkEnd::Outermost))
                .collect()
        };
        let (first, second) = (round(), round());
        assert_eq!(first, second);
        assert_eq!(first[20], [Frame::Code(code(1)), Frame::Code(code(100)), Frame::Code(code(1020)), SEND]);
        assert_eq!(first[30], [Frame::Code(code(1)), Frame::Code(code(110)), Frame::Marker(Marker::Pooled), SEND]);
        assert_eq!(first[1999], [Frame::Marker(Marker::Pooled), SEND]);
        assert!(tree.nodes.len() <= 104, "{} nodes", tree.nodes.len());
    }
}
