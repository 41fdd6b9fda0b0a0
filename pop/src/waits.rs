//! The part of a report that comes from the replay: wait states, their causes, and the critical path.

use std::collections::BTreeMap;

use popmeter_cube::{Anchor, Row};
use serde::{Deserialize, Serialize};

use crate::fold::{LISTED_CALL_PATHS, names, total};

const LISTED_RANKS: usize = 3;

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
const KNOWN_TO_CUBE: usize = 8;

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
    /// By location, its rank.
    ranks: Vec<u32>,
    /// By wait state: its time, and the cnode with most of that.
    states: [(f64, (f64, usize)); WAIT_STATES.len()],
    /// By location.
    pub known_to_cube: Vec<f64>,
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
        let by_cnode = || vec![0.0; anchor.cnodes.len()];
        Self {
            inputs: anchor.metrics.iter().map(|metric| input(&metric.name)).collect(),
            ranks: anchor.locations.iter().map(|location| anchor.groups[location.group].rank).collect(),
            states: Default::default(),
            known_to_cube: vec![0.0; anchor.locations.len()],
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

    pub fn add(&mut self, metric: usize, cnode: usize, row: &Row) {
        let Some(input) = self.inputs[metric] else { return };
        let sum = row.reals().fold(0.0, |sum, value| sum + value);
        match input {
            Input::Wait(state) => {
                let (time, most) = &mut self.states[state];
                (*time, *most) = (*time + sum, if sum > most.0 { (sum, cnode) } else { *most });
                self.waiting[cnode] += sum;
                if state < KNOWN_TO_CUBE {
                    self.known_to_cube.iter_mut().zip(row.reals()).for_each(|(sum, value)| *sum += value);
                }
            }
            Input::Cost => self.costs[cnode] = (sum, self.costliest_ranks(row)),
            Input::LongTermCost => self.long_term[cnode] += sum,
            Input::Critical => self.critical[cnode] = sum,
            Input::CriticalImbalance => self.critical_imbalance[cnode] = sum,
        }
    }

    fn costliest_ranks(&self, row: &Row) -> Vec<RankCost> {
        let threads: Vec<_> = self.ranks.iter().zip(row.reals()).filter(|&(_, cost)| cost > 0.0).collect();
        let rank = |threads: &[(&u32, f64)]| RankCost {
            rank: *threads[0].0,
            cost: total(&threads.iter().map(|thread| thread.1).collect::<Vec<_>>()),
        };
        let mut ranks: Vec<_> = threads.chunk_by(|a, b| a.0 == b.0).map(rank).collect();
        ranks.sort_by(|a, b| b.cost.total_cmp(&a.cost));
        ranks[..ranks.len().min(LISTED_RANKS)].to_vec()
    }

    /// `mask` says which cnodes are in the focus. There are counts of instances only if that is the whole run.
    pub fn wait_states(
        &self,
        anchor: &Anchor,
        record: &ReplayRecord,
        mask: &[bool],
        is_whole: bool,
    ) -> Option<Vec<WaitState>> {
        let describe = |(name, &(time, (_, cnode))): (&str, &(f64, (f64, usize)))| {
            let locate = |&Instance { length, start, rank, thread, partner, path }: &Instance<usize>| {
                (mask.get(path) == Some(&true)).then(|| Instance {
                    length,
                    start,
                    rank,
                    thread,
                    partner,
                    path: names(anchor, path),
                })
            };
            Some(WaitState {
                metric: name.to_owned(),
                title: anchor.metrics[anchor.metric(name).filter(|_| time > 0.0)?].title.clone(),
                time,
                instances: record.instances.get(name).copied().filter(|_| is_whole),
                path: names(anchor, cnode),
                worst: record.worst.get(name).into_iter().flatten().filter_map(locate).collect(),
            })
        };
        let mut states: Vec<_> = WAIT_STATES.into_iter().zip(&self.states).filter_map(describe).collect();
        states.sort_by(|a, b| b.time.total_cmp(&a.time));
        self.has_waits().then_some(states)
    }

    pub fn causes(&self, anchor: &Anchor) -> Option<Vec<Cause>> {
        let describe = |cnode: usize| {
            let ((cost, ranks), long_term) =
                (self.costs[cnode].clone(), self.has(Input::LongTermCost).then(|| self.long_term[cnode]));
            Cause { path: names(anchor, cnode), cost, long_term, ranks }
        };
        self.has(Input::Cost).then(|| largest(self.costs.iter().map(|(cost, _)| *cost)).map(describe).collect())
    }

    pub fn critical_path(&self, anchor: &Anchor) -> Option<Vec<CriticalStep>> {
        let describe = |cnode| CriticalStep {
            path: names(anchor, cnode),
            time: self.critical[cnode],
            imbalance: self.critical_imbalance[cnode],
        };
        self.has(Input::Critical).then(|| largest(self.critical.iter().copied()).map(describe).collect())
    }
}
