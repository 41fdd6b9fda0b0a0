use popmeter_metrics::Metric;

#[derive(Clone, Debug)]
pub(crate) enum RowFormula {
    Stored(usize),
    Sum(Vec<RowFormula>),
    Difference { whole: Box<RowFormula>, part: Box<RowFormula> },
    Within(Metric, Box<RowFormula>),
    InUsefulTime(Box<RowFormula>),
    OnCpus(Box<RowFormula>),
    IdleThreads(Box<RowFormula>),
    LimitedParallelism(Box<RowFormula>),
    CriticalImbalance { critical_path: Box<RowFormula>, work: Box<RowFormula> },
}

impl RowFormula {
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
