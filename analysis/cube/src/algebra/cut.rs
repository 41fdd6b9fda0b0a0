//! A part of one call tree.

use std::collections::{BTreeSet, HashMap};

use super::calls::{CallTree, new_root, roots};
use crate::Anchor;

/// Sets of cnodes.
#[derive(Clone, Debug, Default)]
pub struct Cut {
    /// If there are any, all else goes. They move up to the root, where paths that have become the same are joined.
    pub roots: BTreeSet<usize>,
    /// They take the values of all below them, and become leaves.
    pub pruned: BTreeSet<usize>,
    /// They go, with all below them and all their values.
    pub removed: BTreeSet<usize>,
    /// They give a meaning to what is below them. So they stay below a pruned cnode and, empty, above a new root.
    pub landmarks: BTreeSet<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// Above or beside the new roots.
    Outside,
    Kept,
    /// Kept, without what is below it.
    Pruned,
    Removed,
}

impl Cut {
    fn fates(&self, anchor: &Anchor) -> Vec<Fate> {
        let top = if self.roots.is_empty() { Fate::Kept } else { Fate::Outside };
        let mut fates: Vec<Fate> = Vec::with_capacity(anchor.cnodes.len());
        for (index, cnode) in anchor.cnodes.iter().enumerate() {
            fates.push(match cnode.parent.map_or(top, |parent| fates[parent]) {
                _ if self.removed.contains(&index) => Fate::Removed,
                Fate::Outside if !self.roots.contains(&index) => Fate::Outside,
                Fate::Outside | Fate::Kept if self.pruned.contains(&index) => Fate::Pruned,
                Fate::Outside => Fate::Kept,
                inherited => inherited,
            });
        }
        fates
    }

    /// Fills in the regions and cnodes of `result`, and gives for each cnode the one that gets its values.
    pub(super) fn apply(&self, anchor: &Anchor, result: &mut Anchor) -> Vec<Option<usize>> {
        let fates = self.fates(anchor);
        let has_values = |cnode: usize| matches!(fates[cnode], Fate::Kept | Fate::Pruned);
        let mut leads_to_values: Vec<_> = (0..fates.len()).map(has_values).collect();
        for (index, cnode) in anchor.cnodes.iter().enumerate().rev() {
            cnode.parent.inspect(|&parent| leads_to_values[parent] |= leads_to_values[index]);
        }

        let (spare, has_one_root) = (new_root(), roots(anchor).len() == 1);
        let mut tree = CallTree::new(if has_one_root { anchor.region_of(0) } else { &spare });
        let mut nodes = vec![0; fates.len()];
        // Siblings of one region, which differ in their call sites or parameters, stay apart.
        let (mut siblings, mut made) = (HashMap::new(), HashMap::new());
        for (index, cnode) in anchor.cnodes.iter().enumerate().skip(has_one_root.into()) {
            let above = cnode.parent.map_or(0, |parent| nodes[parent]);
            let is_absorbed = cnode.parent.is_some_and(|parent| fates[parent] == Fate::Pruned);
            let stays = match has_values(index) && !is_absorbed {
                true => true,
                false => leads_to_values[index] && self.landmarks.contains(&index),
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
