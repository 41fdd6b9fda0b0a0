//! Cuts a part out of the call tree of one profile.

use std::collections::{BTreeSet, HashMap};

use super::call_tree::{UnitedCallTree, new_root, roots};
use crate::model::Anchor;

/// What to do to a call tree, as sets of its cnodes.
#[derive(Clone, Debug, Default)]
pub struct Cut {
    /// If this is not empty, only these subtrees are kept. They move up to the root, and paths that are then the same
    /// are joined.
    pub roots: BTreeSet<usize>,
    /// These cnodes take over the values of all their descendants, and become leaves.
    pub pruned: BTreeSet<usize>,
    /// These cnodes are dropped, with their descendants and all their values.
    pub removed: BTreeSet<usize>,
    /// These cnodes change the meaning of the values below them, as an OpenMP parallel region does. So they are kept
    /// even below a pruned cnode and, without values of their own, above a new root.
    pub boundaries: BTreeSet<usize>,
}

/// What the cut does with one cnode.
#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    /// The cnode lies above or beside the new roots.
    Outside,
    Kept,
    /// The cnode is a pruned one or lies below one, which gets its values.
    Pruned,
    Removed,
}

impl Cut {
    fn treatments(&self, anchor: &Anchor) -> Vec<Treatment> {
        let top = if self.roots.is_empty() { Treatment::Kept } else { Treatment::Outside };
        let mut treatments: Vec<Treatment> = Vec::with_capacity(anchor.cnodes.len());
        for (index, cnode) in anchor.cnodes.iter().enumerate() {
            treatments.push(match cnode.parent.map_or(top, |parent| treatments[parent]) {
                _ if self.removed.contains(&index) => Treatment::Removed,
                Treatment::Outside if !self.roots.contains(&index) => Treatment::Outside,
                Treatment::Outside | Treatment::Kept if self.pruned.contains(&index) => Treatment::Pruned,
                Treatment::Outside => Treatment::Kept,
                inherited => inherited,
            });
        }
        treatments
    }

    /// Fills in the regions and cnodes of `result`, and gives for each cnode the one that gets its values.
    pub(super) fn apply(&self, anchor: &Anchor, result: &mut Anchor) -> Vec<Option<usize>> {
        let treatments = self.treatments(anchor);
        let has_values = |cnode: usize| matches!(treatments[cnode], Treatment::Kept | Treatment::Pruned);
        let mut leads_to_values: Vec<_> = (0..treatments.len()).map(has_values).collect();
        for (index, cnode) in anchor.cnodes.iter().enumerate().rev() {
            if let Some(parent) = cnode.parent {
                leads_to_values[parent] |= leads_to_values[index];
            }
        }

        let (spare, has_one_root) = (new_root(), roots(anchor).len() == 1);
        let mut tree = UnitedCallTree::new(if has_one_root { anchor.region_of(0) } else { &spare });
        let mut nodes = vec![0; treatments.len()];
        // Siblings of one region, which differ in their call sites or parameters, stay apart.
        let (mut siblings, mut made) = (HashMap::new(), HashMap::new());
        for (index, cnode) in anchor.cnodes.iter().enumerate().skip(has_one_root.into()) {
            let above = cnode.parent.map_or(0, |parent| nodes[parent]);
            let is_absorbed = cnode.parent.is_some_and(|parent| treatments[parent] == Treatment::Pruned);
            let stays = match has_values(index) && !is_absorbed {
                true => true,
                false => leads_to_values[index] && self.boundaries.contains(&index),
            };
            nodes[index] = above;
            if stays {
                let ordinal = *siblings.entry((cnode.parent, cnode.region)).and_modify(|seen| *seen += 1).or_insert(0);
                let node =
                    *made.entry((above, cnode.region, ordinal)).or_insert_with(|| tree.add(above, anchor, index));
                tree.confirm_site(node, cnode.site.as_ref());
                nodes[index] = node;
            }
        }
        let cnodes = tree.finish(result);
        nodes.into_iter().enumerate().map(|(index, node)| has_values(index).then(|| cnodes[node])).collect()
    }
}
