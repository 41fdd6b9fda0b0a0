//! The exchange that unifies the definitions, and gives each rank's call paths their numbers in the profile.

use popmeter_transport::{BinomialTree, Failure, Outcome};

use super::job::Definitions;
use crate::attribution::profile::{AttributedValue, RankProfile};
use crate::paths::tree::{CnodeId, PathId};
use crate::stream::cell::{CellPosition, ProfileCell};

/// What one rank brings to the unification.
pub struct RankContribution<'a> {
    /// The definitions of this rank alone.
    pub definitions: Definitions,
    /// The rank's values, if it has a measurement.
    pub profile: Option<&'a RankProfile>,
    /// For each call path of `profile`, its id in the tree of `definitions`.
    pub path_ids: Vec<PathId>,
}

pub struct Unified {
    /// The definitions of this rank and all ranks below it in the tree. On rank 0, they are those of the job.
    pub definitions: Outcome<Definitions>,
    /// This rank's own values, in the order in which the profile stores them.
    pub cells: Outcome<Vec<ProfileCell>>,
    /// For each of this rank's call paths, its number in the profile. It is empty after a failure.
    pub cnodes: Vec<CnodeId>,
}

/// `table_cells` are put after the cells of this rank's profile.
pub async fn unify(
    tree: &BinomialTree<'_>,
    own: Outcome<RankContribution<'_>>,
    table_cells: &[ProfileCell],
) -> Unified {
    let (own_definitions, profile, path_ids) = match own {
        Ok(RankContribution { definitions, profile, path_ids }) => (Ok(definitions), profile, path_ids),
        Err(failure) => (Err(failure), None, Vec::new()),
    };

    // Up the tree: merge the definitions. This rank's own paths keep their ids, and those of each child get new ones.
    let mut new_ids_by_child = Vec::new();
    let definitions = tree.gather(own_definitions, |all, part| new_ids_by_child.push(all.merge(part))).await;

    // Down the tree: rank 0 numbers the call paths, and each child gets the numbers of the paths that it has sent.
    let number_paths = |all: &Definitions| if tree.rank() == 0 { all.tree.to_cube().cnode_of } else { Vec::new() };
    let numbered = tree.step(definitions.as_ref().map_err(Failure::clone), number_paths);
    let for_child = |cnode_of: &Vec<CnodeId>, child: usize| {
        new_ids_by_child[child].iter().map(|&path| cnode_of[path as usize]).collect()
    };
    let cnode_of = tree.scatter(numbered, for_child).await;

    let cnodes = tree.step(cnode_of, |cnode_of| Vec::from_iter(path_ids.iter().map(|&path| cnode_of[path as usize])));
    let cells = tree.step(cnodes.as_ref().map_err(Failure::clone), |cnodes| match profile {
        Some(profile) => sorted_cells(tree.rank(), profile, table_cells, |path| cnodes[path as usize]),
        None => table_cells.to_vec(),
    });
    Unified { definitions, cells, cnodes: cnodes.unwrap_or_default() }
}

/// Adds each value to all metrics that it feeds, and returns one cell for each position, sorted by row, and then
/// `table_cells`.
fn sorted_cells(
    rank: u32,
    profile: &RankProfile,
    table_cells: &[ProfileCell],
    cnode_of: impl Fn(PathId) -> CnodeId,
) -> Vec<ProfileCell> {
    // This is the largest allocation of a rank with many threads, so it must not be copied to grow.
    let fed: usize = profile.values.iter().map(|value| value.metric.feeds().count()).sum();
    let mut cells = Vec::with_capacity(fed + profile.work.len() + table_cells.len());
    for &AttributedValue { metric, path, thread, value } in &profile.values {
        let cnode = cnode_of(path);
        let positions = metric.feeds().map(|metric| CellPosition::Metric { metric, cnode, rank, thread });
        cells.extend(positions.map(|position| ProfileCell { position, value }));
    }
    for (&path, &value) in &profile.work {
        cells.push(ProfileCell { position: CellPosition::Work { cnode: cnode_of(path) }, value });
    }
    cells.sort_unstable_by_key(|cell| (cell.row(), cell.position));
    cells.dedup_by(|next, kept| {
        let is_same = next.position == kept.position;
        if is_same {
            kept.value = kept.value.wrapping_add(next.value);
        }
        is_same
    });
    cells.extend(table_cells);
    cells
}
