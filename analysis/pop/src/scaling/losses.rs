//! Finds the efficiencies of a scaling table that lose time, and ranks them by how much.
//!
//! A loss is named as deep in the tree as the figures allow. An efficiency that has factors is named only if none of
//! them loses enough alone, or if one of them was not measured.

use super::causes::Cause;
use super::checks::grown_functions;
use super::devices::{DEVICE_GLOBAL, DEVICE_ROWS};
use super::factors::{FactorTree, factors_of, lost_time};
use super::rows::ScalingMetric;
use super::size::{RunsOfSize, runtime};
use super::table::{CheckOutcome, RowUnit, ScalingCheck, ScalingLoss, ScalingRow};
use crate::numeric::ratio;

/// An efficiency under this is printed as 0.950 or less, and so loses 5% or more.
const HEALTHY: f64 = 0.9505;

/// The indices of the rows that are the factors of the row at `index`.
fn factors(tree: &[&ScalingRow], index: usize) -> Vec<usize> {
    let below = (index + 1..tree.len()).take_while(|&row| tree[row].depth > tree[index].depth);
    below.filter(|&row| tree[row].depth == tree[index].depth + 1).collect()
}

/// The row's name, followed by its parent's if it would not be clear alone.
fn clear_name(tree: &[&ScalingRow], index: usize) -> String {
    let ScalingRow { name, depth, .. } = *tree[index];
    let is_unclear = name == "Other" || tree.iter().filter(|row| row.name == name).count() > 1;
    match tree[..index].iter().rfind(|row| row.depth < depth).filter(|_| is_unclear) {
        Some(parent) => format!("{name} under {}", parent.name),
        None => name.to_owned(),
    }
}

/// One column of the table, in which losses are looked for.
struct Column<'a> {
    /// All efficiencies, in pre-order.
    tree: &'a [&'a ScalingRow],
    index: usize,
    size: &'a RunsOfSize<'a>,
    reference: &'a RunsOfSize<'a>,
    kind: FactorTree,
    checks: &'a [ScalingCheck],
}

impl Column<'_> {
    /// The losses of the row at `row`, and of those below it.
    fn losses(&self, row: usize) -> Vec<ScalingLoss> {
        let factors = factors(self.tree, row);
        let mut losses: Vec<_> = factors.iter().flat_map(|&factor| self.losses(factor)).collect();
        let has_gap = factors.iter().any(|&factor| self.tree[factor].cells[self.index].is_none());
        if losses.is_empty() || has_gap {
            losses.extend(self.loss(row));
        }
        losses
    }

    /// The loss of one row, if it is 5% or more, or if the row fails its check.
    fn loss(&self, row: usize) -> Option<ScalingLoss> {
        let Self { size, reference, kind, .. } = *self;
        let key = self.tree[row].key;
        let cell = self.tree[row].cells[self.index]?;
        let is_own = |check: &&ScalingCheck| check.metric == key && check.size == size.label;
        let fails = self.checks.iter().find(is_own).is_some_and(|check| check.verdict == CheckOutcome::Fails);
        if cell.value >= HEALTHY && !fails {
            return None;
        }
        let runtime = size.mean(runtime)?.value;
        let scaling = ScalingMetric::ALL.into_iter().find(|scaling| scaling.key_and_name().0 == key);
        let (cause, lost, best) = match (scaling, factors_of(kind).iter().find(|factor| factor.key == key)) {
            (Some(scaling), _) => {
                (scaling.cause(reference, size), scaling.lost_time(reference, size)?, scaling.at_best(reference, size)?)
            }
            (_, Some(factor)) => (factor.cause, lost_time(size, kind, factor)?, cell.range().max),
            _ => match DEVICE_ROWS.iter().find(|row| row.key == key) {
                Some(row) => (row.cause, row.lost_time(reference, size)?, cell.range().max),
                None => (Cause::Mixed, (1.0 - cell.value) * runtime, cell.range().max),
            },
        };
        let (meaning, cure) = cause.meaning_and_cure();
        Some(ScalingLoss {
            metric: key,
            name: clear_name(self.tree, row),
            size: size.label.clone(),
            value: cell.value,
            lost,
            share: ratio(lost, runtime)?,
            within_spread: best >= HEALTHY && !fails,
            meaning,
            functions: if scaling.is_some() { grown_functions(reference, size) } else { Vec::new() },
            cure,
        })
    }
}

/// The losses at all sizes, with the largest share of its runtime first.
pub(super) fn losses(
    sizes: &[RunsOfSize],
    rows: &[ScalingRow],
    kind: FactorTree,
    checks: &[ScalingCheck],
) -> Vec<ScalingLoss> {
    let tree: Vec<_> = rows.iter().filter(|row| row.unit == RowUnit::Efficiency).collect();
    // The host of a GPU program may well do nothing but wait. So besides the devices, only its MPI level counts.
    let position = |key| tree.iter().position(|row| row.key == key);
    let roots =
        position(DEVICE_GLOBAL).map_or(vec![0], |root| [root].into_iter().chain(position("mpi_parallel")).collect());
    let at = |(index, size)| {
        let column = Column { tree: &tree, index, size, reference: &sizes[0], kind, checks };
        Vec::from_iter(roots.iter().flat_map(|&root| column.losses(root)))
    };
    let mut losses: Vec<_> = sizes.iter().enumerate().flat_map(at).collect();
    losses.sort_by(|a, b| b.share.total_cmp(&a.share));
    losses
}
