//! How a thread writes its calls and their events to the event log.

use popmeter_eventlog::{Event, RequestId};
use popmeter_primitives::{OutOfMemory, try_on_own_stack};
use popmeter_recording::NodeId;

use crate::accounting::thread_profile::CallInterval;
use crate::polls::Sequel;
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
        if self.log.try_append(event).is_none() {
            popmeter_arch::cold_path();
            if self.log.is_on {
                // The event is copied, so that the compiler lays it out in memory only on this branch.
                self.log_any(&mut { event });
            }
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
            Some(CallInterval { node, enter, leave }) => {
                if self.polls.ticks > 0 || (self.log.try_append_call(node, enter, leave).is_none() && self.log.is_on) {
                    self.log_any_call(node, enter, leave);
                }
            }
            None => self.log_untimed(),
        }
    }

    /// Logs a call that may end a polling loop, and then stands for all of it.
    #[cold]
    #[inline(never)]
    fn log_any_call(&mut self, node: NodeId, enter: u64, leave: u64) {
        let sequel = match self.open.operation {
            Some(operation) if self.polls.ticks > 0 => {
                self.polls.follow_with(&mut self.profile, operation, CallInterval { node, enter, leave })
            }
            _ => Sequel::Apart,
        };
        match sequel {
            Sequel::Apart => self.log_any_span(node, enter, leave),
            Sequel::Within => {}
            Sequel::End(began) => self.log_polling_loop(node, began, leave),
        }
    }

    #[inline(never)]
    fn log_polling_loop(&mut self, node: NodeId, enter: u64, leave: u64) {
        self.log_any_span(node, enter, leave);
        self.log_rare(Event::PollingLoop);
    }

    /// Whether the last logged call has ended a polling loop.
    pub fn has_logged_polling_loop(&self) -> bool {
        self.is_logging() && self.polls.ended == self.log.latest_exit()
    }

    /// Logs a call that was made from a callback inside another call.
    #[cold]
    fn log_untimed(&mut self) {
        let node = if self.profile.is_paused() { self.base.node } else { self.profile.last.node };
        self.log_span(node, self.profile.since, self.profile.since);
        self.log(Event::Untimed);
    }

    /// Logs that the thread was in the call at `node` from the tick `enter` to the tick `leave`.
    #[inline(always)]
    pub(crate) fn log_span(&mut self, node: NodeId, enter: u64, leave: u64) {
        if self.polls.ticks > 0 || self.log.try_append(Event::Call { node, enter, leave }).is_none() {
            self.log_any_span(node, enter, leave);
        }
    }

    #[cold]
    #[inline(never)]
    fn log_any_span(&mut self, node: NodeId, enter: u64, leave: u64) {
        self.log(Event::Call { node, enter, leave });
        if self.polls.ticks > 0 {
            let (node, ticks) = self.polls.take_sum();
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
