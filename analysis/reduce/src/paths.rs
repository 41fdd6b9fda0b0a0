//! Turns the recorded call paths of one rank, made of addresses, into paths of named regions.

use std::rc::Rc;

use popmeter_cube::{Region, Site};
use popmeter_metrics::{CallClass, Paradigm};
use popmeter_pop::convention::{MEASUREMENT_OFF, UNSAMPLED};
use popmeter_recording::{Address, Frame, Marker, Module, NodeId, Operation, Recording};
use popmeter_symbols::{Function, SourceLine};

use crate::calltree::{self, CallTree, PathId, RegionId, artificial};
use crate::naming::Names;
use crate::{metrics, plumbing};

/// Score-P's name for functions found by unwinding.
pub const FUNCTION_PARADIGM: &str = "sampling";

const USER_PARADIGM: &str = "user";

/// A region on a path, and where in it the path goes on.
#[derive(Clone)]
struct Step {
    /// `None` for the outlined body of an OpenMP construct, whose place the construct takes.
    region: Option<RegionId>,
    at: Option<Rc<Site>>,
    /// The recorded frame, if this is the innermost of the functions inlined there.
    frame: Option<NodeId>,
}

pub struct Paths<'a> {
    recording: &'a Recording,
    /// By node: none for a frame that is left out, several for one with inlined functions.
    steps: Vec<Vec<Step>>,
    /// By node: its parent, or for an outlined body the construct that it belongs to.
    parents: Vec<NodeId>,
}

pub fn call_region(operation: &Operation) -> Region {
    let (name, role) = (operation.name.to_owned(), metrics::role(operation.class).to_owned());
    let (paradigm, file) = match operation.class {
        class if class.paradigm() == Paradigm::OpenMp => ("openmp", "OpenMP"),
        class if class.paradigm() == Paradigm::Io => ("io", "POSIX"),
        _ => ("mpi", "MPI"),
    };
    Region { mangled_name: name.clone(), name, role, paradigm: paradigm.into(), file: file.into(), ..Region::default() }
}

fn marked_region(operation: &Operation) -> Region {
    match operation.class {
        CallClass::Stopped => artificial(MEASUREMENT_OFF, "What the program did while it had the measurement stopped."),
        _ => Region { paradigm: USER_PARADIGM.into(), file: String::new(), ..call_region(operation) },
    }
}

fn site(line: &SourceLine) -> Rc<Site> {
    Site { file: line.file.clone(), line: line.line }.into()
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
        let mut paths = Self { recording, steps: Vec::new(), parents: Vec::new() };
        for ((node, &code), id) in recording.nodes.iter().zip(code).zip(0..) {
            paths.parents.push(node.parent);
            let code = code.map(|address| (address, &recording.modules[address.module as usize]));
            let functions = code.map_or(&[][..], |(address, module)| &names[module][&address.offset]);
            let step = |region: Region, tree: &mut CallTree| Step {
                region: Some(tree.intern(&region)),
                at: None,
                frame: None,
            };
            let mut own = match (node.frame, code) {
                (Frame::Marker(marker), _) => vec![step(marker_region(marker), tree)],
                (Frame::Call(operation) | Frame::Construct(operation, _), _) => match operation.class {
                    CallClass::Body | CallClass::Mark => Vec::new(),
                    CallClass::Function => {
                        let function = functions.first().filter(|function| !function.is_outlined).zip(code);
                        Vec::from_iter(
                            function.map(|(function, (_, module))| step(function_region(function, module), tree)),
                        )
                    }
                    class if class.is_marked() => vec![step(marked_region(operation), tree)],
                    _ if operation.name.starts_with('!') => {
                        paths.trim_to_source_of(functions.first(), node.parent, tree);
                        vec![step(paths.construct_region(operation, node.parent, code, functions, tree), tree)]
                    }
                    _ => vec![step(call_region(operation), tree)],
                },
                (_, Some((_, module))) => paths.function_steps(id, functions, module, tree),
                _ => Vec::new(),
            };
            if let Some(innermost) = own.last_mut() {
                innermost.frame = Some(id);
            }
            paths.steps.push(own);
        }
        paths
    }

    /// What lies between a construct and its outlined body is the runtime's, or is on the path already.
    fn function_steps(
        &mut self,
        node: NodeId,
        functions: &[Function],
        module: &Module,
        tree: &mut CallTree,
    ) -> Vec<Step> {
        let construct = self.ancestry(node).find(|&above| self.is_container(above));
        let outlined = functions.iter().rposition(|function| function.is_outlined).zip(construct);
        if let Some((_, construct)) = outlined {
            self.parents[node as usize] = construct;
        }
        let step = |function: &Function| Step {
            region: (outlined.is_none() || !function.is_outlined)
                .then(|| tree.intern(&function_region(function, module))),
            at: function.at.as_ref().map(site),
            frame: None,
        };
        functions[outlined.map_or(0, |(innermost, _)| innermost)..].iter().map(step).collect()
    }

    /// GCC gives the call that starts a region no line, so it seems to lie in whatever was inlined just before it.
    /// The name of the outlined body tells which function it is really in.
    fn trim_to_source_of(&mut self, body: Option<&Function>, caller: NodeId, tree: &CallTree) {
        let (Some(body), steps) = (body.filter(|body| body.is_outlined), &mut self.steps[caller as usize]) else {
            return;
        };
        let is_source = |step: &Step| step.region.is_some_and(|region| tree.region(region).mangled_name == body.symbol);
        if let Some(source) = steps.iter().rposition(is_source) {
            steps.truncate(source + 1);
            (steps[source].at, steps[source].frame) = (body.at.as_ref().map(site), Some(caller));
        }
    }

    /// Names an OpenMP construct by its line, else by its outlined function, else by its nearest named caller.
    fn construct_region(
        &self,
        operation: &Operation,
        parent: NodeId,
        code: Option<(Address, &Module)>,
        functions: &[Function],
        tree: &CallTree,
    ) -> Region {
        let mut region = call_region(operation);
        let above = || self.ancestry(parent).flat_map(|node| self.steps[node as usize].iter().rev());
        let regions_above = || above().filter_map(|step| Some(tree.region(step.region?)));
        let is_outlined = code.is_some_and(|(address, _)| address.offset == address.function);
        let line = match if is_outlined { functions.first() } else { functions.last() } {
            Some(function) => function.at.as_ref().map(site),
            None => above().next().and_then(|step| step.at.clone()),
        };
        let caller = self.ancestry(parent).take_while(|&node| !self.is_container(node)).find_map(|node| {
            let Frame::Code(address) = self.recording.nodes[node as usize].frame else { return None };
            (!self.steps[node as usize].is_empty()).then(|| (address, &self.recording.modules[address.module as usize]))
        });
        let place = if self.operation(parent).is_some_and(|region| region.class == CallClass::Parallel) {
            regions_above().next().and_then(|region| Some(region.name.split_once('@')?.1.to_owned()))
        } else if let Some(Site { file, line }) = line.map(Rc::unwrap_or_clone) {
            let place = format!("{}:{line}", file.rsplit('/').next().unwrap_or(&file));
            (region.file, region.line) = (file, Some(line));
            Some(place)
        } else if let Some(function) = functions.first().filter(|function| is_outlined && !function.symbol.is_empty()) {
            Some(function.name.clone())
        } else {
            let named =
                regions_above().find(|region| region.paradigm == FUNCTION_PARADIGM && !region.name.contains("+0x"));
            let named = named.map(|region| format!("{}:", region.name)).unwrap_or_default();
            code.or(caller).map(|(address, module)| format!("{named}{}+{:#x}", module.file_name(), address.offset))
        };
        // Cube knows a parallel region by the words up to the at sign.
        region.name = format!("{} @{}", region.name, place.as_deref().unwrap_or("unknown"));
        Region { mangled_name: region.name.clone(), ..region }
    }

    fn ancestry(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let parent = |&node: &NodeId| (node != popmeter_recording::ROOT).then(|| self.parents[node as usize]);
        std::iter::successors(Some(node), parent)
    }

    /// Whether the node is a body, in which computation can begin or end.
    pub fn is_container(&self, node: NodeId) -> bool {
        self.operation(node).is_some_and(|operation| operation.class.is_container())
    }

    pub fn operation(&self, node: NodeId) -> Option<&'static Operation> {
        if let Frame::Call(operation) | Frame::Construct(operation, _) = self.recording.nodes[node as usize].frame {
            Some(operation)
        } else {
            None
        }
    }

    /// Whether the node is on paths at all.
    pub fn is_named(&self, node: NodeId, tree: &CallTree) -> bool {
        !self.steps[node as usize].is_empty()
            && !self.steps[node as usize]
                .iter()
                .any(|step| step.region.is_some_and(|region| is_binding(&tree.region(region).name)))
    }

    fn class(&self, step: &Step) -> Option<CallClass> {
        Some(self.operation(step.frame?)?.class)
    }

    pub fn has_marker(&self, node: NodeId, marker: Marker) -> bool {
        self.ancestry(node).any(|node| self.recording.nodes[node as usize].frame == Frame::Marker(marker))
    }

    /// The steps that lead to a call or into a body, outermost first.
    fn callers(&self, node: NodeId, tree: &CallTree) -> Vec<Step> {
        let call = self.operation(node).map_or("", |operation| operation.name);
        let mut above: Vec<_> = self.ancestry(node).skip(usize::from(!self.is_container(node))).collect();
        if self.operation(node).is_some_and(|operation| operation.class.paradigm() == Paradigm::Io) {
            let is_library = |&&node: &&NodeId| match self.recording.nodes[node as usize].frame {
                Frame::Code(code) => plumbing::is_language_library(&self.recording.modules[code.module as usize]),
                _ => false,
            };
            // The frames of a language's runtime are mostly nameless, and hide the program's line.
            above.drain(..above.iter().take_while(is_library).count());
        }
        let is_wrapper =
            |step: &&Step| step.region.is_some_and(|region| plumbing::is_wrapper(&tree.region(region).name, call));
        let steps = above.iter().flat_map(|&node| self.steps[node as usize].iter().rev()).skip_while(is_wrapper);
        let mut callers: Vec<_> = steps.cloned().collect();
        callers.reverse();
        let repeats = |operation: &Operation| operation.class.is_marked() || operation.class == CallClass::Function;
        if above.iter().any(|&node| self.operation(node).is_some_and(repeats)) {
            callers = self.without_repeats(&callers, tree);
        }
        callers
    }

    /// The stack below a marked region starts again from its outermost frame, or from that of the innermost
    /// instrumented function. What is on the path already is left out.
    fn without_repeats(&self, steps: &[Step], tree: &CallTree) -> Vec<Step> {
        let is_function = |step: &Step| self.class(step) == Some(CallClass::Function);
        let name = |step: &Step| {
            Some(&*tree.region(step.region?).name).filter(|_| self.class(step).is_none() || is_function(step))
        };
        let (mut kept, mut scope) = (Vec::<Step>::new(), 0);
        for part in steps.split_inclusive(|step| self.class(step).is_some()) {
            let (frames, end) =
                part.split_at(part.len() - usize::from(part.last().and_then(|step| self.class(step)).is_some()));
            let first = frames.iter().find_map(name);
            let start = match kept[scope..].iter().any(is_function) {
                true => {
                    kept[scope..].iter().rposition(|step| name(step) == first).map_or(kept.len(), |start| scope + start)
                }
                false => scope,
            };
            let known = (start..kept.len()).filter(|&index| name(&kept[index]).is_some());
            let named = (0..frames.len()).filter(|&index| name(&frames[index]).is_some());
            let repeated =
                known.zip(named).take_while(|&(known, index)| name(&kept[known]) == name(&frames[index])).last();
            // The function's hook knew only its first line.
            if let Some((known, index)) =
                repeated.filter(|&(known, _)| known + 1 == kept.len() && is_function(&kept[known]))
            {
                kept[known].at = frames[index].at.clone();
            }
            let mut new = &frames[repeated.map_or(0, |(_, index)| index + 1)..];
            if let Some(((last, callers), function)) = new.split_last().zip(end.first())
                && name(last) == name(function)
                && is_function(function)
            {
                new = callers;
            }
            kept.extend(new.iter().chain(end).filter(|step| !name(step).is_some_and(is_binding)).cloned());
            if end.first().and_then(|step| self.class(step)).is_some_and(|class| class.paradigm() == Paradigm::OpenMp) {
                scope = kept.len();
            }
        }
        kept
    }

    /// The path of the function that a sample has found.
    pub fn sample(&self, node: NodeId, tree: &mut CallTree) -> PathId {
        descend(&self.callers(node, tree), tree)
    }

    /// The path of a call or a construct.
    pub fn call(&self, node: NodeId, tree: &mut CallTree) -> PathId {
        let mut steps = self.callers(node, tree);
        steps.extend(self.steps[node as usize].iter().filter(|_| !self.is_container(node)).cloned());
        descend(&steps, tree)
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
        // What an instrumented function has called is known, so the rest is its own.
        let is_known = to[..shared].last().is_some_and(|step| self.class(step) == Some(CallClass::Function));
        if is_known { ancestor } else { tree.child_named(ancestor, &unsampled_region()) }
    }
}

/// Whether it is a function of popmeter's header or Fortran module.
fn is_binding(name: &str) -> bool {
    name.starts_with("popmeter::")
}

fn descend(steps: &[Step], tree: &mut CallTree) -> PathId {
    let start = (calltree::ROOT, None);
    steps
        .iter()
        .fold(start, |(parent, site), step| {
            (step.region.map_or(parent, |region| tree.child(parent, region, site)), step.at.as_deref())
        })
        .0
}
