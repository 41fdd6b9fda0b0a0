//! Keeps a replay within its time limit, and tells how far it is.

use std::ops::Range;
use std::time::Duration;

/// The backward pass takes less than the forward one, so the rest is enough for it.
const FORWARD_SHARE: f64 = 0.7;

/// The replay's window on the world outside.
pub trait Observer {
    /// Since the replay began.
    fn elapsed(&self) -> Duration;
    /// Called often, with the share of the work that is done or of the time that is gone.
    fn progress(&mut self, share: f64);
}

pub struct Watch<'a> {
    pub observer: &'a mut dyn Observer,
    pub limit: Duration,
    /// The times of the run that are to be replayed.
    pub goal: Range<u64>,
}

impl Watch<'_> {
    pub fn out_of_time(&self) -> String {
        format!("the replay's time limit of {:.3?} did not allow more; raise POPMETER_REPLAY_TIME", self.limit)
    }

    /// Until when a survey may go on. Each new try gets less.
    pub fn survey_time(&self) -> Duration {
        let elapsed = self.observer.elapsed();
        elapsed + self.limit.mul_f64(FORWARD_SHARE / 2.0).saturating_sub(elapsed) / 2
    }

    pub fn survey(&mut self, until: Duration) -> Result<(), String> {
        let elapsed = self.observer.elapsed();
        self.observer.progress(elapsed.div_duration_f64(self.limit).min(1.0));
        if elapsed > until { Err(self.out_of_time()) } else { Ok(()) }
    }

    /// Why the forward pass must stop at `time`, if it must.
    pub fn forward(&mut self, time: u64) -> Option<String> {
        let done =
            time.saturating_sub(self.goal.start) as f64 / self.goal.end.saturating_sub(self.goal.start).max(1) as f64;
        let spent = self.observer.elapsed().div_duration_f64(self.limit);
        self.observer.progress((done * FORWARD_SHARE).max(spent).min(1.0));
        (spent >= FORWARD_SHARE).then(|| self.out_of_time())
    }

    /// Why the backward pass must stop with the share `done` of its work, if it must.
    pub fn backward(&mut self, done: f64) -> Option<String> {
        self.observer.progress(FORWARD_SHARE + done * (1.0 - FORWARD_SHARE));
        (self.observer.elapsed() >= self.limit).then(|| self.out_of_time())
    }
}
