//! The two ways to name addresses: many at once at the end of the run, or one at a time while the program runs.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use popmeter_recording::{Address, Module, ModuleId};

use crate::function::NamedFunction;
use crate::tables::SymbolTables;

/// Names `addresses`, which must all lie in `module`. For each it returns the function that contains it, followed by
/// those that are inlined there, outermost first. No list is empty.
pub fn name_addresses(module: &Module, addresses: &[Address]) -> Vec<Vec<NamedFunction>> {
    let tables = SymbolTables::of(module);
    let name = |&address| {
        // Malformed debug information can make its parser panic. That should lose one name, and not the whole profile.
        let named = catch_unwind(AssertUnwindSafe(|| tables.as_ref()?.functions(address)));
        named.ok().flatten().unwrap_or_else(|| vec![NamedFunction::anonymous(module, address)])
    };
    addresses.iter().map(name).collect()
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
        let tables = self.0.entry(address.module).or_insert_with(|| SymbolTables::of(module)).as_ref();
        let name = |tables: &SymbolTables| match with_file {
            true => tables.functions(address)?.into_iter().next(),
            false => tables.function_without_lines(address),
        };
        let named = catch_unwind(AssertUnwindSafe(|| name(tables?)));
        named.ok().flatten().unwrap_or_else(|| NamedFunction::anonymous(module, address))
    }
}
