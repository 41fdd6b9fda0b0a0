//! Where the ranks ran: Cube's system tree and topologies.

use std::collections::{BTreeMap, HashMap};

use popmeter_cube::{Anchor, Dimension, Group, Location, SystemNode, Topology};
use popmeter_pop::convention::HELPER_THREAD;
use serde::{Deserialize, Serialize};

use crate::Scope;

/// A rank's place in a Cartesian communicator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grid {
    /// The world ranks of a few members, which tell this grid from others of its shape.
    pub members: Vec<i32>,
    /// Size, and whether it is periodic.
    pub dimensions: Vec<(u32, bool)>,
    pub position: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Rank {
    pub rank: u32,
    pub host: String,
    pub program: String,
    pub workers: u32,
    pub helpers: u32,
    pub grids: Vec<Grid>,
}

/// Fills in the system of `anchor`, and returns each rank's first column. Columns go by host, then by rank.
pub fn describe(ranks: &[Rank], scope: Scope, anchor: &mut Anchor) -> HashMap<u32, usize> {
    anchor.system = vec![SystemNode { parent: None, name: "machine".into(), class: "machine".into() }];
    let mut nodes = HashMap::new();
    for rank in ranks {
        nodes.entry(&rank.host).or_insert_with(|| {
            anchor.system.push(SystemNode { parent: Some(0), name: rank.host.clone(), class: "node".into() });
            anchor.system.len() - 1
        });
    }
    let mut by_host: Vec<_> = ranks.iter().collect();
    by_host.sort_by_key(|rank| nodes[&rank.host]);
    let mut columns = HashMap::new();
    for (group, &&Rank { rank, ref host, workers, helpers, .. }) in by_host.iter().enumerate() {
        let name = if scope == Scope::World { format!("MPI Rank {rank}") } else { "Process".to_owned() };
        anchor.groups.push(Group { node: nodes[host], name, rank, kind: "process".into() });
        columns.insert(rank, anchor.locations.len());
        anchor.locations.extend((0..1 + workers + helpers).map(|thread| {
            let name = match thread {
                0 => "Master thread".to_owned(),
                _ if thread <= workers => format!("OMP thread {thread}"),
                _ => format!("{HELPER_THREAD} {}", thread - workers),
            };
            Location { group, name, rank: thread, kind: "thread".into() }
        }));
    }
    anchor.topologies = topologies(ranks, &columns);
    columns
}

fn topologies(ranks: &[Rank], columns: &HashMap<u32, usize>) -> Vec<Topology> {
    let mut grids = BTreeMap::<_, Vec<_>>::new();
    for rank in ranks {
        for grid in &rank.grids {
            let key = (std::cmp::Reverse(grid.dimensions.len()), &grid.dimensions, &grid.members);
            grids.entry(key).or_default().push((columns[&rank.rank], grid.position.clone()));
        }
    }
    let mut topologies = Vec::new();
    for (((_, dimensions, _), coordinates), number) in grids.into_iter().zip(1..) {
        let shape: Vec<_> = dimensions.iter().map(|(size, _)| size.to_string()).collect();
        let dimension = |(index, &(size, periodic))| Dimension { name: format!("Dimension {index}"), size, periodic };
        let dimensions = dimensions.iter().enumerate().map(dimension).collect();
        topologies.push(Topology {
            name: format!("MPI Cartesian {number} ({})", shape.join(" x ")),
            dimensions,
            coordinates,
        });
    }
    topologies
}
