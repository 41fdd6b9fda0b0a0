//! The parts into which all of a run's time is split: in the summary, in the time slices and on the explorer's page.

use crate::metric::Metric;
use crate::paradigm::Paradigm;

declare_enum! {
    /// At any instant, a thread's time belongs to exactly one of these. Reports list them in this order.
    ///
    /// Pieces (the snapshots of a rank on disk) store the variants' names, so none may be renamed.
    pub enum TimeClass {
        /// Computation: POP's useful time.
        Useful,
        Mpi,
        OpenMp,
        /// The master of a rank with a pool of threads outside OpenMP is blocked, or spins. Samples tell this.
        ThreadWait,
        /// An OpenMP worker has no team, or a thread of a pool does not compute. This is not recorded, but is what remains
        /// of the master's time.
        Idle,
        /// POSIX and stdio calls on files. MPI-IO is MPI time.
        Io,
        /// The host is in a call of a GPU runtime, such as a launch or a wait for the device.
        Gpu,
        /// Calls of runtimes that only other tools measure, such as SHMEM.
        OtherRuntimes,
        /// The tool's own bulk work, such as spilling the event log.
        Overhead,
        /// Whatever the program does while it has the measurement stopped. Reports leave this out.
        Stopped,
    }
}

/// How reports show a time class.
#[derive(Clone, Copy, Debug)]
pub struct TimeClassLabels {
    /// In the summary's line that starts with "Time:".
    pub summary: &'static str,
    /// In the table of `popmeter diff`.
    pub diff: &'static str,
    /// In the explorer's legends.
    pub explorer: &'static str,
    /// The explorer's colour in its light and in its dark theme. The hues are from Okabe and Ito's palette, which
    /// people with any kind of colour vision can tell apart.
    pub colours: [&'static str; 2],
    /// The character that draws it in the bars of `popmeter report --over-time`, and the word in their legend.
    pub bar: Option<(char, &'static str)>,
}

/// One row of the table in [`TimeClass::row`].
struct TimeClassRow {
    key: &'static str,
    metrics: &'static [Metric],
    labels: Option<TimeClassLabels>,
}

const fn reported(
    key: &'static str,
    metrics: &'static [Metric],
    [summary, diff, explorer]: [&'static str; 3],
    colours: [&'static str; 2],
    bar: Option<(char, &'static str)>,
) -> TimeClassRow {
    TimeClassRow { key, metrics, labels: Some(TimeClassLabels { summary, diff, explorer, colours, bar }) }
}

impl TimeClass {
    #[rustfmt::skip]
    const fn row(self) -> TimeClassRow {
        use Metric::{Computation, Cuda, Hip, Io, Mpi, Omp, OmpIdleThreads, OpenAcc, OpenCl, Overhead, Pthread, Shmem};
        match self {
            Self::Useful => reported("useful", &[Computation],
                ["useful", "Useful", "Computation"], ["#2483bd", "#3d95cf"], Some(('#', "useful"))),
            Self::Mpi => reported("mpi", &[Mpi],
                ["MPI"; 3], ["#e69f00"; 2], Some(('M', "MPI"))),
            Self::OpenMp => reported("openmp", &[Omp],
                ["OpenMP"; 3], ["#cc79a7"; 2], Some(('O', "OpenMP"))),
            Self::ThreadWait => reported("thread_wait", &[Metric::ThreadWait],
                ["waiting for threads", "Waiting for threads", "Waiting for threads"], ["#56b4e9", "#9ad3f5"],
                Some(('W', "waiting"))),
            Self::Idle => reported("idle", &[OmpIdleThreads],
                ["idle", "Idle", "Idle threads"], ["#c2c8d4", "#555e73"], Some(('.', "idle"))),
            Self::Io => reported("io", &[Io],
                ["I/O", "File I/O", "File I/O"], ["#009e73"; 2], Some(('F', "files"))),
            Self::Gpu => reported("gpu", &[Cuda, Hip, OpenCl, OpenAcc],
                ["GPU calls"; 3], ["#7a5cc7", "#a58cf0"], Some(('G', "GPU"))),
            Self::OtherRuntimes => reported("other_runtimes", &[Pthread, Shmem],
                ["other runtimes", "Other runtimes", "Other runtimes"], ["#d55e00"; 2], None),
            Self::Overhead => reported("overhead", &[Overhead],
                ["popmeter", "Overhead", "Measuring"], ["#4b5365", "#c2c8d4"], None),
            Self::Stopped => TimeClassRow { key: "stopped", metrics: &[], labels: None },
        }
    }

    /// Its name in `summary.json` and in a profile's table of time slices, which must never change.
    pub const fn key(self) -> &'static str {
        self.row().key
    }

    /// The class with this key, among those that the recorder measures and that time slices therefore hold.
    pub fn recorded_as(key: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|class| class.is_recorded() && class.key() == key)
    }

    pub(crate) const fn is_recorded(self) -> bool {
        !matches!(self, Self::Idle | Self::OtherRuntimes)
    }

    /// The metrics that add up to the time of this class. Stopped time has none: a profile sets it apart by call path.
    pub const fn metrics(self) -> &'static [Metric] {
        self.row().metrics
    }

    /// The class that has this very metric among its [`Self::metrics`].
    pub fn summed_from(metric: Metric) -> Option<Self> {
        Self::ALL.into_iter().find(|class| class.metrics().contains(&metric))
    }

    /// The classes that reports show, in their order.
    pub fn reported() -> impl Iterator<Item = (Self, TimeClassLabels)> + Clone {
        Self::ALL.into_iter().filter_map(|class| Some((class, class.row().labels?)))
    }
}

impl Paradigm {
    /// The class of the time inside this paradigm's calls.
    pub const fn time_class(self) -> TimeClass {
        match self {
            Self::Mpi => TimeClass::Mpi,
            Self::OpenMp => TimeClass::OpenMp,
            Self::Io => TimeClass::Io,
            Self::Cuda | Self::OpenCl => TimeClass::Gpu,
            Self::Function | Self::User | Self::Measurement => TimeClass::Useful,
        }
    }
}
