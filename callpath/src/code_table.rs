//! The loaded code, in a table that a signal handler can read. It may not ask the loader, which takes a lock.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use popmeter_primitives::try_leak;
use popmeter_recording::ModuleId;

use crate::loader::{self, Object, find_object};
use crate::module_at;
use crate::rule::UnwindTable;

const CAPACITY: usize = 4096;

pub(crate) struct Code {
    pub range: Range<usize>,
    pub bias: usize,
    pub table: Option<UnwindTable>,
    /// Where its unwind information starts, and the first words of that. The C library unloads some modules itself,
    /// unseen, and these tell whether it is still there.
    pub signature: (usize, [usize; 4]),
    pub is_gone: AtomicBool,
    pub is_sampled: AtomicBool,
    /// Found only for code with samples, as that reads all of its index.
    module: OnceLock<Option<ModuleId>>,
}

static TABLE: [OnceLock<&'static Code>; CAPACITY] = [const { OnceLock::new() }; CAPACITY];
static IS_STALE: AtomicBool = AtomicBool::new(false);

fn all() -> impl Iterator<Item = &'static Code> {
    TABLE.iter().map_while(|code| code.get().copied())
}

fn present() -> impl Iterator<Item = &'static Code> {
    all().filter(|code| !code.is_gone.load(Ordering::Relaxed))
}

/// Safe in a signal handler. If there is none, the next measured call of any thread looks for new code.
pub(crate) fn find(pc: usize) -> Option<&'static Code> {
    let code = present().find(|code| code.range.contains(&pc));
    if code.is_none() {
        IS_STALE.store(true, Ordering::Relaxed);
        loader::alert();
    }
    code
}

impl Code {
    pub fn module(&self) -> Option<ModuleId> {
        *self.module.get_or_init(|| module_at(self.range.start).filter(|_| !self.is_gone.load(Ordering::Relaxed)))
    }

    fn is(&self, object: &Object<'_>) -> bool {
        self.bias == object.bias() && Some(self.signature) == signature(object)
    }
}

fn signature(object: &Object<'_>) -> Option<(usize, [usize; 4])> {
    let start = object.segments(libc::PT_GNU_EH_FRAME).next()?.0.start & !7;
    let words = object.bytes_from(start)?.as_chunks().0;
    Some((start, std::array::from_fn(|index| words.get(index).map_or(0, |&word| usize::from_ne_bytes(word)))))
}

/// Adds the code that has been loaded since the last call.
pub fn refresh() {
    static WRITER: Mutex<()> = Mutex::new(());
    // Whoever holds this may be waiting for the loader's list, so nobody waits for it in turn.
    let Some(_writer) = WRITER.try_lock() else { return };
    let mut free = TABLE[all().count()..].iter();
    find_object(|object| {
        let signature = signature(object).filter(|_| !present().any(|code| code.is(object)))?;
        for (range, _) in object.segments(libc::PT_LOAD).filter(|(_, flags)| flags & libc::PF_X != 0) {
            let (is_gone, is_sampled, module) = Default::default();
            let code = Code {
                range,
                bias: object.bias(),
                table: UnwindTable::of(object),
                signature,
                is_gone,
                is_sampled,
                module,
            };
            free.next()?.set(try_leak(code).ok()?).ok();
        }
        None::<()>
    });
}

pub(crate) fn refresh_if_stale() {
    if IS_STALE.swap(false, Ordering::Relaxed) {
        refresh();
    }
}

/// Samples outlive their code, so its identity is taken while it is still there.
pub(crate) fn before_unloading() {
    present().filter(|code| code.is_sampled.load(Ordering::Relaxed)).for_each(|code| _ = code.module());
}

pub(crate) fn after_unloading() {
    for code in present().filter(|code| find_object(|object| code.is(object).then_some(())).is_none()) {
        code.is_gone.store(true, Ordering::Relaxed);
    }
}
