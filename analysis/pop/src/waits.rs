//! The part of a report that comes from the replay: wait states, their causes, and the critical path.

use std::collections::BTreeMap;

use popmeter_cube::Anchor;
use serde::{Deserialize, Serialize};

use crate::focus::Focus;
use crate::fold::{LISTED_CALL_PATHS, names};
use crate::path_sums::{PathSums, few_largest};
use crate::sums::{accumulate, total};
use crate::teams::Team;

/// No two of these overlap. Cube's advisor knows the first eight.
pub(crate) const WAIT_STATES: [&str; 23] = [
    "mpi_latesender",
    "mpi_latereceiver",
    "mpi_earlyreduce",
    "mpi_earlyscan",
    "mpi_latebroadcast",
    "mpi_wait_nxn",
    "mpi_barrier_wait",
    "mpi_finalize_wait",
    "popmeter_mpi_wait_probe",
    "popmeter_mpi_wait_alltoallv",
    "popmeter_mpi_wait_neighbours",
    "popmeter_mpi_wait_nonblocking",
    "popmeter_mpi_wait_communicator",
    "mpi_rma_wait_at_create",
    "mpi_rma_wait_at_free",
    "mpi_rma_wait_at_fence",
    "mpi_rma_sync_late_post",
    "mpi_rma_comm_late_post",
    "mpi_rma_early_wait",
    "mpi_rma_sync_lock_competition",
    "mpi_rma_comm_lock_competition",
    "mpi_rma_sync_wait_for_progress",
    "mpi_rma_comm_wait_for_progress",
];
pub(crate) const KNOWN_TO_CUBE: usize = 8;

/// What a profile keeps of its replay besides metrics. It is of the whole run, whatever the focus.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplayRecord {
    pub replay: Replay,
    /// By metric.
    pub instances: BTreeMap<String, u64>,
    pub worst: BTreeMap<String, Vec<Instance<usize>>>,
}

impl ReplayRecord {
    pub fn json(&self) -> String {
        serde_json::to_string(self).expect("a record has only strings as keys")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Replay {
    /// The share of the run, from its start, that was replayed.
    pub coverage: f64,
    pub seconds: f64,
    pub events: u64,
    pub log_bytes: u64,
    /// Of MPI in the covered part.
    pub serialisation: Option<f64>,
    pub transfer: Option<f64>,
    /// Only the end of a run shows this.
    pub unmatched: Option<u64>,
    pub left_out: u64,
    pub foreign: u64,
    pub ambiguous: u64,
    pub clock_violations: u64,
    pub clock_uncertainty: f64,
}

/// One wait. In a file, its path is the number of a cnode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instance<P> {
    pub length: f64,
    /// From the start of the window.
    pub start: f64,
    pub rank: u32,
    pub thread: u32,
    /// The rank that it has waited for.
    pub partner: u32,
    pub path: P,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WaitState {
    pub metric: String,
    pub title: String,
    pub time: f64,
    /// `None` for a focus.
    pub instances: Option<u64>,
    /// Where most of it is.
    pub path: Vec<String>,
    /// Those of the run's longest instances that are in the focus.
    pub worst: Vec<Instance<Vec<String>>>,
}

/// A call path that has made others wait.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cause {
    pub path: Vec<String>,
    pub cost: f64,
    /// The part that has come about by way of other waits.
    pub long_term: Option<f64>,
    /// Those that cost most.
    pub ranks: Vec<RankCost>,
    /// Those that have placed computation there, on all threads. `None` if its time is not from samples.
    pub samples: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct RankCost {
    pub rank: u32,
    pub cost: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CriticalStep {
    pub path: Vec<String>,
    pub time: f64,
    /// By how much that exceeds the mean time that threads work there.
    pub imbalance: f64,
    /// As in a [`Cause`].
    pub samples: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Input {
    Wait(usize),
    Cost,
    LongTermCost,
    Critical,
    CriticalImbalance,
}

pub(crate) struct WaitFold {
    /// By metric.
    inputs: Vec<Option<Input>>,
    /// Each rank with its locations.
    ranks: Vec<(u32, std::ops::Range<usize>)>,
    /// By wait state: its time, and the cnode with most of that.
    states: [(f64, (f64, usize)); WAIT_STATES.len()],
    /// By location.
    costs_by_location: Vec<f64>,
    /// The rest are by cnode.
    pub waiting: Vec<f64>,
    costs: Vec<(f64, Vec<RankCost>)>,
    long_term: Vec<f64>,
    critical: Vec<f64>,
    critical_imbalance: Vec<f64>,
}

/// The cnodes with the largest values, the largest first.
pub(crate) fn largest(values: impl Iterator<Item = f64>) -> impl Iterator<Item = usize> {
    let mut cnodes: Vec<_> = values.enumerate().filter(|&(_, value)| value > 0.0).collect();
    cnodes.sort_by(|a, b| b.1.total_cmp(&a.1));
    cnodes.into_iter().take(LISTED_CALL_PATHS).map(|(cnode, _)| cnode)
}

impl WaitFold {
    pub fn new(anchor: &Anchor) -> Self {
        let input = |name: &str| match name {
            "delay" => Some(Input::Cost),
            "critical_path" => Some(Input::Critical),
            "critical_path_imbalance" => Some(Input::CriticalImbalance),
            _ if name.ends_with("_longterm") => Some(Input::LongTermCost),
            _ => WAIT_STATES.iter().position(|&state| state == name).map(Input::Wait),
        };
        let processes = anchor.locations.chunk_by(|a, b| a.group == b.group).scan(0, |end, threads| {
            *end += threads.len();
            Some((anchor.groups[threads[0].group].rank, *end - threads.len()..*end))
        });
        let by_cnode = || vec![0.0; anchor.cnodes.len()];
        Self {
            inputs: anchor.metrics.iter().map(|metric| input(&metric.name)).collect(),
            ranks: processes.collect(),
            states: Default::default(),
            costs_by_location: vec![0.0; anchor.locations.len()],
            waiting: by_cnode(),
            costs: vec![(0.0, Vec::new()); anchor.cnodes.len()],
            long_term: by_cnode(),
            critical: by_cnode(),
            critical_imbalance: by_cnode(),
        }
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.inputs[metric].is_some()
    }

    fn has(&self, input: Input) -> bool {
        self.inputs.contains(&Some(input))
    }

    pub fn has_waits(&self) -> bool {
        (0..KNOWN_TO_CUBE).any(|state| self.has(Input::Wait(state)))
    }

    pub fn add(&mut self, metric: usize, cnode: usize, values: &[f64]) {
        let Some(input) = self.inputs[metric] else { return };
        let sum = total(values);
        match input {
            Input::Wait(state) => {
                let (time, most) = &mut self.states[state];
                (*time, *most) = (*time + sum, if sum > most.0 { (sum, cnode) } else { *most });
                self.waiting[cnode] += sum;
            }
            Input::Cost => {
                self.costs[cnode] = (sum, self.costliest_ranks(values));
                accumulate(&mut self.costs_by_location, values);
            }
            Input::LongTermCost => self.long_term[cnode] += sum,
            Input::Critical => self.critical[cnode] = sum,
            Input::CriticalImbalance => self.critical_imbalance[cnode] = sum,
        }
    }

    fn costliest_ranks(&self, values: &[f64]) -> Vec<RankCost> {
        let costs = self.ranks.iter().map(|(_, threads)| values[threads.clone()].iter().sum());
        few_largest(costs).into_iter().map(|(place, cost)| RankCost { rank: self.ranks[place].0, cost }).collect()
    }

    pub fn cost_at(&self, cnode: usize) -> f64 {
        self.costs[cnode].0
    }

    /// The waiting that the team has caused.
    pub fn cost_of(&self, team: &Team) -> f64 {
        total(&self.costs_by_location[team.threads.clone()])
    }

    /// There are counts of instances only if the focus is the whole run.
    pub fn wait_states(&self, anchor: &Anchor, record: Option<&ReplayRecord>, focus: &Focus) -> Option<Vec<WaitState>> {
        let (mask, record) = (&focus.mask, &record.cloned().unwrap_or_default());
        let describe = |(name, &(time, (_, cnode))): (&str, &(f64, (f64, usize)))| {
            let locate =
                |&Instance { length, start, rank, thread, partner, path }: &Instance<usize>| {
                    (mask.get(path) == Some(&true) && self.ranks.iter().any(|(own, _)| *own == rank))
                        .then(|| Instance { length, start, rank, thread, partner, path: names(anchor, path) })
                };
            Some(WaitState {
                metric: name.to_owned(),
                title: anchor.metrics[anchor.metric(name).filter(|_| time > 0.0)?].title.clone(),
                time,
                instances: record.instances.get(name).copied().filter(|_| focus.is_whole_run),
                path: names(anchor, cnode),
                worst: record.worst.get(name).into_iter().flatten().filter_map(locate).collect(),
            })
        };
        let mut states: Vec<_> = WAIT_STATES.into_iter().zip(&self.states).filter_map(describe).collect();
        states.sort_by(|a, b| b.time.total_cmp(&a.time));
        self.has_waits().then_some(states)
    }

    pub fn causes(&self, anchor: &Anchor, paths: &PathSums) -> Option<Vec<Cause>> {
        let describe = |cnode: usize| {
            let ((cost, ranks), long_term) =
                (self.costs[cnode].clone(), self.has(Input::LongTermCost).then(|| self.long_term[cnode]));
            Cause { path: names(anchor, cnode), cost, long_term, ranks, samples: paths.placed_by(cnode) }
        };
        self.has(Input::Cost).then(|| largest(self.costs.iter().map(|(cost, _)| *cost)).map(describe).collect())
    }

    pub fn critical_path(&self, anchor: &Anchor, paths: &PathSums) -> Option<Vec<CriticalStep>> {
        let describe = |cnode| CriticalStep {
            path: names(anchor, cnode),
            time: self.critical[cnode],
            imbalance: self.critical_imbalance[cnode],
            samples: paths.placed_by(cnode),
        };
        self.has(Input::Critical).then(|| largest(self.critical.iter().copied()).map(describe).collect())
    }
}
