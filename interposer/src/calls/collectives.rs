//! The bytes of collective operations (MPI 5.0, chapter 6 and section 8.6).
//!
//! They count as in Score-P: as if each block were one direct message, a rank's block for itself included unless the
//! call is in place. Only arguments that are significant on this rank are touched; the others may be anything.

use popmeter_eventlog::Pattern;
use popmeter_primitives::OutOfMemory;

use crate::arguments::{Buffer, Counts, Data, Handle, Handles};
use crate::calls::communicators::{Shape, neighbourhood, shape};
use crate::library::Mpi;
use crate::traffic::Traffic;

type Counted = Result<Traffic, OutOfMemory>;

/// One block for or from each peer.
#[derive(Clone, Copy)]
pub enum Blocks {
    Equal(i64, Handle),
    Counted(Counts, Handle),
    Typed(Counts, Handles),
}

impl Blocks {
    /// The blocks must be significant, and `peer` one of the peers.
    #[inline(always)]
    fn one(self, mpi: &Mpi, peer: usize) -> u64 {
        // SAFETY: the call has succeeded, so significant arrays have an element for each peer.
        mpi.bytes(unsafe {
            match self {
                Self::Equal(count, datatype) => Data(count, datatype),
                Self::Counted(counts, datatype) => Data(counts.get(peer), datatype),
                Self::Typed(counts, datatypes) => Data(counts.get(peer), datatypes.get(peer)),
            }
        })
    }

    /// The sum over `peers` blocks, less that of the rank `except`.
    #[inline(always)]
    fn all(self, mpi: &Mpi, peers: usize, except: Option<usize>) -> u64 {
        match self {
            Self::Equal(count, datatype) => {
                mpi.bytes(Data(count * (peers - usize::from(except.is_some())) as i64, datatype))
            }
            _ => self.sum(mpi, (0..peers).filter(|&peer| Some(peer) != except)),
        }
    }

    fn sum(self, mpi: &Mpi, peers: impl Iterator<Item = usize>) -> u64 {
        match self {
            Self::Counted(counts, datatype) => {
                // SAFETY: as in `one`.
                mpi.bytes(Data(peers.map(|peer| unsafe { counts.get(peer) }).sum(), datatype))
            }
            _ => peers.map(|peer| self.one(mpi, peer)).sum(),
        }
    }
}

/// This rank, if its block for itself is not to be counted.
#[inline(always)]
fn left_in_place(buffer: Buffer, shape: Shape) -> Option<usize> {
    (buffer.in_place && !shape.is_inter).then_some(shape.rank)
}

/// Whether this rank is the root; the bytes that it handles as such, and as one of those that the root deals with.
fn rooted(
    mpi: &Mpi,
    blocks: Blocks,
    buffer: Buffer,
    own: Data,
    root: i64,
    comm: Handle,
) -> Result<(bool, u64, u64), OutOfMemory> {
    let shape = shape(mpi, comm)?;
    let is_root = root == if shape.is_inter { mpi.abi.root.into() } else { shape.rank as i64 };
    let in_place = left_in_place(buffer, shape).filter(|_| is_root);
    // In an inter-communicator, the root's own group gives a negative root and has no blocks.
    let has_block = root >= 0 && in_place.is_none();
    let all = if is_root { blocks.all(mpi, shape.peers, in_place) } else { 0 };
    Ok((is_root, all, if has_block { mpi.bytes(own) } else { 0 }))
}

pub fn broadcast(mpi: &Mpi, data: Data, root: i64, comm: Handle) -> Counted {
    scatter(mpi, Blocks::Equal(data.0, data.1), Buffer { in_place: false }, data, root, comm)
}

pub fn scatter(mpi: &Mpi, blocks: Blocks, buffer: Buffer, own: Data, root: i64, comm: Handle) -> Counted {
    rooted(mpi, blocks, buffer, own, root, comm)
        .map(|(is_root, all, own)| Traffic::rooted(comm, Pattern::OneToAll, is_root, all, own))
}

pub fn gather(mpi: &Mpi, buffer: Buffer, own: Data, blocks: Blocks, root: i64, comm: Handle) -> Counted {
    rooted(mpi, blocks, buffer, own, root, comm)
        .map(|(is_root, all, own)| Traffic::rooted(comm, Pattern::AllToOne, is_root, own, all))
}

#[inline(always)]
pub fn all_to_all(mpi: &Mpi, buffer: Buffer, outgoing: Blocks, incoming: Blocks, comm: Handle) -> Counted {
    let shape = shape(mpi, comm)?;
    let in_place = left_in_place(buffer, shape);
    let received = incoming.all(mpi, shape.peers, in_place);
    let sent = if in_place.is_some() { received } else { outgoing.all(mpi, shape.peers, None) };
    let pattern = if matches!(incoming, Blocks::Equal(..)) { Pattern::AllToAll } else { Pattern::Irregular };
    Ok(Traffic::collective(comm, pattern, sent, received))
}

pub fn all_gather(mpi: &Mpi, buffer: Buffer, own: Data, incoming: Blocks, comm: Handle) -> Counted {
    let shape = shape(mpi, comm)?;
    let in_place = left_in_place(buffer, shape);
    let sent = match in_place {
        Some(rank) => incoming.one(mpi, rank) * (shape.peers as u64 - 1),
        None => mpi.bytes(own) * shape.peers as u64,
    };
    Ok(Traffic::collective(comm, Pattern::AllToAll, sent, incoming.all(mpi, shape.peers, in_place)))
}

/// Here the blocks are those of the local group, also in an inter-communicator.
pub fn reduce_scatter(mpi: &Mpi, buffer: Buffer, blocks: Blocks, comm: Handle) -> Counted {
    let shape = shape(mpi, comm)?;
    let in_place = left_in_place(buffer, shape);
    let contributors = shape.peers as u64 - u64::from(in_place.is_some());
    Ok(Traffic::collective(
        comm,
        Pattern::AllToAll,
        blocks.all(mpi, shape.size, in_place),
        blocks.one(mpi, shape.rank) * contributors,
    ))
}

/// An exclusive scan has no block for itself, and so passes no buffer.
pub fn scan(mpi: &Mpi, buffer: Option<Buffer>, data: Data, comm: Handle) -> Counted {
    let Shape { rank, size, .. } = shape(mpi, comm)?;
    let own = usize::from(buffer.is_some_and(|buffer| !buffer.in_place));
    let block = mpi.bytes(data);
    Ok(Traffic::collective(comm, Pattern::Scan, block * (size - rank - 1 + own) as u64, block * (rank + own) as u64))
}

pub fn neighbours(mpi: &Mpi, outgoing: Blocks, incoming: Blocks, comm: Handle) -> Counted {
    let around = neighbourhood(mpi, comm)?;
    let total = |blocks: Blocks, count| blocks.sum(mpi, (0..count).filter(|&neighbour| around.exists(neighbour)));
    Ok(Traffic::collective(
        comm,
        Pattern::Neighbours,
        total(outgoing, around.destinations),
        total(incoming, around.sources),
    ))
}
