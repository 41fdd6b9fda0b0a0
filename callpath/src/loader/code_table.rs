//! A table of all executable segments, for the handler of the sampling signal.
//!
//! The handler must not ask the loader where an address belongs, because the loader takes a lock that the interrupted
//! thread may hold. So this table is filled when a measurement starts, and is read without a lock. The handler adds a
//! library that is loaded later when it first meets its code. Entries are only ever appended:
//! the segments of an unloaded module stay, marked as unloaded, because samples still refer to them.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_primitives::{Mutex, try_leak};
use popmeter_recording::ModuleId;

use crate::eh_frame::UnwindTable;
use crate::loader::link_map::with_library_at;
use crate::loader::modules::module_at;
use crate::loader::object::{LoadedObject, find_object};
use crate::loader::waiting_code::WaitingCode;

/// The most segments that the table holds. Samples in segments that come later cannot be placed.
const CAPACITY: usize = 4096;

/// The first words of a module's `.eh_frame_hdr` section. The C library unloads some modules without calling `dlclose`,
/// so popmeter does not see it. Reading these words again tells whether the module is still there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ModuleSignature {
    /// The address of the first word: the start of the section, rounded down to a whole word.
    pub address: usize,
    /// Words that would lie beyond the end of the segment are 0.
    pub words: [usize; 4],
}

/// One executable segment of a module that is or was loaded.
pub(crate) struct CodeSegment {
    pub range: Range<usize>,
    /// What to subtract from an address in memory to get the address in the module's file.
    pub bias: usize,
    /// The module's unwind information. It may be consulted only after `signature` has been checked against memory.
    pub table: Option<UnwindTable>,
    pub signature: ModuleSignature,
    /// Whether the module is a part of the C library, or defines `calloc` in its place.
    pub is_c_library: bool,
    /// Whether the module is popmeter itself.
    pub is_own: bool,
    pub waiting: WaitingCode,
    pub is_unloaded: AtomicBool,
    /// Whether any sampled stack has had a frame in this segment.
    pub is_sampled: AtomicBool,
    /// The module's id. It is looked up only for segments with samples, because that hashes the whole unwind index.
    module: OnceLock<Option<ModuleId>>,
}

static TABLE: [OnceLock<&'static CodeSegment>; CAPACITY] = [const { OnceLock::new() }; CAPACITY];
/// This is held while entries are appended. Its holder never waits for the loader.
static WRITER: Mutex<()> = Mutex::new(());

fn all() -> impl Iterator<Item = &'static CodeSegment> {
    TABLE.iter().map_while(|code| code.get().copied())
}

fn loaded() -> impl Iterator<Item = &'static CodeSegment> {
    all().filter(|code| !code.is_unloaded.load(Ordering::Relaxed))
}

/// The loaded segment that holds `pc`, which must be the address of code on the calling thread's stack. The thread must
/// hold none of popmeter's locks.
pub(crate) fn find(pc: usize) -> Option<&'static CodeSegment> {
    let known = || loaded().find(|code| code.range.contains(&pc));
    known().or_else(|| with_library_at(pc, add).and_then(|()| known()))
}

impl CodeSegment {
    /// The id of the segment's module, or `None` if that was unloaded before the first call of this function.
    pub fn module(&self) -> Option<ModuleId> {
        *self.module.get_or_init(|| module_at(self.range.start).filter(|_| !self.is_unloaded.load(Ordering::Relaxed)))
    }

    fn belongs_to(&self, object: &LoadedObject<'_>) -> bool {
        self.bias == object.bias() && Some(self.signature) == signature(object)
    }
}

fn signature(object: &LoadedObject<'_>) -> Option<ModuleSignature> {
    let (header, _) = object.segments(libc::PT_GNU_EH_FRAME).next()?;
    let address = header.start & !7;
    let words = object.bytes_from(address)?.as_chunks().0;
    let words = std::array::from_fn(|index| words.get(index).map_or(0, |&word| usize::from_ne_bytes(word)));
    Some(ModuleSignature { address, words })
}

/// Adds the executable segments of `object`, unless the table has them.
fn add(object: &LoadedObject<'_>) {
    let _writer = WRITER.lock();
    let Some(signature) = signature(object).filter(|_| !loaded().any(|code| code.belongs_to(object))) else { return };
    let executable = object.segments(libc::PT_LOAD).filter(|(_, flags)| flags & libc::PF_X != 0);
    for ((range, _), place) in executable.zip(&TABLE[all().count()..]) {
        let code = CodeSegment {
            range,
            bias: object.bias(),
            // SAFETY: the signal handler consults the table only for code on its thread's stack, outside `dlclose`, and
            // after it has checked `is_unloaded` and the signature.
            table: unsafe { object.unwind_table() },
            signature,
            is_c_library: object.is_c_library() || object.definitions().find(c"calloc").is_some(),
            is_own: object.is_own(),
            waiting: WaitingCode::of(object),
            is_unloaded: AtomicBool::new(false),
            is_sampled: AtomicBool::new(false),
            module: OnceLock::new(),
        };
        let Ok(code) = try_leak(code) else { return };
        place.set(code).ok();
    }
}

/// Adds the executable segments of all loaded objects.
pub fn refresh() {
    find_object(|object| {
        add(object);
        None::<()>
    });
}

/// Looks up the modules of all sampled segments while they are still loaded, since samples outlive their code.
pub(crate) fn before_unloading() {
    for code in loaded().filter(|code| code.is_sampled.load(Ordering::Relaxed)) {
        code.module();
    }
}

/// Marks the segments whose modules the loader no longer has.
pub(crate) fn after_unloading() {
    for code in loaded() {
        if find_object(|object| code.belongs_to(object).then_some(())).is_none() {
            code.is_unloaded.store(true, Ordering::Relaxed);
        }
    }
}
