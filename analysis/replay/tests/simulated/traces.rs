//! Writes the trace of a made-up run, as the reduction would, and makes up the profile that it refers to.
//!
//! The computation after a call at node `n` is all in a function of its own, `after_n`.

use std::cell::RefCell;
use std::collections::BTreeMap;

use popmeter_cube::{Anchor, Cnode, Region};
use popmeter_replay::{TraceLimits, TraceWriter};
use popmeter_trace::{Chunk, Part, RankDescription, Record, RunDescription, ThreadKind, TimeByPath, Trace, preamble};
use popmeter_transport::{Outcome, Transport};
use popmeter_whatif::PathSet;

use crate::harness::{BODY, NODES, PARALLEL, RENDEZVOUS, RankLog, ReplayOptions, TEAM_BARRIER, replay_and};

/// For each rank, and by thread and node, the nanoseconds of computation after the calls.
pub type Computation = Vec<BTreeMap<(u32, u32), u64>>;

/// The cnode of a node's call. That of the function after it is the next.
fn cnode_of(node: u32) -> u32 {
    1 + 2 * node
}

pub fn anchor() -> Anchor {
    let mut anchor = Anchor::default();
    let mut add = |parent, name: String, paradigm: &str, role: &str| {
        anchor.cnodes.push(Cnode { parent, region: anchor.regions.len(), site: None });
        anchor.regions.push(Region { name, paradigm: paradigm.into(), role: role.into(), ..Region::default() });
    };
    add(None, "program".into(), "measurement", "artificial");
    for node in 0..=TEAM_BARRIER {
        let (parent, paradigm, role) = match node {
            0 => (0, "compiler", "function"),
            1..NODES => (0, "mpi", "function"),
            PARALLEL => (0, "openmp", "workshare"),
            BODY => (0, "openmp", "parallel"),
            _ => (cnode_of(BODY), "openmp", "barrier"),
        };
        add(Some(parent as usize), format!("call_{node}"), paradigm, role);
        let parent = if node >= BODY { cnode_of(BODY) } else { 0 };
        add(Some(parent as usize), format!("after_{node}"), "compiler", "function");
    }
    anchor
}

fn paths(is_named: impl Fn(u32) -> bool) -> PathSet {
    let anchor = anchor();
    PathSet::with_callees(&anchor, (0..anchor.cnodes.len() as u32).map(is_named).collect())
}

pub fn calls_at(node: u32) -> PathSet {
    paths(|cnode| cnode == cnode_of(node))
}

pub fn function_after(nodes: &[u32]) -> PathSet {
    paths(|cnode| nodes.iter().any(|&node| cnode == cnode_of(node) + 1))
}

/// The file of a trace with at most so many `bytes` of records for each rank.
pub fn write(ranks: Vec<RankLog>, bytes: Option<u64>, computation: &Computation) -> Outcome<Vec<u8>> {
    let runtime = ranks.iter().map(|rank| rank.end).max().unwrap() - ranks[0].start;
    let workers = ranks[0].workers as usize;
    let file = RefCell::new(preamble());
    let results = replay_and(ranks, ReplayOptions::default(), async |transport, _, log| {
        let mut sink = |bytes: &[u8]| file.borrow_mut().extend(bytes);
        let mut writer = TraceWriter::new(transport, &mut sink);
        let (start, limits) = (log.job_start, bytes.map(|bytes| TraceLimits { bytes, is_late: &|| false }));
        let traced = log.write_records(transport, &mut writer, limits).await?;
        let time = |(&(thread, node), &nanos)| TimeByPath {
            thread,
            node,
            is_inside: false,
            parts: vec![Part { cnode: cnode_of(node) + 1, nanos, is_useful: true }],
        };
        let description = RankDescription {
            start,
            threads: [vec![ThreadKind::Master], vec![ThreadKind::Worker; workers]].concat(),
            cnodes: (0..=TEAM_BARRIER).map(|node| (node, cnode_of(node))).collect(),
            times: computation.get(transport.rank() as usize).into_iter().flatten().map(time).collect(),
            ..RankDescription::default()
        };
        writer.write_of_each_rank(&Chunk::Rank(transport.rank(), description).framed()).await?;
        let run =
            RunDescription { ranks: transport.size(), start, runtime, rendezvous: RENDEZVOUS, ..Default::default() };
        Ok(Chunk::Run(run, traced.windows).framed())
    });
    let end = results.into_iter().collect::<Outcome<Vec<_>>>()?.swap_remove(0);
    Ok([file.into_inner(), end].concat())
}

/// The trace of a whole run, and the computation that a recorder would have measured in it. `record` is called twice.
pub fn whole(record: impl Fn() -> Vec<RankLog>) -> (Vec<u8>, Computation) {
    let file = write(record(), None, &Vec::new()).unwrap();
    let trace = Trace::read(&file).unwrap();
    let of_rank = |parts: &Vec<&[u8]>| {
        let (bytes, mut sums, mut time) = (parts.concat(), BTreeMap::new(), 0);
        // For each thread that computes, its latest node and when it has left that.
        let (mut rest, mut latest, mut last_thread) = (&bytes[..], BTreeMap::new(), 0);
        while !rest.is_empty() {
            match Record::read(&mut rest).unwrap() {
                Record::Call { thread, node, delay, length } => {
                    (time, last_thread) = (time + delay, thread);
                    if let Some((before, left)) = latest.insert(thread, (node, time + length)) {
                        *sums.entry((thread, before)).or_default() += time - left;
                    }
                }
                Record::Fork { .. } | Record::Arrive => _ = latest.remove(&last_thread),
                _ => {}
            }
        }
        sums
    };
    let computation = trace.windows[0].records.values().map(of_rank).collect();
    (write(record(), None, &computation).unwrap(), computation)
}
