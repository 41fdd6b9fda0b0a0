//! Finds out whether all ranks are ready to communicate, and sends no message to one that is not.

use popmeter_transport::{Transport, Tree, block_on};

use crate::launcher::is_announced;
use crate::library::Mpi;
use crate::link::Link;

/// `None` if the launcher does not tell. Each rank asks it only about its neighbours in a tree.
///
/// The messages go over the world, but only between ranks that are both still inside `MPI_Init`.
pub fn are_all_here(mpi: &'static Mpi) -> Option<bool> {
    let link = Link::over_the_world(mpi);
    let (tree, is_here) = (Tree::new(&link), |rank: &u32| is_announced(*rank) != Some(false));
    // Hydra shows a key only after a barrier, so this also proves that MPI has made one.
    if !is_announced(link.rank())? {
        // Neighbours whose own keys are there take this rank for absent.
        let mut neighbours = tree.children().iter().map(|ranks| ranks.start).chain(tree.parent());
        return neighbours.any(|rank| is_announced(rank) == Some(true)).then_some(false);
    }
    let children: Vec<_> = tree.children().iter().map(|ranks| ranks.start).filter(is_here).collect();
    block_on(async {
        let mut verdict = children.len() == tree.children().len();
        for &child in &children {
            verdict &= tree.receive(child).await.unwrap_or(false);
        }
        if let Some(parent) = tree.parent() {
            verdict = is_here(&parent)
                && tree.send(parent, Ok(&verdict)).await.is_ok()
                && tree.receive(parent).await.unwrap_or(false);
        }
        for &child in &children {
            tree.send(child, Ok(&verdict)).await.ok();
        }
        Some(verdict)
    })
}
