//! Finds the named call path of a measured call, of a sample, and of the computation between two calls.

use popmeter_metrics::{CallClass, Paradigm};
use popmeter_recording::{Frame, NodeId};

use super::frame_filter::{ProgramCode, is_cuda_wrapper, is_gpu_runtime, is_language_library, is_mpi_wrapper};
use super::named_nodes::{NamedNodes, PathStep};
use super::naming::FunctionNames;
use super::regions;
use super::repeats::without_repeats;
use super::tree::{NamedCallTree, PathId, ROOT_PATH};

/// Maps the nodes of one rank's recording to call paths.
///
/// Each method adds its path to `tree` if it is not there yet. That must be the tree that was given to
/// [`PathResolver::new`], or a clone of it, since the regions are defined there.
pub struct PathResolver<'a> {
    pub nodes: NamedNodes<'a>,
}

impl<'a> PathResolver<'a> {
    pub fn new(code: &ProgramCode<'a>, names: &FunctionNames, tree: &mut NamedCallTree) -> Self {
        Self { nodes: NamedNodes::new(code, names, tree) }
    }

    /// The path of the function in which a sample has found the thread.
    pub fn sample(&self, node: NodeId, tree: &mut NamedCallTree) -> PathId {
        add_path(&self.callers(node, tree), tree)
    }

    /// Whether the call `to` lies further down than `from` in the function in which their paths part. Otherwise the
    /// program has gone round a loop between the two, and that may be in any of their callers.
    pub fn is_forward_step(&self, from: NodeId, to: NodeId) -> bool {
        let outermost_first = |node| Vec::from_iter(self.nodes.ancestry(node)).into_iter().rev();
        let fork = outermost_first(from).zip(outermost_first(to)).find(|(from, to)| from != to);
        match fork.map(|(from, to)| (self.nodes.frame(from), self.nodes.frame(to))) {
            Some((Frame::Code(from), Frame::Code(to))) => from.offset < to.offset,
            other => other.is_some(),
        }
    }

    /// The path of a measured call, a construct or a marked region.
    pub fn call(&self, node: NodeId, tree: &mut NamedCallTree) -> PathId {
        let mut steps = self.callers(node, tree);
        if !self.nodes.is_container(node) {
            steps.extend_from_slice(self.nodes.steps(node));
        }
        add_path(&steps, tree)
    }

    /// The path for computation between the calls `from` and `to`, where no sample tells more. It is the region
    /// `[unsampled computation]` below the innermost function that need not have returned between the two calls.
    pub fn computation(&self, from: NodeId, to: NodeId, tree: &mut NamedCallTree) -> PathId {
        let (from, to) = (self.callers(from, tree), self.callers(to, tree));
        let mut shared = 0;
        for (from, to) in from.iter().zip(&to).take_while(|(from, to)| from.region == to.region) {
            shared += 1;
            // If this function has moved on to another call site, all that it had called has returned meanwhile.
            if (&from.call_site, from.node) != (&to.call_site, to.node) {
                break;
            }
        }
        let ancestor = add_path(&to[..shared], tree);
        // The callees of an instrumented function are measured themselves, so the time that remains is its own.
        let is_instrumented =
            to[..shared].last().is_some_and(|step| self.nodes.class_of(step) == Some(CallClass::Function));
        if is_instrumented { ancestor } else { tree.child_named(ancestor, &regions::unsampled_computation()) }
    }

    /// The steps that lead to `node`, outermost first. They include its own only if it is a container.
    fn callers(&self, node: NodeId, tree: &NamedCallTree) -> Vec<PathStep> {
        let nodes = &self.nodes;
        let operation = nodes.operation(node);
        // This list is innermost first.
        let mut above: Vec<_> = nodes.ancestry(node).skip(usize::from(!nodes.is_container(node))).collect();
        let paradigm = operation.map(|operation| operation.class.paradigm());
        // The frames of these runtime libraries mostly have no names, and would hide the program's own line.
        let is_in_library = |node| match (paradigm, nodes.frame(node)) {
            (Some(Paradigm::Io), Frame::Code(address)) => is_language_library(nodes.module(address)),
            (Some(Paradigm::Cuda | Paradigm::OpenCl), Frame::Code(address)) => is_gpu_runtime(nodes.module(address)),
            _ => false,
        };
        above.drain(..above.iter().take_while(|&&node| is_in_library(node)).count());

        let call = operation.map_or("", |operation| operation.name);
        let wraps = match paradigm {
            Some(Paradigm::Cuda) => is_cuda_wrapper,
            // This is the namespace of OpenCL's C++ bindings.
            Some(Paradigm::OpenCl) => |function: &str, _: &str| function.starts_with("cl::"),
            _ => is_mpi_wrapper,
        };
        let is_wrapper = |step: &&PathStep| step.region.is_some_and(|region| wraps(&tree.region(region).name, call));
        let steps = above.iter().flat_map(|&node| nodes.steps(node).iter().rev()).skip_while(is_wrapper);
        let mut callers: Vec<_> = steps.cloned().collect();
        callers.reverse();

        let mut classes = above.iter().filter_map(|&node| Some(nodes.operation(node)?.class));
        let may_repeat = classes.any(|class| class.is_marked() || class == CallClass::Function);
        if may_repeat { without_repeats(&callers, nodes, tree) } else { callers }
    }
}

/// Follows `steps` down from the root of `tree`, adding the nodes that are missing, and returns where they end.
fn add_path(steps: &[PathStep], tree: &mut NamedCallTree) -> PathId {
    let mut path = ROOT_PATH;
    let mut call_site = None;
    for step in steps {
        if let Some(region) = step.region {
            path = tree.child(path, region, call_site);
        }
        call_site = step.call_site.as_deref();
    }
    path
}
