//! The parts into which all of a run's time is split, in the summary, in the time slices and on the explorer's page.

use crate::Metric;

declare_enum! {
    /// At any instant, a thread's time belongs to exactly one of these. Reports list them in this order.
    ///
    /// Pieces (the snapshots of a rank on disk) store the variants' names, so none may be renamed.
    pub enum TimeClass {
        /// Computation: POP's useful time.
        Useful,
        Mpi,
        OpenMp,
        /// An OpenMP worker has no team. The recorder does not measure this: it is what remains of the master's time.
        Idle,
        /// POSIX and stdio calls on files. MPI-IO is MPI time.
        Io,
        /// popmeter's own bulk work, such as spilling the event log.
        Overhead,
        /// Whatever the program does while it has the measurement stopped. Efficiencies leave this out.
        Stopped,
    }
}

/// One row of the table in [`TimeClass::definition`].
struct Definition {
    key: &'static str,
    metric: Option<Metric>,
}

impl TimeClass {
    const fn definition(self) -> Definition {
        let (key, metric) = match self {
            Self::Useful => ("useful", Some(Metric::Computation)),
            Self::Mpi => ("mpi", Some(Metric::Mpi)),
            Self::OpenMp => ("openmp", Some(Metric::Omp)),
            Self::Idle => ("idle", Some(Metric::OmpIdleThreads)),
            Self::Io => ("io", Some(Metric::Io)),
            Self::Overhead => ("overhead", Some(Metric::Overhead)),
            Self::Stopped => ("stopped", None),
        };
        Definition { key, metric }
    }

    /// Its name in `summary.json` and in a profile's table of time slices, which must never change.
    pub const fn key(self) -> &'static str {
        self.definition().key
    }

    pub fn from_key(key: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|class| class.key() == key)
    }

    /// The metric that holds all time of this class. Stopped time has none: a profile sets it apart by call path.
    pub const fn metric(self) -> Option<Metric> {
        self.definition().metric
    }
}
