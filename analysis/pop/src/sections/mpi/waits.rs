//! The part of a report that comes from the replay, or from Scalasca's trace analysis: wait states, the delays that
//! cause them, and the critical path.
//!
//! The terms are Scalasca's. A *delay* is time by which a rank reaches a synchronisation point later than its partner.
//! Its *cost* is the waiting that it causes, either directly (short-term) or by making the waiting ranks late in turn
//! (long-term).

use std::ops::Range;

use popmeter_cube::Anchor;
use popmeter_metrics::{Metric, WaitState};
use serde::Serialize;

use super::replay_record::{RecordedWait, ReplayRecord};
use crate::focus::mask::Focus;
use crate::input::call_tree::path_names;
use crate::input::libraries::CodeOwners;
use crate::input::metrics::{KnownMetrics, ordered_wait_states};
use crate::models::teams::RankTeam;
use crate::numeric::{accumulate, few_largest, largest, total};
use crate::sections::path_sums::PathSums;

/// All waiting of one kind in the focus, such as Late Sender.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WaitStateTotal {
    /// The unique name of the wait state's metric.
    pub metric: String,
    pub title: String,
    /// The seconds of waiting, summed over all threads.
    pub time: f64,
    /// If `time` is an estimate from windows: one standard deviation of it, or for a narrower focus an upper bound of that.
    pub error: Option<f64>,
    /// How often it has occurred. That is recorded only for the whole run, so it is `None` for a narrower focus.
    pub instances: Option<u64>,
    /// The call path with most of this waiting.
    pub path: Vec<String>,
    /// Those of the run's longest instances that are in the focus.
    pub worst: Vec<RecordedWait<Vec<String>>>,
}

/// A call path whose delays have made other ranks wait.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DelaySource {
    pub path: Vec<String>,
    /// The innermost name in `path` that is the program's own, and not a library's.
    pub function: String,
    /// The seconds of waiting that it has caused, summed over all threads.
    pub cost: f64,
    /// If `cost` is an estimate from windows: an upper bound of its standard deviation.
    pub error: Option<f64>,
    /// The part of `cost` that has come about through other waits. `None` if long-term costs were not computed.
    pub long_term: Option<f64>,
    /// The few ranks on which this call path has cost most, the costliest first.
    pub ranks: Vec<RankCost>,
    /// The samples, of all threads, that have placed computation at this call path. `None` if it is timed directly.
    pub samples: Option<u64>,
}

/// The seconds of waiting that one rank's delays have caused.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct RankCost {
    pub rank: u32,
    pub cost: f64,
}

/// A call path's part of the critical path: the chain of activities, without waiting, that has set the runtime.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CriticalPathEntry {
    pub path: Vec<String>,
    /// The innermost name in `path` that is the program's own, and not a library's.
    pub function: String,
    /// The seconds that the critical path spends in this call path.
    pub time: f64,
    /// If `time` is an estimate from windows: an upper bound of its standard deviation.
    pub error: Option<f64>,
    /// By how many seconds `time` exceeds the mean time that threads work in this call path.
    pub imbalance: f64,
    /// The samples, of all threads, that have placed computation at this call path. `None` if it is timed directly.
    pub samples: Option<u64>,
}

/// What a metric of the profile means to a [`WaitFold`].
#[derive(Clone, Copy, PartialEq)]
enum ReplayQuantity {
    Wait(WaitState),
    /// The error of the wait states, if they are estimates.
    WaitError,
    /// All delay costs, short-term and long-term.
    Cost,
    LongTermCost,
    /// Time on the critical path.
    Critical,
    CriticalImbalance,
}

impl ReplayQuantity {
    /// For each metric of a profile, the quantity that it adds to. Wait states that are a part of another add to none,
    /// so that no waiting is counted twice.
    fn of_metrics(anchor: &Anchor, metrics: &KnownMetrics) -> Vec<Option<Self>> {
        let states = Vec::from_iter(WaitState::disjoint());
        let of = |(index, definition): (usize, &popmeter_cube::MetricDefinition)| match metrics.at(index) {
            Some(Metric::WaitError) => Some(Self::WaitError),
            Some(Metric::Delay) => Some(Self::Cost),
            Some(Metric::CriticalPath) => Some(Self::Critical),
            Some(Metric::CriticalPathImbalance) => Some(Self::CriticalImbalance),
            Some(metric) if is_long_term_cost(metric) => Some(Self::LongTermCost),
            Some(metric) => states.iter().copied().find(|state| state.metric() == metric).map(Self::Wait),
            // A profile of Scalasca may have delay costs for wait states that popmeter has no metric for.
            None => definition.name.ends_with("_longterm").then_some(Self::LongTermCost),
        };
        anchor.metrics.iter().enumerate().map(of).collect()
    }
}

/// Whether the metric is a long-term delay cost. Those are the only delay costs that need the replay's backward pass.
fn is_long_term_cost(metric: Metric) -> bool {
    metric.is_within(Metric::Delay)
        && metric.requirements().any(|need| need == popmeter_metrics::Requirement::BackwardPass)
}

/// The seconds in one wait state, and the cnode that has most of them.
#[derive(Clone, Default)]
struct WaitStateSums {
    time: f64,
    /// The cnodes that have any.
    cnodes: Vec<usize>,
    worst_cnode: usize,
    time_at_worst_cnode: f64,
}

/// The delay cost of one cnode, in seconds.
#[derive(Clone, Default)]
struct CnodeDelayCost {
    cost: f64,
    costliest_ranks: Vec<RankCost>,
}

/// Sums rows into the lists of wait states, delays and the critical path.
pub(crate) struct WaitFold {
    /// For each metric of the profile, the quantity that it adds to.
    quantities: Vec<Option<ReplayQuantity>>,
    /// Each rank, with its locations. Helper threads are included.
    ranks: Vec<(u32, Range<usize>)>,
    /// The sums of each wait state, indexed by [`WaitState`].
    states: [WaitStateSums; WaitState::COUNT],
    /// For each location, the cost of its delays.
    costs_by_location: Vec<f64>,
    /// For each cnode, its seconds in all wait states. The fields below are also indexed by cnode.
    pub waiting: Vec<f64>,
    errors: Vec<f64>,
    costs: Vec<CnodeDelayCost>,
    long_term: Vec<f64>,
    critical: Vec<f64>,
    critical_imbalance: Vec<f64>,
}

impl WaitFold {
    pub fn new(anchor: &Anchor, metrics: &KnownMetrics) -> Self {
        let processes = anchor.locations.chunk_by(|a, b| a.group == b.group).scan(0, |end, threads| {
            *end += threads.len();
            Some((anchor.groups[threads[0].group].rank, *end - threads.len()..*end))
        });
        let by_cnode = || vec![0.0; anchor.cnodes.len()];
        Self {
            quantities: ReplayQuantity::of_metrics(anchor, metrics),
            ranks: processes.collect(),
            states: std::array::from_fn(|_| WaitStateSums::default()),
            costs_by_location: vec![0.0; anchor.locations.len()],
            waiting: by_cnode(),
            errors: by_cnode(),
            costs: vec![CnodeDelayCost::default(); anchor.cnodes.len()],
            long_term: by_cnode(),
            critical: by_cnode(),
            critical_imbalance: by_cnode(),
        }
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.quantities[metric].is_some()
    }

    fn has(&self, quantity: ReplayQuantity) -> bool {
        self.quantities.contains(&Some(quantity))
    }

    /// Whether the run was analysed for wait states. Every such profile has metrics of those in Cube's formula.
    pub fn has_waits(&self) -> bool {
        WaitState::ALL.into_iter().any(|state| state.is_in_cubes_formula() && self.has(ReplayQuantity::Wait(state)))
    }

    pub fn add(&mut self, metric: usize, cnode: usize, values: &[f64]) {
        let Some(quantity) = self.quantities[metric] else { return };
        let sum = total(values);
        match quantity {
            ReplayQuantity::Wait(state) => {
                let sums = &mut self.states[state as usize];
                sums.time += sum;
                sums.cnodes.extend((sum > 0.0).then_some(cnode));
                if sum > sums.time_at_worst_cnode {
                    sums.worst_cnode = cnode;
                    sums.time_at_worst_cnode = sum;
                }
                self.waiting[cnode] += sum;
            }
            ReplayQuantity::WaitError => self.errors[cnode] += sum,
            ReplayQuantity::Cost => {
                self.costs[cnode] = CnodeDelayCost { cost: sum, costliest_ranks: self.costliest_ranks(values) };
                accumulate(&mut self.costs_by_location, values);
            }
            ReplayQuantity::LongTermCost => self.long_term[cnode] += sum,
            ReplayQuantity::Critical => self.critical[cnode] = sum,
            ReplayQuantity::CriticalImbalance => self.critical_imbalance[cnode] = sum,
        }
    }

    /// Given the delay cost of each location, the few ranks with the largest cost.
    fn costliest_ranks(&self, values: &[f64]) -> Vec<RankCost> {
        let costs = self.ranks.iter().map(|(_, threads)| values[threads.clone()].iter().sum());
        few_largest(costs).into_iter().map(|(index, cost)| RankCost { rank: self.ranks[index].0, cost }).collect()
    }

    /// The seconds of waiting that a cnode has caused.
    pub fn cost_at(&self, cnode: usize) -> f64 {
        self.costs[cnode].cost
    }

    /// The seconds of waiting that a rank's master and workers have caused.
    pub fn cost_of(&self, team: &RankTeam) -> f64 {
        total(&self.costs_by_location[team.threads.clone()])
    }

    /// The wait states that have time in the focus, the largest first. `None` if the run was not analysed for them.
    pub fn wait_states(
        &self,
        anchor: &Anchor,
        metrics: &KnownMetrics,
        record: Option<&ReplayRecord>,
        focus: &Focus,
    ) -> Option<Vec<WaitStateTotal>> {
        let record = record.cloned().unwrap_or_default();
        let in_focus = |&RecordedWait { length, start, rank, thread, partner, path }: &RecordedWait<usize>| {
            let is_covered = focus.mask.get(path) == Some(&true) && self.ranks.iter().any(|(own, _)| *own == rank);
            is_covered.then(|| RecordedWait { length, start, rank, thread, partner, path: path_names(anchor, path) })
        };
        let describe = |state: WaitState| {
            let WaitStateSums { time, worst_cnode, ref cnodes, .. } = self.states[state as usize];
            let index = metrics.index_of(state.metric()).filter(|_| time > 0.0)?;
            let name = state.metric().name();
            let of_whole_run = record.errors.get(name).copied().filter(|_| focus.is_whole_run);
            let error = of_whole_run.unwrap_or_else(|| cnodes.iter().map(|&cnode| self.errors[cnode]).sum());
            Some(WaitStateTotal {
                metric: name.to_owned(),
                title: anchor.metrics[index].title.clone(),
                time,
                error: self.has(ReplayQuantity::WaitError).then_some(error),
                instances: record.instances.get(name).copied().filter(|_| focus.is_whole_run),
                path: path_names(anchor, worst_cnode),
                worst: record.worst.get(name).into_iter().flatten().filter_map(in_focus).collect(),
            })
        };
        let mut states: Vec<_> = ordered_wait_states().into_iter().filter_map(describe).collect();
        states.sort_by(|a, b| b.time.total_cmp(&a.time));
        self.has_waits().then_some(states)
    }

    /// The call paths with the largest delay costs. `None` if the profile has no delay costs.
    pub fn causes(
        &self,
        anchor: &Anchor,
        code: &CodeOwners,
        paths: &PathSums,
        record: Option<&ReplayRecord>,
    ) -> Option<Vec<DelaySource>> {
        let describe = |cnode: usize| {
            let CnodeDelayCost { cost, costliest_ranks: ranks } = self.costs[cnode].clone();
            let long_term = self.has(ReplayQuantity::LongTermCost).then(|| self.long_term[cnode]);
            DelaySource {
                path: path_names(anchor, cnode),
                function: code.function_of(anchor, cnode),
                cost,
                error: record.and_then(|record| record.largest_error(cost, anchor.locations.len())),
                long_term,
                ranks,
                samples: paths.supporting_samples(cnode),
            }
        };
        self.has(ReplayQuantity::Cost).then(|| largest(self.costs.iter().map(|at| at.cost)).map(describe).collect())
    }

    /// The call paths with the most time on the critical path. `None` if the profile has no critical path.
    pub fn critical_path(
        &self,
        anchor: &Anchor,
        code: &CodeOwners,
        paths: &PathSums,
        record: Option<&ReplayRecord>,
    ) -> Option<Vec<CriticalPathEntry>> {
        let describe = |cnode| CriticalPathEntry {
            path: path_names(anchor, cnode),
            function: code.function_of(anchor, cnode),
            time: self.critical[cnode],
            error: record.and_then(|record| record.largest_error(self.critical[cnode], 1)),
            imbalance: self.critical_imbalance[cnode],
            samples: paths.supporting_samples(cnode),
        };
        self.has(ReplayQuantity::Critical).then(|| largest(self.critical.iter().copied()).map(describe).collect())
    }
}
