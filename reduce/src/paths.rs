//! Turns the recorded call paths of one rank, made of addresses, into paths of named regions.

use popmeter_callpath::{Address, Function, Module};
use popmeter_cube::{Region, Site};
use popmeter_pop::convention::UNSAMPLED;
use popmeter_profile::{Frame, Marker, NodeId, Operation, Recording};

use crate::calltree::{self, CallTree, PathId, RegionId, artificial};
use crate::naming::Names;
use crate::{metrics, plumbing};

/// Score-P's name for functions found by unwinding.
pub const FUNCTION_PARADIGM: &str = "sampling";

/// A region on a path, and where in it the path goes on.
struct Step {
    region: RegionId,
    at: Option<Site>,
    /// The recorded frame, if this is the innermost of the functions inlined there.
    frame: Option<NodeId>,
}

pub struct Paths<'a> {
    recording: &'a Recording,
    /// By node: none for a frame that is left out, several for one with inlined functions.
    steps: Vec<Vec<Step>>,
}

pub fn call_region(operation: &Operation) -> Region {
    let (name, role) = (operation.name.to_owned(), metrics::role(operation.class).to_owned());
    Region { mangled_name: name.clone(), name, role, paradigm: "mpi".into(), file: "MPI".into(), ..Region::default() }
}

pub fn unsampled_region() -> Region {
    artificial(UNSAMPLED, "Computation between two measured calls that both lie below the parent. Its length is exact.")
}

fn marker_region(marker: Marker) -> Region {
    match marker {
        Marker::UnknownCallers => artificial("[unknown callers]", "The stack could not be followed to its start."),
        Marker::OmittedFrames => artificial("[omitted frames]", "The middle of a very long call path."),
        Marker::Pooled => calltree::pooled(),
    }
}

fn function_region(function: &Function, module: &Module) -> Region {
    let file = function.start.as_ref().or(function.at.as_ref()).map(|line| line.file.clone());
    Region {
        name: function.name.clone(),
        mangled_name: if function.symbol.is_empty() { &function.name } else { &function.symbol }.clone(),
        paradigm: FUNCTION_PARADIGM.into(),
        role: "function".into(),
        description: function.signature.clone().unwrap_or_default(),
        file: file.unwrap_or_else(|| module.file_name()),
        line: function.start.as_ref().map(|start| start.line),
    }
}

impl<'a> Paths<'a> {
    pub fn new(recording: &'a Recording, code: &[Option<Address>], names: &Names, tree: &mut CallTree) -> Self {
        let mut steps = Vec::with_capacity(recording.nodes.len());
        for ((node, code), id) in recording.nodes.iter().zip(code).zip(0..) {
            let mut own = Vec::new();
            if let Frame::Marker(marker) = node.frame {
                own.push(Step { region: tree.intern(&marker_region(marker)), at: None, frame: None });
            }
            if let Some(address) = code {
                let module = &recording.modules[address.module as usize];
                own.extend(names[module][&address.offset].iter().map(|function| Step {
                    region: tree.intern(&function_region(function, module)),
                    at: function.at.as_ref().map(|at| Site { file: at.file.clone(), line: at.line }),
                    frame: None,
                }));
            }
            if let Some(innermost) = own.last_mut() {
                innermost.frame = Some(id);
            }
            steps.push(own);
        }
        Self { recording, steps }
    }

    fn ancestry(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let parent =
            |&node: &NodeId| (node != popmeter_profile::ROOT).then(|| self.recording.nodes[node as usize].parent);
        std::iter::successors(Some(node), parent)
    }

    pub fn operation(&self, node: NodeId) -> Option<&'static Operation> {
        if let Frame::Call(operation) = self.recording.nodes[node as usize].frame { Some(operation) } else { None }
    }

    pub fn has_marker(&self, node: NodeId, marker: Marker) -> bool {
        self.ancestry(node).any(|node| self.recording.nodes[node as usize].frame == Frame::Marker(marker))
    }

    /// The steps that lead to a call, outermost first.
    fn callers(&self, node: NodeId, tree: &CallTree) -> Vec<&Step> {
        let call = self.operation(node).map_or("", |operation| operation.name);
        let inner_first = self.ancestry(node).flat_map(|node| self.steps[node as usize].iter().rev());
        let mut callers: Vec<_> =
            inner_first.skip_while(|step| plumbing::is_wrapper(&tree.region(step.region).name, call)).collect();
        callers.reverse();
        callers
    }

    /// The path of a call.
    pub fn call(&self, node: NodeId, tree: &mut CallTree) -> PathId {
        let callers = self.callers(node, tree);
        let parent = descend(&callers, tree);
        let region = tree.intern(&call_region(self.operation(node).expect("totals belong to calls")));
        tree.child(parent, region, callers.last().and_then(|step| step.at.as_ref()))
    }

    /// The path for computation between two calls: below the innermost function that need not have returned.
    pub fn computation(&self, from: NodeId, to: NodeId, tree: &mut CallTree) -> PathId {
        let (from, to) = (self.callers(from, tree), self.callers(to, tree));
        let mut shared = 0;
        for (from, to) in from.iter().zip(&to).take_while(|(from, to)| from.region == to.region) {
            shared += 1;
            if (&from.at, from.frame) != (&to.at, to.frame) {
                break;
            }
        }
        let ancestor = descend(&to[..shared], tree);
        tree.child_named(ancestor, &unsampled_region())
    }
}

fn descend(steps: &[&Step], tree: &mut CallTree) -> PathId {
    let start = (calltree::ROOT, None);
    steps.iter().fold(start, |(parent, site), step| (tree.child(parent, step.region, site), step.at.as_ref())).0
}
