//! Metrics, and the questions that can be asked of their tree. The tree itself is the table in `tree.rs`.
//!
//! A metric's value includes those of the metrics below it: Late Sender is a part of point-to-point time, which is a
//! part of MPI time.

mod properties;
mod tree;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use properties::{Requirement, Unit};
pub use tree::Metric;
use tree::{MetricRow, ROWS, TreePosition};

impl Metric {
    const fn row(self) -> &'static MetricRow {
        &ROWS[self as usize]
    }

    /// The metric with this unique name in a profile, if popmeter knows it.
    pub fn from_name(name: &str) -> Option<Self> {
        static BY_NAME: LazyLock<HashMap<&str, Metric>> =
            LazyLock::new(|| Metric::ALL.into_iter().map(|metric| (metric.name(), metric)).collect());
        BY_NAME.get(name).copied()
    }

    /// The unique name under which profiles store it.
    pub const fn name(self) -> &'static str {
        self.row().name
    }

    /// The name for people. It is meant to be read below the parent's, and is not unique.
    pub const fn title(self) -> &'static str {
        self.row().title
    }

    pub const fn description(self) -> &'static str {
        self.row().description
    }

    pub const fn unit(self) -> Unit {
        match self.row().position {
            TreePosition::Root(unit) => unit,
            TreePosition::Below(parent) => parent.unit(),
        }
    }

    pub const fn parent(self) -> Option<Self> {
        match self.row().position {
            TreePosition::Root(_) => None,
            TreePosition::Below(parent) => Some(parent),
        }
    }

    /// This metric, then its parent, and so on up to its root.
    pub fn ancestry(self) -> impl Iterator<Item = Self> + Clone {
        std::iter::successors(Some(self), |metric| metric.parent())
    }

    /// Whether this metric is `other` or lies below it.
    pub const fn is_within(self, other: Self) -> bool {
        match self.parent() {
            _ if self as u16 == other as u16 => true,
            Some(parent) => parent.is_within(other),
            None => false,
        }
    }

    /// All that a run must have for this metric to be measured, including what its ancestors need.
    pub fn requirements(self) -> impl Iterator<Item = Requirement> {
        self.ancestry().flat_map(|metric| metric.row().requirements).copied()
    }
}

// Cube numbers metrics in pre-order, and profiles list them in the order of the table.
const _: () = {
    let mut index = 0;
    while index < Metric::COUNT {
        if let Some(parent) = Metric::ALL[index].parent() {
            assert!(
                (parent as usize) < index && Metric::ALL[index - 1].is_within(parent),
                "a metric's row must follow that of its parent, or that of another metric below the parent"
            );
        }
        index += 1;
    }
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::paradigm::Paradigm;

    #[test]
    fn each_name_belongs_to_one_metric() {
        assert_eq!(Metric::ALL.map(|metric| Metric::from_name(metric.name())), Metric::ALL.map(Some));
        assert_eq!(Metric::from_name("PAPI_TOT_INS"), None);
    }

    #[test]
    fn a_metric_has_the_unit_and_the_requirements_of_its_ancestors() {
        let metric = Metric::DelayOmpBarrierLongTerm;
        let needs = [Requirement::BackwardPass, Requirement::Paradigm(Paradigm::OpenMp), Requirement::Replay];
        assert_eq!((metric.unit(), Vec::from_iter(metric.requirements())), (Unit::Seconds, needs.to_vec()));
        assert_eq!((Metric::BytesSent.unit(), Metric::BytesSent.requirements().count()), (Unit::Bytes, 0));
    }
}
