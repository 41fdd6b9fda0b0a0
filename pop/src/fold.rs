//! Sums the rows of a profile into what a report needs: a few values per location and a few per call path.

use popmeter_cube::{Anchor, Row};

use crate::caveats::caveats;
use crate::convention::{self, attribute};
use crate::counters::CounterFold;
use crate::efficiency::{max, ratio};
use crate::hot_spots::HotSpotFold;
use crate::hybrid::{Job, Rank};
use crate::io::IoFold;
use crate::machine::MachineFold;
use crate::slices::SliceFold;
use crate::units::percent;
use crate::waits::{WaitFold, largest};
use crate::{
    CallPath, Counters, Error, Helpers, IdealMethod, IdealRuntime, MeasurementCost, RegionLoss, Replay, ReplayRecord,
    Report, Selection, TimeSplit,
};

pub(crate) const LISTED_CALL_PATHS: usize = 10;
/// Only masters are replayed on the ideal network, so other threads may hold this share of MPI time at most.
const MOST_MPI_OFF_MASTERS: f64 = 0.05;

/// The metrics that are read, in the order of [`INPUTS`].
#[derive(Clone, Copy)]
enum Input {
    Time,
    Useful,
    Mpi,
    Overhead,
    Visits,
    Bytes,
    EmptyPolls,
    OpenMp,
    Idle,
    Longest,
    Ideal,
    IdealEager,
    IdealOutsideRegions,
    MpiIo,
    Io,
    OtherRuntimes,
}

const INPUTS: [&str; 16] = [
    "time",
    "comp",
    "mpi",
    "overhead",
    "visits",
    "bytes",
    convention::EMPTY_POLLS_METRIC,
    "omp_time",
    "omp_idle_threads",
    convention::LONGEST_COMPUTATION_METRIC,
    convention::IDEAL_METRICS[0],
    convention::IDEAL_METRICS[1],
    convention::IDEAL_METRICS[2],
    "mpi_io",
    convention::io::TIME,
    convention::OTHER_RUNTIME_METRICS[0],
];

fn input(name: &str) -> Option<usize> {
    let is_other_runtime = convention::OTHER_RUNTIME_METRICS.contains(&name);
    INPUTS.iter().position(|&input| input == name).or(is_other_runtime.then_some(Input::OtherRuntimes as usize))
}

struct Totals {
    by_location: Vec<f64>,
    in_regions_by_location: Vec<f64>,
    by_cnode: Vec<f64>,
    by_cnode_without_helpers: Vec<f64>,
}

pub struct Fold {
    selection: Selection,
    pub(crate) mask: Vec<bool>,
    in_region: Vec<bool>,
    is_helper: Vec<bool>,
    /// By metric, its place in `totals`.
    inputs: Vec<Option<usize>>,
    totals: [Totals; INPUTS.len()],
    waits: WaitFold,
    hot_spots: HotSpotFold,
    machine: MachineFold,
    counters: CounterFold,
    io: IoFold,
    pub(crate) slices: SliceFold,
}

impl Fold {
    /// The locations must be CPU threads, process by process and with each master first.
    pub fn new(anchor: &Anchor, selection: &Selection) -> Result<Self, Error> {
        anchor.metric("time").ok_or(Error::NoTime)?;
        anchor.locations.first().ok_or(Error::NoThreads)?;
        let (by_location, by_cnode) = (|| vec![0.0; anchor.locations.len()], || vec![0.0; anchor.cnodes.len()]);
        let totals = |_| Totals {
            by_location: by_location(),
            in_regions_by_location: by_location(),
            by_cnode: by_cnode(),
            by_cnode_without_helpers: by_cnode(),
        };
        Ok(Self {
            selection: selection.clone(),
            mask: selection.mask(anchor)?,
            in_region: crate::inside_regions(anchor),
            is_helper: anchor
                .locations
                .iter()
                .map(|thread| thread.name.starts_with(convention::HELPER_THREAD))
                .collect(),
            inputs: anchor.metrics.iter().map(|metric| input(&metric.name)).collect(),
            totals: INPUTS.map(totals),
            waits: WaitFold::new(anchor),
            hot_spots: HotSpotFold::new(anchor),
            machine: MachineFold::new(anchor),
            counters: CounterFold::new(anchor),
            io: IoFold::new(anchor),
            slices: SliceFold::new(anchor),
        })
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.inputs[metric].is_some()
            || self.waits.uses(metric)
            || self.hot_spots.uses(metric)
            || self.machine.uses(metric)
            || self.counters.uses(metric)
            || self.io.uses(metric)
    }

    /// Takes each location's nanoseconds in one of [`convention::SLICE_CLASSES`]. Slices come in order.
    pub fn add_slice(&mut self, slice: usize, class: usize, nanos: &[u64]) {
        self.slices.add(slice, class, nanos);
    }

    /// Takes a cnode's own values for a metric.
    pub fn add(&mut self, metric: usize, cnode: usize, row: &Row) {
        self.machine.add(metric, row);
        if !self.mask[cnode] {
            return;
        }
        self.hot_spots.add(metric, cnode, row, self.in_region[cnode]);
        self.waits.add(metric, cnode, row);
        self.counters.add(metric, row);
        self.io.add(metric, cnode, row);
        let Some(input) = self.inputs[metric] else { return };
        let totals = &mut self.totals[input];
        for (location, value) in row.reals().enumerate() {
            totals.by_location[location] += value;
            totals.in_regions_by_location[location] += if self.in_region[cnode] { value } else { 0.0 };
            totals.by_cnode[cnode] += value;
            totals.by_cnode_without_helpers[cnode] += if self.is_helper[location] { 0.0 } else { value };
        }
    }

    fn of(&self, input: Input) -> &Totals {
        &self.totals[input as usize]
    }

    fn at(&self, input: Input, locations: &[usize]) -> Vec<f64> {
        locations.iter().map(|&location| self.of(input).by_location[location]).collect()
    }

    /// For each cnode, the outermost parallel region that it is in or is.
    fn outermost_regions(&self, anchor: &Anchor) -> Vec<Option<usize>> {
        let mut regions: Vec<Option<usize>> = Vec::with_capacity(anchor.cnodes.len());
        for (index, cnode) in anchor.cnodes.iter().enumerate() {
            regions.push(cnode.parent.and_then(|parent| regions[parent]).or(self.in_region[index].then_some(index)));
        }
        regions
    }

    /// Why the longest computation in each execution of a region is not known, if it is not.
    fn lacks_longest(&self, anchor: &Anchor) -> Option<&'static str> {
        let is_cut = |(cnode, region): (usize, &Option<usize>)| {
            self.mask[cnode] && region.is_some_and(|region| !self.mask[region])
        };
        if anchor.metric(convention::LONGEST_COMPUTATION_METRIC).is_none() && self.in_region.contains(&true) {
            return Some("the profile does not tell the executions of a parallel region apart");
        }
        let is_unknown = anchor.attributes.contains_key(attribute::LONGEST_UNKNOWN);
        let cut =
            self.outermost_regions(anchor).iter().enumerate().any(is_cut).then_some("the focus cuts a parallel region");
        cut.or(is_unknown.then_some("teams are nested or a region was still running at the end"))
    }

    fn ranks(&self, anchor: &Anchor, peers: &[usize]) -> Vec<Rank> {
        let knows_longest = self.lacks_longest(anchor).is_none();
        let rank = |threads: &[usize]| {
            let of_master = |input| self.of(input).by_location[threads[0]];
            let in_regions = |input, thread: usize| self.of(input).in_regions_by_location[thread];
            Rank {
                useful: self.at(Input::Useful, threads),
                useful_in_regions: threads.iter().map(|&thread| in_regions(Input::Useful, thread)).collect(),
                in_regions: in_regions(Input::Time, threads[0]),
                outside_mpi: (of_master(Input::Time) - of_master(Input::Mpi)).max(0.0),
                longest: knows_longest.then(|| of_master(Input::Longest)),
            }
        };
        peers.chunk_by(|&a, &b| anchor.locations[a].group == anchor.locations[b].group).map(rank).collect()
    }

    fn parallel_regions(&self, anchor: &Anchor, all_time: f64) -> Vec<RegionLoss> {
        let mut lost = std::collections::BTreeMap::new();
        for (cnode, region) in
            self.outermost_regions(anchor).into_iter().enumerate().filter(|&(cnode, _)| self.mask[cnode])
        {
            let [time, useful] =
                [Input::Time, Input::Useful].map(|input| self.of(input).by_cnode_without_helpers[cnode]);
            region.inspect(|&region| *lost.entry(region).or_insert(0.0f64) += time - useful);
        }
        let mut lost: Vec<_> = lost.into_iter().filter(|&(_, lost)| lost > 0.0).collect();
        lost.sort_by(|a, b| b.1.total_cmp(&a.1));
        let describe = |(region, lost)| RegionLoss { path: names(anchor, region), lost, share: ratio(lost, all_time) };
        lost.into_iter().take(LISTED_CALL_PATHS).map(describe).collect()
    }

    fn is_whole_run(&self, anchor: &Anchor) -> bool {
        let was_stopped = || anchor.regions.iter().any(|region| region.name == convention::MEASUREMENT_OFF);
        self.selection.focus.is_empty() && (self.selection.whole || !was_stopped())
    }

    /// Also gives why there is none, if the profile would have one.
    fn ideal_runtime(&self, anchor: &Anchor, peers: &[usize], runtime: f64) -> (IdealRuntime, Option<String>) {
        let by_formula = |&location: &usize| {
            let kept = [Input::Useful, Input::OpenMp, Input::Io, Input::MpiIo, Input::OtherRuntimes];
            total(&kept.map(|input| self.of(input).by_location[location])) + self.waits.known_to_cube[location]
        };
        let cube_formula = self.waits.has_waits().then(|| max(peers.iter().map(by_formula)));
        if !convention::is_own(anchor) {
            return (IdealRuntime { cube_formula, ..IdealRuntime::default() }, None);
        }
        let masters: Vec<_> = peers.iter().copied().filter(|&location| anchor.locations[location].rank == 0).collect();
        let (all_mpi, of_masters) = (total(&self.of(Input::Mpi).by_location), total(&self.at(Input::Mpi, &masters)));
        if let Some(share) =
            ratio(all_mpi - of_masters, all_mpi).filter(|&share| share > MOST_MPI_OFF_MASTERS && self.waits.has_waits())
        {
            let why = format!(
                "Serialisation and Transfer are not available, as threads other than the masters hold {} of the MPI time.",
                percent(share)
            );
            return (IdealRuntime::default(), Some(why));
        }
        if anchor.metric(convention::IDEAL_METRICS[0]).is_none() {
            return (IdealRuntime::default(), None);
        }
        // In the whole run, only the skew at the start can make an ideal network seem slower.
        let limit = if self.is_whole_run(anchor) { runtime } else { f64::INFINITY };
        let of = |input| Some(max(self.at(input, &masters)).min(limit));
        let ideal = IdealRuntime {
            replay: of(Input::Ideal),
            outside_regions: of(Input::IdealOutsideRegions),
            all_eager: of(Input::IdealEager),
            cube_formula,
        };
        let is_slower =
            [ideal.replay, ideal.outside_regions].into_iter().flatten().any(|ideal| ideal > 1.001 * runtime);
        (
            ideal,
            is_slower.then(|| {
                "Transfer exceeds 1: on an ideal network, waiting moves into the focus from outside it.".into()
            }),
        )
    }

    pub fn finish(mut self, anchor: &Anchor, record: Option<ReplayRecord>) -> Report {
        let (over_time, counters) = (self.slices.finish(), self.counters.finish(anchor));
        let (helpers, peers): (Vec<_>, Vec<_>) =
            (0..anchor.locations.len()).partition(|&location| self.is_helper[location]);
        let sum = |input, locations| total(&self.at(input, locations));
        let complete = !anchor.attributes.contains_key(attribute::INCOMPLETE);
        let has_all_threads = !anchor.attributes.contains_key(attribute::UNMEASURED_THREADS);
        // Idleness is derived, and in other tools' profiles can lift a worker's time above its master's.
        let runtime =
            max(peers.iter().map(|&at| self.of(Input::Time).by_location[at] - self.of(Input::Idle).by_location[at]));
        let ranks = self.ranks(anchor, &peers);
        let (ideal, about_ideal) = self.ideal_runtime(anchor, &peers, runtime);
        let (ideal_method, used) = match ideal {
            IdealRuntime { replay: Some(_), .. } => (Some(IdealMethod::Replay), ideal),
            IdealRuntime { cube_formula: formula, .. } => (
                formula.map(|_| IdealMethod::CubeFormula),
                IdealRuntime { replay: formula, outside_regions: formula, ..ideal },
            ),
        };
        let job = complete.then_some(Job { ranks: &ranks, runtime, ideal: used });
        let replay = record.as_ref().map(|record| record.replay).map(|replay| {
            if about_ideal.is_some() && ideal.replay.is_none() {
                Replay { serialisation: None, transfer: None, ..replay }
            } else {
                replay
            }
        });
        let hybrid = job.as_ref().filter(|_| has_all_threads);
        let (computation, samples) = self.hot_spots.finish(anchor).unzip();
        let (machine, crowding) = self.machine.finish(anchor).unzip();
        let stored = |start| {
            anchor.attributes.iter().filter(move |(key, _)| key.starts_with(start)).map(|(_, text)| text.clone())
        };
        let mut report = Report {
            computation,
            machine,
            warnings: stored(attribute::WARNING).chain(crowding.flatten()).collect(),
            format: 1,
            complete,
            measured_by: (!convention::is_own(anchor))
                .then(|| anchor.attributes.get("Creator").map_or("another tool", String::as_str).to_owned()),
            other_runtimes: self
                .inputs
                .contains(&Some(Input::OtherRuntimes as usize))
                .then(|| sum(Input::OtherRuntimes, &peers)),
            gpu: None,
            ideal_method,
            program: anchor.region_of(0).name.clone(),
            ranks: anchor.groups.len(),
            locations: peers.len(),
            focus: self.selection.focus.clone(),
            whole: self.selection.whole,
            runtime,
            time: TimeSplit {
                useful: sum(Input::Useful, &peers),
                mpi: sum(Input::Mpi, &peers),
                openmp: has_all_threads.then(|| sum(Input::OpenMp, &peers)),
                idle: has_all_threads.then(|| sum(Input::Idle, &peers)),
                io: anchor.metric(convention::io::TIME).map(|_| sum(Input::Io, &peers)),
                overhead: sum(Input::Overhead, &peers),
            },
            standard: hybrid.map(Job::standard).unwrap_or_default(),
            multiplicative: hybrid.map(Job::multiplicative).or(job.as_ref().map(Job::mpi_level)).unwrap_or_default(),
            additive: hybrid.map(Job::additive).unwrap_or_default(),
            cube: hybrid.map(Job::cube).unwrap_or_default(),
            parallel_regions: self.parallel_regions(anchor, peers.len() as f64 * runtime),
            ipc: counters.as_ref().and_then(Counters::ipc),
            counters,
            io: self.io.finish(anchor, sum(Input::Useful, &peers)),
            over_time,
            helpers: Helpers { threads: helpers.len(), mpi: sum(Input::Mpi, &helpers) },
            mpi_call_paths: self.mpi_call_paths(anchor),
            ideal_runtime: ideal,
            wait_states: self.waits.wait_states(
                anchor,
                &record.unwrap_or_default(),
                &self.mask,
                self.is_whole_run(anchor),
            ),
            causes: self.waits.causes(anchor),
            critical_path: self.waits.critical_path(anchor),
            replay,
            measurement: self.measurement_cost(anchor, samples),
            notes: Vec::new(),
        };
        let gap = self
            .lacks_longest(anchor)
            .map(|why| format!("The additive OpenMP Load Balance is not available, as {why}."));
        report.notes = stored(attribute::NOTE).chain(gap).chain(about_ideal).chain(caveats(&report)).collect();
        report
    }

    fn mpi_call_paths(&self, anchor: &Anchor) -> Vec<CallPath> {
        let time = &self.of(Input::Mpi).by_cnode;
        let describe = |cnode: usize| CallPath {
            path: names(anchor, cnode),
            file: anchor.cnodes[cnode].site.as_ref().map(|site| site.file.clone()),
            line: anchor.cnodes[cnode].site.as_ref().map(|site| site.line),
            time: time[cnode],
            waiting: self.waits.has_waits().then(|| self.waits.waiting[cnode]),
            calls: self.of(Input::Visits).by_cnode[cnode] as u64,
            bytes: self.of(Input::Bytes).by_cnode[cnode] as u64,
        };
        largest(time.iter().copied()).map(describe).collect()
    }

    fn measurement_cost(&self, anchor: &Anchor, samples: Option<u64>) -> MeasurementCost {
        let number = |key| anchor.attributes.get(key).and_then(|text| text.parse::<f64>().ok());
        let [calls, polls, time] =
            [Input::Visits, Input::EmptyPolls, Input::Time].map(|input| total(&self.of(input).by_location));
        MeasurementCost {
            calls: calls as u64,
            empty_polls: polls as u64,
            calls_per_second: ratio(calls, time),
            estimated_overhead: number(attribute::NANOS_PER_CALL).and_then(|nanos| {
                ratio(calls * nanos / 1e9 + number(attribute::SAMPLING_SECONDS).unwrap_or(0.0), time)
            }),
            reduction_seconds: number(attribute::REDUCTION_SECONDS),
            samples,
            sampling_seconds: number(attribute::SAMPLING_SECONDS),
        }
    }
}

/// The path to a cnode, without a root that stands for the whole program.
pub(crate) fn names(anchor: &Anchor, cnode: usize) -> Vec<String> {
    let path = anchor.path(cnode);
    let is_program = path.len() > 1 && anchor.region_of(path[0]).role == "artificial";
    path[usize::from(is_program)..].iter().map(|&cnode| anchor.region_of(cnode).name.clone()).collect()
}

/// Unlike `sum`, this gives 0 for no values, not -0.
pub(crate) fn total(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |total, value| total + value)
}
