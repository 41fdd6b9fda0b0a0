//! Tells the user why `MPI_Finalize` is taking its time.

use std::time::{Duration, Instant};

use popmeter_pop::units::seconds;
use popmeter_replay::Observer;

const FIRST_MESSAGE: Duration = Duration::from_secs(2);

pub struct Progress {
    started: Instant,
    say: fn(&str),
    /// Each message comes twice as late as the last, so that a job's log stays short. `None` for a silent rank.
    next_message: Option<Duration>,
}

impl Progress {
    pub fn new(speaks: bool, say: fn(&str)) -> Self {
        Self { started: Instant::now(), say, next_message: speaks.then_some(FIRST_MESSAGE) }
    }

    fn message(&mut self, elapsed: Duration, share: f64) -> Option<String> {
        *self.next_message.as_mut().filter(|next| elapsed >= **next)? = 2 * elapsed;
        let (percent, time) = (100.0 * share, seconds(elapsed.as_secs_f64()));
        Some(format!("replaying the run to find wait states: {percent:.0}% after {time}."))
    }
}

impl Observer for Progress {
    fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    fn progress(&mut self, share: f64) {
        self.message(self.elapsed(), share).inspect(|message| (self.say)(message));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_replay_speaks_and_ever_less_often() {
        let mut progress = Progress::new(true, |_| {});
        let spoken = (0..20).filter(|&second| progress.message(Duration::from_secs(second), 0.25).is_some());
        assert_eq!(spoken.collect::<Vec<_>>(), [2, 4, 8, 16]);
        let late = Duration::from_secs(40);
        assert_eq!(progress.message(late, 0.25).unwrap(), "replaying the run to find wait states: 25% after 40.0 s.");
        assert_eq!(Progress::new(false, |_| {}).message(late, 0.25), None);
    }
}
