//! Sums a profile's values into the lines that `popmeter tree` prints.

use popmeter_cube::algebra::is_difference;
use popmeter_cube::{Anchor, Row};
use popmeter_pop::Profile;

use super::arguments::TreeArgs;
use super::metric_sum::MetricSum;
use super::views::{self, TreeLine};
use crate::common::error::CommandError;
use crate::common::input::names;
use crate::common::input::profile::{error_for, is_whole_run_metric};

/// The lines to print, as a forest in pre-order.
pub struct TreeTable<'a> {
    pub anchor: &'a Anchor,
    /// The index of the metric that is shown. It is `None` for `--metrics`, where each line is a metric.
    pub metric: Option<usize>,
    pub lines: Vec<TreeLine>,
    /// The metric's value over all lines.
    pub total: MetricSum,
}

impl<'a> TreeTable<'a> {
    /// Sums the values of the view that `arguments` ask for.
    pub fn new(arguments: &TreeArgs, profile: &'a Profile) -> Result<Self, CommandError> {
        let anchor = profile.anchor();
        let focus = names::cnodes(anchor, &arguments.focus)?;
        // For each cnode, whether it lies in the focus.
        let counts = popmeter_pop::subtrees(anchor, |cnode| arguments.focus.is_empty() || focus.contains(&cnode));
        let rows = |metric: usize, visit: &mut dyn FnMut(usize, &Row)| {
            let visit_counted = |cnode: usize, row: &Row| {
                if counts[cnode] {
                    visit(cnode, row)
                }
            };
            profile.rows(metric, visit_counted).map_err(error_for(&arguments.path))
        };
        let zero = |metric: usize| MetricSum::zero(anchor.metrics[metric].value_type);
        // A focus that leaves out the root has no value for the metrics of the whole run.
        let is_unknown =
            |metric: usize| counts.first() == Some(&false) && is_whole_run_metric(&anchor.metrics[metric].name);
        if arguments.metrics {
            let mut totals: Vec<_> = (0..anchor.metrics.len()).map(zero).collect();
            for (metric, total) in totals.iter_mut().enumerate() {
                rows(metric, &mut |_, row| total.add_row(row))?;
            }
            let lines = views::without(views::metrics(anchor, &totals), |line| line.id.is_some_and(is_unknown));
            return Ok(Self { anchor, metric: None, lines, total: zero(0) });
        }

        let metric = names::metric(anchor, &arguments.metric)?;
        if is_unknown(metric) {
            let name = &anchor.metrics[metric].name;
            return Err(CommandError::new(
                1,
                format!(
                    "{name:?} is counted only for the whole run, so a function has no value for it. Leave out --focus."
                ),
            ));
        }
        let mut own = vec![zero(metric); if arguments.system { anchor.locations.len() } else { anchor.cnodes.len() }];
        match arguments.system {
            true => rows(metric, &mut |_, row| MetricSum::add_each(&mut own, row))?,
            false => rows(metric, &mut |cnode, row| own[cnode].add_row(row))?,
        }
        let lines = match (arguments.system, arguments.flat) {
            (true, _) => views::system(anchor, &own),
            (_, true) => views::regions(anchor, &own, &counts),
            _ => views::call_paths(anchor, &own, &counts),
        };
        let total = own.into_iter().fold(zero(metric), MetricSum::plus);
        Ok(Self { anchor, metric: Some(metric), lines, total })
    }

    /// Folds away the lines that `--threshold` and `--depth` exclude.
    pub fn fold(&mut self, arguments: &TreeArgs) {
        let least = if self.total.is_additive() { arguments.threshold() / 100.0 * self.total.weight() } else { 0.0 };
        let lines = std::mem::take(&mut self.lines);
        let is_small = |sum: MetricSum| sum.weight() < least || (arguments.threshold() > 0.0 && sum.weight() == 0.0);
        self.lines = match arguments.flat {
            true => views::group_small_regions(lines, |line| line.value(arguments.is_exclusive()), is_small),
            false => views::fold(lines, |line| {
                is_small(line.inclusive) || arguments.depth.is_some_and(|depth| line.depth > depth)
            }),
        };
    }

    /// Whether values can be shown as percentages of the total. Extremes and differences cannot.
    pub fn has_shares(&self) -> bool {
        self.metric.is_some() && self.total.is_additive() && self.total.value() > 0.0 && !is_difference(self.anchor)
    }

    /// The metric whose value a line shows.
    pub fn metric_of(&self, line: &TreeLine) -> &popmeter_cube::MetricDefinition {
        &self.anchor.metrics[self.metric.or(line.id).expect("an entry that is a metric has its number")]
    }
}
