//! How the time of all threads divides into the time classes.

use popmeter_metrics::TimeClass;
use serde::{Serialize, Serializer};

/// The seconds in each time class, summed over the threads that count in the efficiencies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeSplit([Option<f64>; TimeClass::COUNT]);

impl TimeSplit {
    /// Asks `seconds` for the time of each class. It gives `None` for a class that was not measured.
    pub fn new(seconds: impl FnMut(TimeClass) -> Option<f64>) -> Self {
        Self(TimeClass::ALL.map(seconds))
    }

    /// The seconds in a class, or `None` if the class was not measured.
    pub fn get(&self, class: TimeClass) -> Option<f64> {
        self.0[class as usize]
    }

    /// The useful time, which every profile has.
    pub fn useful(&self) -> f64 {
        self.get(TimeClass::Useful).unwrap_or(0.0)
    }

    /// The time in MPI, which is zero for a program without MPI.
    pub fn mpi(&self) -> f64 {
        self.get(TimeClass::Mpi).unwrap_or(0.0)
    }
}

impl Serialize for TimeSplit {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        // `summary.json` has the time of other runtimes under a key of its own, beside this object.
        let classes = TimeClass::reported().map(|(class, _)| class).filter(|&class| class != TimeClass::OtherRuntimes);
        output.collect_map(classes.map(|class| (class.key(), self.get(class))))
    }
}
