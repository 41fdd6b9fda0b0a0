//! `popmeter tree`.

mod amount;
mod csv;
mod text;
mod views;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;

use popmeter_cube::algebra::is_difference;
use popmeter_cube::{Anchor, Row};
use popmeter_pop::Profile;
use popmeter_pop::convention::usage;

use self::amount::Amount;
pub use self::amount::signed;
use self::views::Entry;
use super::input::{self, failure_of};
use super::names;
use crate::Failure;

pub const EXAMPLES: &str = "\
Examples:
  popmeter tree DIR                              time over the call tree
  popmeter tree --metrics DIR                    what else there is to show
  popmeter tree --metric comp --flat DIR         the functions that compute most
  popmeter tree -m mpi --system -f solve DIR     each rank's MPI time in solve
  popmeter tree -m visits --csv DIR > calls.csv";

/// In percent.
const USUAL_THRESHOLD: f64 = 1.0;

#[derive(clap::Args)]
pub struct Arguments {
    /// The metric to show
    #[arg(short, long, value_name = "NAME", default_value = "time")]
    metric: String,
    /// List regions, wherever they were called, instead of call paths
    #[arg(long, group = "view")]
    flat: bool,
    /// Show hosts, ranks and threads instead of call paths
    #[arg(long, group = "view")]
    system: bool,
    /// Show the profile's metrics with their totals
    #[arg(long, group = "view", conflicts_with = "metric")]
    metrics: bool,
    /// Show each value with all that is below it [default, but for --flat]
    #[arg(short, long)]
    inclusive: bool,
    /// Show each value without what is below it
    #[arg(short, long, conflicts_with = "inclusive")]
    exclusive: bool,
    /// Fold what has less than this share of the total into its parent [default: 1 for call paths and regions in text, else 0]
    #[arg(short, long, value_name = "PERCENT", value_parser = percentage, conflicts_with = "metrics")]
    threshold: Option<f64>,
    /// Fold what lies more levels than this below the root
    #[arg(short, long, value_name = "LEVELS", conflicts_with = "flat")]
    depth: Option<usize>,
    /// Count only this function and all it calls; may be repeated
    #[arg(short, long, value_name = "NAME")]
    focus: Vec<String>,
    /// Print CSV, with both values of each line in full
    #[arg(long)]
    csv: bool,
    /// An output directory, an experiment directory or a .cubex file
    #[arg(value_name = "PROFILE")]
    path: PathBuf,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("give a percentage from 0 to 100, such as 0.5")
}

/// What is shown: a forest in pre-order.
struct Table<'a> {
    anchor: &'a Anchor,
    /// `None` if each entry is a metric.
    metric: Option<usize>,
    entries: Vec<Entry>,
    total: Amount,
}

pub fn tree(arguments: &Arguments) -> Result<(), Failure> {
    let profile = input::open(&arguments.path)?;
    let mut table = arguments.table(&profile)?;
    arguments.fold(&mut table);
    let mut out = BufWriter::new(io::stdout().lock());
    let printed = if arguments.csv { csv::write(&mut out, &table) } else { text::write(&mut out, &table, arguments) };
    match printed.and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::new(1, format!("cannot print: {error}."))),
        _ => Ok(()),
    }
}

impl Arguments {
    fn is_exclusive(&self) -> bool {
        self.exclusive || (self.flat && !self.inclusive)
    }

    fn threshold(&self) -> f64 {
        self.threshold.unwrap_or(if self.csv || self.system || self.metrics { 0.0 } else { USUAL_THRESHOLD })
    }

    fn table<'a>(&self, profile: &'a Profile) -> Result<Table<'a>, Failure> {
        let anchor = profile.anchor();
        let focus = names::cnodes(anchor, &self.focus)?;
        let counts = popmeter_pop::subtrees(anchor, |cnode| self.focus.is_empty() || focus.contains(&cnode));
        let rows = |metric: usize, visit: &mut dyn FnMut(usize, &Row)| {
            let visit_counted = |cnode: usize, row: &Row| {
                if counts[cnode] {
                    visit(cnode, row)
                }
            };
            profile.rows(metric, visit_counted).map_err(failure_of(&self.path))
        };
        let zero = |metric: usize| Amount::zero(anchor.metrics[metric].value_type);
        let is_unknown =
            |metric: usize| counts.first() == Some(&false) && usage::ALL.contains(&&*anchor.metrics[metric].name);
        if self.metrics {
            let mut totals: Vec<_> = (0..anchor.metrics.len()).map(zero).collect();
            for (metric, total) in totals.iter_mut().enumerate() {
                rows(metric, &mut |_, row| total.add_row(row))?;
            }
            let mut entries = views::metrics(anchor, &totals);
            entries.retain(|entry| !entry.id.is_some_and(is_unknown));
            return Ok(Table { anchor, metric: None, entries, total: zero(0) });
        }

        let metric = names::metric(anchor, &self.metric)?;
        if is_unknown(metric) {
            let name = &anchor.metrics[metric].name;
            return Err(Failure::new(
                1,
                format!(
                    "{name:?} is counted only for the whole run, so a function has no value for it. Leave out --focus."
                ),
            ));
        }
        let mut own = vec![zero(metric); if self.system { anchor.locations.len() } else { anchor.cnodes.len() }];
        match self.system {
            true => rows(metric, &mut |_, row| Amount::add_each(&mut own, row))?,
            false => rows(metric, &mut |cnode, row| own[cnode].add_row(row))?,
        }
        let entries = match (self.system, self.flat) {
            (true, _) => views::system(anchor, &own),
            (_, true) => views::regions(anchor, &own, &counts),
            _ => views::call_paths(anchor, &own, &counts),
        };
        let total = own.into_iter().fold(zero(metric), Amount::plus);
        Ok(Table { anchor, metric: Some(metric), entries, total })
    }

    fn fold(&self, table: &mut Table<'_>) {
        let least = if table.total.is_additive() { self.threshold() / 100.0 * table.total.weight() } else { 0.0 };
        let entries = std::mem::take(&mut table.entries);
        let is_small = |amount: Amount| amount.weight() < least || (self.threshold() > 0.0 && amount.weight() == 0.0);
        table.entries = match self.flat {
            true => views::pool(entries, |entry| entry.value(self.is_exclusive()), is_small),
            false => views::fold(entries, |entry| {
                is_small(entry.inclusive) || self.depth.is_some_and(|depth| entry.depth > depth)
            }),
        };
    }
}

impl Table<'_> {
    /// Whether a value is a part of the total.
    fn has_shares(&self) -> bool {
        self.metric.is_some() && self.total.is_additive() && self.total.value() > 0.0 && !is_difference(self.anchor)
    }

    fn metric_of(&self, entry: &Entry) -> &popmeter_cube::Metric {
        &self.anchor.metrics[self.metric.or(entry.id).expect("an entry that is a metric has its number")]
    }
}
