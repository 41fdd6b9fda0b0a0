//! Names and source lines for addresses, from symbol tables and debug information.

mod demangle;

use std::collections::HashMap;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use blazesym::helper::read_elf_build_id;
use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Sym, Symbolizer};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, elf};
use popmeter_recording::{Address, FINGERPRINTED_SEGMENTS, Module, ModuleId, fingerprint};
use serde::{Deserialize, Serialize};

use crate::demangle::demangle;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
}

/// A function that is active at an address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    /// Empty if the function has no symbol, and so is named `module+offset`.
    pub symbol: String,
    pub signature: Option<String>,
    /// Whether it is the body of an OpenMP construct, which the compiler has made a function.
    pub is_outlined: bool,
    /// Where it begins. Not known for an inlined function.
    pub start: Option<SourceLine>,
    /// The line that it is at.
    pub at: Option<SourceLine>,
}

const OUTLINED_MARKS: [&str; 4] = ["._omp_fn.", ".omp_outlined", ".omp_task_entry", "..omp_par"];

impl Function {
    fn named(symbol: &str, at: Option<&CodeInfo<'_>>) -> Self {
        let mut demangled = demangle(symbol);
        // GCC numbers the bodies that it takes out of a function.
        demangled.name.extend(symbol.find("._omp_fn.").map(|suffix| &symbol[suffix..]));
        let at = at.and_then(source_line);
        Self {
            name: demangled.name,
            symbol: demangled.symbol,
            signature: demangled.signature,
            is_outlined: OUTLINED_MARKS.iter().any(|mark| symbol.contains(mark)),
            start: None,
            at,
        }
    }

    fn anonymous(module: &Module, address: Address) -> Self {
        Self { name: format!("{}+{:#x}", module.file_name(), address.function), ..Self::default() }
    }
}

fn source_line(info: &CodeInfo<'_>) -> Option<SourceLine> {
    Some(SourceLine { file: info.to_path().to_string_lossy().into_owned(), line: info.line.filter(|&line| line > 0)? })
}

/// For each address in `module`: the function around it, then those inlined there, outermost first.
pub fn name_addresses(module: &Module, addresses: &[Address]) -> Vec<Vec<Function>> {
    let tables = Tables::of(module);
    let name = |&address| {
        // Odd debug information costs a name, not the profile.
        let named = catch_unwind(AssertUnwindSafe(|| tables.as_ref()?.functions(address)));
        named.ok().flatten().unwrap_or_else(|| vec![Function::anonymous(module, address)])
    };
    addresses.iter().map(name).collect()
}

/// Names functions one at a time, while the program runs.
#[derive(Default)]
pub struct FunctionNamer(HashMap<ModuleId, Option<Tables>>);

// SAFETY: the reference counts inside the tables are shared with nothing outside them.
unsafe impl Send for FunctionNamer {}

impl FunctionNamer {
    /// `address` is the function's start. Debug information is slow to read, and is needed only for its file.
    pub fn name(&mut self, module: &Module, address: Address, with_file: bool) -> Function {
        let tables = self.0.entry(address.module).or_insert_with(|| Tables::of(module)).as_ref();
        let name = |tables: &Tables| match with_file {
            true => tables.functions(address)?.into_iter().next(),
            false => Some(Function::named(&tables.find(&tables.symbols, address.offset, address.function)?.name, None)),
        };
        let named = catch_unwind(AssertUnwindSafe(|| name(tables?)));
        named.ok().flatten().unwrap_or_else(|| Function::anonymous(module, address))
    }
}

/// A path to the very code that ran. The module's own may by now lead to a newer build.
fn loaded_file(module: &Module) -> Option<PathBuf> {
    let candidates = [Some(module.path()), module.is_program.then_some(Path::new("/proc/self/exe"))];
    candidates.into_iter().flatten().find(|path| file_fingerprint(path) == Some(module.fingerprint)).map(Into::into)
}

fn file_fingerprint(path: &Path) -> Option<u64> {
    let file = ReadCache::new(File::open(path).ok()?);
    let header = elf::FileHeader64::<Endianness>::parse(&file).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, &file).ok()?;
    let of_kind = |kind| segments.iter().filter(move |segment| segment.p_type(endian).0 == kind);
    let fingerprinted = FINGERPRINTED_SEGMENTS.into_iter().flat_map(of_kind);
    Some(fingerprint(fingerprinted.filter_map(|segment| segment.data(endian, &file).ok())))
}

/// Where a distribution keeps the symbols that it has stripped from the file.
fn unstripped(path: &Path) -> Option<PathBuf> {
    let digits: Vec<_> = read_elf_build_id(&path).ok()??.iter().map(|byte| format!("{byte:02x}")).collect();
    let (directory, name) = digits.split_first()?;
    Some(PathBuf::from(format!("/usr/lib/debug/.build-id/{directory}/{}.debug", name.concat())))
        .filter(|path| path.is_file())
}

struct Tables {
    symbolizer: Symbolizer,
    symbols: Source<'static>,
    debug: Option<Source<'static>>,
}

impl Tables {
    fn of(module: &Module) -> Option<Self> {
        let path = loaded_file(module)?;
        let source = |path: &Path, debug_syms| Source::Elf(Elf { debug_syms, ..Elf::new(path) });
        let symbolizer = Symbolizer::builder().enable_auto_reload(false).enable_demangling(false).build();
        // Its lines tell a user nothing, and to unpack them takes more memory than all else in a short run.
        let is_c_library = !module.is_program && ["libc", "libm", "libpthread", "ld"].contains(&&*module.stem());
        Some(match is_c_library {
            true => Self { symbolizer, symbols: source(&unstripped(&path).unwrap_or(path), false), debug: None },
            false => Self { symbolizer, symbols: source(&path, false), debug: Some(source(&path, true)) },
        })
    }

    /// The symbol of the function that starts at `function`, at `offset`.
    fn find(&self, source: &Source<'_>, offset: u64, function: u64) -> Option<Sym<'_>> {
        let symbol = self.symbolizer.symbolize_single(source, Input::VirtOffset(offset)).ok()?.into_sym()?;
        // A symbol without a size is offered for all that follows it, stripped neighbours included.
        let covers = symbol.size.is_some() || symbol.addr == function || symbol.code_info.is_some();
        (covers && !symbol.name.is_empty()).then_some(symbol)
    }

    fn functions(&self, Address { offset, function, .. }: Address) -> Option<Vec<Function>> {
        let described = |offset| self.find(self.debug.as_ref()?, offset, function);
        let debug = described(offset);
        // Debug information lacks the scope of a static C++ function, but has the name of a Fortran main program.
        let linked = self.find(&self.symbols, offset, function).filter(|sym| sym.name != "MAIN__" || debug.is_none());
        let at = debug.as_ref().and_then(|symbol| symbol.code_info.as_deref());
        let mut outer = Function::named(&linked.as_ref().or(debug.as_ref())?.name, at);
        outer.start = described(function).and_then(|symbol| source_line(&*symbol.code_info?));
        let inlined = debug.iter().flat_map(|symbol| &symbol.inlined).filter(|inlined| !inlined.name.is_empty());
        let mut functions = vec![outer];
        for inlined in inlined.map(|inlined| Function::named(&inlined.name, inlined.code_info.as_ref())) {
            match functions.last_mut() {
                // A part that the compiler split off a function is described as inlined into that same function.
                Some(last) if last.symbol == inlined.symbol && !inlined.is_outlined => last.at = inlined.at,
                _ => functions.push(inlined),
            }
        }
        Some(functions)
    }
}
