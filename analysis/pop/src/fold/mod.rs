//! Makes a [`crate::Report`] from the rows of a profile, in one pass.
//!
//! A [`Fold`] hands each row to the sums of the efficiencies and to the fold of each section, which keep only a few
//! values per location and a few per call path. `assembly` then builds the report from those, with `measurement_cost` for one
//! part of it. `reading` feeds a fold
//! from a file. `by_call_path` and `executables` make the further passes over a file that `--by-region` and
//! `--by-executable` need.

mod assembly;
mod by_call_path;
mod executables;
mod measurement_cost;
pub(crate) mod reading;

use popmeter_cube::{Anchor, Row};
use popmeter_metrics::{Metric, Paradigm, TimeClass};

use crate::error::Error;
use crate::focus::mask::Focus;
use crate::focus::request::{Analysis, Selection};
use crate::input::call_tree::paradigm_of;
use crate::input::libraries::CodeOwners;
use crate::input::line_table::LineTable;
use crate::input::locations::{CoveredThreads, is_cpu_thread};
use crate::input::metrics::KnownMetrics;
use crate::models::location_sums::{LocationSums, Quantity};
use crate::models::teams::RankTeams;
use crate::numeric::{reals, total};
use crate::sections::computation::counters::CounterFold;
use crate::sections::computation::hidden_losses::HiddenLossFold;
use crate::sections::computation::hot_spots::HotSpotFold;
use crate::sections::devices::DeviceFold;
use crate::sections::io::IoFold;
use crate::sections::machine::MachineFold;
use crate::sections::mpi::mpi_functions::MessageSizeFold;
use crate::sections::mpi::waits::WaitFold;
use crate::sections::path_sums::PathSums;
use crate::sections::slices::SliceFold;

/// A report in the making. Give it each row with [`Self::add`] and each line of the time slices with
/// [`Self::add_slice`], then call [`Self::finish`].
pub struct Fold {
    analysis: Analysis,
    focus: Focus,
    /// Whether the profile has ranks besides those whose values this fold is given.
    lacks_ranks: bool,
    /// The share of the profile's threads that belong to the ranks which it is given.
    share_of_threads: f64,
    /// The samples and the time of all threads at call paths that are not in the focus.
    samples_outside: f64,
    time_outside: f64,
    /// Whether each cnode is an MPI call. Those never go untimed.
    is_mpi: Vec<bool>,
    /// The visits to all other cnodes in the whole profile, whatever the focus and the ranks.
    calls_outside_mpi: f64,
    metrics: KnownMetrics,
    /// The columns of a row that all sums but `devices` are given.
    threads: CoveredThreads,
    devices: DeviceFold,
    teams: RankTeams,
    /// For each metric of the profile, the quantity of `sums` that it adds to.
    quantities: Vec<Option<Quantity>>,
    sums: LocationSums,
    paths: PathSums,
    waits: WaitFold,
    code: CodeOwners,
    hidden: HiddenLossFold,
    hot_spots: HotSpotFold,
    machine: MachineFold,
    counters: CounterFold,
    io: IoFold,
    message_sizes: MessageSizeFold,
    slices: SliceFold,
    /// The rows of the table of lines that are in the focus, if the profile has one.
    lines: Option<LineTable>,
    /// Whether that lacks rows of the selected ranks, since they were kept only as sums over all ranks.
    lacks_lines: bool,
}

impl Fold {
    /// A fold over all ranks of a profile. Rows and time slices must have a value for each of its locations.
    pub fn new(anchor: &Anchor, selection: &Selection) -> Result<Self, Error> {
        Self::for_analysis(
            anchor,
            CoveredThreads::new(anchor, |_| true),
            KnownMetrics::new(anchor),
            &selection.clone().into(),
        )
    }

    fn for_analysis(
        whole_anchor: &Anchor,
        threads: CoveredThreads,
        metrics: KnownMetrics,
        analysis: &Analysis,
    ) -> Result<Self, Error> {
        let Analysis { selection: Selection { focus, whole }, exclude, by_region, by_executable, .. } = analysis;
        if analysis.period.is_some() && (focus.len() + exclude.len() > 0 || *whole || *by_region || *by_executable) {
            return Err(Error::PeriodWithCallPaths);
        }
        let anchor = &*threads.anchor(whole_anchor);
        let all_threads =
            whole_anchor.locations.iter().filter(|location| is_cpu_thread(whole_anchor, location)).count();
        let quantities = Quantity::of_metrics(anchor, &metrics);
        let teams = RankTeams::new(anchor, &quantities);
        Ok(Self {
            analysis: analysis.clone(),
            focus: Focus::new(anchor, analysis)?,
            lacks_ranks: all_threads > anchor.locations.len(),
            share_of_threads: anchor.locations.len() as f64 / all_threads.max(1) as f64,
            devices: DeviceFold::new(whole_anchor, &metrics, analysis.ranks.as_ref()),
            samples_outside: 0.0,
            time_outside: 0.0,
            is_mpi: anchor
                .cnodes
                .iter()
                .map(|cnode| paradigm_of(&anchor.regions[cnode.region]) == Some(Paradigm::Mpi))
                .collect(),
            calls_outside_mpi: 0.0,
            sums: LocationSums::default(),
            paths: PathSums::new(anchor, &metrics),
            waits: WaitFold::new(anchor, &metrics),
            code: CodeOwners::new(anchor),
            hidden: HiddenLossFold::new(&teams),
            hot_spots: HotSpotFold::new(anchor),
            machine: MachineFold::new(anchor, &metrics),
            counters: CounterFold::new(anchor, &metrics),
            message_sizes: MessageSizeFold::new(anchor, &metrics),
            io: IoFold::new(anchor, &metrics),
            slices: SliceFold::new(anchor, teams.clone(), analysis.period.is_some()),
            lines: None,
            lacks_lines: false,
            threads,
            metrics,
            teams,
            quantities,
        })
    }

    /// Whether the report needs the metric at this index of the profile. The rows of other metrics need not be read.
    pub fn uses(&self, metric: usize) -> bool {
        self.devices.uses(metric) || self.uses_for_threads(metric)
    }

    fn uses_for_threads(&self, metric: usize) -> bool {
        self.quantities[metric].is_some()
            || self.paths.uses(metric)
            || self.waits.uses(metric)
            || self.machine.uses(metric)
            || self.counters.uses(metric)
            || self.io.uses(metric)
            || self.message_sizes.uses(metric)
    }

    /// Takes each location's nanoseconds in one time class of one time slice. Slices must come in order.
    pub fn add_slice(&mut self, slice: usize, class: TimeClass, nanos: &[u64]) {
        self.slices.add(slice, class, &self.threads.pick(nanos));
    }

    /// Takes the profile's table of lines.
    pub fn add_lines(&mut self, table: LineTable) {
        let table = table.moved(|cnode| self.focus.mask[cnode as usize].then_some(cnode));
        self.lacks_lines = self.lacks_ranks && !table.has_all_parts();
        self.lines = Some(match self.analysis.ranks.as_ref().filter(|_| self.lacks_ranks) {
            Some(ranks) => table.of_ranks(|rank| ranks.contains(rank)),
            None => table,
        });
    }

    /// Takes the exclusive values of a cnode (those without its callees) for the metric at this index of the profile.
    /// The cnodes of one metric must come in pre-order.
    pub fn add(&mut self, metric: usize, cnode: usize, row: &Row) {
        if self.devices.uses(metric) && self.focus.mask[cnode] {
            self.devices.add(metric, cnode, &reals(row));
        }
        if !self.uses_for_threads(metric) {
            return;
        }
        if self.metrics.at(metric) == Some(Metric::Visits) && !self.is_mpi[cnode] {
            self.calls_outside_mpi += total(&reals(row));
        }
        let row = self.threads.row(row);
        let values = &*reals(&row);
        // The operating system's counts cover the whole run, so they are taken whatever the focus.
        self.machine.add(metric, cnode, values);
        if !self.focus.mask[cnode] {
            match self.quantities[metric] {
                Some(Quantity::Samples) => self.samples_outside += self.teams.total(values),
                Some(Quantity::Time) => self.time_outside += total(values),
                _ => {}
            }
            return;
        }
        let is_in_region = self.focus.is_in_region(cnode);
        if let Some(quantity) = self.quantities[metric] {
            self.sums.add(quantity, is_in_region, values);
        }
        if let (Some(Quantity::USEFUL), Some(kind)) = (self.quantities[metric], self.code.hidden[cnode]) {
            self.hidden.add(kind, values, is_in_region, &self.teams);
        }
        self.paths.add(metric, cnode, values, is_in_region, &self.teams);
        self.hot_spots.add(metric, cnode, values);
        self.waits.add(metric, cnode, values);
        self.counters.add(metric, values);
        self.message_sizes.add(metric, cnode, values);
        self.io.add(metric, cnode, values, &self.teams);
    }
}
