//! Finds the call path that a thread is on: from its cache if the stack still matches, else by unwinding.

use popmeter_callpath::{End, Key, Origin, OutOfMemory, PathCache, Walker};

use crate::ledger::{Ledger, Point};
use crate::{Frame, Operation, Recorder};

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
fn key(origin: Origin, context: [usize; 2]) -> Key {
    Key { return_address: origin.return_address, stack_pointer: origin.stack_pointer, context }
}

impl Locator {
    pub fn new(recorder: &'static Recorder) -> Self {
        Self {
            recorder,
            checking: recorder.options.check_paths,
            walker: Walker::for_this_thread(),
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

    #[inline(always)]
    pub fn locate(
        &mut self,
        origin: Origin,
        operation: &'static Operation,
        ledger: &mut Ledger,
    ) -> Result<&'static Point, OutOfMemory> {
        self.forget_unloaded();
        let key = key(origin, [std::ptr::from_ref(operation) as usize, 0]);
        match ledger.last.and_then(|last| last.successor.get()) {
            Some((expected, hit)) if expected == key && self.points.confirms(&hit, stack_word) && !self.checking => {
                Ok(hit.value)
            }
            _ => self.search(origin, operation, ledger),
        }
    }

    #[inline(never)]
    fn search(
        &mut self,
        origin: Origin,
        operation: &'static Operation,
        ledger: &mut Ledger,
    ) -> Result<&'static Point, OutOfMemory> {
        let key = key(origin, [std::ptr::from_ref(operation) as usize, 0]);
        // The checking mode checks what the fast path would have answered.
        let expected = ledger.last.and_then(|last| last.successor.get()).filter(|_| self.checking);
        let expected = expected.filter(|(expected, hit)| *expected == key && self.points.confirms(hit, stack_word));
        let hit = expected.map(|(_, hit)| hit).or_else(|| self.points.get(&key, stack_word));
        if let Some(last) = ledger.last {
            last.successor.set(hit.map(|hit| (key, hit)));
        }
        match hit {
            Some(hit) if !self.checking => Ok(hit.value),
            _ => self.unwind(origin, operation, key, hit.map(|hit| hit.value), ledger),
        }
    }

    #[cold]
    fn unwind(
        &mut self,
        origin: Origin,
        operation: &'static Operation,
        key: Key,
        cached: Option<&'static Point>,
        ledger: &mut Ledger,
    ) -> Result<&'static Point, OutOfMemory> {
        let stack = self.walker.walk(origin, usize::MAX)?;
        let node = self.recorder.tree.lock().insert(&stack.frames, stack.end, Frame::Call(operation))?;
        let point = ledger.point(node)?;
        if let Some(cached) = cached {
            ledger.account.checked_paths.add(1);
            ledger.account.wrong_paths.add((cached.node != node).into());
        } else if let Some(words) = stack.dependencies() {
            self.points.insert(key, words, point)?;
        }
        Ok(point)
    }

    /// Whether the call from `outer` is still on the stack above `origin`. A `longjmp` may have left it unseen.
    pub fn is_inside(&mut self, origin: Origin, outer: Origin) -> Result<bool, OutOfMemory> {
        let Origin { return_address, stack_pointer, .. } = outer;
        if origin.stack_pointer >= stack_pointer {
            return Ok(false);
        }
        self.forget_unloaded();
        let key = key(origin, [return_address, stack_pointer]);
        let on_path = match self.nestings.get(&key, stack_word) {
            Some(hit) => hit.value,
            None => {
                let stack = self.walker.walk(origin, stack_pointer)?;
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
