//! Re-times one rank's master on the ideal networks: queues its actions in each chunk, and has them carried out.
//!
//! Workers are not re-timed. Their calls keep their length and their distance from the fork.

use popmeter_metrics::IdealNetwork;
use popmeter_transport::Outcome;

use super::chunk::{ChunkRetiming, IdealDependency, RetimingAction, RetimingState};
use super::graph::ClockGraph;
use super::networks::retimes_call;
use crate::exchange::driven::{HOST, run_on_host};
use crate::exchange::rounds::Exchange;
use crate::messages::ClockId;
use crate::model::activity::{ActivityId, ActivitySite};
use crate::model::findings::Measure;
use crate::model::in_place::PushInPlace;
use crate::model::per_network::PerNetwork;
use crate::model::totals::RankTotals;

/// The master's position on the ideal networks. Most methods only queue an action for [`Self::retime_chunk`].
#[derive(Default)]
pub struct Retimer {
    /// What the rank does in the present chunk, in the order of real time.
    actions: Vec<RetimingAction>,
    /// How many nested parallel regions the master is in, at the end of the queue.
    region_depth: u32,
    /// The state at the start of the queue.
    pub state: RetimingState,
    /// By activity, the nanoseconds that the master's MPI calls still take on each ideal network.
    mpi_nanos: Vec<PerNetwork<u64>>,
}

impl Retimer {
    /// The real time `start` becomes the ideal time 0.
    pub fn starting_at(start: u64) -> Self {
        Self { state: RetimingState::starting_at(start), ..Self::default() }
    }

    /// Gives `clock` the ideal time of a call that the master, or with `by_worker` a worker, has entered at `time`.
    #[inline]
    pub fn publish(&mut self, clock: ClockId, time: u64, by_worker: bool) {
        self.actions.push_with(|| RetimingAction::Publish { clock, time, by_worker });
    }

    /// Adds a dependency of the master's present call. All of a call's dependencies must precede its `remove_mpi_time`.
    #[inline]
    pub fn depend_on(&mut self, dependency: IdealDependency) {
        self.actions.push_with(|| RetimingAction::Await { dependency, in_parallel_region: self.region_depth > 0 });
    }

    /// The master has spent `nanos` in MPI, which take no time on an ideal network.
    #[inline]
    pub fn remove_mpi_time(&mut self, nanos: u64) {
        let in_parallel_region = self.region_depth > 0;
        match self.actions.last_mut() {
            Some(RetimingAction::Remove { nanos: sum, in_parallel_region: was }) if *was == in_parallel_region => {
                *sum += nanos
            }
            _ => self.actions.push_with(|| RetimingAction::Remove { nanos, in_parallel_region }),
        }
    }

    /// Charges the whole length of a call that would normally be re-timed but is not, such as an `MPI_Wait` for file
    /// I/O.
    pub fn keep_length(&mut self, activity: ActivityId, nanos: u64) {
        let kept = PerNetwork::from_fn(|network| if retimes_call(network, self.region_depth > 0) { nanos } else { 0 });
        self.state.waits.push((activity, kept));
    }

    /// The master enters a parallel region.
    pub fn fork(&mut self) {
        if self.region_depth == 0 {
            self.actions.push(RetimingAction::Fork);
        }
        self.region_depth += 1;
    }

    /// The master leaves a parallel region.
    pub fn join(&mut self) {
        self.region_depth = self.region_depth.saturating_sub(1);
    }

    /// Carries out the queued actions, which gives all clocks of `graph` their values. All ranks must call this, with
    /// the same `is_hosted`, and an `allreduce` must follow.
    pub async fn retime_chunk(
        &mut self,
        exchange: &mut Exchange<'_>,
        graph: &mut ClockGraph,
        is_hosted: bool,
    ) -> Outcome<()> {
        if is_hosted {
            self.retime_on_host(exchange, graph).await?;
        } else {
            let Self { actions, state, .. } = self;
            if let Some(mut part) = exchange.local(|_, _| Ok(ChunkRetiming::new(actions, state, graph))) {
                exchange.run_to_completion(&mut part).await;
            }
        }
        exchange.local(|_, _| {
            self.actions.clear();
            for (activity, nanos) in self.state.waits.drain(..) {
                self.mpi_nanos.resize(self.mpi_nanos.len().max(activity as usize + 1), PerNetwork::default());
                let sum = &mut self.mpi_nanos[activity as usize];
                *sum = PerNetwork::from_fn(|network| sum[network] + nanos[network]);
            }
            Ok(())
        });
        Ok(())
    }

    /// Sends the chunk's work to the host, which returns the new state and the values of the clocks.
    async fn retime_on_host(&mut self, exchange: &mut Exchange<'_>, graph: &mut ClockGraph) -> Outcome<()> {
        let is_host = exchange.tree.rank() == HOST;
        if !is_host {
            exchange.local(|_, outgoing| {
                outgoing.send(HOST, (&self.actions, &self.state, &*graph));
                Ok(())
            });
        }
        exchange.deliver_all().await?;
        if is_host {
            exchange.local(|received, outgoing| {
                let mut guests: Vec<(Vec<RetimingAction>, RetimingState, ClockGraph)> = Vec::new();
                received.read(|_, work| guests.push(work))?;
                let mut parts = vec![ChunkRetiming::new(&self.actions, &mut self.state, graph)];
                parts
                    .extend(guests.iter_mut().map(|(actions, state, graph)| ChunkRetiming::new(actions, state, graph)));
                run_on_host(&mut parts)?;
                for ((_, state, graph), rank) in guests.iter().zip(HOST + 1..) {
                    outgoing.send(rank, (state, &graph.values));
                }
                Ok(())
            });
        }
        exchange.deliver_all().await?;
        exchange.local(|received, _| received.read(|_, results| (self.state, graph.values) = results));
        Ok(())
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
