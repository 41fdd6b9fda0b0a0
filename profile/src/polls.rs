//! Tests and probes that find nothing, and the loops that only wait by repeating them.
//!
//! Empty polls are not logged one by one, since a program may spin on them. The *gap* between an empty poll and the
//! next poll is first counted as computation, like any time between two calls, so that entering a call knows nothing of
//! polls. When that next poll ends, the gap is judged. If it held no work, its time is moved into the poll, and the two
//! polls belong to one *loop*. `docs/metrics.md` states the rule for users.

use popmeter_counters::{Clock, brief_usage};
use popmeter_metrics::Count;
use popmeter_recording::{NodeId, Operation};

use crate::accounting::path_node::PathNode;
use crate::accounting::thread_profile::{CallInterval, ThreadProfile};

/// A gap may also last this fraction of the time that was given up in it, as waking with cold caches is slow.
const WAKING_DIVISOR: u64 = 20;
/// Interruptions may take this fraction of a loop's time.
const INTERRUPTION_DIVISOR: u64 = 10;
/// A loop can gather the time of so many call paths at the one that ends it. The rest stays where it was measured.
const MAX_PATHS: usize = 16;

/// The lengths of time in the rule, in ticks.
#[derive(Clone, Copy)]
pub(crate) struct PollingLimits {
    /// A gap up to this length holds no work.
    gap: u64,
    /// The same for a gap with a yield or a sleep, without the time in those.
    gap_with_pause: u64,
    /// The most that a loop may sleep in one gap.
    sleep: u64,
    /// The longest interruption during which the thread keeps its core, as for a timer's interrupt or a sample. A busy
    /// hypervisor causes interruptions of up to 2 ms that the kernel counts as the thread's CPU time.
    interruption: u64,
    /// From this age on, a loop is a wait and not just a few polls in turn.
    settled: u64,
    /// The time between two readings of the thread's use of its core.
    reading: u64,
    /// The ticks in a millisecond.
    millisecond: u64,
}

impl PollingLimits {
    /// The limits on a clock that has so many ticks in a `millisecond`.
    pub fn new(millisecond: u64) -> Self {
        let ticks = |nanos: u64| nanos.saturating_mul(millisecond) / 1_000_000;
        Self {
            gap: ticks(500),
            gap_with_pause: ticks(3_000),
            sleep: ticks(15_000_000),
            interruption: ticks(2_000_000),
            settled: ticks(20_000),
            reading: ticks(200_000),
            millisecond,
        }
    }
}

/// A way in which a thread gives up its core.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    Yield,
    Sleep,
}

/// The time in one gap that is known not to be the program's work.
#[derive(Clone, Copy, Default)]
struct Excused {
    /// The tick at which that gap began. The other fields say nothing of any other gap.
    gap_start: u64,
    /// The ticks in yields, in sleeps, and in popmeter's own readings.
    ticks: u64,
    /// The part of them that was slept.
    slept: u64,
    has_paused: bool,
    /// Whether the thread is in a yield or a sleep now.
    is_pausing: bool,
}

/// What the kernel has counted of a thread's use of its core.
#[derive(Clone, Copy)]
pub(crate) struct CoreUse {
    pub cpu_nanos: u64,
    /// How often the thread has slept or blocked.
    pub blocks: u64,
}

fn read_core_use() -> CoreUse {
    let usage = brief_usage();
    CoreUse { cpu_nanos: usage.cpu_nanos, blocks: usage.voluntary_switches }
}

/// What is kept of a loop that has more than one poll.
#[derive(Clone, Copy)]
struct LoopHistory {
    /// The value of [`EmptyPolls::began`] for that loop. The other fields say nothing of any other.
    began: u64,
    /// The tick from which the loop has earned an allowance for interruptions, and has not used it.
    undisturbed_since: u64,
    /// The latest reading, with its tick.
    core_use: Option<(u64, CoreUse)>,
    /// The tick from which the loop's time has gone to the call path of its last poll.
    at_path_since: u64,
    /// How many entries of [`EmptyPolls::earlier_paths`] are in use.
    paths: usize,
    /// Whether an `MPI_Request_get_status` has succeeded, so that the wait which completes the request ends the loop.
    has_seen_completion: bool,
}

impl LoopHistory {
    /// `left` is the tick at which the first poll was left.
    fn new(began: u64, left: u64) -> Self {
        Self {
            began,
            undisturbed_since: left,
            core_use: None,
            at_path_since: began,
            paths: 0,
            has_seen_completion: false,
        }
    }
}

/// What a call that is not an empty poll is to the empty polls before it.
pub(crate) enum Sequel {
    /// It is a call of its own.
    Apart,
    /// It belongs to their loop, which goes on. It is not logged.
    Within,
    /// It has ended their loop, which began at this tick.
    End(u64),
}

/// The empty polls of one thread since its last logged call. A single one is a loop that has just begun.
pub(crate) struct EmptyPolls {
    /// The time in all of them, and in the gaps of their loops.
    pub ticks: u64,
    /// The call path of the last of them.
    last: &'static PathNode,
    /// The tick at which that was left, or 0 if no later poll can join its loop.
    left: u64,
    /// The tick at which the first poll of that loop was entered.
    pub began: u64,
    /// Up to this tick, a poll that comes from the same place after a short gap needs no closer look.
    plain_until: u64,
    /// Unless this is set, a long gap is certain to hold work.
    may_excuse: bool,
    /// The count that the loop's polls add to.
    count: Count,
    limits: PollingLimits,
    excused: Excused,
    history: LoopHistory,
    /// The call paths at which the loop has polled before, each with the ticks that it has got.
    earlier_paths: [(&'static PathNode, u64); MAX_PATHS],
    /// The tick at which the last loop that has found something ended.
    pub ended: u64,
    clock: Clock,
    pub read_core_use: fn() -> CoreUse,
}

impl EmptyPolls {
    /// `nowhere` is any call path. It only fills the fields that are not in use yet.
    pub fn new(limits: PollingLimits, clock: Clock, nowhere: &'static PathNode) -> Self {
        Self {
            ticks: 0,
            last: nowhere,
            left: 0,
            began: 0,
            plain_until: 0,
            may_excuse: false,
            count: Count::EmptyPolls,
            limits,
            excused: Excused::default(),
            history: LoopHistory::new(0, 0),
            earlier_paths: [(nowhere, 0); MAX_PATHS],
            ended: 0,
            clock,
            read_core_use,
        }
    }

    /// The call path of the last poll, and the ticks of all.
    pub fn sum(&self) -> (NodeId, u64) {
        if self.ticks > 0 { (self.last.node, self.ticks) } else { (0, 0) }
    }

    /// Returns [`Self::sum`], and starts anew.
    pub fn take_sum(&mut self) -> (NodeId, u64) {
        let sum = self.sum();
        self.ticks = 0;
        self.interrupt();
        sum
    }

    /// Keeps later polls out of the present loop.
    pub fn interrupt(&mut self) {
        self.left = 0;
        self.plain_until = 0;
        self.may_excuse = false;
    }

    /// Adds the empty poll that `profile` has just left.
    #[inline(always)]
    pub fn add(&mut self, profile: &mut ThreadProfile, poll: CallInterval) {
        if poll.enter.wrapping_sub(self.left) > self.limits.gap && !self.may_excuse {
            self.begin_loop(profile.last, poll);
        } else {
            self.add_to_loop(profile, poll.enter, poll.leave);
        }
    }

    #[inline(always)]
    fn begin_loop(&mut self, path: &'static PathNode, CallInterval { enter, leave, .. }: CallInterval) {
        self.ticks = self.ticks.wrapping_add(leave - enter);
        (self.last, self.began, self.left) = (path, enter, leave);
        path.metrics.add(Count::EmptyPolls, 1);
    }

    #[inline(never)]
    fn add_to_loop(&mut self, profile: &mut ThreadProfile, enter: u64, leave: u64) {
        let (path, gap) = (profile.last, enter.wrapping_sub(self.left));
        let is_plain = gap <= self.limits.gap && leave < self.plain_until && std::ptr::eq(path, self.last);
        if is_plain && profile.try_count_as_call(gap).is_some() {
            self.extend_to(leave);
            path.metrics.add(self.count, 1);
        } else {
            self.add_in_full(profile, enter, leave);
        }
    }

    #[inline(always)]
    fn extend_to(&mut self, leave: u64) {
        self.ticks = self.ticks.wrapping_add(leave.wrapping_sub(self.left));
        self.left = leave;
    }

    #[cold]
    #[inline(never)]
    fn add_in_full(&mut self, profile: &mut ThreadProfile, enter: u64, leave: u64) {
        let path = profile.last;
        if !self.join(profile, enter, leave) {
            self.interrupt();
            return self.begin_loop(path, CallInterval { node: path.node, enter, leave });
        }
        let due = self.history.core_use.map_or(self.began + self.limits.settled, |(at, _)| at + self.limits.reading);
        self.plain_until = due;
        if leave >= due {
            self.history.core_use = Some((leave, (self.read_core_use)()));
            self.plain_until = leave + self.limits.reading;
            self.excuse_own_work();
        }
        self.count = if self.history.core_use.is_some() { Count::WaitingPolls } else { Count::EmptyPolls };
        path.metrics.add(self.count, 1);
    }

    /// Adds the call that `profile` has just left to the loop, with the gap before it, unless that has held work.
    fn join(&mut self, profile: &mut ThreadProfile, enter: u64, leave: u64) -> bool {
        let path = profile.last;
        if self.left == 0 || enter < self.left || !profile.follows_directly(self.last) {
            return false;
        }
        if self.history.began != self.began {
            self.history = LoopHistory::new(self.began, self.left);
        }
        if !self.excuse_gap(enter) {
            return false;
        }
        profile.count_as_call(self.last, self.left, enter);
        if !std::ptr::eq(path, self.last) {
            self.leave_path();
            self.last = path;
        }
        self.extend_to(leave);
        self.may_excuse = true;
        true
    }

    /// Notes how much of the loop's time has gone to the call path of its last poll.
    fn leave_path(&mut self) {
        let ticks = self.left - std::mem::replace(&mut self.history.at_path_since, self.left);
        let known = &mut self.earlier_paths[..self.history.paths];
        if let Some((_, sum)) = known.iter_mut().find(|(path, _)| std::ptr::eq(*path, self.last)) {
            *sum += ticks;
        } else if let Some(free) = self.earlier_paths.get_mut(self.history.paths) {
            *free = (self.last, ticks);
            self.history.paths += 1;
        }
    }

    /// The record of the present gap.
    fn excused(&mut self) -> &mut Excused {
        if self.excused.gap_start != self.left {
            self.excused = Excused { gap_start: self.left, ..Excused::default() };
        }
        &mut self.excused
    }

    /// By how many ticks the present gap is too long if it ends at `end`. `None` if it has too long a sleep.
    fn excess(&mut self, end: u64) -> Option<u64> {
        let Excused { ticks, slept, has_paused, .. } = *self.excused();
        let allowed = if has_paused { self.limits.gap_with_pause + ticks / WAKING_DIVISOR } else { self.limits.gap };
        (slept <= self.limits.sleep).then(|| end.saturating_sub(self.left + ticks + allowed))
    }

    /// The longest interruption that the loop survives now. A gap that needs one adds nothing to it, so work that
    /// comes in every gap is not taken for one.
    fn allowance(&self) -> u64 {
        let since = if self.history.began == self.began { self.history.undisturbed_since } else { self.left };
        (self.left.saturating_sub(since) / INTERRUPTION_DIVISOR).min(self.limits.interruption)
    }

    /// Whether the present gap, which ends at `end`, has held no work. An interruption in it uses up allowance.
    fn excuse_gap(&mut self, end: u64) -> bool {
        let Some(mut excess) = self.excess(end) else { return false };
        let allowance = self.allowance();
        if excess > allowance {
            match self.running_unless_blocked() {
                Some(running) if running <= allowance + self.limits.gap_with_pause => excess = running.min(allowance),
                _ => return false,
            }
        }
        if excess > 0 {
            self.history.undisturbed_since = end.saturating_sub((allowance - excess) * INTERRUPTION_DIVISOR);
        }
        true
    }

    /// For how many ticks the thread has had its core since the last poll. For the rest of that time, the core was
    /// taken from it. `None` if that is not known, or if the thread has blocked, which may be the program's way to get
    /// work done.
    fn running_unless_blocked(&self) -> Option<u64> {
        let (read_at, before) = self.history.core_use?;
        let now = (self.read_core_use)();
        let running = now.cpu_nanos.checked_sub(before.cpu_nanos)?.checked_mul(self.limits.millisecond)? / 1_000_000;
        (now.blocks == before.blocks).then(|| running.saturating_sub(self.left - read_at))
    }

    /// Judges the call of `operation` that `profile` has just left, which is not an empty poll.
    pub fn follow_with(&mut self, profile: &mut ThreadProfile, operation: &Operation, call: CallInterval) -> Sequel {
        let has_seen_completion = self.history.began == self.began && self.history.has_seen_completion;
        let may_belong = operation.is_poll() || (has_seen_completion && operation.name.starts_with("MPI_Wait"));
        if !may_belong || !self.join(profile, call.enter, call.leave) {
            return Sequel::Apart;
        }
        if operation.name.starts_with("MPI_Request_get_status") {
            self.history.has_seen_completion = true;
            profile.last.has_continued_polling_loop.set(true);
            return Sequel::Within;
        }
        // The replay finds the wait at this call, and can only take it from the time that this call has.
        for &(path, ticks) in &self.earlier_paths[..self.history.paths] {
            profile.take_over_from(path, ticks);
        }
        self.ticks = self.ticks.saturating_sub(call.leave - self.began);
        self.ended = call.leave;
        self.interrupt();
        Sequel::End(self.began)
    }

    /// Whether the last thing that the thread of `profile` has done is an empty poll.
    #[inline(always)]
    pub fn is_in_gap(&self, profile: &ThreadProfile) -> bool {
        profile.since == self.left && !profile.inside && self.left != 0
    }

    /// Whether the thread of `profile` is in a gap that, as far as can be told yet, holds no work.
    pub fn is_waiting(&mut self, profile: &ThreadProfile) -> bool {
        let now = self.clock.now();
        self.is_in_gap(profile)
            && (self.excused().is_pausing || self.excess(now).is_some_and(|excess| excess <= self.allowance()))
    }

    /// Declares all of the present gap so far to be popmeter's own work.
    pub fn excuse_own_work(&mut self) {
        self.excused().ticks = self.clock.now().saturating_sub(self.left);
        self.may_excuse = true;
    }

    /// A yield or a sleep begins in the present gap. Returns the tick, or `None` inside another such call.
    pub fn begin_pause(&mut self) -> Option<u64> {
        (!std::mem::replace(&mut self.excused().is_pausing, true)).then(|| self.clock.now())
    }

    /// The pause that began at the tick `began` ends.
    pub fn end_pause(&mut self, pause: Pause, began: u64) {
        let ticks = self.clock.now().saturating_sub(began);
        // A signal handler may have polled meanwhile.
        if self.excused().is_pausing {
            self.excused.is_pausing = false;
            self.excused.has_paused = true;
            self.excused.ticks += ticks;
            self.excused.slept += if pause == Pause::Sleep { ticks } else { 0 };
            self.may_excuse = true;
        }
    }

    /// The thread jumps up its stack, and so may leave a pause unseen.
    pub fn note_jump(&mut self) {
        self.excused.is_pausing = false;
    }
}
