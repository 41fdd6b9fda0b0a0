//! Sorts the nodes of a tree into pre-order, in which an anchor must list them.

/// Takes each node's parent. Gives the nodes in pre-order, and each node's position in that order. Siblings keep the
/// order that they had.
pub fn pre_order(parents: impl ExactSizeIterator<Item = Option<usize>>) -> (Vec<usize>, Vec<usize>) {
    let (mut children, mut pending) = (vec![Vec::new(); parents.len()], Vec::new());
    for (entry, parent) in parents.enumerate() {
        parent.map_or(&mut pending, |parent| &mut children[parent]).push(entry);
    }
    pending.reverse();
    let (mut order, mut places) = (Vec::with_capacity(children.len()), vec![0; children.len()]);
    while let Some(entry) = pending.pop() {
        places[entry] = order.len();
        order.push(entry);
        pending.extend(children[entry].iter().rev());
    }
    (order, places)
}
