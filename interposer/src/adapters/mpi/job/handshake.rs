//! The preload handshake: finds out whether all ranks have popmeter and are ready to communicate, without sending a
//! message to one that is not.

use popmeter_transport::{BinomialTree, Transport, block_on};

use crate::adapters::mpi::job::launcher::is_announced;
use crate::adapters::mpi::job::transport::MpiTransport;
use crate::adapters::mpi::library::instance::MpiLibrary;

/// Returns the same answer on all ranks that have the preload, or `None` if the launcher does not tell. Each rank asks
/// the launcher only about its neighbours in a tree. The answers are combined up that tree, and passed down again.
///
/// The messages go over `MPI_COMM_WORLD`, but only between ranks that are both still inside `MPI_Init`.
pub fn all_ranks_have_preload(mpi: &'static MpiLibrary) -> Option<bool> {
    let transport = MpiTransport::over_the_world(mpi);
    let tree = BinomialTree::new(&transport);
    let is_here = |rank: &u32| is_announced(*rank) != Some(false);
    // Hydra shows a key only after a barrier, so finding this rank's own key also proves that MPI has made one.
    if !is_announced(transport.rank())? {
        // This rank's key is missing. If a neighbour's is there, that neighbour takes this rank for absent, and the
        // answer must agree with it.
        let mut neighbours = tree.children().iter().map(|ranks| ranks.start).chain(tree.parent());
        return neighbours.any(|rank| is_announced(rank) == Some(true)).then_some(false);
    }
    let children: Vec<_> = tree.children().iter().map(|ranks| ranks.start).filter(is_here).collect();
    block_on(async {
        let mut all_present = children.len() == tree.children().len();
        for &child in &children {
            all_present &= tree.receive(child).await.unwrap_or(false);
        }
        if let Some(parent) = tree.parent() {
            all_present = is_here(&parent)
                && tree.send(parent, Ok(&all_present)).await.is_ok()
                && tree.receive(parent).await.unwrap_or(false);
        }
        for &child in &children {
            tree.send(child, Ok(&all_present)).await.ok();
        }
        Some(all_present)
    })
}
