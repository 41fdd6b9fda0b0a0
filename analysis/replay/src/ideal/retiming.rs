//! Re-times one rank's master on the ideal networks.
//!
//! The re-timer does not keep the ideal time itself but its *lag*: the real time less the ideal time. Computation
//! advances both alike, so it needs no action. An MPI call adds its real length to the lag, and takes off what it still
//! has to wait on the ideal network.
//!
//! Workers are not re-timed. Their calls keep their length and their distance from the fork.

use std::collections::VecDeque;

use popmeter_metrics::IdealNetwork;

use super::graph::{ClockGraph, ClockInput};
use super::networks::{has_rendezvous, retimes_call};
use crate::exchange::batches::SendBuffers;
use crate::exchange::rounds::MessageDriven;
use crate::messages::ClockId;
use crate::model::activity::{ActivityId, ActivitySite};
use crate::model::findings::Measure;
use crate::model::per_network::{IdealTimes, PerNetwork};
use crate::model::totals::RankTotals;

/// One entry of the re-timer's queue.
enum RetimingAction {
    /// Give `clock` the ideal time that corresponds to the real `time`, at which a call was entered.
    Publish { clock: ClockId, time: u64, by_worker: bool },
    /// Let the master's present call wait for a clock.
    Await { dependency: IdealDependency, in_parallel_region: bool },
    /// Take so many nanoseconds of MPI time out of the run.
    Remove(PerNetwork<u64>),
    /// The master forks a team that is not nested in another.
    Fork,
}

/// Says that a call of the master cannot end before the ideal time of `clock`.
#[derive(Clone, Copy)]
pub struct IdealDependency {
    pub clock: ClockId,
    /// The real time at which the call was entered.
    pub entered: u64,
    /// The share of the call that lies in the time that goes into the results.
    pub counted_share: f32,
    /// The call's activity, which is charged with any waiting.
    pub activity: ActivityId,
    /// Whether this is a send's dependency on its receive, which does not hold on all ideal networks.
    pub is_rendezvous: bool,
    /// Whether the partner did not, by the real clocks, begin before the call ended. Only such a dependency can close a
    /// cycle.
    pub is_unconfirmed: bool,
}

/// The master's position on the ideal networks. Most methods only queue an action, which [`ChunkRetiming`] carries out.
#[derive(Default)]
pub struct Retimer {
    /// What the rank does in the present chunk, in the order of real time.
    actions: VecDeque<RetimingAction>,
    /// How many nested parallel regions the master is in, at the end of the queue.
    region_depth: u32,
    /// The real time less the ideal time, at the front of the queue.
    lag: PerNetwork<i64>,
    /// The lag at the master's latest fork, which holds for its workers.
    lag_at_fork: PerNetwork<i64>,
    /// By activity, the nanoseconds that the master's MPI calls still take on each ideal network.
    mpi_nanos: Vec<PerNetwork<u64>>,
    /// The number of unconfirmed dependencies that were dropped to break a cycle.
    pub ignored_dependencies: u64,
}

fn ideal_times(real_time: u64, lag: PerNetwork<i64>) -> IdealTimes {
    PerNetwork::from_fn(|network| real_time.saturating_add_signed(-lag[network]))
}

impl Retimer {
    /// The real time `start` becomes the ideal time 0.
    pub fn starting_at(start: u64) -> Self {
        let lag = PerNetwork::from_fn(|_| start as i64);
        Self { lag, lag_at_fork: lag, ..Self::default() }
    }

    /// Gives `clock` the ideal time of a call that the master, or with `by_worker` a worker, has entered at `time`.
    pub fn publish(&mut self, clock: ClockId, time: u64, by_worker: bool) {
        self.actions.push_back(RetimingAction::Publish { clock, time, by_worker });
    }

    /// Adds a dependency of the master's present call. All of a call's dependencies must precede its `remove_mpi_time`.
    pub fn depend_on(&mut self, dependency: IdealDependency) {
        self.actions.push_back(RetimingAction::Await { dependency, in_parallel_region: self.region_depth > 0 });
    }

    /// Returns `nanos` for each network that re-times the master's present call, and 0 for the others.
    fn where_retimed(&self, nanos: u64) -> PerNetwork<u64> {
        PerNetwork::from_fn(|network| if retimes_call(network, self.region_depth > 0) { nanos } else { 0 })
    }

    /// The master has spent `nanos` in MPI, which take no time on an ideal network.
    pub fn remove_mpi_time(&mut self, nanos: u64) {
        let removed = self.where_retimed(nanos);
        match self.actions.back_mut() {
            Some(RetimingAction::Remove(sum)) => *sum = PerNetwork::from_fn(|network| sum[network] + removed[network]),
            _ => self.actions.push_back(RetimingAction::Remove(removed)),
        }
    }

    /// Charges the whole length of a call that would normally be re-timed but is not, such as an `MPI_Wait` for file
    /// I/O.
    pub fn keep_length(&mut self, activity: ActivityId, nanos: u64) {
        let kept = self.where_retimed(nanos);
        let sum = self.mpi_nanos_of(activity);
        *sum = PerNetwork::from_fn(|network| sum[network] + kept[network]);
    }

    /// The master enters a parallel region.
    pub fn fork(&mut self) {
        if self.region_depth == 0 {
            self.actions.push_back(RetimingAction::Fork);
        }
        self.region_depth += 1;
    }

    /// The master leaves a parallel region.
    pub fn join(&mut self) {
        self.region_depth = self.region_depth.saturating_sub(1);
    }

    fn mpi_nanos_of(&mut self, activity: ActivityId) -> &mut PerNetwork<u64> {
        self.mpi_nanos.resize(self.mpi_nanos.len().max(activity as usize + 1), PerNetwork::default());
        &mut self.mpi_nanos[activity as usize]
    }

    /// Lets the master's present call wait until the ideal times `until`, on each network where the dependency holds.
    fn wait(&mut self, dependency: &IdealDependency, until: IdealTimes, in_parallel_region: bool) {
        // This includes what the call has waited for its earlier dependencies, since that has lowered the lag.
        let now = ideal_times(dependency.entered, self.lag);
        for network in IdealNetwork::ALL {
            let holds =
                retimes_call(network, in_parallel_region) && (has_rendezvous(network) || !dependency.is_rendezvous);
            if holds && until[network] > now[network] {
                let waited = until[network] - now[network];
                self.lag[network] -= waited as i64;
                self.mpi_nanos_of(dependency.activity)[network] +=
                    (waited as f64 * f64::from(dependency.counted_share)) as u64;
            }
        }
    }

    /// Converts a real time that is not before the end of the last MPI call that has been re-timed.
    pub fn ideal_times_at(&self, time: u64) -> IdealTimes {
        ideal_times(time, self.lag)
    }

    /// Adds the ideal MPI time of the whole pass to `totals`.
    pub fn charge_ideal_time(&self, totals: &mut RankTotals) {
        for (nanos, activity) in self.mpi_nanos.iter().zip(0..) {
            for network in IdealNetwork::ALL {
                if nanos[network] > 0 {
                    totals.add(Measure::Ideal(network), ActivitySite { activity, location: 0 }, nanos[network] as f64);
                }
            }
        }
    }
}

/// Carries out the actions that the [`Retimer`] has queued for one chunk, as the ideal times of other ranks come in.
pub struct ChunkRetiming<'a> {
    retimer: &'a mut Retimer,
    graph: &'a mut ClockGraph,
    /// Whether this rank has been stuck for long in this chunk. From then on it does not wait for unconfirmed
    /// dependencies.
    suspects_cycle: bool,
}

impl<'a> ChunkRetiming<'a> {
    pub fn new(retimer: &'a mut Retimer, graph: &'a mut ClockGraph) -> Self {
        graph.start_propagation();
        Self { retimer, graph, suspects_cycle: false }
    }
}

impl MessageDriven for ChunkRetiming<'_> {
    type Message = ClockInput;

    fn receive(&mut self, _: u32, (clock, input): ClockInput) {
        self.graph.add_input(clock, input);
    }

    fn advance(&mut self, outgoing: &mut SendBuffers) -> bool {
        let Self { retimer, graph, suspects_cycle } = self;
        while let Some(action) = retimer.actions.front() {
            match *action {
                RetimingAction::Publish { clock, time, by_worker } => {
                    let lag = if by_worker { retimer.lag_at_fork } else { retimer.lag };
                    graph.add_input(clock, ideal_times(time, lag));
                }
                RetimingAction::Remove(nanos) => {
                    for network in IdealNetwork::ALL {
                        retimer.lag[network] += nanos[network] as i64;
                    }
                }
                RetimingAction::Fork => retimer.lag_at_fork = retimer.lag,
                RetimingAction::Await { dependency, in_parallel_region } => {
                    graph.propagate(outgoing);
                    match graph.value(dependency.clock) {
                        Some(until) => retimer.wait(&dependency, until, in_parallel_region),
                        None if dependency.is_unconfirmed && *suspects_cycle => retimer.ignored_dependencies += 1,
                        None => return false,
                    }
                }
            }
            retimer.actions.pop_front();
        }
        graph.propagate(outgoing);
        graph.is_complete()
    }

    fn on_timeout(&mut self) {
        self.suspects_cycle = true;
    }
}
