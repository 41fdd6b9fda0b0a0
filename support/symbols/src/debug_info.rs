//! Looks up source lines and inlined functions in DWARF, with `addr2line`.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage};

use crate::files::{separate_debug_file, supplementary_file};
use crate::function::SourceLine;
use crate::sections::{MappedElf, SectionBytes};

/// `addr2line` keeps all that it has parsed. So it starts afresh after compilation units of this many bytes.
const MAX_PARSED_BYTES: usize = 16 << 20;

/// A function that is active at an address, as debug information describes it.
pub(crate) struct DebugFrame {
    /// The linker symbol, or else the plain name. It is empty if only the line is known.
    pub name: String,
    pub at: Option<SourceLine>,
}

/// The debug information of one binary.
pub(crate) struct DebugInfo {
    dwarf: Arc<Dwarf<SectionBytes>>,
    context: Option<Context<SectionBytes>>,
    /// The addresses in memory of the units that `context` has parsed, and the bytes of all.
    parsed: (HashSet<usize>, usize),
    /// The binary's directory, and the `.dwp` file there into which its split debug information has been packed.
    directory: PathBuf,
    package: Option<DwarfPackage<SectionBytes>>,
}

fn load(file: &MappedElf, name: fn(gimli::SectionId) -> Option<&'static str>) -> Option<Dwarf<SectionBytes>> {
    use gimli::SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro};
    // These large sections describe variables and macros, and are not worth unpacking.
    let is_needed = |id| !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro);
    Dwarf::load(|id| Ok::<_, ()>(file.section(name(id).filter(|_| is_needed(id))))).ok()
}

impl DebugInfo {
    /// `None` if neither the binary at `path` nor a separate file has debug information for it.
    pub fn of(path: &Path) -> Option<Self> {
        let open = |path: PathBuf| MappedElf::open(&path).filter(MappedElf::has_source_lines).zip(Some(path));
        let (file, debug_path) = open(path.to_owned()).or_else(|| open(separate_debug_file(path)?))?;
        let mut dwarf = load(&file, |id| Some(id.name()))?;
        if let Some(shared) = supplementary_file(&file, &debug_path).and_then(|file| load(&file, |id| Some(id.name())))
        {
            dwarf.set_sup(shared);
        }
        let path = path.canonicalize().ok()?;
        let package = MappedElf::open(&path.with_added_extension("dwp")).and_then(|file| {
            DwarfPackage::load(|id| Ok::<_, gimli::Error>(file.section(id.dwo_name())), file.empty()).ok()
        });
        let directory = path.parent()?.to_owned();
        Some(Self { dwarf: Arc::new(dwarf), context: None, parsed: Default::default(), directory, package })
    }

    /// Loads the part of one compilation unit that `-gsplit-dwarf` has left in a `.dwo` file. That is looked for where it
    /// was compiled, and beside the binary.
    fn split_unit(&self, wanted: SplitDwarfLoad<SectionBytes>) -> Option<Dwarf<SectionBytes>> {
        if let Some(Ok(Some(unit))) = self.package.as_ref().map(|it| it.find_cu(wanted.dwo_id, &wanted.parent)) {
            return Some(unit);
        }
        let path = |text: &SectionBytes| PathBuf::from(OsStr::from_bytes(text.bytes()));
        let (compiled_in, name) = (wanted.comp_dir.as_ref().map(path).unwrap_or_default(), path(wanted.path.as_ref()?));
        [compiled_in.join(&name), self.directory.join(name.file_name()?)].iter().find_map(|path| {
            let mut dwarf = load(&MappedElf::open(path)?, gimli::SectionId::dwo_name)?;
            dwarf.make_dwo(&wanted.parent);
            let mut headers = dwarf.units();
            let is_wanted = std::iter::from_fn(|| headers.next().ok()?)
                .any(|header| dwarf.unit(header).is_ok_and(|unit| unit.dwo_id == Some(wanted.dwo_id)));
            is_wanted.then_some(dwarf)
        })
    }

    fn complete<L: LookupContinuation<Buf = SectionBytes>>(&self, mut result: LookupResult<L>) -> L::Output {
        loop {
            result = match result {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => continuation.resume(self.split_unit(load).map(Arc::new)),
            };
        }
    }

    /// The function that contains the address `offset`, followed by those that are inlined there.
    pub fn frames(&mut self, offset: u64) -> Option<Vec<DebugFrame>> {
        if self.parsed.1 > MAX_PARSED_BYTES && self.parsed.0.len() > 1 {
            (self.context, self.parsed) = Default::default();
        }
        if self.context.is_none() {
            self.context = Some(Context::from_arc_dwarf(self.dwarf.clone()).ok()?);
        }
        let context = self.context.as_ref()?;
        let unit = self.complete(context.find_dwarf_and_unit(offset))?.unit;
        if self.parsed.0.insert(std::ptr::from_ref(unit) as usize) {
            self.parsed.1 += unit.header.unit_length();
        }
        let mut inner_to_outer = self.complete(context.find_frames(offset)).ok()?;
        let mut frames = Vec::new();
        while let Some(frame) = inner_to_outer.next().ok()? {
            let name = frame.function.and_then(|function| Some(function.raw_name().ok()?.into_owned()));
            let at = frame.location.and_then(|location| {
                Some(SourceLine { file: location.file?.to_owned(), line: location.line.filter(|&line| line > 0)? })
            });
            frames.insert(0, DebugFrame { name: name.unwrap_or_default(), at });
        }
        Some(frames)
    }
}
