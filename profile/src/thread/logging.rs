//! How a thread writes its calls and their events to the event log.

use popmeter_eventlog::{Event, RequestId};
use popmeter_primitives::{OutOfMemory, try_on_own_stack};
use popmeter_recording::NodeId;

use crate::accounting::thread_profile::CallInterval;
use crate::polls::EmptyPolls;
use crate::recorder::process::{Recorder, RecorderFault};
use crate::thread::state::ThreadCore;

impl ThreadCore {
    #[inline(always)]
    pub fn is_logging(&self) -> bool {
        self.log.is_on
    }

    /// Gets the thread's first page ahead of time, which the first event would otherwise have to wait for.
    pub(crate) fn prepare_log(&mut self) {
        if self.log.is_on && !self.log.has_page() {
            self.make_room();
        }
    }

    /// Turns the page now if any of the next few `events` might have to. That needs some of the program's stack, which a
    /// caller can so avoid adding to that of the functions which log them.
    #[inline(always)]
    pub fn reserve_log(&mut self, events: usize) {
        if !self.log.has_ample_room_for(events) && self.log.is_on {
            self.make_room();
        }
    }

    /// Returns an id for a new request. The next higher id is reserved too, for the receive of a request that both
    /// sends and receives.
    #[inline(always)]
    pub fn new_request(&mut self) -> RequestId {
        self.log.last_request += 2;
        self.log.last_request
    }

    /// Logs an event, as something that the last logged call did. It keeps `errno`.
    #[inline(always)]
    pub fn log(&mut self, event: Event) {
        if self.log.try_append(event).is_none() && self.log.is_on {
            // The event is copied, so that the compiler lays it out in memory only on this branch.
            self.log_any(&mut { event });
        }
    }

    /// Like [`Self::log`], for rare events. It has no inlined fast path, which keeps the caller small.
    #[inline(always)]
    pub fn log_rare(&mut self, mut event: Event) {
        self.log_any(&mut event);
    }

    #[cold]
    #[inline(never)]
    fn log_any(&mut self, &mut event: &mut Event) {
        if self.log.has_ample_room() || (self.log.is_on && self.make_room()) {
            self.log.append_any(event);
        }
    }

    /// Logs the call that the thread has just left. `interval` is `None` if that call had no time of its own.
    #[inline(always)]
    pub(crate) fn log_call(&mut self, interval: Option<CallInterval>) {
        match interval {
            Some(CallInterval { node, enter, leave }) => self.log_span(node, enter, leave),
            None => self.log_untimed(),
        }
    }

    /// Logs a call that was made from a callback inside another call.
    #[cold]
    fn log_untimed(&mut self) {
        let node = if self.profile.is_paused() { self.base.node } else { self.profile.last.node };
        self.log_span(node, self.profile.since, self.profile.since);
        self.log(Event::Untimed);
    }

    /// Notes that the call which the thread has just left was a poll that found nothing. Its time is added to a sum,
    /// which is logged with the next call.
    #[inline(always)]
    pub(crate) fn log_empty_poll(&mut self, interval: Option<CallInterval>) {
        if let Some(CallInterval { node, enter, leave }) = interval {
            self.log.polls = EmptyPolls { node, ticks: self.log.polls.ticks.wrapping_add(leave - enter) };
        }
    }

    /// Logs that the thread was in the call at `node` from the tick `enter` to the tick `leave`.
    #[inline(always)]
    pub(crate) fn log_span(&mut self, node: NodeId, enter: u64, leave: u64) {
        if self.log.polls.ticks > 0 || self.log.try_append(Event::Call { node, enter, leave }).is_none() {
            self.log_any_span(node, enter, leave);
        }
    }

    #[cold]
    #[inline(never)]
    fn log_any_span(&mut self, node: NodeId, enter: u64, leave: u64) {
        self.log(Event::Call { node, enter, leave });
        if self.log.polls.ticks > 0 {
            let EmptyPolls { node, ticks } = std::mem::take(&mut self.log.polls);
            self.log(Event::Polled { node, ticks });
        }
    }

    /// Logs a long call or task. Only its part after the last logged call is logged, since the calls in a thread's log
    /// must not overlap.
    #[cold]
    pub(crate) fn log_long(&mut self, node: NodeId, enter: u64, leave: u64) {
        self.log_span(node, enter.max(self.log.latest_exit()).min(leave), leave);
    }

    /// Turns the page if that is needed, and returns whether there is room now.
    #[cold]
    #[inline(never)]
    fn make_room(&mut self) -> bool {
        if self.profile.inside && self.log.has_room() {
            return true;
        }
        let began = self.clock.now();
        let turn = || {
            let is_turned = self.turn_page()?;
            self.log.restart(is_turned);
            self.profile.charge_overhead(self.clock.now().saturating_sub(began));
            Ok(())
        };
        if try_on_own_stack(turn).is_err() {
            self.log.restart(false);
            self.recorder.fail(RecorderFault::OutOfMemory);
        }
        self.log.is_on
    }

    /// Returns `false` if the log has ended.
    fn turn_page(&mut self) -> Result<bool, OutOfMemory> {
        // A forked child has no running recorder, and must not touch its parent's spill file.
        if Recorder::running().is_none() {
            return Ok(false);
        }
        let mut shared = self.recorder.logs.lock();
        shared.as_mut().map_or(Ok(false), |shared| self.log.turn_page(shared, self.location).map(|()| true))
    }
}
