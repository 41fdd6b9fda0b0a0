//! The union of system trees.
//!
//! Processes match by rank, wherever they ran, since a batch system gives each run other hosts. Each stays on the host
//! that it has in the first operand that has it.

use std::collections::HashMap;
use std::hash::Hash;

use super::pre_order::pre_order;
use crate::model::{Anchor, Group, Location, SystemNode};

/// Pairs each key with the number of equal keys before it, which makes all pairs distinct.
fn numbered<K: Copy + Eq + Hash>(keys: impl Iterator<Item = K>) -> Vec<(K, usize)> {
    let mut seen = HashMap::new();
    keys.map(|key| (key, *seen.entry(key).and_modify(|count| *count += 1).or_insert(0))).collect()
}

/// The result's system tree while it is being built. It has one root, and no node without a process below it.
struct UnitedSystemTree<'a> {
    list: Vec<SystemNode>,
    by_name: HashMap<(usize, (&'a str, usize)), usize>,
}

impl<'a> UnitedSystemTree<'a> {
    /// Adds the nodes of `anchor` that are `needed` and those above them, and gives each one's index here.
    fn join(&mut self, anchor: &'a Anchor, mut needed: Vec<bool>) -> Vec<usize> {
        for (index, node) in anchor.system.iter().enumerate().rev() {
            if let Some(parent) = node.parent {
                needed[parent] |= needed[index];
            }
        }
        let keys = numbered(anchor.system.iter().map(|node| (node.parent, &*node.name)));
        let mut places = vec![0; needed.len()];
        for index in (usize::from(has_one_root(anchor))..needed.len()).filter(|&index| needed[index]) {
            let ((parent, name), ordinal) = keys[index];
            let parent = parent.map_or(0, |parent| places[parent]);
            places[index] = *self.by_name.entry((parent, (name, ordinal))).or_insert_with(|| {
                self.list.push(SystemNode { parent: Some(parent), ..anchor.system[index].clone() });
                self.list.len() - 1
            });
        }
        places
    }
}

fn has_one_root(anchor: &Anchor) -> bool {
    anchor.system.iter().filter(|node| node.parent.is_none()).count() == 1
}

/// Sorts `list`, and gives the new place of each entry.
fn sort<T: Clone, K: Ord>(list: &mut Vec<T>, key: impl Fn(&T) -> K) -> Vec<usize> {
    let mut order: Vec<_> = (0..list.len()).collect();
    order.sort_by_key(|&entry| key(&list[entry]));
    let mut places = vec![0; list.len()];
    order.iter().enumerate().for_each(|(place, &entry)| places[entry] = place);
    *list = order.into_iter().map(|entry| list[entry].clone()).collect();
    places
}

/// Fills in the system of `result`, and gives for each operand the result's location for each of its own.
pub fn unite(anchors: &[&Anchor], result: &mut Anchor) -> Vec<Vec<usize>> {
    let root = match anchors.first().filter(|anchor| has_one_root(anchor)) {
        Some(anchor) => anchor.system[0].clone(),
        None => SystemNode { parent: None, name: "machine".into(), class: "machine".into() },
    };
    let mut nodes = UnitedSystemTree { list: vec![root], by_name: HashMap::new() };
    let (mut groups, mut locations) = (HashMap::new(), HashMap::new());
    let mut columns = Vec::new();
    for &anchor in anchors {
        let group_keys = numbered(anchor.groups.iter().map(|group| (&*group.kind, group.rank)));
        let (mut is_new, mut needed) = (vec![false; anchor.groups.len()], vec![false; anchor.system.len()]);
        for location in anchor.locations.iter().filter(|location| !groups.contains_key(&group_keys[location.group])) {
            (is_new[location.group], needed[anchor.groups[location.group].node]) = (true, true);
        }
        let places = nodes.join(anchor, needed);
        for (index, group) in anchor.groups.iter().enumerate().filter(|&(index, _)| is_new[index]) {
            groups.insert(group_keys[index], result.groups.len());
            result.groups.push(Group { node: places[group.node], ..group.clone() });
        }
        // Thread 0 matches whatever its name, since tools name the master thread differently. For other threads the
        // name counts, because only it tells an OpenMP worker from a thread outside the team.
        let keys = numbered(anchor.locations.iter().map(|Location { group, name, rank, kind }| {
            (groups[&group_keys[*group]], &**kind, *rank, if *rank == 0 { "" } else { &**name })
        }));
        let own = keys.into_iter().zip(&anchor.locations).map(|(key @ ((group, ..), _), location)| {
            *locations.entry(key).or_insert_with(|| {
                result.locations.push(Location { group, ..location.clone() });
                result.locations.len() - 1
            })
        });
        columns.push(own.collect::<Vec<_>>());
    }

    let (order, places) = pre_order(nodes.list.iter().map(|node| node.parent));
    let moved = |node: &SystemNode| SystemNode { parent: node.parent.map(|parent| places[parent]), ..node.clone() };
    result.system = order.into_iter().map(|node| moved(&nodes.list[node])).collect();
    result.groups.iter_mut().for_each(|group| group.node = places[group.node]);
    let places = sort(&mut result.groups, |group| group.node);
    result.locations.iter_mut().for_each(|location| location.group = places[location.group]);
    let places = sort(&mut result.locations, |location| location.group);
    columns.iter_mut().flatten().for_each(|column| *column = places[*column]);

    result.topologies = anchors.first().map(|anchor| anchor.topologies.clone()).unwrap_or_default();
    let coordinates = result.topologies.iter_mut().flat_map(|topology| &mut topology.coordinates);
    coordinates.for_each(|(location, _)| *location = columns[0][*location]);
    columns
}
