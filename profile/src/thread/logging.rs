//! Writing the event log. Each thread fills a page of its own, and takes a lock only to hand over a full one.

use popmeter_counters::without_cancellation;
use popmeter_eventlog::{Event, RequestId};
use popmeter_primitives::keeping_errno;
use popmeter_recording::NodeId;

use crate::accounting::thread_profile::CallInterval;
use crate::event_log::EmptyPolls;
use crate::recorder::process::Recorder;
use crate::thread::state::ThreadCore;

/// In ticks. OpenMP calls and tasks that are shorter are not logged one by one.
pub(crate) const LONG_TICKS: u64 = 1 << 14;

impl ThreadCore {
    #[inline(always)]
    pub fn is_logging(&self) -> bool {
        self.log.is_on
    }

    /// Gets the first page, which the first event would otherwise wait for.
    pub(crate) fn prepare_log(&mut self) {
        if self.log.is_on && !self.log.has_page() {
            self.make_room(None);
        }
    }

    /// The first of two numbers that no other request has.
    #[inline(always)]
    pub fn new_request(&mut self) -> RequestId {
        self.log.last_request += 2;
        self.log.last_request
    }

    /// Adds to what the last logged call did. It keeps `errno`.
    #[inline(always)]
    pub fn log(&mut self, event: Event) {
        if self.log.try_append(event).is_none() && self.log.is_on {
            // A copy, so that only this branch lays the event out in memory.
            self.log_any(&mut { event });
        }
    }

    /// Like `log`, without a copy of the code.
    #[inline(always)]
    pub fn log_rare(&mut self, mut event: Event) {
        self.log_any(&mut event);
    }

    #[cold]
    #[inline(never)]
    fn log_any(&mut self, &mut event: &mut Event) {
        let entered = if let Event::Call { enter, .. } = event { Some(enter) } else { None };
        if self.log.has_ample_room() || (self.log.is_on && self.make_room(entered)) {
            self.log.append_any(event);
        }
    }

    /// Logs the call that the thread has just left.
    #[inline(always)]
    pub(crate) fn log_call(&mut self, interval: Option<CallInterval>) {
        match interval {
            Some(CallInterval { node, enter, leave }) => self.log_span(node, enter, leave),
            None => self.log_untimed(),
        }
    }

    #[cold]
    fn log_untimed(&mut self) {
        let node = if self.profile.is_paused() { self.base.node } else { self.profile.last.node };
        self.log_span(node, self.profile.since, self.profile.since);
        self.log(Event::Untimed);
    }

    /// The call that the thread has just left was a poll that found nothing. Only its time is kept.
    #[inline(always)]
    pub(crate) fn log_empty_poll(&mut self, interval: Option<CallInterval>) {
        if let Some(CallInterval { node, enter, leave }) = interval {
            self.log.polls = EmptyPolls { node, ticks: self.log.polls.ticks.wrapping_add(leave - enter) };
        }
    }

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

    /// Logs the part of an OpenMP call or of a task that has come after the last logged call.
    #[cold]
    pub(crate) fn log_long(&mut self, node: NodeId, enter: u64, leave: u64) {
        self.log_span(node, enter.max(self.log.latest_exit()).min(leave), leave);
    }

    /// Returns whether there is room now. If not, the log ends with the entry into the call that is to be logged.
    #[cold]
    #[inline(never)]
    fn make_room(&mut self, entered: Option<u64>) -> bool {
        if self.profile.inside && self.log.has_room() {
            return true;
        }
        let began = self.clock.now();
        let missing_from = entered.unwrap_or(self.log.latest_entry());
        let turned = keeping_errno(|| without_cancellation(|| self.turn_page(missing_from)));
        self.log.restart(turned.is_some());
        self.profile.charge_overhead(self.clock.now().saturating_sub(began));
        self.log.is_on
    }

    fn turn_page(&mut self, missing_from: u64) -> Option<()> {
        // A forked child must not touch its parent's file.
        Recorder::running()?;
        self.log.turn_page(self.recorder.logs.lock().as_mut()?, self.location, missing_from)
    }
}
