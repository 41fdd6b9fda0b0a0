//! Finds the source line, the loop and the kind of instruction of each sample.
//!
//! The line is the innermost one of the program's own. So time in the maths library, or in a template of the standard
//! library, goes to the line that has called it. The instruction is always the one that was running.

use popmeter_pop::{LineTable, LineTableBuilder, SampledPosition, general_library};
use popmeter_recording::{Address, Frame, ModuleKind, NodeId, ROOT};
use popmeter_symbols::{NamedFunction, SourceLine, line_in_program};

use crate::paths::frame_filter::ProgramCode;
use crate::paths::naming::FunctionNames;
use crate::paths::regions;
use crate::paths::tree::PathId;

/// The samples of one thread at one node, with the useful time that they stand for.
pub struct TimedSample {
    pub node: NodeId,
    pub path: PathId,
    pub count: u64,
    pub nanos: u64,
}

/// Collects one rank's part of the table of lines.
pub struct SampledLines<'a> {
    code: &'a ProgramCode<'a>,
    names: &'a FunctionNames,
    /// For each module, whether it is a general-purpose library.
    is_library: Vec<bool>,
    table: LineTableBuilder,
}

impl<'a> SampledLines<'a> {
    pub fn new(code: &'a ProgramCode<'a>, names: &'a FunctionNames) -> Self {
        let modules = code.measurement.recording.modules.iter();
        let is_library = |module| general_library(&regions::of_function(&NamedFunction::default(), module)).is_some();
        Self { code, names, is_library: modules.map(is_library).collect(), table: LineTableBuilder::default() }
    }

    /// The frames of a sample that call paths show, innermost first, each with the functions at its address.
    fn frames(&self, sample: NodeId) -> impl Iterator<Item = (Address, &'a [NamedFunction])> + use<'a> {
        let (code, names) = (self.code, self.names);
        let (nodes, modules) = (&code.measurement.recording.nodes, &code.measurement.recording.modules);
        let ancestry = std::iter::successors(Some(sample), |&node| (node != ROOT).then(|| nodes[node as usize].parent));
        let stack = ancestry.skip(1).take_while(|&node| matches!(nodes[node as usize].frame, Frame::Code(_)));
        stack.filter_map(|node| code.addresses[node as usize]).map(move |address| {
            let known = code.known.get(&address).map(std::slice::from_ref);
            (address, known.unwrap_or_else(|| &names[&modules[address.module as usize]][&address.offset]))
        })
    }

    pub fn add(&mut self, TimedSample { node, path, count, nanos }: TimedSample) {
        let modules = &self.code.measurement.recording.modules;
        let class = self.frames(node).next().and_then(|(_, functions)| Some(functions[0].decoded.as_ref()?.class));
        let is_own = |(address, functions): &(Address, &[NamedFunction])| {
            let is_in_header = functions[0].at.is_some() && line_in_program(functions).is_none();
            !self.is_library[address.module as usize] && !is_in_header
        };
        // The recorder puts a sample at its function's entry if it has no room to keep the address.
        let is_placed = |(address, _): &(Address, _)| {
            address.offset != address.function || modules[address.module as usize].kind != ModuleKind::Binary
        };
        let functions = self.frames(node).find(is_own).filter(is_placed).map_or(&[][..], |(_, functions)| functions);
        let loops = functions.first().and_then(|function| function.decoded.as_ref()).map_or(&[][..], |it| &it.loops);
        let lines = [line_in_program(functions), loops.first(), loops.get(1)];
        let [line, in_loop, outer_loop] = lines.map(|line| line.map(|SourceLine { file, line }| (&**file, *line)));
        if line.is_some() || class.is_some() {
            self.table.add(SampledPosition { path, line, in_loop, outer_loop, class }, nanos, count);
        }
    }

    /// The table of the rank with this number, in a job of `ranks`.
    pub fn finish(self, rank: u32, ranks: u32) -> LineTable {
        self.table.finish().of_rank(rank, ranks)
    }
}
