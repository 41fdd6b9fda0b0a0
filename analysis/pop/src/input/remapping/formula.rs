//! Formulas that compute the rows of a derived metric from those that a file stores.

use popmeter_metrics::Metric;

/// How to compute a metric's row at any cnode. The variants that keep only some values set the others to zero.
#[derive(Clone, Debug)]
pub(crate) enum RowFormula {
    /// The row of the file's metric with this index.
    Stored(usize),
    Sum(Vec<RowFormula>),
    /// `whole` minus `part`.
    Difference {
        whole: Box<RowFormula>,
        part: Box<RowFormula>,
    },
    /// Keeps the values where the class of the cnode's region is this metric or lies below it.
    Within(Metric, Box<RowFormula>),
    /// Keeps the values on CPU threads, in the regions whose hardware counts are those of useful time.
    InUsefulTime(Box<RowFormula>),
    /// Keeps the values on CPU threads.
    OnCpus(Box<RowFormula>),
    /// The idle time of OpenMP workers, computed from a formula for time that includes no idle time.
    IdleThreads(Box<RowFormula>),
    /// The part of `IdleThreads` inside parallel regions, which arises when a worker is left out of a team.
    LimitedParallelism(Box<RowFormula>),
    /// The time on the critical path in excess of the threads' mean `work`, shared among the locations in proportion to
    /// their time on that path.
    CriticalImbalance {
        critical_path: Box<RowFormula>,
        work: Box<RowFormula>,
    },
}

impl RowFormula {
    /// This formula minus `part`, or unchanged if the file has no such part.
    pub(super) fn minus(self, part: Option<Self>) -> Self {
        match part {
            Some(part) => Self::Difference { whole: Box::new(self), part: Box::new(part) },
            None => self,
        }
    }

    pub(super) fn within(self, metric: Metric) -> Self {
        Self::Within(metric, Box::new(self))
    }
}
