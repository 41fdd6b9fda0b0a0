//! Re-times a master on the ideal networks: all but MPI keeps its length, and a call ends as soon as it may.
//!
//! It keeps how far the ideal time is behind the real one, so only MPI calls take any work.

use std::collections::VecDeque;

use popmeter_metrics::IdealNetwork;

use crate::Measure;
use crate::exchange::{Flow, Outbox};
use crate::graph::{Graph, Port, Times};
use crate::totals::{ActivityId, Spot, Totals};

enum Action {
    /// A call that is entered at `time` makes its ideal time known.
    Give {
        port: Port,
        time: u64,
        by_worker: bool,
    },
    Await(Dependency),
    /// Real time that takes none on each ideal network.
    Skip(Times),
    Fork,
}

/// A master's call cannot end before `clock`.
#[derive(Clone, Copy)]
pub struct Dependency {
    pub clock: Port,
    pub entered: u64,
    pub activity: ActivityId,
    pub is_rendezvous: bool,
    /// Whether the real times fail to prove that it cannot be part of a cycle.
    pub is_doubtful: bool,
}

#[derive(Default)]
pub struct Ideal {
    /// With whether the master is in a parallel region.
    actions: VecDeque<(Action, bool)>,
    regions: u32,
    lag: [i64; 3],
    /// Workers keep their distance from the fork.
    lag_at_fork: [i64; 3],
    /// By activity.
    waited: Vec<Times>,
    drops_doubtful: bool,
    pub ignored: u64,
}

fn times(time: u64, lag: [i64; 3]) -> Times {
    lag.map(|lag| time.saturating_add_signed(-lag))
}

impl Ideal {
    pub fn starting_at(start: u64) -> Self {
        Self { lag: [start as i64; 3], lag_at_fork: [start as i64; 3], ..Self::default() }
    }

    fn push(&mut self, action: Action) {
        self.actions.push_back((action, self.regions > 0));
    }

    pub fn give(&mut self, port: Port, time: u64, by_worker: bool) {
        self.push(Action::Give { port, time, by_worker });
    }

    pub fn depend(&mut self, dependency: Dependency) {
        self.push(Action::Await(dependency));
    }

    pub fn skip(&mut self, nanos: u64) {
        let skipped = [nanos, nanos, if self.regions > 0 { 0 } else { nanos }];
        match self.actions.back_mut() {
            Some((Action::Skip(sum), _)) => sum.iter_mut().zip(skipped).for_each(|(sum, nanos)| *sum += nanos),
            _ => self.push(Action::Skip(skipped)),
        }
    }

    /// A call that would take no time keeps its length after all.
    pub fn keep(&mut self, activity: ActivityId, nanos: u64) {
        let kept = [nanos, nanos, if self.regions > 0 { 0 } else { nanos }];
        self.waited_in(activity).iter_mut().zip(kept).for_each(|(sum, nanos)| *sum += nanos);
    }

    pub fn fork(&mut self) {
        if self.regions == 0 {
            self.push(Action::Fork);
        }
        self.regions += 1;
    }

    pub fn join(&mut self) {
        self.regions = self.regions.saturating_sub(1);
    }

    fn waited_in(&mut self, activity: ActivityId) -> &mut Times {
        self.waited.resize(self.waited.len().max(activity as usize + 1), [0; 3]);
        &mut self.waited[activity as usize]
    }

    fn wait(&mut self, dependency: &Dependency, until: Times, in_region: bool) {
        let entered = times(dependency.entered, self.lag);
        let applies = [true, !dependency.is_rendezvous, !in_region];
        for variant in (0..3).filter(|&variant| applies[variant] && until[variant] > entered[variant]) {
            let waited = until[variant] - entered[variant];
            self.lag[variant] -= waited as i64;
            self.waited_in(dependency.activity)[variant] += waited;
        }
    }

    /// The ideal times at the real `time`, which no action that is done may be after.
    pub fn at(&self, time: u64) -> Times {
        times(time, self.lag)
    }

    pub fn charge(&self, totals: &mut Totals) {
        for (waited, activity) in self.waited.iter().zip(0..) {
            for (&nanos, variant) in waited.iter().zip(IdealNetwork::ALL).filter(|&(&nanos, _)| nanos > 0) {
                totals.add(Measure::Ideal(variant), Spot { activity, location: 0 }, nanos as f64);
            }
        }
    }
}

/// Does the actions of one stretch.
pub struct Retiming<'a> {
    ideal: &'a mut Ideal,
    graph: &'a mut Graph,
}

impl<'a> Retiming<'a> {
    pub fn new(ideal: &'a mut Ideal, graph: &'a mut Graph) -> Self {
        ideal.drops_doubtful = false;
        graph.start();
        Self { ideal, graph }
    }
}

impl Flow for Retiming<'_> {
    type Message = (Port, Times);

    fn receive(&mut self, _: u32, (port, times): Self::Message) {
        self.graph.deliver(port, times);
    }

    fn advance(&mut self, outbox: &mut Outbox) -> bool {
        let Self { ideal, graph } = self;
        while let Some(&(ref action, in_region)) = ideal.actions.front() {
            match *action {
                Action::Give { port, time, by_worker } => {
                    graph.deliver(port, times(time, if by_worker { ideal.lag_at_fork } else { ideal.lag }));
                }
                Action::Skip(nanos) => ideal.lag.iter_mut().zip(nanos).for_each(|(lag, nanos)| *lag += nanos as i64),
                Action::Fork => ideal.lag_at_fork = ideal.lag,
                Action::Await(dependency) => {
                    graph.pass_on(outbox);
                    match graph.times(dependency.clock) {
                        Some(until) => ideal.wait(&dependency, until, in_region),
                        None if dependency.is_doubtful && ideal.drops_doubtful => ideal.ignored += 1,
                        None => return false,
                    }
                }
            }
            ideal.actions.pop_front();
        }
        graph.pass_on(outbox);
        graph.missing == 0
    }

    fn lull(&mut self) {
        self.ideal.drops_doubtful = true;
    }
}
