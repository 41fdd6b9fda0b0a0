//! Tells the user why `MPI_Finalize` is taking its time.

use std::time::{Duration, Instant};

use popmeter_pop::units::seconds;
use popmeter_replay::Observer;

use crate::host;

const FIRST_MESSAGE: Duration = Duration::from_secs(2);

pub struct Progress {
    started: Instant,
    /// Each message comes twice as late as the last, so that a job's log stays short. `None` for a silent rank.
    next_message: Option<Duration>,
}

impl Progress {
    pub fn new(speaks: bool) -> Self {
        Self { started: Instant::now(), next_message: speaks.then_some(FIRST_MESSAGE) }
    }
}

impl Observer for Progress {
    fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    fn progress(&mut self, share: f64) {
        let elapsed = self.elapsed();
        if self.next_message.is_some_and(|next| elapsed >= next) {
            self.next_message = Some(2 * elapsed);
            host::say(&format!(
                "replaying the run to find wait states: {:.0}% after {}.",
                100.0 * share,
                seconds(elapsed.as_secs_f64())
            ));
        }
    }
}
