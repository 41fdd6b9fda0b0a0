//! Sums the rows of a profile into what a report needs: a few values per location and a few per call path.

mod assembly;
mod by_call_path;
mod executables;
pub(crate) mod reading;

use popmeter_cube::{Anchor, Row};
use popmeter_metrics::TimeClass;

use crate::error::Error;
use crate::focus::mask::Focus;
use crate::focus::request::{Analysis, Selection};
use crate::input::metrics::KnownMetrics;
use crate::models::location_sums::{LocationSums, Quantity};
use crate::models::teams::RankTeams;
use crate::numeric::reals;
use crate::sections::counters::CounterFold;
use crate::sections::hot_spots::HotSpotFold;
use crate::sections::io::IoFold;
use crate::sections::machine::MachineFold;
use crate::sections::path_sums::PathSums;
use crate::sections::slices::SliceFold;
use crate::sections::waits::WaitFold;

pub struct Fold {
    analysis: Analysis,
    focus: Focus,
    /// Whether the profile has ranks besides those that are folded.
    lacks_ranks: bool,
    metrics: KnownMetrics,
    teams: RankTeams,
    /// By metric.
    quantities: Vec<Option<Quantity>>,
    sums: LocationSums,
    paths: PathSums,
    waits: WaitFold,
    hot_spots: HotSpotFold,
    machine: MachineFold,
    counters: CounterFold,
    io: IoFold,
    slices: SliceFold,
}

impl Fold {
    /// The locations must be CPU threads, process by process and with each master first.
    pub fn new(anchor: &Anchor, selection: &Selection) -> Result<Self, Error> {
        Self::for_analysis(anchor, KnownMetrics::new(anchor), &selection.clone().into())
    }

    fn for_analysis(anchor: &Anchor, metrics: KnownMetrics, analysis: &Analysis) -> Result<Self, Error> {
        let Analysis { selection: Selection { focus, whole }, exclude, by_region, by_executable, .. } = analysis;
        if analysis.period.is_some() && (focus.len() + exclude.len() > 0 || *whole || *by_region || *by_executable) {
            return Err(Error::PeriodWithCallPaths);
        }
        let quantities = Quantity::of_metrics(anchor, &metrics);
        let teams = RankTeams::new(anchor, &quantities);
        Ok(Self {
            analysis: analysis.clone(),
            focus: Focus::new(anchor, analysis)?,
            lacks_ranks: false,
            sums: LocationSums::default(),
            paths: PathSums::new(anchor, &metrics),
            waits: WaitFold::new(anchor, &metrics),
            hot_spots: HotSpotFold::new(anchor),
            machine: MachineFold::new(anchor, &metrics),
            counters: CounterFold::new(anchor, &metrics),
            io: IoFold::new(anchor, &metrics),
            slices: SliceFold::new(anchor, teams.clone(), analysis.period.is_some()),
            metrics,
            teams,
            quantities,
        })
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.quantities[metric].is_some()
            || self.paths.uses(metric)
            || self.waits.uses(metric)
            || self.machine.uses(metric)
            || self.counters.uses(metric)
            || self.io.uses(metric)
    }

    /// Takes each location's nanoseconds in one time class. Slices come in order.
    pub fn add_slice(&mut self, slice: usize, class: TimeClass, nanos: &[u64]) {
        self.slices.add(slice, class, nanos);
    }

    /// Takes a cnode's own values for a metric.
    pub fn add(&mut self, metric: usize, cnode: usize, row: &Row) {
        if !self.uses(metric) {
            return;
        }
        let values = &*reals(row);
        self.machine.add(metric, values);
        if !self.focus.mask[cnode] {
            return;
        }
        let is_in_region = self.focus.is_in_region(cnode);
        if let Some(quantity) = self.quantities[metric] {
            self.sums.add(quantity, is_in_region, values);
        }
        self.paths.add(metric, cnode, values, is_in_region, &self.teams);
        self.hot_spots.add(metric, cnode, values);
        self.waits.add(metric, cnode, values);
        self.counters.add(metric, values);
        self.io.add(metric, cnode, values, &self.teams);
    }
}
