//! Keeps a replay within its time limit, and reports its progress.
//!
//! The pre-pass and the forward pass may use the first 70% of the limit, and the pre-pass at most half of that. A
//! replay that runs out of time there covers only the start of the run. One that runs out in the backward pass loses
//! the critical path and the long-term costs.

use std::ops::Range;
use std::time::Duration;

/// The share of the limit after which the forward pass stops. The backward pass is faster, so the rest is enough for
/// it.
const FORWARD_SHARE: f64 = 0.7;

/// Gives the replay a clock, and is told of its progress. Tests fake both.
pub trait ProgressObserver {
    /// The wall-clock time since the replay began.
    fn elapsed(&self) -> Duration;
    /// Is called often, with a number from 0 to 1: the share of the work that is done, or of the time that is gone.
    fn progress(&mut self, share: f64);
}

/// Tells each pass when it must stop.
pub struct TimeLimit<'a> {
    pub observer: &'a mut dyn ProgressObserver,
    pub limit: Duration,
    /// The part of the run that is to be replayed, in nanoseconds on the job's clock.
    pub goal: Range<u64>,
}

impl TimeLimit<'_> {
    /// The reason for stopping, as the user reads it.
    pub fn out_of_time(&self) -> String {
        format!("the replay's time limit of {:.3?} did not allow more; raise POPMETER_REPLAY_TIME", self.limit)
    }

    /// The elapsed time by which an attempt at the pre-pass must end, if it starts now. Each attempt gets half of the
    /// time that the pre-pass has left.
    pub fn prepass_deadline(&self) -> Duration {
        let elapsed = self.observer.elapsed();
        elapsed + self.limit.mul_f64(FORWARD_SHARE / 2.0).saturating_sub(elapsed) / 2
    }

    /// Reports progress, and fails if the pre-pass is past `deadline`.
    pub fn check_prepass(&mut self, deadline: Duration) -> Result<(), String> {
        let elapsed = self.observer.elapsed();
        self.observer.progress(elapsed.div_duration_f64(self.limit).min(1.0));
        if elapsed > deadline { Err(self.out_of_time()) } else { Ok(()) }
    }

    /// Reports that the forward pass has replayed the run up to `time`. Returns the reason if it must stop there.
    pub fn check_forward(&mut self, time: u64) -> Option<String> {
        let done =
            time.saturating_sub(self.goal.start) as f64 / self.goal.end.saturating_sub(self.goal.start).max(1) as f64;
        let spent = self.observer.elapsed().div_duration_f64(self.limit);
        self.observer.progress((done * FORWARD_SHARE).max(spent).min(1.0));
        (spent >= FORWARD_SHARE).then(|| self.out_of_time())
    }

    /// Reports that the backward pass has done the share `done` of its work. Returns the reason if it must stop there.
    pub fn check_backward(&mut self, done: f64) -> Option<String> {
        self.observer.progress(FORWARD_SHARE + done * (1.0 - FORWARD_SHARE));
        (self.observer.elapsed() >= self.limit).then(|| self.out_of_time())
    }
}
