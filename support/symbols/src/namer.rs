//! The ways to name addresses: many at once at the end of the run, one at a time while the program runs, or from the names
//! that a recording has brought with it.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use popmeter_recording::{Address, KnownFunction, Module, ModuleId, ModuleKind, Recording};

use crate::files::loaded_file;
use crate::function::{DecodedPlace, NamedFunction, SourceLine, line_in_program};
use crate::machine_code::{FunctionCode, RunningInstruction};
use crate::python::qualified_name;
use crate::sections::MappedElf;
use crate::tables::SymbolTables;

/// Names `addresses`, which must all lie in `module`, and should be sorted. For each it returns the function that contains
/// it, followed by those that are inlined there, outermost first. No list is empty.
///
/// The address of a sample is that of the next instruction to run. The names are those of the instruction that has taken
/// the time.
pub fn name_addresses(module: &Module, addresses: &[Address]) -> Vec<Vec<NamedFunction>> {
    let mut tables = SymbolTables::of(module);
    let file = loaded_file(module).and_then(|path| MappedElf::open(&path));
    let mut names = Vec::new();
    for of_function in addresses.chunk_by(|a, b| a.function == b.function) {
        // A malformed file can make its parsers panic. That should lose one name, and not the whole profile.
        let code = catch_unwind(AssertUnwindSafe(|| FunctionCode::read(file.as_ref()?, of_function[0].function)));
        let code = code.ok().flatten();
        for &address in of_function {
            let named =
                catch_unwind(AssertUnwindSafe(|| Some(describe(module, address, tables.as_mut()?, code.as_ref()))));
            names.push(named.ok().flatten().unwrap_or_else(|| vec![NamedFunction::anonymous(module, address)]));
        }
    }
    names
}

/// The functions at one address. `code` is that of the function which contains it.
fn describe(
    module: &Module,
    address: Address,
    tables: &mut SymbolTables,
    code: Option<&FunctionCode>,
) -> Vec<NamedFunction> {
    let mut functions_at = |offset| tables.functions(Address { offset, ..address });
    let running = code.and_then(|code| code.running_at(address.offset));
    let mut functions = functions_at(running.as_ref().map_or(address.offset, |running| running.address))
        .unwrap_or_else(|| vec![NamedFunction::anonymous(module, address)]);
    if let Some(RunningInstruction { class, loops, .. }) = running {
        let has_lines = functions[0].at.is_some();
        let lines = loops.into_iter().take_while(|_| has_lines);
        let mut loops = Vec::from_iter(lines.map_while(|test| line_in_program(&functions_at(test)?).cloned()));
        // A compiler may make a nest of loops out of one.
        loops.dedup();
        loops.truncate(2);
        functions[0].decoded = Some(DecodedPlace { class, loops });
    }
    functions
}

/// The names that a recording has brought with it, for code that no symbol table on disk describes.
pub struct KnownNames<'a> {
    modules: &'a [Module],
    functions: HashMap<(ModuleId, u64), KnownFunction>,
}

impl<'a> KnownNames<'a> {
    pub fn of(recording: &'a Recording) -> Self {
        let mut sources = HashMap::new();
        let mut qualify = |known: &KnownFunction| {
            let path = recording.modules.get(known.module as usize)?.path();
            let source = sources.entry(known.module).or_insert_with(|| path.is_file().then(|| std::fs::read(path)));
            let source = String::from_utf8_lossy(source.as_ref()?.as_ref().ok()?);
            Some(qualified_name(&source, &known.name, known.first_line))
        };
        let functions = recording.known_functions.iter().map(|known| {
            let name = known.lacks_scope.then(|| qualify(known)).flatten().unwrap_or_else(|| known.name.clone());
            ((known.module, known.function), KnownFunction { name, ..known.clone() })
        });
        Self { modules: &recording.modules, functions: functions.collect() }
    }

    /// Whether `address` is in code that Julia has generated only to pass a call on to a function of the same name.
    pub fn is_adapter(&self, address: Address) -> bool {
        self.functions.get(&(address.module, address.function)).is_some_and(|known| known.name.starts_with("jfptr_"))
    }

    /// The function at `address`, unless it has to be looked up in its module's file.
    pub fn function(&self, address: Address) -> Option<NamedFunction> {
        let module = &self.modules[address.module as usize];
        let line = |line| (line > 0).then(|| SourceLine { file: module.path().to_string_lossy().into_owned(), line });
        match (module.kind, self.functions.get(&(address.module, address.function))) {
            (ModuleKind::Binary, None) => None,
            (_, None) => Some(NamedFunction { name: module.file_name(), ..NamedFunction::default() }),
            (ModuleKind::Python, Some(known)) => Some(NamedFunction {
                name: known.name.clone(),
                start: line(known.first_line),
                at: line(address.offset as u32),
                ..NamedFunction::default()
            }),
            (ModuleKind::Generated, Some(known)) => Some(NamedFunction::generated(&known.name)),
            (ModuleKind::Binary, Some(known)) => Some(NamedFunction::named(&known.name, None)),
        }
    }
}

/// Names functions one at a time while the program runs, for the filter. It keeps each module's tables open.
#[derive(Default)]
pub struct FunctionNamer(HashMap<ModuleId, Option<SymbolTables>>);

// SAFETY: the tables are not `Send` because they contain `Rc`s. No clone of those leaves the namer, so they all move to
// another thread together.
unsafe impl Send for FunctionNamer {}

impl FunctionNamer {
    /// Names the function that starts at `address`. Its source file is looked up only if `with_file` is set, because
    /// debug information is slow to read.
    pub fn name(&mut self, module: &Module, address: Address, with_file: bool) -> NamedFunction {
        let tables = self.0.entry(address.module).or_insert_with(|| SymbolTables::of(module)).as_mut();
        let name = |tables: &mut SymbolTables| match with_file {
            true => tables.functions(address)?.into_iter().next(),
            false => tables.function_without_lines(address),
        };
        let named = catch_unwind(AssertUnwindSafe(|| name(tables?)));
        named.ok().flatten().unwrap_or_else(|| NamedFunction::anonymous(module, address))
    }
}
