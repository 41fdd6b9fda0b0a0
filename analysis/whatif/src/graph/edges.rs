//! Turns the matched operations of a window into edges. The rules for who depends on whom are here.

use popmeter_cube::Anchor;
use popmeter_trace::{Pattern, RunDescription, SendMode};

use super::activities::UNCHANGED;
use super::calls::{MatchedMessage, MatchedWindow, Member, NO_CALL};
use super::network::{Crossings, HANDSHAKE_LATENCIES, Network};
use super::window::{Dependency, Edge, Message, NO_POINT, Point, PointId, WindowGraph, entry, exit};

/// A small send that was still in its call when the receive came has waited for that only if it had been there for so many
/// nanoseconds. Otherwise it is chance.
const SHORTEST_LATE_RECEIVER: f64 = 5000.0;

struct Connector<'a> {
    graph: WindowGraph,
    network: &'a Network,
    run: &'a RunDescription,
}

/// A call that depends on some members of a collective operation or a barrier.
struct Dependant {
    call: u32,
    /// On how many of the contributions it depends, from the first on.
    contributions: usize,
}

pub fn connect(window: MatchedWindow, network: &Network, run: &RunDescription, anchor: &Anchor) -> WindowGraph {
    let MatchedWindow { graph, messages, collectives, team_barriers } = window;
    let mut connector = Connector { graph, network, run };
    messages.iter().for_each(|message| connector.add_message(message));
    for members in collectives {
        let crossings = network.crossings(&members, &connector.graph, anchor);
        connector.add_collective(members, crossings);
    }
    for calls in team_barriers {
        connector.wait_for_earlier(calls.clone(), calls.into_iter(), Dependency::TeamBarrier, Crossings::default());
    }
    connector.graph
}

impl Connector<'_> {
    fn entered(&self, call: u32) -> f64 {
        self.graph.time(entry(call))
    }

    fn left(&self, call: u32) -> f64 {
        self.graph.time(exit(call))
    }

    /// Makes the exit from `call` depend on `from`. The edge is as long as the network says, unless the call was left sooner.
    /// It goes back in time by no more than two clocks may differ, so that a wrong match makes a replay longer than the run.
    fn depend(&mut self, call: u32, from: PointId, dependency: Dependency, way: Crossings) {
        let available = self.left(call) - self.graph.time(from);
        let nanos = self.network.nanos(way).min(available).max(-(self.run.clock_uncertainty as f64));
        let Crossings { latencies, bytes } = way;
        self.graph.edges.push(Edge { from, to: exit(call), nanos, latencies, bytes, dependency });
    }

    fn add_message(&mut self, &MatchedMessage { send, receive, bytes, mode, is_probe }: &MatchedMessage) {
        let crosses = self.network.lies_between(send.rank, receive.rank);
        let way = |latencies, bytes| if crosses { Crossings { latencies, bytes } } else { Crossings::default() };
        if is_probe {
            return self.depend(receive.completed, entry(send.started), Dependency::LateSender, way(1.0, 0.0));
        }
        let is_large = mode == SendMode::Standard && bytes >= self.run.rendezvous;
        let handshake = if is_large { HANDSHAKE_LATENCIES } else { 0.0 };
        let (from_send, from_receive) = (way(1.0 + handshake, bytes as f32), way(handshake, bytes as f32));
        // Most MPI libraries move a large message only while its receiver is in a call. That shows in the time of the call
        // that completes the receive, which then takes the place of the one that has posted it.
        let is_moved_on_completion = is_large && receive.completed != NO_CALL && {
            let both_there = self.entered(receive.completed).max(self.entered(send.started));
            self.left(receive.completed) - both_there >= self.network.nanos(way(0.0, bytes as f32)) / 2.0
        };
        let posted = if is_moved_on_completion { receive.completed } else { receive.started };
        if receive.completed != NO_CALL {
            self.graph.messages.push(Message { send: send.started, receive: receive.completed, bytes });
            self.depend(receive.completed, entry(send.started), Dependency::LateSender, from_send);
            if is_large {
                self.depend(receive.completed, entry(posted), Dependency::LateSender, from_receive);
            }
        }
        if send.completed == NO_CALL || mode == SendMode::Buffered {
            return;
        }
        let came_in_time = |call: &u32| self.entered(*call) <= self.left(send.completed);
        let Some(posted) = [posted, receive.started].into_iter().find(came_in_time) else { return };
        if is_large {
            self.depend(send.completed, entry(posted), Dependency::LateReceiver, from_receive);
            self.depend(send.completed, entry(send.started), Dependency::LateReceiver, from_send);
        } else if mode == SendMode::Synchronous {
            self.depend(send.completed, entry(posted), Dependency::LateReceiver, way(1.0, 0.0));
            self.depend(send.completed, entry(send.started), Dependency::LateReceiver, way(2.0, bytes as f32));
        } else if send.started == send.completed
            && self.entered(posted) - self.entered(send.completed) >= SHORTEST_LATE_RECEIVER
        {
            self.depend(send.completed, entry(posted), Dependency::LateReceiver, way(0.0, 0.0));
        }
    }

    fn add_collective(&mut self, mut members: Vec<Member>, way: Crossings) {
        members.retain(|member| member.pattern != Pattern::Empty);
        let starts = |is_wanted: fn(&Member) -> bool| {
            members.iter().filter(|member| is_wanted(member)).map(|member| member.operation.started).collect()
        };
        let completions = |is_wanted: fn(&Member) -> bool| {
            let wanted = members.iter().filter(move |member| is_wanted(member));
            wanted.map(|member| member.operation.completed).filter(|&call| call != NO_CALL)
        };
        let [all, root, others]: [fn(&Member) -> bool; 3] =
            [|_| true, |member| member.is_root, |member| !member.is_root];
        let (contributors, dependants, dependency) = match members.first().map(|member| member.pattern) {
            Some(Pattern::Barrier) => (all, all, Dependency::Barrier),
            Some(Pattern::AllToAll) => (all, all, Dependency::AllToAll),
            Some(Pattern::Finalize) => (all, all, Dependency::Finalize),
            Some(Pattern::OneToAll) => (root, others, Dependency::LateBroadcast),
            Some(Pattern::AllToOne) => (others, root, Dependency::EarlyReduce),
            Some(Pattern::Scan) => return self.add_scan(members, way),
            Some(Pattern::Empty) | None => return,
        };
        let blocks = members[0].operation.started == members[0].operation.completed;
        let dependency = if blocks { dependency } else { Dependency::NonBlocking };
        self.wait_for_earlier(starts(contributors), completions(dependants), dependency, way);
    }

    /// Each member depends on those before it in the communicator.
    fn add_scan(&mut self, mut members: Vec<Member>, way: Crossings) {
        members.sort_by_key(|member| member.position);
        let starts = Vec::from_iter(members.iter().map(|member| member.operation.started));
        let completions = members.iter().enumerate().filter(|(_, member)| member.operation.completed != NO_CALL);
        let dependants =
            completions.map(|(contributions, it)| Dependant { call: it.operation.completed, contributions });
        self.wait_for_first(&starts, dependants.collect(), Dependency::EarlyScan, way);
    }

    /// Each of the `dependants` waits for those of the `starts` that came before it was left. It cannot have needed the others.
    fn wait_for_earlier(
        &mut self,
        mut starts: Vec<u32>,
        dependants: impl Iterator<Item = u32>,
        dependency: Dependency,
        way: Crossings,
    ) {
        starts.sort_by(|&a, &b| self.entered(a).total_cmp(&self.entered(b)));
        let with_count = |call| {
            let left = self.left(call) + self.run.clock_uncertainty as f64;
            Dependant { call, contributions: starts.partition_point(|&start| self.entered(start) <= left) }
        };
        self.wait_for_first(&starts, dependants.map(with_count).collect(), dependency, way);
    }

    /// Adds a point for the last entry among as many of the `starts` as any dependant needs. Each such point builds on the one
    /// before, so that the edges do not grow as the square of the members.
    fn wait_for_first(
        &mut self,
        starts: &[u32],
        mut dependants: Vec<Dependant>,
        dependency: Dependency,
        way: Crossings,
    ) {
        dependants.retain(|dependant| dependant.contributions > 0);
        dependants.sort_by_key(|dependant| dependant.contributions);
        let (mut covered, mut last_entry) = (0, None);
        for Dependant { call, contributions } in dependants {
            if contributions > covered {
                let point = self.graph.points.len() as PointId;
                let mut time = 0f64;
                for from in starts[covered..contributions].iter().copied().map(entry).chain(last_entry) {
                    time = time.max(self.graph.time(from));
                    self.graph.edges.push(Edge::immediate(from, point, dependency));
                }
                self.graph.points.push(Point {
                    time,
                    own_nanos: 0.0,
                    previous: NO_POINT,
                    activity: UNCHANGED,
                    edges_end: 0,
                });
                (covered, last_entry) = (contributions, Some(point));
            }
            last_entry.into_iter().for_each(|from| self.depend(call, from, dependency, way));
        }
    }
}
