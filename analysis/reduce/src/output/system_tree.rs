//! Describes where the job ran: Cube's system tree of hosts, processes and threads, and its Cartesian topologies.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use popmeter_cube::{Anchor, Dimension, Group, Location, SystemNode, Topology};
use popmeter_metrics::LocationKind;

use crate::definitions::job::RankDescription;
use crate::input::ReductionScope;

/// Fills in the system tree and the topologies of `anchor`.
///
/// Each location (a thread or a device) is one column of every row of the profile. The columns are ordered by host, then by rank,
/// then by thread. Returns the column of each rank's master thread, which its other threads and its devices follow.
pub fn describe(ranks: &[RankDescription], scope: ReductionScope, anchor: &mut Anchor) -> HashMap<u32, usize> {
    anchor.system = vec![SystemNode { parent: None, name: "machine".into(), class: "machine".into() }];
    let mut node_of_host = HashMap::new();
    for rank in ranks {
        node_of_host.entry(&rank.host).or_insert_with(|| {
            anchor.system.push(SystemNode { parent: Some(0), name: rank.host.clone(), class: "node".into() });
            anchor.system.len() - 1
        });
    }
    let mut by_host: Vec<_> = ranks.iter().collect();
    by_host.sort_by_key(|rank| node_of_host[&rank.host]);

    let mut first_columns = HashMap::new();
    for (group, process) in by_host.into_iter().enumerate() {
        let rank = process.rank;
        let name = if scope == ReductionScope::World { format!("MPI Rank {rank}") } else { "Process".to_owned() };
        anchor.groups.push(Group { node: node_of_host[&process.host], name, rank, kind: "process".into() });
        first_columns.insert(rank, anchor.locations.len());
        // Cube calls a thread's index in its process its rank.
        for (name, thread) in thread_names(process).zip(0..) {
            anchor.locations.push(Location { group, name, rank: thread, kind: "thread".into() });
        }
        for (&number, index) in process.devices.iter().zip(thread_names(process).count() as u32..) {
            let name = LocationKind::Device.location_name(number + 1);
            anchor.locations.push(Location { group, name, rank: index, kind: "gpu".into() });
        }
    }
    anchor.topologies = topologies(ranks, &first_columns);
    first_columns
}

fn thread_names(process: &RankDescription) -> impl Iterator<Item = String> {
    use LocationKind::{Helper, Master, Pool, Worker};
    [(Master, 1), (Worker, process.workers), (Pool, process.pool), (Helper, process.helpers)]
        .into_iter()
        .flat_map(|(kind, count)| (1..=count).map(move |number| kind.location_name(number)))
}

/// One topology for each Cartesian communicator, in which each member is represented by its master thread. Those with
/// the most dimensions come first.
fn topologies(ranks: &[RankDescription], first_columns: &HashMap<u32, usize>) -> Vec<Topology> {
    let mut grids = BTreeMap::<_, Vec<_>>::new();
    for rank in ranks {
        for grid in &rank.grids {
            let key = (Reverse(grid.dimensions.len()), &grid.dimensions, &grid.members);
            grids.entry(key).or_default().push((first_columns[&rank.rank], grid.position.clone()));
        }
    }
    let mut topologies = Vec::new();
    for (((_, dimensions, _), coordinates), number) in grids.into_iter().zip(1..) {
        let shape: Vec<_> = dimensions.iter().map(|(size, _)| size.to_string()).collect();
        let dimension = |(index, &(size, periodic))| Dimension { name: format!("Dimension {index}"), size, periodic };
        topologies.push(Topology {
            name: format!("MPI Cartesian {number} ({})", shape.join(" x ")),
            dimensions: dimensions.iter().enumerate().map(dimension).collect(),
            coordinates,
        });
    }
    topologies
}
