//! Groups neighbouring locations into columns, for a page that has no room for each location's values. A column never
//! crosses a branch of the system tree unless it has to: threads are grouped first, then processes, then hosts.

use std::collections::BTreeMap;

use popmeter_cube::Anchor;
use serde::Serialize;

/// Locations whose values the page shows only together.
#[derive(Debug, PartialEq, Serialize)]
pub struct SummaryColumn {
    name: String,
    /// The process that the column lies in, if it lies in one. Cube calls a process a location group.
    group: Option<usize>,
    /// Otherwise the node of the system tree that it lies in, if there is one.
    node: Option<usize>,
    locations: Vec<usize>,
}

/// Where a column lies in the system tree, as its fields `group` and `node` say it.
type ColumnParent = (Option<usize>, Option<usize>);

/// A thread, a process or a host, which a column holds either whole or not at all.
struct ColumnMember<'a> {
    name: &'a str,
    locations: Vec<usize>,
}

/// The threads, the processes or the hosts of a run: by their parent, and then by their own index.
type SystemLevel<'a> = BTreeMap<ColumnParent, BTreeMap<usize, ColumnMember<'a>>>;

/// The levels at which locations can be grouped, from the finest: threads by process, processes by host, hosts by their
/// parent, and all hosts together.
fn levels(anchor: &Anchor) -> [SystemLevel<'_>; 4] {
    let mut levels = <[SystemLevel<'_>; 4]>::default();
    for (index, location) in anchor.locations.iter().enumerate() {
        let process = &anchor.groups[location.group];
        let host = &anchor.system[process.node];
        let places = [
            ((Some(location.group), None), index, &location.name),
            ((None, Some(process.node)), location.group, &process.name),
            ((None, host.parent), process.node, &host.name),
            ((None, None), process.node, &host.name),
        ];
        for (level, (parent, member, name)) in levels.iter_mut().zip(places) {
            let siblings = level.entry(parent).or_default();
            siblings.entry(member).or_insert(ColumnMember { name, locations: Vec::new() }).locations.push(index);
        }
    }
    levels
}

/// Groups the locations into as many columns as possible, up to `most`, but into at least one.
pub fn columns(anchor: &Anchor, most: usize) -> Vec<SummaryColumn> {
    let most = most.max(1);
    let level = levels(anchor).into_iter().find(|level| level.len() <= most).expect("the last level has one parent");
    let count = |size: usize| level.values().map(|members| members.len().div_ceil(size)).sum::<usize>();
    // The smallest number of members in a column that gives few enough columns.
    let size = 1 + Vec::from_iter(1..=anchor.locations.len()).partition_point(|&size| count(size) > most);
    let mut columns = Vec::new();
    for ((group, node), members) in level {
        for together in Vec::from_iter(members.into_values()).chunks(size) {
            let name = match together {
                [first, .., last] => format!("{} … {}", first.name, last.name),
                _ => together[0].name.to_owned(),
            };
            let locations = together.iter().flat_map(|member| &member.locations).copied().collect();
            columns.push(SummaryColumn { name, group, node, locations });
        }
    }
    columns
}

impl SummaryColumn {
    /// Combines the values that the column's locations have in `row`.
    pub fn value(&self, row: &[f64], combine: impl Fn(f64, f64) -> f64) -> f64 {
        self.locations.iter().map(|&location| row[location]).fold(0.0, combine)
    }
}

#[cfg(test)]
mod tests {
    use popmeter_cube::{Group, Location, SystemNode};

    use super::*;

    /// Two hosts with three ranks of two threads each.
    fn anchor() -> Anchor {
        let node = |(parent, name): (_, &str)| SystemNode { parent, name: name.into(), ..SystemNode::default() };
        let group = |rank: usize| Group { node: 1 + rank / 3, name: format!("r{rank}"), ..Group::default() };
        let thread = |at: usize| Location { group: at / 2, name: format!("t{}", at % 2), ..Location::default() };
        Anchor {
            system: [(None, "machine"), (Some(0), "a"), (Some(0), "b")].map(node).into(),
            groups: (0..6).map(group).collect(),
            locations: (0..12).map(thread).collect(),
            ..Anchor::default()
        }
    }

    #[test]
    fn columns_follow_the_system_tree() {
        let names = |most| Vec::from_iter(columns(&anchor(), most).into_iter().map(|column| column.name)).join(", ");
        assert_eq!(names(12), ["t0, t1"; 6].join(", "));
        assert_eq!(names(11), ["t0 … t1"; 6].join(", "));
        assert_eq!(names(5), "r0 … r1, r2, r3 … r4, r5");
        assert_eq!(names(3), "r0 … r2, r3 … r5");
        assert_eq!(names(0), "a … b");
    }

    #[test]
    fn each_location_is_in_one_column() {
        for most in 0..14 {
            let locations = columns(&anchor(), most).into_iter().flat_map(|column| column.locations);
            assert_eq!(Vec::from_iter(locations), Vec::from_iter(0..12));
        }
    }
}
