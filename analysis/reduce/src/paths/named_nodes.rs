//! Gives each node of a rank's recorded call tree the regions that stand for it in a call path.
//!
//! Most of the work here is for OpenMP. A compiler moves the body of a construct into a function of its own, the
//! *outlined body*, which the runtime calls. A call path shows neither that function nor the runtime's frames above it,
//! but a region such as `!$omp parallel @solver.c:42`.

use std::rc::Rc;

use popmeter_cube::{Region, Site};
use popmeter_metrics::CallClass;
use popmeter_recording::{Address, Frame, Marker, Module, NodeId, Operation, ROOT, Recording};
use popmeter_symbols::NamedFunction;

use super::frame_filter::{ProgramCode, is_popmeter_binding};
use super::naming::FunctionNames;
use super::regions;
use super::tree::{NamedCallTree, RegionId};

/// One region on a call path.
#[derive(Clone)]
pub struct PathStep {
    /// `None` for an outlined body. Its construct takes its place, so the step only supplies a call site.
    pub region: Option<RegionId>,
    /// The source line in this region from which the next region on the path is called.
    pub call_site: Option<Rc<Site>>,
    /// The recorded node. Of the functions that are inlined at one address, only the innermost has it.
    pub node: Option<NodeId>,
}

impl PathStep {
    fn new(region: &Region, tree: &mut NamedCallTree) -> Self {
        Self { region: Some(tree.intern(region)), call_site: None, node: None }
    }
}

/// A node's address in the program's own code, and what is known of that address.
#[derive(Clone, Copy)]
struct NamedCode<'a> {
    address: Address,
    module: &'a Module,
    /// The function at the address and those inlined into it, outermost first.
    functions: &'a [NamedFunction],
}

pub struct NamedNodes<'a> {
    recording: &'a Recording,
    /// For each node, its steps: none for a frame that is left out, and several for one with inlined functions.
    steps: Vec<Vec<PathStep>>,
    /// For each node, its recorded parent. The parent of an outlined body is its construct instead.
    parents: Vec<NodeId>,
}

impl<'a> NamedNodes<'a> {
    /// Defines the regions of all nodes in `tree`, but adds no path to it.
    pub fn new(code: &ProgramCode<'a>, names: &FunctionNames, tree: &mut NamedCallTree) -> Self {
        let recording = &code.measurement.recording;
        let mut nodes = Self { recording, steps: Vec::new(), parents: Vec::new() };
        for ((node, address), id) in recording.nodes.iter().zip(&code.addresses).zip(0..) {
            nodes.parents.push(node.parent);
            let code = address.map(|address| {
                let module = &recording.modules[address.module as usize];
                let known = code.known.get(&address).map(std::slice::from_ref);
                NamedCode { address, module, functions: known.unwrap_or_else(|| &names[module][&address.offset]) }
            });
            let mut steps = match (node.frame, code) {
                (Frame::Marker(marker), _) => vec![PathStep::new(&regions::of_marker(marker), tree)],
                (Frame::Call(operation) | Frame::Construct(operation, _), _) => {
                    let region = nodes.operation_region(operation, node.parent, code, tree);
                    Vec::from_iter(region.map(|region| PathStep::new(&region, tree)))
                }
                (_, Some(code)) => nodes.stack_frame_steps(id, code, tree),
                (_, None) => Vec::new(),
            };
            if let Some(innermost) = steps.last_mut() {
                innermost.node = Some(id);
            }
            nodes.steps.push(steps);
        }
        nodes
    }

    /// The region of a measured operation, or `None` if call paths do not show it.
    fn operation_region(
        &mut self,
        operation: &Operation,
        parent: NodeId,
        code: Option<NamedCode<'_>>,
        tree: &NamedCallTree,
    ) -> Option<Region> {
        let outermost = code.and_then(|code| code.functions.first());
        match operation.class {
            CallClass::Body | CallClass::Mark => None,
            CallClass::Function => {
                let function = outermost.filter(|function| !function.is_outlined)?;
                Some(regions::of_function(function, code?.module))
            }
            // The names of directives start with "!$omp". The name of a marked region is the user's, and may too.
            class if operation.name.starts_with('!') && !class.is_marked() => {
                if let Some(body) = outermost.filter(|function| function.is_outlined) {
                    self.trim_caller_to_source_of(body, parent, tree);
                }
                Some(self.construct_region(operation, parent, code, tree))
            }
            _ => Some(regions::of_operation(operation)),
        }
    }

    /// The steps of a frame that was found on the stack.
    ///
    /// If the frame is an outlined body, it is attached directly to its construct. What lies between the two is the
    /// OpenMP runtime's, or is on the path already.
    fn stack_frame_steps(&mut self, node: NodeId, code: NamedCode<'_>, tree: &mut NamedCallTree) -> Vec<PathStep> {
        let is_thread = |node| self.operation(node).is_some_and(|operation| operation.class == CallClass::Thread);
        let construct = self.ancestry(node).find(|&above| self.is_container(above)).filter(|&above| !is_thread(above));
        let body_index = code.functions.iter().rposition(|function| function.is_outlined);
        let (functions, is_in_construct) = match (body_index, construct) {
            (Some(body_index), Some(construct)) => {
                self.parents[node as usize] = construct;
                (&code.functions[body_index..], true)
            }
            _ => (code.functions, false),
        };
        let step = |function: &NamedFunction| {
            let is_hidden = is_in_construct && function.is_outlined;
            let region = if is_hidden { None } else { Some(tree.intern(&regions::of_function(function, code.module))) };
            PathStep { region, call_site: call_site(function), node: None }
        };
        functions.iter().map(step).collect()
    }

    /// Corrects the steps of `caller`, the frame that starts the construct whose outlined body is `body`.
    ///
    /// GCC gives the call that starts a parallel region no source line, so the call seems to lie in whatever was
    /// inlined just before it. The symbol of the outlined body tells which function it is really in.
    fn trim_caller_to_source_of(&mut self, body: &NamedFunction, caller: NodeId, tree: &NamedCallTree) {
        let steps = &mut self.steps[caller as usize];
        let is_source =
            |step: &PathStep| step.region.is_some_and(|region| tree.region(region).mangled_name == body.symbol);
        if let Some(source) = steps.iter().rposition(is_source) {
            steps.truncate(source + 1);
            steps[source].call_site = call_site(body);
            steps[source].node = Some(caller);
        }
    }

    /// The region of an OpenMP construct, named as in `!$omp parallel @solver.c:42`.
    ///
    /// The place after the at sign is the first of these that is known: the construct's source line, the name of its
    /// outlined body, or its address together with the nearest named caller. A construct directly below a parallel
    /// region's node, such as the closing barrier, shares that region's place. So does one that the program has reached by
    /// a tail call, which leaves no address.
    fn construct_region(
        &self,
        operation: &Operation,
        parent: NodeId,
        code: Option<NamedCode<'_>>,
        tree: &NamedCallTree,
    ) -> Region {
        let mut region = regions::of_operation(operation);
        let steps_above = || self.ancestry(parent).flat_map(|node| self.steps(node).iter().rev());
        let regions_above = || steps_above().filter_map(|step| Some(tree.region(step.region?)));
        // A construct's address is either the start of its outlined body, or lies in the call that created it.
        let is_body = code.is_some_and(|code| code.address.offset == code.address.function);
        let function = code.and_then(|code| if is_body { code.functions.first() } else { code.functions.last() });
        let source_line = match function {
            Some(function) => call_site(function),
            None => steps_above().next().and_then(|step| step.call_site.clone()),
        };
        let place_of = |region: &Region| Some(region.name.strip_prefix("!$omp")?.split_once('@')?.1.to_owned());
        let place = if self.operation(parent).is_some_and(|parent| parent.class == CallClass::Parallel) {
            regions_above().next().and_then(place_of)
        } else if let Some(Site { file, line }) = source_line.map(Rc::unwrap_or_clone) {
            let place = format!("{}:{line}", file.rsplit('/').next().unwrap_or(&file));
            region.file = file;
            region.line = Some(line);
            Some(place)
        } else if let Some(body) = function.filter(|function| is_body && !function.symbol.is_empty()) {
            Some(body.name.clone())
        } else {
            // A function without a symbol is itself named by its module and offset, which would add nothing.
            let named = regions_above().find(|region| regions::is_function(region) && !region.name.contains("+0x"));
            let prefix = named.map(|region| format!("{}:", region.name)).unwrap_or_default();
            let address = code.map(|code| code.address).or_else(|| self.nearest_program_address(parent));
            address.map(|address| format!("{prefix}{}+{:#x}", self.module(address).file_name(), address.offset))
        };
        let place = place.or_else(|| regions_above().find_map(place_of));
        // Cube recognises a parallel region by the words up to the at sign.
        region.name = format!("{} @{}", region.name, place.as_deref().unwrap_or("unknown"));
        Region { mangled_name: region.name.clone(), ..region }
    }

    /// The address of the innermost frame of the program at or above `node`, within the same container.
    fn nearest_program_address(&self, node: NodeId) -> Option<Address> {
        self.ancestry(node).take_while(|&node| !self.is_container(node)).find_map(|node| match self.frame(node) {
            Frame::Code(address) if !self.steps(node).is_empty() => Some(address),
            _ => None,
        })
    }

    /// The steps of `node`, outermost first.
    pub fn steps(&self, node: NodeId) -> &[PathStep] {
        &self.steps[node as usize]
    }

    /// `node`, then its parent, and so on up to the root.
    pub fn ancestry(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |&node| (node != ROOT).then(|| self.parents[node as usize]))
    }

    pub fn frame(&self, node: NodeId) -> Frame {
        self.recording.nodes[node as usize].frame
    }

    pub fn module(&self, address: Address) -> &Module {
        &self.recording.modules[address.module as usize]
    }

    pub fn operation(&self, node: NodeId) -> Option<&'static Operation> {
        self.frame(node).operation()
    }

    /// The class of the measured operation that `step` stands for. `None` for a function found on the stack.
    pub fn class_of(&self, step: &PathStep) -> Option<CallClass> {
        Some(self.operation(step.node?)?.class)
    }

    /// Whether the program's own code runs inside `node`: a marked region, an instrumented function, a task, or the
    /// body of a parallel region.
    pub fn is_container(&self, node: NodeId) -> bool {
        self.operation(node).is_some_and(|operation| operation.class.is_container())
    }

    /// Whether call paths show `node` at all.
    pub fn is_shown(&self, node: NodeId, tree: &NamedCallTree) -> bool {
        let steps = self.steps(node);
        let mut regions = steps.iter().filter_map(|step| step.region);
        !steps.is_empty() && !regions.any(|region| is_popmeter_binding(&tree.region(region).name))
    }

    /// Whether `marker` stands for some frames on the way to `node`.
    pub fn has_marker(&self, node: NodeId, marker: Marker) -> bool {
        self.ancestry(node).any(|node| self.frame(node) == Frame::Marker(marker))
    }
}

/// The source line in `function` of the address for which it was looked up.
fn call_site(function: &NamedFunction) -> Option<Rc<Site>> {
    function.at.as_ref().map(|line| Rc::new(Site { file: line.file.clone(), line: line.line }))
}
