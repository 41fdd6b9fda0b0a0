//! Sums a profile's values into the lines that `popmeter tree` prints.

use popmeter_cube::algebra::is_difference;
use popmeter_cube::{Anchor, MetricDefinition, Row};
use popmeter_pop::Profile;

use super::arguments::TreeRequest;
use super::metric_sum::{MetricSum, MetricSums};
use super::quantity::Quantity;
use super::views::{self, TreeLine};
use crate::common::error::CommandError;
use crate::common::input::names;
use crate::common::input::profile::{error_for, is_whole_run_metric};

/// The lines to print, as a forest in pre-order.
pub struct TreeTable<'a> {
    pub anchor: &'a Anchor,
    /// What is shown. It is `None` for the list of metrics, where each line is a metric.
    pub quantity: Option<Quantity>,
    pub lines: Vec<TreeLine>,
    /// The sums over all lines.
    pub total: MetricSums,
}

impl<'a> TreeTable<'a> {
    /// Sums the values of the view that `request` asks for.
    pub fn new(request: &TreeRequest, profile: &'a Profile) -> Result<Self, CommandError> {
        let (anchor, view) = (profile.anchor(), &request.view);
        let focus = names::cnodes(anchor, &view.focus)?;
        // For each cnode, whether it lies in the focus.
        let counts = popmeter_pop::subtrees(anchor, |cnode| view.focus.is_empty() || focus.contains(&cnode));
        let rows = |metric: usize, visit: &mut dyn FnMut(usize, &Row)| {
            let visit_counted = |cnode: usize, row: &Row| {
                if counts[cnode] {
                    visit(cnode, row)
                }
            };
            profile.rows(metric, visit_counted).map_err(error_for(&request.path))
        };
        let zero = |metric: usize| MetricSum::zero(anchor.metrics[metric].value_type);
        // A focus that leaves out the root has no value for the metrics of the whole run.
        let is_unknown =
            |metric: usize| counts.first() == Some(&false) && is_whole_run_metric(&anchor.metrics[metric].name);
        let Some(shown) = &request.metric else {
            let mut totals: Vec<_> = (0..anchor.metrics.len()).map(zero).collect();
            for (metric, total) in totals.iter_mut().enumerate() {
                rows(metric, &mut |_, row| total.add_row(row))?;
            }
            let lines = views::without(views::metrics(anchor, &totals), |line| line.id.is_some_and(is_unknown));
            return Ok(Self { anchor, quantity: None, lines, total: MetricSums(vec![zero(0)]) });
        };

        let quantity = Quantity::new(anchor, shown)?;
        let metrics = quantity.metrics();
        for name in metrics.iter().map(|&metric| &anchor.metrics[metric].name).filter(|name| is_whole_run_metric(name))
        {
            let cure = match quantity {
                _ if counts.first() == Some(&false) => "Leave out --focus.",
                Quantity::Derived(_) if !view.system => "Give --system, to evaluate the formula for each thread.",
                _ => continue,
            };
            let message =
                format!("{name:?} is counted only for the whole run, so a function has no value for it. {cure}");
            return Err(CommandError::new(1, message));
        }
        let places = if view.system { anchor.locations.len() } else { anchor.cnodes.len() };
        let mut own = vec![MetricSums(Vec::new()); places];
        for &metric in &metrics {
            let mut sums = vec![zero(metric); places];
            match view.system {
                true => rows(metric, &mut |_, row| MetricSum::add_each(&mut sums, row))?,
                false => rows(metric, &mut |cnode, row| sums[cnode].add_row(row))?,
            }
            own.iter_mut().zip(sums).for_each(|(own, sum)| own.0.push(sum));
        }
        let lines = match (view.system, view.flat) {
            (true, _) => views::system(anchor, &own),
            (_, true) => views::regions(anchor, &own, &counts),
            _ => views::call_paths(anchor, &own, &counts),
        };
        let total = own.iter().fold(MetricSums(metrics.into_iter().map(zero).collect()), |sum, own| sum.plus(own));
        Ok(Self { anchor, quantity: Some(quantity), lines, total })
    }

    /// Folds away the lines that `--threshold` and `--depth` exclude. For a formula, a line is small if all of its
    /// metrics are, since a ratio says nothing of how much a line matters.
    pub fn fold(&mut self, request: &TreeRequest) {
        let threshold = request.threshold();
        let lines = std::mem::take(&mut self.lines);
        let is_small = |sums: &MetricSums| {
            sums.0.iter().zip(&self.total.0).all(|(sum, total)| {
                let least = if total.is_additive() { threshold / 100.0 * total.weight() } else { 0.0 };
                sum.weight() < least || (threshold > 0.0 && sum.weight() == 0.0)
            })
        };
        let is_exclusive = request.view.is_exclusive();
        self.lines = match request.view.flat {
            true => views::group_small_regions(
                lines,
                |line| self.size(line.sums(is_exclusive)),
                |line| is_small(line.sums(is_exclusive)),
            ),
            false => views::fold(lines, |line| {
                is_small(&line.inclusive) || request.view.depth.is_some_and(|depth| line.depth > depth)
            }),
        };
    }

    /// The value that is shown for these sums. `None` if a formula divides by zero.
    pub fn value(&self, sums: &MetricSums) -> Option<f64> {
        match &self.quantity {
            Some(Quantity::Derived(derived)) => derived.value(&sums.0),
            _ => Some(sums.0[0].value()),
        }
    }

    /// What lines are sorted by, the largest first. Those without a value come last.
    pub fn size(&self, sums: &MetricSums) -> f64 {
        self.value(sums).map_or(-1.0, f64::abs)
    }

    /// Whether values can be shown as percentages of the total. Formulas, extremes and differences cannot.
    pub fn has_shares(&self) -> bool {
        let total = self.total.0[0];
        matches!(self.quantity, Some(Quantity::Stored(_)))
            && total.is_additive()
            && total.value() > 0.0
            && !is_difference(self.anchor)
    }

    /// The metric whose value a line shows. For a formula, it is the first metric in that.
    pub fn metric_of(&self, line: &TreeLine) -> &MetricDefinition {
        let shown = self.quantity.as_ref().map(|quantity| quantity.metrics()[0]);
        &self.anchor.metrics[shown.or(line.id).expect("an entry that is a metric has its number")]
    }
}
