//! Reports the progress of a long replay, so that the user knows why `MPI_Finalize` has not returned yet.

use std::time::{Duration, Instant};

use popmeter_pop::units::seconds;
use popmeter_replay::ProgressObserver;

/// A replay that is shorter than this prints nothing.
const FIRST_MESSAGE: Duration = Duration::from_secs(2);

/// An observer of the replay that keeps its time and prints its progress.
pub struct Progress {
    started: Instant,
    print: fn(&str),
    /// When the next message is due, counted from `started`, or `None` on a rank that prints nothing. The time doubles
    /// with each message, so that a job's log stays short.
    next_message: Option<Duration>,
}

impl Progress {
    /// Starts the clock. Messages are passed to `print` only if `prints` is set.
    pub fn new(prints: bool, print: fn(&str)) -> Self {
        Self { started: Instant::now(), print, next_message: prints.then_some(FIRST_MESSAGE) }
    }

    /// The message that is due, if any. `share` is the part of the replay that is done, from 0 to 1.
    fn message(&mut self, elapsed: Duration, share: f64) -> Option<String> {
        if elapsed < self.next_message? {
            return None;
        }
        self.next_message = Some(2 * elapsed);
        let (percent, time) = (100.0 * share, seconds(elapsed.as_secs_f64()));
        Some(format!("replaying the run to find wait states: {percent:.0}% after {time}."))
    }
}

impl ProgressObserver for Progress {
    fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    fn progress(&mut self, share: f64) {
        if let Some(message) = self.message(self.elapsed(), share) {
            (self.print)(&message);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_replay_prints_messages_and_ever_less_often() {
        let mut progress = Progress::new(true, |_| {});
        let printed = (0..20).filter(|&second| progress.message(Duration::from_secs(second), 0.25).is_some());
        assert_eq!(printed.collect::<Vec<_>>(), [2, 4, 8, 16]);
        let late = Duration::from_secs(40);
        assert_eq!(progress.message(late, 0.25).unwrap(), "replaying the run to find wait states: 25% after 40.0 s.");
        assert_eq!(Progress::new(false, |_| {}).message(late, 0.25), None);
    }
}
