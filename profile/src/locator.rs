//! Finds the call path that a thread is on: from its cache if the stack still matches, else by unwinding.

use popmeter_callpath::{End, Key, Limit, Origin, PathCache, Walker, is_in_signal_handler};
use popmeter_primitives::OutOfMemory;
use popmeter_recording::{Address, Frame, Operation, ROOT};

use crate::Recorder;
use crate::ledger::{Ledger, Point};
use crate::regions::{Region, ceiling};

/// What a thread has come to, and how to learn the path to it.
#[derive(Clone, Copy)]
pub struct Site {
    operation: &'static Operation,
    /// With a stack pointer of 0 if the stack does not matter.
    pub(crate) origin: Origin,
    /// The construct's own code, or 0.
    code: usize,
    /// Whether `origin` is in a runtime, and `code` the program's return address.
    is_callback: bool,
}

impl Site {
    pub const NO_STACK: Origin = Origin { return_address: 0, stack_pointer: 0, registers: 0 };

    /// A call that the program has made itself.
    #[inline(always)]
    pub fn call(operation: &'static Operation, origin: Origin) -> Self {
        Self { operation, origin, code: 0, is_callback: false }
    }

    /// A runtime's report of a call that the program has made with the return address `caller`.
    #[inline(always)]
    pub fn callback(operation: &'static Operation, origin: Origin, caller: usize) -> Self {
        Self { operation, origin, code: caller, is_callback: true }
    }

    /// Something that belongs directly below the enclosing region.
    #[inline(always)]
    pub fn direct(operation: &'static Operation) -> Self {
        Self::call(operation, Self::NO_STACK)
    }

    /// Names the construct after `code`, which a tail call cannot hide.
    #[inline(always)]
    pub fn with_code(self, code: usize) -> Self {
        Self { code, ..self }
    }

    pub(crate) fn operation(&self) -> &'static Operation {
        self.operation
    }

    pub(crate) fn is_callback(&self) -> bool {
        self.is_callback
    }

    /// The path below `base`, if it is the one that followed `last` the time before. It cannot panic.
    #[inline(always)]
    pub(crate) fn expected(&self, base: &Point, last: &Point) -> Option<&'static Point> {
        let ((expected, hit), key) = (last.successor.get()?, self.key(base));
        let ([a, b, c], [x, y, z]) = (expected.context, key.context);
        let is_same = expected.return_address == key.return_address && expected.stack_pointer == key.stack_pointer;
        (is_same && a == x && b == y && c == z && hit.is_confirmed(stack_word)).then_some(hit.value)
    }

    #[inline(always)]
    fn key(&self, base: &Point) -> Key {
        key(self.origin, [std::ptr::from_ref(self.operation) as usize, self.code, std::ptr::from_ref(base) as usize])
    }
}

pub(crate) struct Locator {
    recorder: &'static Recorder,
    checking: bool,
    walker: Walker,
    points: PathCache<&'static Point>,
    nestings: PathCache<bool>,
}

/// Reads a word for a cache.
#[inline(always)]
fn stack_word(address: usize) -> usize {
    // SAFETY: the caches hold only `Stack::dependencies`: aligned words of this thread's stack, which stay mapped.
    unsafe { (address as *const usize).read_volatile() }
}

#[inline(always)]
fn key(origin: Origin, context: [usize; 3]) -> Key {
    Key { return_address: origin.return_address, stack_pointer: origin.stack_pointer, context }
}

impl Locator {
    pub fn new(recorder: &'static Recorder) -> Self {
        Self {
            recorder,
            checking: recorder.options.check_paths,
            walker: if recorder.options.is_portable { Walker::portable() } else { Walker::for_this_thread() },
            points: PathCache::default(),
            nestings: PathCache::default(),
        }
    }

    #[inline(always)]
    fn forget_unloaded(&mut self) {
        if self.walker.forget_unloaded() {
            self.points.clear();
            self.nestings.clear();
        }
    }

    /// Like [`Site::expected`], unless paths are being checked.
    #[inline(always)]
    fn expected(&self, site: &Site, base: &Point, last: &Point) -> Option<&'static Point> {
        if self.checking { None } else { site.expected(base, last) }
    }

    #[inline(always)]
    pub fn locate(
        &mut self,
        site: &Site,
        base: &'static Point,
        regions: &[Region],
        ledger: &mut Ledger,
    ) -> Result<&'static Point, OutOfMemory> {
        self.locate_after(ledger.last, site, base, regions, ledger)
    }

    /// `last` is where to look for the answer of the time before, and to leave this one.
    #[inline(always)]
    pub fn locate_after(
        &mut self,
        last: &Point,
        site: &Site,
        base: &'static Point,
        regions: &[Region],
        ledger: &mut Ledger,
    ) -> Result<&'static Point, OutOfMemory> {
        match self.expected(site, base, last) {
            Some(point) => Ok(point),
            None => self.search(last, site, base, regions, ledger),
        }
    }

    /// The path, if that takes neither unwinding nor memory. A site that a signal handler may come to is located in
    /// full only outside handlers, so a known path proves that there is none.
    #[inline(always)]
    pub fn known(&mut self, last: &Point, site: &Site, base: &Point) -> Option<&'static Point> {
        let is_trusted = !self.checking && self.walker.is_current();
        self.expected(site, base, last).or_else(|| is_trusted.then(|| self.cached(site.key(base), last))?)
    }

    /// Whether an OpenMP runtime or popmeter has made the call.
    pub fn is_from_runtime(&mut self, origin: Origin) -> Result<bool, OutOfMemory> {
        self.forget_unloaded();
        Ok(self.walker.walk(origin, Limit::Runtime, origin.stack_pointer + 1)?.end == End::Runtime)
    }

    /// Whether the last frame below `ceiling` returns to `caller`. A walk that gets lost proves nothing.
    pub fn may_return_to(&mut self, origin: Origin, ceiling: usize, caller: usize) -> Result<bool, OutOfMemory> {
        self.forget_unloaded();
        let end = self.walker.walk(origin, Limit::None, ceiling)?.end;
        Ok(!matches!(end, End::Ceiling { return_address, .. } if return_address != caller))
    }

    #[inline(never)]
    fn cached(&mut self, key: Key, last: &Point) -> Option<&'static Point> {
        let hit = self.points.get(&key, stack_word);
        // Asked only now: whatever changes these later also voids the hit, so the fast path need not ask.
        let may_keep = self.walker.is_current() && self.recorder.is_running();
        last.successor.set(hit.filter(|_| may_keep).map(|hit| (key, hit)));
        hit.map(|hit| hit.value)
    }

    pub fn address_of(&mut self, code: usize) -> Result<Option<Address>, OutOfMemory> {
        self.forget_unloaded();
        self.walker.address_of(code)
    }

    #[inline(never)]
    fn search(
        &mut self,
        last: &Point,
        site: &Site,
        base: &'static Point,
        regions: &[Region],
        ledger: &mut Ledger,
    ) -> Result<&'static Point, OutOfMemory> {
        self.forget_unloaded();
        let key = site.key(base);
        // The checking mode checks what the fast path would have answered.
        let cached = self.checking.then(|| site.expected(base, last)).flatten().or_else(|| self.cached(key, last));
        match cached {
            Some(point) if !self.checking => Ok(point),
            _ => self.unwind(site, base, regions, cached, ledger),
        }
    }

    #[cold]
    fn unwind(
        &mut self,
        site: &Site,
        base: &'static Point,
        regions: &[Region],
        cached: Option<&'static Point>,
        ledger: &mut Ledger,
    ) -> Result<&'static Point, OutOfMemory> {
        let code = if site.code == 0 || site.is_callback { None } else { self.walker.address_of(site.code)? };
        let leaf = code.map_or(Frame::Call(site.operation), |code| Frame::Construct(site.operation, code));
        let limit = match site {
            _ if base.node == ROOT => Limit::None,
            Site { is_callback: true, code, .. } => Limit::RuntimeAfter(*code),
            _ => Limit::Runtime,
        };
        let ceiling = if site.origin.stack_pointer == 0 { 0 } else { ceiling(regions, base) };
        let stack = self.walker.walk(site.origin, limit, ceiling)?;
        let node = self.recorder.tree.lock().insert(base.node, &stack.frames, stack.end, leaf)?;
        let point = ledger.point(node, base.slot)?;
        if let Some(cached) = cached {
            ledger.account.checked_paths.add(1);
            ledger.account.wrong_paths.add((cached.node != node).into());
        } else if let Some(words) = stack.dependencies() {
            self.points.insert(site.key(base), words, point)?;
        }
        Ok(point)
    }

    /// Makes this fit for another thread, whose stack is elsewhere.
    pub fn move_to_this_thread(&mut self) {
        self.walker.move_to_this_thread();
        self.points.clear();
        self.nestings.clear();
    }

    /// Whether the call from `outer` is still on the stack above `origin`. A `longjmp` may have left it unseen.
    pub fn is_inside(&mut self, origin: Origin, outer: Origin) -> Result<bool, OutOfMemory> {
        let Origin { return_address, stack_pointer, .. } = outer;
        if origin.stack_pointer >= stack_pointer {
            return Ok(false);
        }
        let key = key(origin, [return_address, stack_pointer, 0]);
        // A handler has interrupted the open call, or else what follows one that was left unseen. Neither is measured.
        if (!self.walker.is_current() || self.nestings.get(&key, stack_word).is_none()) && is_in_signal_handler() {
            return Ok(true);
        }
        self.forget_unloaded();
        let on_path = match self.nestings.get(&key, stack_word) {
            Some(hit) => hit.value,
            None => {
                let stack = self.walker.walk(origin, Limit::None, stack_pointer)?;
                // A walk that gets lost proves nothing.
                let on_path = matches!(stack.end, End::Lost | End::TooDeep)
                    || stack.end == End::Ceiling { return_address, stack_pointer };
                if let Some(words) = stack.dependencies() {
                    self.nestings.insert(key, words, on_path)?;
                }
                on_path
            }
        };
        Ok(on_path && self.walker.peek(stack_pointer - 8).is_none_or(|word| word == return_address))
    }
}
