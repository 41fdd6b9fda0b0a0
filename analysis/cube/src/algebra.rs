//! New profiles from old ones: their difference, their mean, their merger, and a cut of one.
//!
//! A [`Plan`] is made from the anchors alone. It has the result's anchor, and knows where each of its rows comes from.
//! [`Plan::write_rows`] then streams the values, one row at a time. The plan has no attributes or extra members of the
//! operands, since only the tool that wrote those knows which stay true. The caller adds them and finishes the writer.

mod calls;
mod cut;
mod differences;
mod forest;
mod metrics;
mod system;
mod values;

use std::io::{self, Read, Seek};

pub use cut::Cut;
pub use differences::Differences;
pub use metrics::{Bond, richest_in_times};

use crate::{Anchor, Metric, Reader, Row};

/// The attribute that holds the [`Operation::name`] of a result.
pub const OPERATION_ATTRIBUTE: &str = "algebra.operation";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Diff,
    Mean,
    Merge,
    Cut,
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Diff => "diff",
            Self::Mean => "mean",
            Self::Merge => "merge",
            Self::Cut => "cut",
        }
    }
}

/// Whether a profile's values are differences, from which no efficiency follows.
pub fn is_difference(anchor: &Anchor) -> bool {
    anchor.attributes.get(OPERATION_ATTRIBUTE).is_some_and(|name| name == Operation::Diff.name())
}

/// Gives the values of an operand.
pub trait Source {
    /// The cnodes that may have values for `metric`.
    fn cnodes(&mut self, metric: usize) -> Result<Vec<usize>, crate::Error>;
    /// A cnode's own values, if it has any.
    fn row(&mut self, metric: usize, cnode: usize) -> Result<Option<Row>, crate::Error>;
}

/// A file as it is stored.
pub struct Operand<R> {
    pub anchor: Anchor,
    pub reader: Reader<R>,
}

impl<R: Read + Seek> Operand<R> {
    pub fn open(file: R) -> Result<Self, crate::Error> {
        Reader::open(file).map(|(anchor, reader)| Self { anchor, reader })
    }
}

impl<R: Read + Seek> Source for Operand<R> {
    fn cnodes(&mut self, metric: usize) -> Result<Vec<usize>, crate::Error> {
        self.reader.cnodes(&self.anchor, metric)
    }

    fn row(&mut self, metric: usize, cnode: usize) -> Result<Option<Row>, crate::Error> {
        self.reader.row(&self.anchor, metric, cnode)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{error}")]
    Read { operand: usize, error: crate::Error },
    #[error("{0}")]
    Write(#[from] io::Error),
    #[error("the result would have no metric, as none has values in all the profiles")]
    NoMetric,
}

pub struct Plan {
    /// The result's. Only its attributes may be changed.
    pub anchor: Anchor,
    /// The names of the operands' metrics that the result lacks.
    pub left_out: Vec<String>,
    operation: Operation,
    /// By metric.
    recipes: Vec<metrics::Recipe>,
    /// By operand, where each of its cnodes and locations goes.
    cnodes: Vec<Vec<Option<usize>>>,
    columns: Vec<Vec<usize>>,
}

impl Plan {
    /// `minuend` less `subtrahend`, in the metrics that both have. What the other lacks of its trees counts as zero.
    pub fn diff(minuend: &Anchor, subtrahend: &Anchor, bond: impl Fn(&Metric) -> Bond) -> Result<Self, Error> {
        Self::unite(Operation::Diff, &[minuend, subtrahend], &bond)
    }

    /// The arithmetic mean. A call path or location that an operand lacks counts as zero there, so that each total is
    /// the mean of the totals. Metrics of minima and maxima get the extreme. Counts become real numbers.
    pub fn mean(anchors: &[&Anchor], bond: impl Fn(&Metric) -> Bond) -> Result<Self, Error> {
        Self::unite(Operation::Mean, anchors, &bond)
    }

    /// Each tree of metrics from the first operand that has it, but all times from the first operand of all.
    pub fn merge(anchors: &[&Anchor], bond: impl Fn(&Metric) -> Bond) -> Result<Self, Error> {
        Self::unite(Operation::Merge, anchors, &bond)
    }

    /// A part of the call tree, with the metrics that are `wanted`.
    pub fn cut(anchor: &Anchor, cut: &Cut, wanted: impl Fn(&Metric) -> bool) -> Result<Self, Error> {
        let mut result = Anchor::default();
        let cnodes = vec![cut.apply(anchor, &mut result)];
        Self::new(Operation::Cut, &[anchor], result, cnodes, metrics::select(anchor, &wanted))
    }

    fn unite(operation: Operation, anchors: &[&Anchor], bond: &dyn Fn(&Metric) -> Bond) -> Result<Self, Error> {
        let mut result = Anchor::default();
        let cnodes = calls::unite(anchors, &mut result);
        let cnodes = cnodes.into_iter().map(|places| places.into_iter().map(Some).collect()).collect();
        Self::new(operation, anchors, result, cnodes, metrics::unite(operation, anchors, bond))
    }

    fn new(
        operation: Operation,
        anchors: &[&Anchor],
        mut anchor: Anchor,
        cnodes: Vec<Vec<Option<usize>>>,
        metrics::Choice { metrics, recipes, left_out }: metrics::Choice,
    ) -> Result<Self, Error> {
        if metrics.is_empty() {
            return Err(Error::NoMetric);
        }
        anchor.metrics = metrics;
        // Whatever is made from a difference is one.
        let kind = if anchors.iter().any(|anchor| is_difference(anchor)) { Operation::Diff } else { operation };
        anchor.attributes.insert(OPERATION_ATTRIBUTE.into(), kind.name().into());
        let columns = system::unite(anchors, &mut anchor);
        Ok(Self { anchor, left_out, operation, recipes, cnodes, columns })
    }

    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// For each cnode of an operand, the one that gets its values.
    pub fn cnodes_of(&self, operand: usize) -> &[Option<usize>] {
        &self.cnodes[operand]
    }

    /// For each location of an operand, the one that gets its values.
    pub fn locations_of(&self, operand: usize) -> &[usize] {
        &self.columns[operand]
    }

    /// The operands whose values go into a metric of the result.
    pub fn operands_of(&self, metric: usize) -> impl Iterator<Item = usize> + '_ {
        self.recipes[metric].terms.iter().map(|&(operand, _)| operand)
    }
}
