//! Sums up the readings of all nodes' meters, for the profile.

use std::collections::BTreeMap;

use popmeter_pop::{Energy, MemoryTraffic, NodeRecord};
use popmeter_recording::NodeReadings;

use crate::definitions::job::RankDescription;

/// Whether `ranks` have a thread for each core of their node, and may use all cores. Other jobs can run on any others.
fn fills(node: &NodeReadings, ranks: &[&RankDescription]) -> bool {
    let threads: u32 = ranks.iter().map(|rank| 1 + rank.workers + rank.pool).sum();
    let is_allowed = |cpu: &u32| ranks.iter().flat_map(|rank| &rank.cpus).any(|cpus| cpus.contains(cpu));
    (1..=threads as usize).contains(&node.cores.len()) && node.cores.iter().all(|core| core.iter().any(is_allowed))
}

/// `None` if no rank has read its node's meters. A node counts once, however many of its ranks have.
pub fn of(ranks: &[RankDescription]) -> Option<NodeRecord> {
    let mut by_host = BTreeMap::<&str, Vec<&RankDescription>>::new();
    ranks.iter().for_each(|rank| by_host.entry(&rank.host).or_default().push(rank));
    let read = Vec::from_iter(
        by_host.values().filter_map(|ranks| Some((ranks.iter().find_map(|it| it.node.as_deref())?, ranks))),
    );
    let nodes = Vec::from_iter(read.iter().map(|&(node, _)| node));
    nodes.first()?;
    let are_all_read = match nodes.len() == by_host.len() {
        true => Ok(()),
        false => Err("a reading of each node, which its first rank takes".to_owned()),
    };
    let may_be_shared = !read.iter().all(|(node, ranks)| fills(node, ranks));
    let per_node = |amount: f64, node: &NodeReadings| amount * 1e9 / node.nanos.max(1) as f64 / nodes.len() as f64;
    let energy = are_all_read.clone().and_then(|()| {
        let mut sum = Energy { joules: 0.0, watts: 0.0, source: String::new(), may_be_shared };
        for node in &nodes {
            let (joules, source) = node.energy.clone()?;
            if !sum.source.is_empty() && sum.source != source {
                return Err("nodes that all have the same kind of meter".to_owned());
            }
            sum = Energy { joules: sum.joules + joules, watts: sum.watts + per_node(joules, node), source, ..sum };
        }
        Ok(sum)
    });
    let memory_traffic = are_all_read.and_then(|()| {
        let mut by_socket = Vec::new();
        for node in &nodes {
            let bytes = node.traffic.as_ref()?;
            by_socket.resize(by_socket.len().max(bytes.len()), 0.0);
            by_socket.iter_mut().zip(bytes).for_each(|(rate, &bytes)| *rate += per_node(bytes, node));
        }
        Ok(MemoryTraffic { bytes_per_second: by_socket.iter().sum(), by_socket, may_be_shared })
    });
    Some(NodeRecord { energy, memory_traffic })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A rank of two threads on a node of four cores. If it has `joules`, it has read the meters over two seconds.
    fn rank(host: &str, joules: Option<f64>) -> RankDescription {
        let read = |joules| NodeReadings {
            nanos: 2_000_000_000,
            cores: (0..4).map(|core| vec![core, core + 4]).collect(),
            energy: Ok((joules, "all".into())),
            traffic: Ok(vec![joules * 1e6, 0.0]),
        };
        let (host, program, node) = (host.into(), String::new(), joules.map(read).map(Box::new));
        RankDescription {
            devices: Vec::new(),
            rank: 0,
            host,
            program,
            workers: 1,
            pool: 0,
            helpers: 0,
            grids: Vec::new(),
            cpus: vec![0..=3],
            node,
        }
    }

    #[test]
    fn each_node_counts_once_and_one_with_free_cores_may_be_shared() {
        let full = [rank("a", Some(600.0)), rank("a", Some(601.0)), rank("b", None), rank("b", Some(200.0))];
        let NodeRecord { energy, memory_traffic } = of(&full).unwrap();
        assert_eq!(energy, Ok(Energy { joules: 800.0, watts: 200.0, source: "all".into(), may_be_shared: false }));
        assert_eq!(memory_traffic.unwrap().by_socket, [200e6, 0.0]);
        assert!(of(&full[1..]).unwrap().energy.unwrap().may_be_shared);
        assert!(of(&full[..3]).unwrap().energy.unwrap_err().contains("each node"));
        assert!(of(&full[2..3]).is_none());
        let on_two_cores = full.map(|rank| RankDescription { cpus: vec![0..=1, 4..=5], ..rank });
        assert!(of(&on_two_cores).unwrap().energy.unwrap().may_be_shared);
    }
}
