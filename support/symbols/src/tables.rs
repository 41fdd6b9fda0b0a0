//! Looks addresses up in a module's symbol table and in its debug information.

use std::path::{Path, PathBuf};

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{Input, Symbolizer};
use popmeter_recording::{Address, Module};

use crate::debug_info::DebugInfo;
use crate::files::{loaded_file, separate_debug_file};
use crate::function::NamedFunction;

/// The sources of names for one module.
pub struct SymbolTables {
    symbolizer: Symbolizer,
    /// The symbol tables: that of the separate debug file, if there is one, and the module's own.
    symbols: Vec<Source<'static>>,
    /// The path of the module, until its debug information has been opened. It is `None` for the C library.
    unopened: Option<PathBuf>,
    debug: Option<DebugInfo>,
}

impl SymbolTables {
    /// Returns `None` if the file that was loaded no longer exists.
    pub fn of(module: &Module) -> Option<Self> {
        let path = loaded_file(module)?;
        let source = |path: &Path| Source::Elf(Elf { debug_syms: false, ..Elf::new(path) });
        // The C library's source lines tell a user nothing, and decompressing its debug information would take more
        // memory than everything else in a short run.
        let is_c_library = !module.is_program && ["libc", "libm", "libpthread", "ld"].contains(&&*module.stem());
        Some(Self {
            symbolizer: Symbolizer::builder().enable_auto_reload(false).enable_demangling(false).build(),
            symbols: separate_debug_file(&path).iter().chain([&path]).map(|path| source(path)).collect(),
            unopened: (!is_c_library).then_some(path),
            debug: None,
        })
    }

    /// The symbol of the function that contains `address`. `has_line` says that debug information knows the address.
    fn symbol(&self, Address { offset, function, .. }: Address, has_line: bool) -> Option<String> {
        self.symbols.iter().find_map(|source| {
            let symbol = self.symbolizer.symbolize_single(source, Input::VirtOffset(offset)).ok()?.into_sym()?;
            // blazesym returns a symbol without a size for every address after it, even in the stripped functions that
            // follow.
            let covers = symbol.size.is_some() || symbol.addr == function || has_line;
            (covers && !symbol.name.is_empty()).then(|| symbol.name.into_owned())
        })
    }

    /// The function that contains `address`, from the symbol table alone.
    pub fn function_without_lines(&self, address: Address) -> Option<NamedFunction> {
        Some(NamedFunction::named(&self.symbol(address, false)?, None))
    }

    /// The function that contains the address, followed by those that are inlined there, outermost first.
    pub fn functions(&mut self, address: Address) -> Option<Vec<NamedFunction>> {
        if let Some(path) = self.unopened.take() {
            self.debug = DebugInfo::of(&path);
        }
        let mut frames_at = |offset| self.debug.as_mut().and_then(|debug| debug.frames(offset)).unwrap_or_default();
        let start = frames_at(address.function).into_iter().next().and_then(|frame| frame.at);
        let mut frames = frames_at(address.offset).into_iter();
        let (described, at) = frames.next().map(|frame| (frame.name, frame.at)).unwrap_or_default();
        // The symbol table's name is preferred, because debug information lacks the scope of a static C++ function. The
        // exception is a Fortran main program, whose real name only debug information has.
        let linked = self.symbol(address, described.is_empty() && at.is_some());
        let name = linked.filter(|name| name != "MAIN__" || described.is_empty()).unwrap_or(described);
        if name.is_empty() {
            return None;
        }
        let mut functions = vec![NamedFunction { start, ..NamedFunction::named(&name, at) }];
        for inlined in frames.filter(|frame| !frame.name.is_empty()).map(|it| NamedFunction::named(&it.name, it.at)) {
            match functions.last_mut() {
                // A part that the compiler split off a function is described as inlined into that same function.
                Some(last) if last.symbol == inlined.symbol && !inlined.is_outlined => last.at = inlined.at,
                _ => functions.push(inlined),
            }
        }
        Some(functions)
    }
}
