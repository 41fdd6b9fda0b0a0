//! Carries out one rank's re-timing actions for one chunk, as the ideal times of other ranks come in.
//!
//! What is kept is not the ideal time itself but its *lag*: the real time less the ideal time. Computation advances
//! both alike, so it needs no action. An MPI call adds its real length to the lag, and takes off what it still has to
//! wait on the ideal network.

use borsh::{BorshDeserialize, BorshSerialize};
use popmeter_metrics::IdealNetwork;

use super::graph::{ClockGraph, ClockInput};
use super::networks::{has_rendezvous, retimes_call};
use crate::exchange::driven::{MessageDriven, Outbox};
use crate::messages::ClockId;
use crate::model::activity::ActivityId;
use crate::model::per_network::{IdealTimes, PerNetwork};

/// One thing that a rank does, as far as it matters on an ideal network.
#[derive(BorshSerialize, BorshDeserialize)]
pub enum RetimingAction {
    /// Give `clock` the ideal time that corresponds to the real `time`, at which a call was entered.
    Publish { clock: ClockId, time: u64, by_worker: bool },
    /// Let the master's present call wait for a clock.
    Await { dependency: IdealDependency, in_parallel_region: bool },
    /// Take so many nanoseconds of MPI time out of the run.
    Remove { nanos: u64, in_parallel_region: bool },
    /// The master forks a team that is not nested in another.
    Fork,
}

/// Says that a call of the master cannot end before the ideal time of `clock`.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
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

/// All that the actions change, apart from the ideal clocks.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub struct RetimingState {
    /// The real time less the ideal time.
    lag: PerNetwork<i64>,
    /// The lag at the master's latest fork, which holds for its workers.
    lag_at_fork: PerNetwork<i64>,
    /// The nanoseconds that calls of the present chunk have waited on each network, each with the call's activity.
    pub waits: Vec<(ActivityId, PerNetwork<u64>)>,
    /// The number of unconfirmed dependencies that were dropped to break a cycle.
    pub ignored_dependencies: u64,
}

#[inline]
fn ideal_times(real_time: u64, lag: PerNetwork<i64>) -> IdealTimes {
    PerNetwork::from_fn(|network| real_time.saturating_add_signed(-lag[network]))
}

impl RetimingState {
    /// The real time `start` becomes the ideal time 0.
    pub fn starting_at(start: u64) -> Self {
        let lag = PerNetwork::from_fn(|_| start as i64);
        Self { lag, lag_at_fork: lag, ..Self::default() }
    }

    /// Converts a real time that is not before the end of the last MPI call that has been re-timed.
    pub fn ideal_times_at(&self, time: u64) -> IdealTimes {
        ideal_times(time, self.lag)
    }

    /// Lets the master's present call wait until the ideal times `until`, on each network where the dependency holds.
    #[inline]
    fn wait(&mut self, dependency: &IdealDependency, until: IdealTimes, in_parallel_region: bool) {
        // This includes what the call has waited for its earlier dependencies, since that has lowered the lag.
        let now = ideal_times(dependency.entered, self.lag);
        let waited = PerNetwork::from_fn(|network| {
            let holds =
                retimes_call(network, in_parallel_region) && (has_rendezvous(network) || !dependency.is_rendezvous);
            if holds { until[network].saturating_sub(now[network]) } else { 0 }
        });
        if IdealNetwork::ALL.into_iter().all(|network| waited[network] == 0) {
            return;
        }
        if self.waits.last().is_none_or(|&(activity, _)| activity != dependency.activity) {
            self.waits.push((dependency.activity, PerNetwork::default()));
        }
        let (_, sum) = self.waits.last_mut().expect("just checked");
        for network in IdealNetwork::ALL {
            self.lag[network] -= waited[network] as i64;
            sum[network] += (waited[network] as f64 * f64::from(dependency.counted_share)) as u64;
        }
    }
}

/// One rank's part in the re-timing of one chunk.
pub struct ChunkRetiming<'a> {
    /// The actions that have not been carried out yet, in the order of real time.
    actions: &'a [RetimingAction],
    state: &'a mut RetimingState,
    graph: &'a mut ClockGraph,
    /// Whether this rank has been stuck in this chunk. From then on it does not wait for unconfirmed dependencies.
    suspects_cycle: bool,
}

impl<'a> ChunkRetiming<'a> {
    pub fn new(actions: &'a [RetimingAction], state: &'a mut RetimingState, graph: &'a mut ClockGraph) -> Self {
        graph.start_propagation();
        Self { actions, state, graph, suspects_cycle: false }
    }
}

impl MessageDriven for ChunkRetiming<'_> {
    type Message = ClockInput;

    #[inline]
    fn receive(&mut self, _: u32, (clock, input): ClockInput) {
        self.graph.add_input(clock, input);
    }

    fn advance(&mut self, outgoing: &mut impl Outbox<ClockInput>) -> bool {
        let Self { actions, state, graph, suspects_cycle } = self;
        while let Some((action, later)) = actions.split_first() {
            match *action {
                RetimingAction::Publish { clock, time, by_worker } => {
                    let lag = if by_worker { state.lag_at_fork } else { state.lag };
                    graph.add_input(clock, ideal_times(time, lag));
                }
                RetimingAction::Remove { nanos, in_parallel_region } => {
                    for network in IdealNetwork::ALL {
                        state.lag[network] += if retimes_call(network, in_parallel_region) { nanos as i64 } else { 0 };
                    }
                }
                RetimingAction::Fork => state.lag_at_fork = state.lag,
                RetimingAction::Await { ref dependency, in_parallel_region } => {
                    graph.propagate(outgoing);
                    match graph.value(dependency.clock) {
                        Some(until) => state.wait(dependency, until, in_parallel_region),
                        None if dependency.is_unconfirmed && *suspects_cycle => state.ignored_dependencies += 1,
                        None => return false,
                    }
                }
            }
            *actions = later;
        }
        graph.propagate(outgoing);
        graph.is_complete()
    }

    fn on_timeout(&mut self) {
        self.suspects_cycle = true;
    }
}
