//! Finds the call path that a thread is on: from its cache if the stack still matches, else by unwinding.

use popmeter_callpath::{
    Origin, PathCache, PathKey, PythonPathCache, WalkEnd, WalkLimit, Walker, is_in_signal_handler,
};
use popmeter_primitives::{FastMap, OutOfMemory, holds_lock, try_on_own_stack};
use popmeter_recording::{Address, Frame, ROOT};

use crate::accounting::path_node::PathNode;
use crate::accounting::thread_profile::ThreadProfile;
use crate::recorder::process::Recorder;
use crate::thread::region_stack::RegionStack;
use crate::thread::site::{EventSite, cache_key, stack_word};

/// One thread's stack walker, and its caches of what walks have found.
pub(crate) struct PathLocator {
    recorder: &'static Recorder,
    /// Whether each cached call path is compared with a fresh unwind.
    checking: bool,
    walker: Walker,
    /// The call path of each site, with the stack words that it depends on.
    paths: PathCache<&'static PathNode>,
    /// The same for the call paths that also depend on Python's frames. They are kept apart so that the fast path, which
    /// compares only words of the stack, never meets them.
    python_paths: PythonPathCache<&'static PathNode>,
    /// The answers of [`Self::is_inside`], with the stack words that they depend on.
    nestings: PathCache<bool>,
    /// The answers of [`Self::pooled`], by the addresses of the operation and of the base.
    pooled_paths: FastMap<[usize; 2], &'static PathNode>,
    streak: MissStreak,
}

/// The most calls in a row that are pooled without a search in the cache.
const LONGEST_STREAK: u32 = 256;

/// The site whose calls were last pooled. A search that fails in a deep recursion is slow too, so after each such miss, as
/// many of the site's calls are pooled without a search as have missed before. Each hit halves that number.
#[derive(Default)]
struct MissStreak {
    site: [usize; 3],
    misses: u32,
    to_pool: u32,
    path: Option<&'static PathNode>,
}

#[inline(always)]
fn streak_key(site: &EventSite, base: &PathNode) -> [usize; 3] {
    [std::ptr::from_ref(site.operation()) as usize, std::ptr::from_ref(base) as usize, site.caller()]
}

impl PathLocator {
    pub fn new(recorder: &'static Recorder) -> Self {
        Self {
            recorder,
            checking: recorder.options.check_paths,
            walker: if recorder.options.is_portable { Walker::portable() } else { Walker::for_this_thread() },
            paths: PathCache::default(),
            python_paths: PythonPathCache::default(),
            nestings: PathCache::default(),
            pooled_paths: FastMap::default(),
            streak: MissStreak::default(),
        }
    }

    /// Empties the caches if a library has been unloaded, since its addresses may now mean other code.
    #[inline(always)]
    fn forget_unloaded(&mut self) {
        if self.walker.forget_unloaded() {
            self.clear_caches();
        }
    }

    fn clear_caches(&mut self) {
        self.paths.clear();
        self.python_paths.clear();
        self.nestings.clear();
    }

    /// Like [`EventSite::expected`], but `None` while paths are being checked.
    #[inline(always)]
    fn expected(&self, site: &EventSite, base: &PathNode, last: &PathNode) -> Option<&'static PathNode> {
        if self.checking { None } else { site.expected(base, last) }
    }

    /// Returns the call path of `site` under `base`. A new path is added to the call tree and to `profile`.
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

    /// Like [`Self::locate`]. The successor of `last` is tried first, and a path that the cache has becomes its new
    /// successor.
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

    /// Returns the call path of `site` if it is cached or is being pooled, without unwinding or allocating.
    ///
    /// A site that a signal handler may come to is located in full only outside handlers. So a cached path proves that
    /// the thread is not in one.
    #[inline(always)]
    pub fn known(&mut self, last: &PathNode, site: &EventSite, base: &PathNode) -> Option<&'static PathNode> {
        self.expected(site, base, last).or_else(|| self.known_by_key(last, site, base))
    }

    #[inline(never)]
    fn known_by_key(&mut self, last: &PathNode, site: &EventSite, base: &PathNode) -> Option<&'static PathNode> {
        // This pooled path needs no unwinding, so only an interrupted holder of a lock could make it unsafe in a handler.
        if self.streak.to_pool > 0 && self.streak.site == streak_key(site, base) && !holds_lock() {
            self.streak.to_pool -= 1;
            return self.streak.path;
        }
        if !self.checking && self.walker.is_current() { self.cached(site.key(base), last) } else { None }
    }

    /// Whether the call at `origin` was made by an OpenMP runtime or by popmeter, and not by the program.
    pub fn is_from_runtime(&mut self, origin: Origin) -> Result<bool, OutOfMemory> {
        self.forget_unloaded();
        Ok(self.end_of_walk(origin, WalkLimit::Runtime, origin.stack_pointer + 1)? == WalkEnd::Runtime)
    }

    /// Whether the outermost frame below the stack address `ceiling` may return to `caller`. A walk that gets lost
    /// proves nothing, so it gives `true`.
    pub fn may_return_to(&mut self, origin: Origin, ceiling: usize, caller: usize) -> Result<bool, OutOfMemory> {
        self.forget_unloaded();
        let end = self.end_of_walk(origin, WalkLimit::None, ceiling)?;
        Ok(!matches!(end, WalkEnd::Ceiling { return_address, .. } if return_address != caller))
    }

    #[inline(never)]
    fn end_of_walk(&mut self, origin: Origin, limit: WalkLimit, ceiling: usize) -> Result<WalkEnd, OutOfMemory> {
        try_on_own_stack(|| Ok(self.walker.walk(origin, limit, ceiling)?.end))
    }

    /// The size of the thread's stack in bytes.
    pub fn stack_size(&self) -> usize {
        self.walker.stack_size()
    }

    /// Looks `key` up in the cache, and makes a hit the successor of `last`.
    #[inline(always)]
    fn cached(&mut self, key: PathKey, last: &PathNode) -> Option<&'static PathNode> {
        let hit = self.paths.get(&key, stack_word);
        // These conditions are checked after the look-up. Whatever changes them later also voids the hit, so the fast
        // path need not check them.
        let may_keep = self.walker.is_current() && self.recorder.is_running();
        self.streak.misses /= 1 + u32::from(hit.is_some());
        last.successor.set(hit.filter(|_| may_keep).map(|hit| (key, hit)));
        hit.map(|hit| hit.value).or_else(|| self.cached_with_python(&key))
    }

    #[inline(never)]
    fn cached_with_python(&self, key: &PathKey) -> Option<&'static PathNode> {
        self.python_paths.get(key, stack_word)
    }

    /// Turns an address in this process into a module and an offset.
    pub fn address_of(&mut self, code: usize) -> Result<Option<Address>, OutOfMemory> {
        self.forget_unloaded();
        try_on_own_stack(|| self.walker.address_of(code))
    }

    #[inline(always)]
    fn search(
        &mut self,
        last: &PathNode,
        site: &EventSite,
        base: &'static PathNode,
        regions: &RegionStack,
        profile: &mut ThreadProfile,
    ) -> Result<&'static PathNode, OutOfMemory> {
        match self.known_by_key(last, site, base) {
            Some(path) => Ok(path),
            None => self.search_on_own_stack(last, site, base, regions, profile),
        }
    }

    #[cold]
    #[inline(never)]
    fn search_on_own_stack(
        &mut self,
        last: &PathNode,
        site: &EventSite,
        base: &'static PathNode,
        regions: &RegionStack,
        profile: &mut ThreadProfile,
    ) -> Result<&'static PathNode, OutOfMemory> {
        try_on_own_stack(move || {
            self.forget_unloaded();
            // While paths are checked, the answer of the fast path is the one to check.
            let expected = if self.checking { site.expected(base, last) } else { None };
            match expected.or_else(|| self.cached(site.key(base), last)) {
                Some(path) if !self.checking => Ok(path),
                cached => self.unwind(site, base, regions, cached, profile),
            }
        })
    }

    /// Walks the stack, and enters the path into the call tree. If a `cached` answer is given, it is compared with the
    /// result. Otherwise the result is cached.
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
            WalkLimit::None
        } else if site.is_callback() && site.code != 0 {
            WalkLimit::RuntimeAfter(site.code)
        } else {
            WalkLimit::Runtime
        };
        let ceiling = if site.origin.stack_pointer == 0 { 0 } else { regions.ceiling(base) };
        self.walker.walk(site.origin, limit, ceiling)?;
        let (_, is_in_construct) = self.recorder.tree.lock().base_of(base.node);
        let stack = self.walker.add_python_frames(ceiling == usize::MAX && !is_in_construct);
        let node = self.recorder.tree.lock().insert(base.node, &stack.frames, stack.end, leaf)?;
        let path = profile.path(node, base.location)?;
        if let Some(cached) = cached {
            profile.totals.checked_paths.add(1);
            profile.totals.wrong_paths.add((cached.node != node).into());
        } else if let Some(words) = stack.dependencies() {
            match stack.python {
                Some(digest) => self.python_paths.insert(site.key(base), words, digest, path)?,
                None => self.paths.insert(site.key(base), words, path)?,
            }
        }
        Ok(path)
    }

    /// Returns the call path under `base` that all calls of the site's operation share if their stacks are not unwound.
    pub fn pooled(
        &mut self,
        site: &EventSite,
        base: &'static PathNode,
        profile: &mut ThreadProfile,
    ) -> Result<&'static PathNode, OutOfMemory> {
        let whole_key @ [operation, base_key, _] = streak_key(site, base);
        let path = match self.pooled_paths.get(&[operation, base_key]) {
            Some(&path) => path,
            None => try_on_own_stack(|| {
                let node = self.recorder.tree.lock().pool(base.node, base.node, Frame::Call(site.operation()))?;
                self.pooled_paths.try_reserve(1)?;
                Ok(*self.pooled_paths.entry([operation, base_key]).or_insert(profile.path(node, base.location)?))
            })?,
        };
        let misses = if self.streak.site == whole_key { LONGEST_STREAK.min(self.streak.misses + 1) } else { 0 };
        self.streak = MissStreak { site: whole_key, misses, to_pool: misses, path: Some(path) };
        Ok(path)
    }

    /// Prepares for use by the calling thread, whose stack lies elsewhere than that of the previous owner.
    pub fn move_to_this_thread(&mut self) {
        self.walker.move_to_this_thread();
        self.clear_caches();
    }

    /// Whether the call that was made at `outer` is still on the stack above `origin`. The program may have left it
    /// unseen, by `longjmp`.
    #[inline(always)]
    pub fn is_inside(&mut self, origin: Origin, outer: Origin) -> Result<bool, OutOfMemory> {
        let Origin { return_address, stack_pointer, .. } = outer;
        if origin.stack_pointer >= stack_pointer {
            return Ok(false);
        }
        let cached = self.walker.is_current().then(|| self.cached_nesting(origin, return_address, stack_pointer));
        let on_path = match cached.flatten() {
            Some(on_path) => on_path,
            None => match self.find_nesting(origin, outer)? {
                Some(on_path) => on_path,
                None => return Ok(true),
            },
        };
        // If the outer call is still under way, its return address lies in the word below its caller's stack pointer.
        Ok(on_path && self.walker.peek(stack_pointer - 8).is_none_or(|word| word == return_address))
    }

    #[inline(never)]
    fn cached_nesting(&self, origin: Origin, return_address: usize, stack_pointer: usize) -> Option<bool> {
        self.nestings.get(&cache_key(origin, [return_address, stack_pointer, 0]), stack_word).map(|hit| hit.value)
    }

    /// Unwinds to find out whether `outer` is on the path from `origin`, and caches the answer.
    ///
    /// A signal handler must not unwind, and gets `None`. It has interrupted either the open call, or the code after a
    /// call that was left unseen. Its own calls are not measured in either case.
    #[cold]
    #[inline(never)]
    fn find_nesting(&mut self, origin: Origin, outer: Origin) -> Result<Option<bool>, OutOfMemory> {
        try_on_own_stack(|| {
            if is_in_signal_handler(&origin) {
                return Ok(None);
            }
            self.forget_unloaded();
            let Origin { return_address, stack_pointer, .. } = outer;
            let stack = self.walker.walk(origin, WalkLimit::None, stack_pointer)?;
            // A walk that gets lost does not prove that the outer call has ended.
            let on_path = matches!(stack.end, WalkEnd::Lost | WalkEnd::TooDeep)
                || stack.end == WalkEnd::Ceiling { return_address, stack_pointer };
            if let Some(words) = stack.dependencies() {
                self.nestings.insert(cache_key(origin, [return_address, stack_pointer, 0]), words, on_path)?;
            }
            Ok(Some(on_path))
        })
    }

    /// Whether the call that was made at `outer` has certainly ended, given the thread's present `stack_pointer`.
    /// Nothing is certain about a call on another stack than the thread's own.
    pub fn has_left(&mut self, outer: Origin, stack_pointer: usize) -> bool {
        let Some(word) = self.walker.peek(outer.stack_pointer.wrapping_sub(8)) else { return false };
        word != outer.return_address
            || (stack_pointer >= outer.stack_pointer && self.walker.peek(stack_pointer).is_some())
    }
}
