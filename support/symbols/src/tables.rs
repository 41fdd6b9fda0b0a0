//! Finds the file of a module, and looks addresses up in its symbol table and its DWARF debug information.

use std::fs::File;
use std::path::{Path, PathBuf};

use blazesym::helper::read_elf_build_id;
use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{Input, Sym, Symbolizer};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, elf};
use popmeter_recording::{Address, FINGERPRINTED_SEGMENTS, Module, fingerprint};

use crate::function::{NamedFunction, source_line};

/// A path to the very file that was loaded, checked by its fingerprint. The module's own path may lead to a newer build
/// by now. The executable can then still be read through `/proc`.
fn loaded_file(module: &Module) -> Option<PathBuf> {
    let candidates = [Some(module.path()), module.is_program.then_some(Path::new("/proc/self/exe"))];
    candidates.into_iter().flatten().find(|path| file_fingerprint(path) == Some(module.fingerprint)).map(Into::into)
}

/// Computes from a file the [`fingerprint`] that the recorder has computed from memory.
fn file_fingerprint(path: &Path) -> Option<u64> {
    // Opening a FIFO that has taken the module's place would wait for ever.
    let file = ReadCache::new(File::open(Some(path).filter(|path| path.is_file())?).ok()?);
    let header = elf::FileHeader64::<Endianness>::parse(&file).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, &file).ok()?;
    let of_kind = |kind| segments.iter().filter(move |segment| segment.p_type(endian).0 == kind);
    let fingerprinted = FINGERPRINTED_SEGMENTS.into_iter().flat_map(of_kind);
    Some(fingerprint(fingerprinted.filter_map(|segment| segment.data(endian, &file).ok())))
}

/// The separate debug file in which a distribution keeps the symbols that it has stripped from `path`, if it is
/// installed.
fn unstripped(path: &Path) -> Option<PathBuf> {
    let digits: Vec<_> = read_elf_build_id(&path).ok()??.iter().map(|byte| format!("{byte:02x}")).collect();
    let (directory, name) = digits.split_first()?;
    Some(PathBuf::from(format!("/usr/lib/debug/.build-id/{directory}/{}.debug", name.concat())))
        .filter(|path| path.is_file())
}

/// The sources of names for one module.
pub struct SymbolTables {
    symbolizer: Symbolizer,
    /// The module's symbol table alone.
    symbols: Source<'static>,
    /// The module with its debug information. It is `None` for the C library.
    debug: Option<Source<'static>>,
}

impl SymbolTables {
    /// Returns `None` if the file that was loaded no longer exists.
    pub fn of(module: &Module) -> Option<Self> {
        let path = loaded_file(module)?;
        let source = |path: &Path, debug_syms| Source::Elf(Elf { debug_syms, ..Elf::new(path) });
        let symbolizer = Symbolizer::builder().enable_auto_reload(false).enable_demangling(false).build();
        // The C library's source lines tell a user nothing, and decompressing its debug information would take more
        // memory than everything else in a short run.
        let is_c_library = !module.is_program && ["libc", "libm", "libpthread", "ld"].contains(&&*module.stem());
        Some(match is_c_library {
            true => Self { symbolizer, symbols: source(&unstripped(&path).unwrap_or(path), false), debug: None },
            false => Self { symbolizer, symbols: source(&path, false), debug: Some(source(&path, true)) },
        })
    }

    /// Looks up the address `offset`, which by the unwind table lies in a function that starts at `function`.
    fn find(&self, source: &Source<'_>, offset: u64, function: u64) -> Option<Sym<'_>> {
        let symbol = self.symbolizer.symbolize_single(source, Input::VirtOffset(offset)).ok()?.into_sym()?;
        // blazesym returns a symbol without a size for every address after it, even in the stripped functions that
        // follow.
        let covers = symbol.size.is_some() || symbol.addr == function || symbol.code_info.is_some();
        (covers && !symbol.name.is_empty()).then_some(symbol)
    }

    /// The function that contains `address`, from the symbol table alone.
    pub fn function_without_lines(&self, address: Address) -> Option<NamedFunction> {
        Some(NamedFunction::named(&self.find(&self.symbols, address.offset, address.function)?.name, None))
    }

    /// The function that contains the address, followed by those that are inlined there, outermost first.
    pub fn functions(&self, Address { offset, function, .. }: Address) -> Option<Vec<NamedFunction>> {
        let described = |offset| self.find(self.debug.as_ref()?, offset, function);
        let debug = described(offset);
        // The symbol table's name is preferred, because debug information lacks the scope of a static C++ function. The
        // exception is a Fortran main program, whose real name only debug information has.
        let linked = self.find(&self.symbols, offset, function).filter(|sym| sym.name != "MAIN__" || debug.is_none());
        let at = debug.as_ref().and_then(|symbol| symbol.code_info.as_deref());
        let mut outer = NamedFunction::named(&linked.as_ref().or(debug.as_ref())?.name, at);
        outer.start = described(function).and_then(|symbol| source_line(&*symbol.code_info?));
        let inlined = debug.iter().flat_map(|symbol| &symbol.inlined).filter(|inlined| !inlined.name.is_empty());
        let mut functions = vec![outer];
        for inlined in inlined.map(|inlined| NamedFunction::named(&inlined.name, inlined.code_info.as_ref())) {
            match functions.last_mut() {
                // A part that the compiler split off a function is described as inlined into that same function.
                Some(last) if last.symbol == inlined.symbol && !inlined.is_outlined => last.at = inlined.at,
                _ => functions.push(inlined),
            }
        }
        Some(functions)
    }
}
