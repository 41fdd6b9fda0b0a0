//! Finds the call path that a thread is on: from its cache if the stack still matches, else by unwinding.

use popmeter_callpath::{End, Key, Limit, Origin, PathCache, Walker, is_in_signal_handler};
use popmeter_primitives::OutOfMemory;
use popmeter_recording::{Address, Frame, ROOT};

use crate::accounting::path_node::PathNode;
use crate::accounting::thread_profile::ThreadProfile;
use crate::recorder::process::Recorder;
use crate::thread::region_stack::RegionStack;
use crate::thread::site::{EventSite, cache_key, stack_word};

pub(crate) struct PathLocator {
    recorder: &'static Recorder,
    checking: bool,
    walker: Walker,
    paths: PathCache<&'static PathNode>,
    nestings: PathCache<bool>,
}

impl PathLocator {
    pub fn new(recorder: &'static Recorder) -> Self {
        Self {
            recorder,
            checking: recorder.options.check_paths,
            walker: if recorder.options.is_portable { Walker::portable() } else { Walker::for_this_thread() },
            paths: PathCache::default(),
            nestings: PathCache::default(),
        }
    }

    #[inline(always)]
    fn forget_unloaded(&mut self) {
        if self.walker.forget_unloaded() {
            self.paths.clear();
            self.nestings.clear();
        }
    }

    /// Like [`Site::expected`], unless paths are being checked.
    #[inline(always)]
    fn expected(&self, site: &EventSite, base: &PathNode, last: &PathNode) -> Option<&'static PathNode> {
        if self.checking { None } else { site.expected(base, last) }
    }

    #[inline(always)]
    pub fn locate(
        &mut self,
        site: &EventSite,
        base: &'static PathNode,
        regions: &RegionStack,
        profile: &mut ThreadProfile,
    ) -> Result<&'static PathNode, OutOfMemory> {
        self.locate_after(profile.last, site, base, regions, profile)
    }

    /// `last` is where to look for the answer of the time before, and to leave this one.
    #[inline(always)]
    pub fn locate_after(
        &mut self,
        last: &PathNode,
        site: &EventSite,
        base: &'static PathNode,
        regions: &RegionStack,
        profile: &mut ThreadProfile,
    ) -> Result<&'static PathNode, OutOfMemory> {
        match self.expected(site, base, last) {
            Some(path) => Ok(path),
            None => self.search(last, site, base, regions, profile),
        }
    }

    /// The path, if that takes neither unwinding nor memory. A site that a signal handler may come to is located in
    /// full only outside handlers, so a known path proves that there is none.
    #[inline(always)]
    pub fn known(&mut self, last: &PathNode, site: &EventSite, base: &PathNode) -> Option<&'static PathNode> {
        let is_trusted = !self.checking && self.walker.is_current();
        match self.expected(site, base, last) {
            None if is_trusted => self.cached(site.key(base), last),
            expected => expected,
        }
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
    fn cached(&mut self, key: Key, last: &PathNode) -> Option<&'static PathNode> {
        let hit = self.paths.get(&key, stack_word);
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
        last: &PathNode,
        site: &EventSite,
        base: &'static PathNode,
        regions: &RegionStack,
        profile: &mut ThreadProfile,
    ) -> Result<&'static PathNode, OutOfMemory> {
        self.forget_unloaded();
        let key = site.key(base);
        // The checking mode checks what the fast path would have answered.
        let expected = if self.checking { site.expected(base, last) } else { None };
        let cached = expected.or_else(|| self.cached(key, last));
        match cached {
            Some(path) if !self.checking => Ok(path),
            _ => self.unwind(site, base, regions, cached, profile),
        }
    }

    #[cold]
    fn unwind(
        &mut self,
        site: &EventSite,
        base: &'static PathNode,
        regions: &RegionStack,
        cached: Option<&'static PathNode>,
        profile: &mut ThreadProfile,
    ) -> Result<&'static PathNode, OutOfMemory> {
        let code = if site.code == 0 || site.is_callback() { None } else { self.walker.address_of(site.code)? };
        let leaf = code.map_or(Frame::Call(site.operation()), |code| Frame::Construct(site.operation(), code));
        let limit = if base.node == ROOT {
            Limit::None
        } else if site.is_callback() {
            Limit::RuntimeAfter(site.code)
        } else {
            Limit::Runtime
        };
        let ceiling = if site.origin.stack_pointer == 0 { 0 } else { regions.ceiling(base) };
        let stack = self.walker.walk(site.origin, limit, ceiling)?;
        let node = self.recorder.tree.lock().insert(base.node, &stack.frames, stack.end, leaf)?;
        let path = profile.path(node, base.location)?;
        if let Some(cached) = cached {
            profile.totals.checked_paths.add(1);
            profile.totals.wrong_paths.add((cached.node != node).into());
        } else if let Some(words) = stack.dependencies() {
            self.paths.insert(site.key(base), words, path)?;
        }
        Ok(path)
    }

    /// Makes this fit for another thread, whose stack is elsewhere.
    pub fn move_to_this_thread(&mut self) {
        self.walker.move_to_this_thread();
        self.paths.clear();
        self.nestings.clear();
    }

    /// Whether the call from `outer` is still on the stack above `origin`. A `longjmp` may have left it unseen.
    pub fn is_inside(&mut self, origin: Origin, outer: Origin) -> Result<bool, OutOfMemory> {
        let Origin { return_address, stack_pointer, .. } = outer;
        if origin.stack_pointer >= stack_pointer {
            return Ok(false);
        }
        let key = cache_key(origin, [return_address, stack_pointer, 0]);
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
