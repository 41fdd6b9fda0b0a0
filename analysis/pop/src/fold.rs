//! Sums the rows of a profile into what a report needs: a few values per location and a few per call path.

use std::collections::BTreeMap;

use popmeter_cube::{Anchor, Row};
use popmeter_metrics::TimeClass;

use crate::advice::{Advice, Evidence};
use crate::caveats::{caveats, distortion};
use crate::convention::{self, attribute};
use crate::counters::CounterFold;
use crate::efficiency::ratio;
use crate::focus::{Focus, lacks_longest};
use crate::hot_spots::HotSpotFold;
use crate::io::IoFold;
use crate::machine::MachineFold;
use crate::path_sums::{PathSums, Sum};
use crate::slices::SliceFold;
use crate::sums::{Input, Sums, reals};
use crate::teams::{Extent, Teams};
use crate::units::percent;
use crate::waits::{WaitFold, largest};
use crate::{
    Analysis, CallPath, Counters, Efficiencies, Error, Helpers, MeasurementCost, Period, Ranks, RegionLoss, Replay,
    ReplayRecord, Report, Selection,
};

pub(crate) const LISTED_CALL_PATHS: usize = 10;

pub struct Fold {
    analysis: Analysis,
    pub(crate) focus: Focus,
    /// Whether the profile has ranks besides those that are folded.
    pub(crate) lacks_ranks: bool,
    teams: Teams,
    /// By metric.
    inputs: Vec<Option<Input>>,
    sums: Sums,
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
        Self::for_analysis(anchor, &selection.clone().into())
    }

    pub(crate) fn for_analysis(anchor: &Anchor, analysis: &Analysis) -> Result<Self, Error> {
        let Analysis { selection: Selection { focus, whole }, exclude, by_region, by_executable, .. } = analysis;
        if analysis.period.is_some() && (focus.len() + exclude.len() > 0 || *whole || *by_region || *by_executable) {
            return Err(Error::PeriodWithCallPaths);
        }
        Ok(Self {
            analysis: analysis.clone(),
            focus: Focus::new(anchor, analysis)?,
            lacks_ranks: false,
            teams: Teams::new(anchor),
            inputs: anchor.metrics.iter().map(|metric| Input::of(&metric.name)).collect(),
            sums: Sums::default(),
            paths: PathSums::new(anchor),
            waits: WaitFold::new(anchor),
            hot_spots: HotSpotFold::new(anchor),
            machine: MachineFold::new(anchor),
            counters: CounterFold::new(anchor),
            io: IoFold::new(anchor),
            slices: SliceFold::new(anchor, analysis.period.is_some()),
        })
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.inputs[metric].is_some()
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
        let (values, is_in_region) = (&*reals(row), self.focus.is_in_region(cnode));
        self.machine.add(metric, values);
        if !self.focus.mask[cnode] {
            return;
        }
        self.inputs[metric].inspect(|&input| self.sums.add(input, is_in_region, values));
        self.paths.add(metric, cnode, values, is_in_region, &self.teams);
        self.hot_spots.add(metric, cnode, values);
        self.waits.add(metric, cnode, values);
        self.counters.add(metric, values);
        self.io.add(metric, cnode, values, &self.teams);
    }

    /// Why the longest computation in each execution of a region is not known, if it is not.
    fn lacks_longest(&self, anchor: &Anchor) -> Option<&'static str> {
        let is_cut = (0..anchor.cnodes.len()).any(|cnode| self.focus.cuts_region_at(anchor, cnode));
        is_cut.then_some("the focus cuts a parallel region").or_else(|| lacks_longest(anchor))
    }

    fn extent(&self, anchor: &Anchor) -> Extent {
        Extent { is_whole_run: self.focus.is_whole_run, knows_longest: self.lacks_longest(anchor).is_none() }
    }

    /// `None` if the profile has none of these ranks.
    pub(crate) fn efficiencies_of(&self, anchor: &Anchor, ranks: &Ranks) -> Option<Efficiencies> {
        let teams = self.teams.only(|rank| ranks.contains(rank));
        (!teams.teams.is_empty()).then(|| teams.efficiencies(&self.sums, self.extent(anchor)))
    }

    fn parallel_regions(&self, anchor: &Anchor, all_time: f64) -> Vec<RegionLoss> {
        let mut lost = BTreeMap::new();
        for (cnode, region) in self.focus.regions.iter().enumerate().filter(|&(cnode, _)| self.focus.mask[cnode]) {
            let [time, useful] = [Sum::Time, Sum::Useful].map(|sum| self.paths.without_helpers(sum, cnode));
            region.inspect(|&region| *lost.entry(region).or_insert(0.0f64) += time - useful);
        }
        let mut lost: Vec<_> = lost.into_iter().filter(|&(_, lost)| lost > 0.0).collect();
        lost.sort_by(|a, b| b.1.total_cmp(&a.1));
        let describe = |(region, lost)| RegionLoss { path: names(anchor, region), lost, share: ratio(lost, all_time) };
        lost.into_iter().take(LISTED_CALL_PATHS).map(describe).collect()
    }

    /// What is amiss with Serialisation and Transfer.
    fn about_ideal(&self, Efficiencies { ideal_runtime: ideal, runtime, .. }: &Efficiencies) -> Option<String> {
        if let Some(share) = self.teams.mpi_off_masters(&self.sums) {
            return Some(format!(
                "Serialisation and Transfer are not available, as threads other than the masters hold {} of the MPI time.",
                percent(share)
            ));
        }
        let is_slower =
            [ideal.replay, ideal.outside_regions].into_iter().flatten().any(|ideal| ideal > 1.001 * runtime);
        is_slower
            .then(|| "Transfer exceeds 1: on an ideal network, waiting moves into the focus from outside it.".into())
    }

    pub fn finish(mut self, anchor: &Anchor, record: Option<ReplayRecord>) -> Report {
        let efficiencies = self.teams.efficiencies(&self.sums, self.extent(anchor));
        let mut report = self.figures(anchor, record, &efficiencies);
        let gap = self
            .lacks_longest(anchor)
            .map(|why| format!("The additive OpenMP Load Balance is not available, as {why}."));
        report.notes.extend(gap.into_iter().chain(self.about_ideal(&efficiencies)));
        self.conclude(anchor, report)
    }

    /// Slices have no call paths, so the report on a period has none.
    pub(crate) fn finish_period(
        mut self,
        anchor: &Anchor,
        record: Option<ReplayRecord>,
        period: Period,
    ) -> Result<Report, Error> {
        let (sums, covered) = self.slices.period(anchor, period)?;
        let figures =
            self.figures(anchor, record, &self.teams.efficiencies_of_classes(&sums, self.focus.has_regions()));
        let is_covered = |slice: &crate::Slice| (covered.from..covered.to).contains(&slice.start);
        let report = Report {
            period: Some(covered),
            over_time: figures.over_time.map(|slices| slices.into_iter().filter(is_covered).collect()),
            helpers: Helpers { mpi: self.teams.of_helpers(sums.of(Input::Mpi)), ..figures.helpers },
            ipc: None,
            counters: None,
            computation: None,
            mpi_call_paths: Vec::new(),
            parallel_regions: Vec::new(),
            wait_states: None,
            causes: None,
            critical_path: None,
            ..figures
        };
        (self.sums, self.paths, self.waits) = (sums, PathSums::new(anchor), WaitFold::new(anchor));
        Ok(self.conclude(anchor, report))
    }

    fn conclude(&self, anchor: &Anchor, mut report: Report) -> Report {
        let Self { focus, teams, sums, paths, waits, .. } = self;
        let ranks = &teams.ranks(sums, self.extent(anchor).knows_longest && report.period.is_none());
        let (peaks, crowding) = (self.analysis.peaks, self.machine.crowding(anchor));
        let lacks_ranks = self.lacks_ranks;
        let evidence =
            Evidence { anchor, report: &report, focus, teams, ranks, sums, paths, waits, peaks, crowding, lacks_ranks };
        let (advice, about_the_mean) = (evidence.advice(), evidence.about_the_mean());
        report.advice = advice;
        report.warnings.extend(distortion(&report.measurement));
        report.notes.extend(about_the_mean);
        report.notes.extend(caveats(&report));
        report
    }

    /// The report without its advice and its caveats.
    fn figures(&mut self, anchor: &Anchor, record: Option<ReplayRecord>, efficiencies: &Efficiencies) -> Report {
        let &Efficiencies { runtime, time, standard, multiplicative, additive, cube, .. } = efficiencies;
        let &Efficiencies { ideal_runtime, ideal_method, rank_times, nodes, .. } = efficiencies;
        let (counters, locations) = (self.counters.finish(anchor), self.teams.size());
        let replay = record.as_ref().map(|record| match self.teams.mpi_off_masters(&self.sums) {
            Some(_) => Replay { serialisation: None, transfer: None, ..record.replay },
            None => record.replay,
        });
        let crowding = self.machine.crowding(anchor).map(|crowding| crowding.warning(anchor));
        let creator = anchor.attributes.get("Creator").map_or("another tool", String::as_str);
        Report {
            format: 1,
            complete: self.teams.is_complete,
            measured_by: (!convention::is_own(anchor)).then(|| creator.to_owned()),
            program: anchor.region_of(0).name.clone(),
            ranks: anchor.groups.len(),
            locations,
            focus: self.analysis.selection.focus.clone(),
            exclude: self.analysis.exclude.clone(),
            partial: anchor.attributes.contains_key(attribute::PARTIAL),
            selected_ranks: self.analysis.ranks.clone(),
            period: None,
            whole: self.analysis.selection.whole,
            runtime,
            time,
            other_runtimes: self
                .teams
                .has(Input::OtherRuntimes)
                .then(|| self.teams.total(self.sums.of(Input::OtherRuntimes))),
            gpu: None,
            standard,
            multiplicative,
            additive,
            cube,
            rank_times,
            nodes,
            ipc: counters.as_ref().and_then(Counters::ipc),
            counters,
            io: self.io.finish(anchor, self.teams.total(self.sums.of(Input::Useful))),
            helpers: Helpers {
                threads: self.teams.helpers.len(),
                mpi: self.teams.of_helpers(self.sums.of(Input::Mpi)),
            },
            computation: self.hot_spots.finish(anchor, &self.paths),
            mpi_call_paths: self.mpi_call_paths(anchor),
            parallel_regions: self.parallel_regions(anchor, locations as f64 * runtime),
            ideal_runtime,
            ideal_method,
            wait_states: self.waits.wait_states(anchor, record.as_ref(), &self.focus),
            causes: self.waits.causes(anchor, &self.paths),
            critical_path: self.waits.critical_path(anchor, &self.paths),
            replay,
            measurement: self.measurement_cost(anchor),
            machine: self.machine.finish(anchor),
            over_time: self.slices.finish(),
            by_region: None,
            by_executable: None,
            advice: Advice::default(),
            warnings: stored(anchor, attribute::WARNING).chain(crowding).collect(),
            notes: stored(anchor, attribute::NOTE).collect(),
        }
    }

    fn mpi_call_paths(&self, anchor: &Anchor) -> Vec<CallPath> {
        let describe = |cnode: usize| CallPath {
            path: names(anchor, cnode),
            file: anchor.cnodes[cnode].site.as_ref().map(|site| site.file.clone()),
            line: anchor.cnodes[cnode].site.as_ref().map(|site| site.line),
            time: self.paths.at(Sum::Mpi, cnode),
            waiting: self.waits.has_waits().then(|| self.waits.waiting[cnode]),
            calls: self.paths.at(Sum::Visits, cnode) as u64,
            bytes: self.paths.at(Sum::Bytes, cnode) as u64,
        };
        largest(self.paths.all(Sum::Mpi)).map(describe).collect()
    }

    fn measurement_cost(&self, anchor: &Anchor) -> MeasurementCost {
        let number = |key| anchor.attributes.get(key).and_then(|text| text.parse::<f64>().ok());
        let [calls, polls, time] = [Sum::Visits, Sum::EmptyPolls, Sum::Time].map(|sum| self.paths.total(sum));
        MeasurementCost {
            calls: calls as u64,
            empty_polls: polls as u64,
            calls_per_second: ratio(calls, time),
            estimated_overhead: number(attribute::NANOS_PER_CALL).and_then(|nanos| {
                ratio(calls * nanos / 1e9 + number(attribute::SAMPLING_SECONDS).unwrap_or(0.0), time)
            }),
            reduction_seconds: number(attribute::REDUCTION_SECONDS),
            samples: self.paths.has(Sum::Samples).then(|| self.paths.total(Sum::Samples) as u64),
            sampling_seconds: number(attribute::SAMPLING_SECONDS),
        }
    }
}

/// The texts of the attributes whose keys start in this way.
pub(crate) fn stored<'a>(anchor: &'a Anchor, start: &'a str) -> impl Iterator<Item = String> + 'a {
    anchor.attributes.iter().filter(move |(key, _)| key.starts_with(start)).map(|(_, text)| text.clone())
}

/// The path to a cnode, without a root that stands for the whole program.
pub(crate) fn names(anchor: &Anchor, cnode: usize) -> Vec<String> {
    let path = anchor.path(cnode);
    let is_program = path.len() > 1 && anchor.region_of(path[0]).role == "artificial";
    path[usize::from(is_program)..].iter().map(|&cnode| anchor.region_of(cnode).name.clone()).collect()
}
