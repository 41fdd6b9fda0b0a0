//! Keeps a replay within its time limit, and reports its progress.
//!
//! An exact replay is given up as soon as its speed shows that it will not finish in time, so that most of the time is
//! left for windows. If it runs out of time only in the backward pass, it loses the critical path and the long-term costs.

use std::time::Duration;

/// The end of a run may take this share of the run's length, but within these bounds.
const SHARE_OF_RUN: f64 = 0.01;
const ALWAYS_ALLOWED: Duration = Duration::from_secs(2);
const NEVER_EXCEEDED: Duration = Duration::from_secs(20);
/// The share of that time which is planned with. The rest is for the work that cannot be cut short.
const PLANNED_SHARE: f64 = 0.9;

/// The share of an exact replay's time that the forward pass is expected to take, at the most.
const FORWARD_SHARE: f64 = 0.75;
/// The share of the limit that must pass before the forward pass's speed is trusted.
const TRIAL_SHARE: f64 = 0.1;

/// No machine replays a byte of a log in fewer nanoseconds.
const LEAST_NANOS_PER_BYTE: u64 = 10;

/// Gives the replay a clock, and is told of its progress. Tests fake both.
pub trait ProgressObserver {
    /// The wall-clock time since the replay began.
    fn elapsed(&self) -> Duration;
    /// Is called often, with a number from 0 to 1: the share of the work that is done, or of the time that is gone.
    fn progress(&mut self, share: f64);
}

/// The replay's time limit if the user has set none. `other_work` is what the rest of the analysis takes.
pub fn default_limit(run: Duration, other_work: Duration) -> Duration {
    let planned = run.mul_f64(SHARE_OF_RUN).clamp(ALWAYS_ALLOWED, NEVER_EXCEEDED).mul_f64(PLANNED_SHARE);
    planned.saturating_sub(other_work).max(planned / 10)
}

/// Tells each pass when it must stop.
pub struct TimeLimit<'a> {
    observer: &'a mut dyn ProgressObserver,
    limit: Duration,
    /// Whether the passes are run on windows. Those are short, so the time is checked only between them.
    pub is_in_windows: bool,
    /// The share of the limit that had gone when the forward pass began.
    forward_start: f64,
}

impl<'a> TimeLimit<'a> {
    pub fn new(observer: &'a mut dyn ProgressObserver, limit: Duration) -> Self {
        Self { observer, limit, is_in_windows: false, forward_start: 0.0 }
    }

    /// The reason for stopping, as the user reads it.
    pub fn out_of_time(&self) -> String {
        format!("the replay's time limit of {:.3?} did not allow more; raise POPMETER_REPLAY_TIME", self.limit)
    }

    /// Whether there is any chance of replaying a log of so many bytes exactly.
    pub fn may_suffice_for(&self, log_bytes: u64) -> bool {
        Duration::from_nanos(log_bytes.saturating_mul(LEAST_NANOS_PER_BYTE)) < self.limit
    }

    pub fn is_exceeded_by(&self, time: Duration) -> bool {
        self.observer.elapsed() > self.limit.saturating_add(time)
    }

    /// Reports that the share `done` of the work is done, and returns the share of the limit that has gone.
    pub fn spent(&mut self, done: f64) -> f64 {
        let spent = self.observer.elapsed().div_duration_f64(self.limit.max(Duration::from_nanos(1)));
        self.observer.progress(done.max(spent).min(1.0));
        spent
    }

    /// Returns the reason if the pre-pass must stop. It is far faster than the other passes, so those would not finish.
    pub fn check_prepass(&mut self) -> Result<(), String> {
        if !self.is_in_windows && self.spent(0.0) > FORWARD_SHARE / 2.0 { Err(self.out_of_time()) } else { Ok(()) }
    }

    /// Reports that the forward pass has done the share `done` of its work. Returns the reason if it must stop there.
    pub fn check_forward(&mut self, done: f64) -> Option<String> {
        if self.is_in_windows {
            return None;
        }
        let spent = self.spent(done * FORWARD_SHARE);
        let taken = spent - self.forward_start;
        if done == 0.0 {
            self.forward_start = spent;
        }
        let expected = if done > 0.0 && taken > TRIAL_SHARE { self.forward_start + taken / done } else { spent };
        (expected > FORWARD_SHARE).then(|| self.out_of_time())
    }

    /// Reports that the backward pass has done the share `done` of its work. Returns the reason if it must stop there.
    pub fn check_backward(&mut self, done: f64) -> Option<String> {
        (!self.is_in_windows && self.spent(FORWARD_SHARE + done * (1.0 - FORWARD_SHARE)) >= 1.0)
            .then(|| self.out_of_time())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_run_gets_a_hundredth_of_it_but_between_two_and_twenty_seconds() {
        let limit = |run, other| default_limit(Duration::from_secs(run), Duration::from_millis(other)).as_millis();
        assert_eq!([limit(1, 0), limit(1000, 0), limit(604_800, 0)], [1800, 9000, 18_000]);
        assert_eq!([limit(1, 300), limit(1, 5000)], [1500, 180]);
    }
}
