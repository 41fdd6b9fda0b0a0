//! The model of the network: a message takes a latency, plus a time for each byte.
//!
//! In a job on several hosts, the network is what lies between those. On one host, it is what lies between any two ranks.

use popmeter_cube::Anchor;
use popmeter_trace::{Pattern, RankDescription, RunDescription};
use serde::Serialize;

use super::calls::{MatchedWindow, Member, NO_CALL};
use super::window::{WindowGraph, entry, exit};

/// The latency is fitted to transfers of at most the first size, and the bandwidth to those of at least the second.
const SMALL_BYTES: f64 = 1024.0;
const LARGE_BYTES: f64 = 8192.0;

#[derive(Clone, Debug, Serialize)]
pub struct Network {
    /// In seconds. `None` if no small message was waited for.
    pub latency: Option<f64>,
    /// In bytes per second. `None` if no large message was waited for.
    pub bandwidth: Option<f64>,
    /// Whether the job is on several hosts.
    pub between_hosts: bool,
    /// For each rank, a number that is the same for those with no network between them.
    #[serde(skip)]
    endpoints: Vec<u64>,
}

/// How often an operation crosses the network one after another, and with how many bytes in all.
#[derive(Clone, Copy, Default)]
pub struct Crossings {
    pub latencies: f32,
    pub bytes: f32,
}

/// The value that a quarter of all are below. A call that waits for a message may have more to do after it has arrived, so
/// the shorter times are the truer ones.
fn lower_quartile(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    let index = values.len().checked_sub(1)? / 4;
    Some(*values.select_nth_unstable_by(index, f64::total_cmp).1)
}

impl Network {
    /// Fits the model to the transfers whose receivers were waiting already, so that their whole time can be seen.
    pub(super) fn fit(
        ranks: &[RankDescription],
        windows: &[MatchedWindow],
        run: &RunDescription,
        anchor: &Anchor,
    ) -> Self {
        let between_hosts = ranks.iter().any(|rank| rank.host != ranks[0].host);
        let endpoints = ranks.iter().zip(0..).map(|(rank, number)| if between_hosts { rank.host } else { number });
        let mut network = Self { latency: None, bandwidth: None, between_hosts, endpoints: endpoints.collect() };
        let (mut of_messages, mut of_collectives) = (Vec::new(), Vec::new());
        for MatchedWindow { graph, messages, collectives, .. } in windows {
            // The nanoseconds from a partner's entry to the exit from a call that was entered before that and is not cut.
            let after = |started: f64, call: u32| {
                let is_seen = call != NO_CALL && graph.time(entry(call)) < started;
                let left = is_seen.then(|| graph.time(exit(call)))?;
                let is_cut = graph.description.is_cut && left >= graph.relative(graph.description.time.end);
                (!is_cut).then_some(left - started)
            };
            for message in messages.iter().filter(|message| !message.is_probe) {
                let latencies = if message.bytes >= run.rendezvous { HANDSHAKE_LATENCIES + 1.0 } else { 1.0 };
                let nanos = after(graph.time(entry(message.send.started)), message.receive.completed);
                let crossings = Crossings { latencies, bytes: message.bytes as f32 };
                if network.lies_between(message.send.rank, message.receive.rank) {
                    of_messages.extend(nanos.map(|nanos| (crossings, nanos)));
                }
            }
            for members in
                collectives.iter().filter(|all| matches!(all[0].pattern, Pattern::Barrier | Pattern::AllToAll))
            {
                let last = members.iter().map(|it| graph.time(entry(it.operation.started))).fold(0.0, f64::max);
                let nanos = members.iter().find_map(|member| after(last, member.operation.completed));
                let crossings = network.crossings(members, graph, anchor);
                of_collectives.extend(nanos.filter(|_| crossings.latencies > 0.0).map(|nanos| (crossings, nanos)));
            }
        }
        let fit = |of: &dyn Fn(Crossings, f64) -> Option<f64>| {
            let on = |all: &[(Crossings, f64)]| lower_quartile(all.iter().filter_map(|&(way, nanos)| of(way, nanos)));
            on(&of_messages).or_else(|| on(&of_collectives)).filter(|&nanos| nanos > 0.0)
        };
        let latency =
            fit(&|way, nanos| (f64::from(way.bytes) <= SMALL_BYTES).then(|| nanos / f64::from(way.latencies)));
        let per_byte = fit(&|way, nanos| {
            let (for_latency, bytes) = (latency.unwrap_or(0.0) * f64::from(way.latencies), f64::from(way.bytes));
            (bytes >= LARGE_BYTES).then(|| (nanos - for_latency) / bytes)
        });
        (network.latency, network.bandwidth) = (latency.map(|nanos| nanos / 1e9), per_byte.map(|nanos| 1e9 / nanos));
        network
    }

    pub(crate) fn latency_nanos(&self) -> f64 {
        self.latency.map_or(0.0, |seconds| seconds * 1e9)
    }

    pub(crate) fn nanos_per_byte(&self) -> f64 {
        self.bandwidth.map_or(0.0, |bandwidth| 1e9 / bandwidth)
    }

    pub(super) fn nanos(&self, way: Crossings) -> f64 {
        (f64::from(way.latencies) * self.latency_nanos() + f64::from(way.bytes) * self.nanos_per_byte()).round()
    }

    pub(super) fn lies_between(&self, a: u32, b: u32) -> bool {
        self.endpoints[a as usize] != self.endpoints[b as usize]
    }

    /// A collective operation among P endpoints takes log2(P) steps, or P - 1 if each has a block for each other. A buffer of
    /// such blocks crosses the network once. One that is reduced or broadcast does so in each step, but at most twice, since
    /// libraries split large ones.
    pub(super) fn crossings(&self, members: &[Member], graph: &WindowGraph, anchor: &Anchor) -> Crossings {
        let mut endpoints = Vec::from_iter(members.iter().map(|member| self.endpoints[member.operation.rank as usize]));
        endpoints.sort_unstable();
        endpoints.dedup();
        if endpoints.len() < 2 || members[0].pattern == Pattern::Finalize {
            return Crossings::default();
        }
        let name = &anchor.region_of(graph.calls[members[0].operation.started as usize].cnode as usize).name;
        let tree_steps = endpoints.len().next_power_of_two().ilog2() as f32;
        let bytes = members.iter().map(|member| member.bytes).max().unwrap_or(0) as f32;
        let others = (endpoints.len() - 1) as f32;
        let in_blocks = bytes * others / (others + 1.0);
        match name {
            _ if name.contains("toall") => Crossings { latencies: others, bytes: in_blocks },
            _ if name.contains("ather") || name.contains("catter") => {
                Crossings { latencies: tree_steps, bytes: in_blocks }
            }
            _ => Crossings { latencies: tree_steps, bytes: bytes * tree_steps.min(2.0) },
        }
    }
}

/// Before the data of a rendezvous, the sender asks and the receiver answers.
pub const HANDSHAKE_LATENCIES: f32 = 2.0;
