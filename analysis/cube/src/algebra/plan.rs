//! Decides what the result of an operation looks like, before any value is read.

use std::io;

use super::cut::Cut;
use super::metrics::{self, MetricCoupling};
use super::operation::{AlgebraOperation, OPERATION_ATTRIBUTE, is_difference};
use super::{call_tree, system_tree};
use crate::model::{Anchor, MetricDefinition};

/// Why an operation has failed.
#[derive(Debug, thiserror::Error)]
pub enum AlgebraError {
    #[error("{error}")]
    Read { operand: usize, error: crate::error::Error },
    #[error("{0}")]
    Write(#[from] io::Error),
    #[error("the result would have no metric, as none has values in all the profiles")]
    NoMetric,
}

/// The result's definitions, and the mapping from each operand's metrics, cnodes and locations to the result's.
pub struct AlgebraPlan {
    /// The result's anchor. The caller may change its attributes, and nothing else.
    pub anchor: Anchor,
    /// The names of the operands' metrics that the result lacks.
    pub left_out: Vec<String>,
    pub(super) operation: AlgebraOperation,
    /// For each metric of the result, where its values come from.
    pub(super) recipes: Vec<metrics::Recipe>,
    /// For each operand and each of its cnodes, the result's cnode that gets the values, if any does.
    pub(super) cnodes: Vec<Vec<Option<usize>>>,
    /// For each operand and each of its locations, the result's location that gets the values.
    pub(super) columns: Vec<Vec<usize>>,
}

impl AlgebraPlan {
    /// `minuend` minus `subtrahend`, in the metrics that both have. A call path or location that one lacks is zero
    /// there.
    pub fn diff(
        minuend: &Anchor,
        subtrahend: &Anchor,
        coupling: impl Fn(&MetricDefinition) -> MetricCoupling,
    ) -> Result<Self, AlgebraError> {
        Self::unite(AlgebraOperation::Diff, &[minuend, subtrahend], &coupling)
    }

    /// The arithmetic mean. A call path or location that an operand lacks counts as zero there, so that each total is
    /// the mean of the totals. Metrics of minima and maxima get the extreme. Counts become real numbers.
    pub fn mean(
        anchors: &[&Anchor],
        coupling: impl Fn(&MetricDefinition) -> MetricCoupling,
    ) -> Result<Self, AlgebraError> {
        Self::unite(AlgebraOperation::Mean, anchors, &coupling)
    }

    /// Takes each tree of metrics from the first operand that has it. All times come from the very first operand, so
    /// that they fit each other.
    pub fn merge(
        anchors: &[&Anchor],
        coupling: impl Fn(&MetricDefinition) -> MetricCoupling,
    ) -> Result<Self, AlgebraError> {
        Self::unite(AlgebraOperation::Merge, anchors, &coupling)
    }

    /// A part of the call tree, with the metrics that are `wanted`.
    pub fn cut(anchor: &Anchor, cut: &Cut, wanted: impl Fn(&MetricDefinition) -> bool) -> Result<Self, AlgebraError> {
        let mut result = Anchor::default();
        let cnodes = vec![cut.apply(anchor, &mut result)];
        Self::new(AlgebraOperation::Cut, &[anchor], result, cnodes, metrics::select(anchor, &wanted))
    }

    fn unite(
        operation: AlgebraOperation,
        anchors: &[&Anchor],
        coupling: &dyn Fn(&MetricDefinition) -> MetricCoupling,
    ) -> Result<Self, AlgebraError> {
        let mut result = Anchor::default();
        let cnodes = call_tree::unite(anchors, &mut result);
        let cnodes = cnodes.into_iter().map(|places| places.into_iter().map(Some).collect()).collect();
        Self::new(operation, anchors, result, cnodes, metrics::unite(operation, anchors, coupling))
    }

    fn new(
        operation: AlgebraOperation,
        anchors: &[&Anchor],
        mut anchor: Anchor,
        cnodes: Vec<Vec<Option<usize>>>,
        metrics::ChosenMetrics { metrics, recipes, left_out }: metrics::ChosenMetrics,
    ) -> Result<Self, AlgebraError> {
        if metrics.is_empty() {
            return Err(AlgebraError::NoMetric);
        }
        anchor.metrics = metrics;
        // A mean, merger or cut of differences still holds differences, and must say so.
        let kind = if anchors.iter().any(|anchor| is_difference(anchor)) { AlgebraOperation::Diff } else { operation };
        anchor.attributes.insert(OPERATION_ATTRIBUTE.into(), kind.name().into());
        let columns = system_tree::unite(anchors, &mut anchor);
        Ok(Self { anchor, left_out, operation, recipes, cnodes, columns })
    }

    pub fn operation(&self) -> AlgebraOperation {
        self.operation
    }

    /// For each cnode of an operand, the one in the result that gets its values.
    pub fn cnodes_of(&self, operand: usize) -> &[Option<usize>] {
        &self.cnodes[operand]
    }

    /// For each location of an operand, the one in the result that gets its values.
    pub fn locations_of(&self, operand: usize) -> &[usize] {
        &self.columns[operand]
    }

    /// The operands whose values go into a metric of the result.
    pub fn operands_of(&self, metric: usize) -> impl Iterator<Item = usize> + '_ {
        self.recipes[metric].terms.iter().map(|&(operand, _)| operand)
    }
}
