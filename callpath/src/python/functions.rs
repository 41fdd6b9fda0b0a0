//! Gives each Python function a lasting identity. Its name and file are copied when it is first seen, since its code
//! object may be freed at any time.

use popmeter_primitives::{FastMap, Mutex};
use popmeter_recording::{Address, KnownFunction, Module, ModuleId, ModuleKind};

use crate::loader::modules::intern;
use crate::memory::{Memory, ProbedMemory};
use crate::python::chain::{Characters, PythonFrame};
use crate::python::interpreter::Interpreter;
use crate::python::layout::{BYTES_DATA, LENGTH};
use crate::python::line_table::lines_after_first;

/// A program can compile new functions without end. Those beyond this number share one name.
const MAX_FUNCTIONS: usize = 1 << 14;
/// The cache of instructions is emptied when it has this many.
const MAX_INSTRUCTIONS: usize = 1 << 16;
/// A line table that is longer than this is not read.
const MAX_LINE_TABLE: usize = 1 << 20;

/// The functions that popmeter puts among Python's.
#[derive(Clone, Copy)]
pub(super) enum StandIn {
    /// For all frames between an `import` statement and the module that it runs, directly or through other modules.
    Import,
    /// For native frames that could not be unwound.
    UnknownCallers,
    /// For the functions beyond [`MAX_FUNCTIONS`].
    Others,
}

#[derive(Default)]
pub(super) struct FunctionTable {
    /// Indexed by [`Address::function`].
    functions: Vec<KnownFunction>,
    by_name: FastMap<(Vec<u8>, String, u32), (ModuleId, u64)>,
    /// The address for each [`PythonFrame::digest`].
    instructions: FastMap<u64, Address>,
}

static TABLE: Mutex<Option<FunctionTable>> = Mutex::new(None);

/// The names of all Python functions that call paths have had so far.
pub fn known_functions() -> Vec<KnownFunction> {
    TABLE.lock().as_ref().map(|table| table.functions.clone()).unwrap_or_default()
}

/// The text as bytes. Python keeps a byte of a path that is not UTF-8 as a lone surrogate, which becomes that byte again.
fn text(memory: &mut ProbedMemory, Characters { address, bytes, width }: Characters) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    for unit in memory.copy(address, bytes)?.chunks(width) {
        match unit.iter().rev().fold(0u32, |value, &byte| value << 8 | u32::from(byte)) {
            escaped @ 0xdc80..=0xdcff => text.push(escaped as u8),
            value => text.extend(char::from_u32(value).unwrap_or('?').encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    Some(text)
}

impl FunctionTable {
    pub fn with<T>(action: impl FnOnce(&mut Self) -> T) -> T {
        action(TABLE.lock().get_or_insert_default())
    }

    /// The address of the function, with 0 for its line.
    fn function(&mut self, file: Vec<u8>, name: String, first_line: u32, lacks_scope: bool) -> Address {
        let entry = self.by_name.entry((file, name, first_line));
        let &mut (module, function) = entry.or_insert_with_key(|(file, name, _)| {
            let module = intern(Module { path: file.clone(), kind: ModuleKind::Python, ..Module::default() });
            let function = self.functions.len() as u64;
            self.functions.push(KnownFunction { module, function, name: name.clone(), first_line, lacks_scope });
            (module, function)
        });
        Address { module, offset: 0, function }
    }

    pub fn stand_in(&mut self, stand_in: StandIn) -> Address {
        let name = match stand_in {
            StandIn::Import => "[import]",
            StandIn::UnknownCallers => "[unknown callers]",
            StandIn::Others => "[other Python functions]",
        };
        self.function(Vec::new(), name.to_owned(), 0, false)
    }

    /// The function and the line that `frame` is in. `None` if its code object cannot be read.
    pub fn address(&mut self, python: &Interpreter, memory: &mut ProbedMemory, frame: PythonFrame) -> Option<Address> {
        if let Some(&known) = self.instructions.get(&frame.digest) {
            return Some(known);
        }
        let layout = &python.layout;
        let [file, name] = [layout.file, layout.name].map(|offset| {
            let characters = python.characters(layout, memory, frame.code, offset)?;
            text(memory, characters)
        });
        let first_line = memory.int(frame.code, layout.first_line)?.max(0) as u32;
        let key = (file?, String::from_utf8_lossy(&name?).into_owned(), first_line);
        let address = if key.0.starts_with(b"<frozen importlib") || key.0 == b"<frozen zipimport>" {
            self.stand_in(StandIn::Import)
        } else if self.functions.len() >= MAX_FUNCTIONS && !self.by_name.contains_key(&key) {
            self.stand_in(StandIn::Others)
        } else {
            let table = memory.word(frame.code, layout.line_table)?;
            let length = memory.word(table, LENGTH)?.min(MAX_LINE_TABLE);
            let table = memory.copy(table + BYTES_DATA, length)?;
            let line = i64::from(first_line) + lines_after_first(&table, layout.line_table_format, frame.instruction);
            let function = self.function(key.0, key.1, first_line, !layout.has_qualified_names());
            Address { offset: line.try_into().unwrap_or(0), ..function }
        };
        if self.instructions.len() == MAX_INSTRUCTIONS {
            self.instructions.clear();
        }
        self.instructions.insert(frame.digest, address);
        Some(address)
    }
}
