//! The bytes of collective operations (MPI 5.0, chapter 6 and section 8.6).
//!
//! They count as in Score-P: as if each block were one direct message, including a rank's block for itself unless the
//! call is in place. Only arguments that are significant on this rank are touched, since the others may be anything.
//!
//! The size of the operation's message does not count a block once for each partner. So `MPI_Allreduce` of one `double`
//! is a message of 8 bytes on any number of ranks.

use std::ffi::c_int;
use std::sync::atomic::Ordering;

use popmeter_eventlog::CollectivePattern;
use popmeter_primitives::OutOfMemory;

use crate::adapters::mpi::library::arguments::{Buffer, CountArray, Handles};
use crate::adapters::mpi::library::datatypes::{Data, Datatype, HeldDatatypes};
use crate::adapters::mpi::library::handle::Handle;
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::adapters::mpi::objects::communicators::{CommShape, known_neighbourhood, known_shape, neighbourhood, shape};
use crate::adapters::mpi::traffic::counts::{CollectiveBytes, Traffic};

/// The blocks of a collective operation's buffer, one for or from each peer.
#[derive(Clone, Copy)]
pub enum Blocks<'a> {
    /// All blocks have this count and this datatype.
    Equal(i64, Datatype),
    /// Each block has its own count, as in `MPI_Gatherv`.
    Counted(CountArray, Datatype),
    /// Each block has its own count and datatype, as in `MPI_Alltoallw`.
    Typed(CountArray, &'a DatatypeArray<'a>),
}

/// An array with one datatype for each block.
pub struct DatatypeArray<'a> {
    handles: Handles,
    /// What was known of them before the call. It is empty unless another thread may free one.
    held: &'a [Datatype],
}

/// Whom the blocks of a call are for.
#[derive(Clone, Copy)]
pub enum BlocksFor {
    /// All peers. With `MPI_IN_PLACE` in this send buffer, the datatypes for sending are not significant.
    Peers(Buffer),
    Neighbours,
}

/// Runs `measure`, which makes a call like `MPI_Alltoallw` and counts it, with its datatypes for sending and receiving.
#[inline(always)]
pub fn with_datatype_arrays(
    mpi: &MpiLibrary,
    comm: Handle,
    blocks: BlocksFor,
    arrays: [Handles; 2],
    measure: impl Fn([&DatatypeArray<'_>; 2]) -> c_int,
) -> c_int {
    if mpi.concurrent.load(Ordering::Relaxed) {
        return holding_datatype_arrays(mpi, comm, blocks, arrays, &measure);
    }
    measure(arrays.map(|handles| DatatypeArray { handles, held: &[] }).each_ref())
}

#[inline(never)]
fn holding_datatype_arrays(
    mpi: &MpiLibrary,
    comm: Handle,
    blocks: BlocksFor,
    arrays: [Handles; 2],
    measure: &dyn Fn([&DatatypeArray<'_>; 2]) -> c_int,
) -> c_int {
    // The communicator may be invalid, so MPI must not be asked for the lengths.
    let lengths = match blocks {
        BlocksFor::Peers(buffer) => {
            known_shape(comm).map(|shape| [if buffer.in_place { 0 } else { shape.peers }, shape.peers])
        }
        BlocksFor::Neighbours => known_neighbourhood(comm).map(|around| [around.destinations, around.sources]),
    };
    let held = [0, 1].map(|side| {
        let length = lengths.filter(|_| !arrays[side].is_null())?[side];
        // SAFETY: the program has passed an array with an element for each block, which MPI is about to read.
        HeldDatatypes::of(mpi, (0..length).map(|index| unsafe { arrays[side].get(index) }))
    });
    let array =
        |side: usize| DatatypeArray { handles: arrays[side], held: held[side].as_ref().map_or(&[], |held| held.get()) };
    measure([&array(0), &array(1)])
}

impl Blocks<'_> {
    /// The bytes of one peer's block. The blocks must be significant on this rank, and `peer` must be one of the peers.
    #[inline(always)]
    fn one(self, mpi: &MpiLibrary, peer: usize) -> u64 {
        // SAFETY: the call has succeeded, so significant arrays have an element for each peer.
        let data = unsafe {
            match self {
                Self::Equal(count, datatype) => Data(count, datatype),
                Self::Counted(counts, datatype) => Data(counts.get(peer), datatype),
                Self::Typed(counts, DatatypeArray { handles, held }) => {
                    let datatype = held.get(peer).copied().unwrap_or_else(|| Datatype::unwatched(handles.get(peer)));
                    Data(counts.get(peer), datatype)
                }
            }
        };
        data.bytes(mpi)
    }

    /// The bytes of the blocks of all `peers`, without that of the rank `except`.
    #[inline(always)]
    fn all(self, mpi: &MpiLibrary, peers: usize, except: Option<usize>) -> u64 {
        match self {
            Self::Equal(count, datatype) => {
                Data(count * (peers - usize::from(except.is_some())) as i64, datatype).bytes(mpi)
            }
            _ => self.sum(mpi, (0..peers).filter(|&peer| Some(peer) != except)),
        }
    }

    fn sum(self, mpi: &MpiLibrary, peers: impl Iterator<Item = usize>) -> u64 {
        match self {
            Self::Counted(counts, datatype) => {
                // SAFETY: the call has succeeded, so a significant array has an element for each peer.
                Data(peers.map(|peer| unsafe { counts.get(peer) }).sum(), datatype).bytes(mpi)
            }
            _ => peers.map(|peer| self.one(mpi, peer)).sum(),
        }
    }
}

/// Returns this process's rank if the call is in place, so that its block for itself is not to be counted.
#[inline(always)]
fn left_in_place(buffer: Buffer, shape: CommShape) -> Option<usize> {
    (buffer.in_place && !shape.is_inter).then_some(shape.rank)
}

/// One rank's bytes in a collective operation that has a root.
struct RootedBytes {
    is_root: bool,
    /// The blocks for or from all ranks. This is 0 except on the root.
    all: u64,
    /// The block that this rank gets from the root or gives to it.
    own: u64,
}

/// Works out the bytes of a gather or a scatter. `blocks` describes the root's buffer, and `own` the block of any one
/// rank. `buffer` is the argument for which the root may give `MPI_IN_PLACE`.
fn rooted(
    mpi: &MpiLibrary,
    blocks: Blocks,
    buffer: Buffer,
    own: Data,
    root: i64,
    comm: Handle,
) -> Result<RootedBytes, OutOfMemory> {
    let shape = shape(mpi, comm)?;
    let is_root = root == if shape.is_inter { mpi.abi.root.into() } else { shape.rank as i64 };
    let in_place = left_in_place(buffer, shape).filter(|_| is_root);
    // In an inter-communicator, the root's own group gives a negative root and has no blocks.
    let has_block = root >= 0 && in_place.is_none();
    let all = if is_root { blocks.all(mpi, shape.peers, in_place) } else { 0 };
    Ok(RootedBytes { is_root, all, own: if has_block { own.bytes(mpi) } else { 0 } })
}

pub fn broadcast(mpi: &MpiLibrary, data: Data, root: i64, comm: Handle) -> Result<Traffic, OutOfMemory> {
    let RootedBytes { is_root, all, own } =
        rooted(mpi, Blocks::Equal(data.0, data.1), Buffer { in_place: false }, data, root, comm)?;
    let bytes = CollectiveBytes { sent: all, received: own, buffer: if is_root { data.bytes(mpi) } else { own } };
    Ok(Traffic::rooted(comm, CollectivePattern::OneToAll, is_root, bytes))
}

pub fn reduce(mpi: &MpiLibrary, buffer: Buffer, data: Data, root: i64, comm: Handle) -> Result<Traffic, OutOfMemory> {
    let RootedBytes { is_root, all, own } = rooted(mpi, Blocks::Equal(data.0, data.1), buffer, data, root, comm)?;
    let bytes = CollectiveBytes { sent: own, received: all, buffer: if is_root { data.bytes(mpi) } else { own } };
    Ok(Traffic::rooted(comm, CollectivePattern::AllToOne, is_root, bytes))
}

pub fn scatter(
    mpi: &MpiLibrary,
    blocks: Blocks,
    buffer: Buffer,
    own: Data,
    root: i64,
    comm: Handle,
) -> Result<Traffic, OutOfMemory> {
    let RootedBytes { is_root, all, own } = rooted(mpi, blocks, buffer, own, root, comm)?;
    Ok(Traffic::rooted(comm, CollectivePattern::OneToAll, is_root, CollectiveBytes::of_blocks(all, own)))
}

pub fn gather(
    mpi: &MpiLibrary,
    buffer: Buffer,
    own: Data,
    blocks: Blocks,
    root: i64,
    comm: Handle,
) -> Result<Traffic, OutOfMemory> {
    let RootedBytes { is_root, all, own } = rooted(mpi, blocks, buffer, own, root, comm)?;
    Ok(Traffic::rooted(comm, CollectivePattern::AllToOne, is_root, CollectiveBytes::of_blocks(own, all)))
}

#[inline(always)]
pub fn all_reduce(mpi: &MpiLibrary, buffer: Buffer, data: Data, comm: Handle) -> Result<Traffic, OutOfMemory> {
    let shape = shape(mpi, comm)?;
    let block = data.bytes(mpi);
    let all = block * (shape.peers as u64 - u64::from(left_in_place(buffer, shape).is_some()));
    Ok(Traffic::collective(
        comm,
        CollectivePattern::AllToAll,
        CollectiveBytes { sent: all, received: all, buffer: block },
    ))
}

#[inline(always)]
pub fn all_to_all(
    mpi: &MpiLibrary,
    buffer: Buffer,
    outgoing: Blocks,
    incoming: Blocks,
    comm: Handle,
) -> Result<Traffic, OutOfMemory> {
    let shape = shape(mpi, comm)?;
    let in_place = left_in_place(buffer, shape);
    let received = incoming.all(mpi, shape.peers, in_place);
    let sent = if in_place.is_some() { received } else { outgoing.all(mpi, shape.peers, None) };
    let pattern =
        if matches!(incoming, Blocks::Equal(..)) { CollectivePattern::AllToAll } else { CollectivePattern::Irregular };
    Ok(Traffic::collective(comm, pattern, CollectiveBytes::of_blocks(sent, received)))
}

pub fn all_gather(
    mpi: &MpiLibrary,
    buffer: Buffer,
    own: Data,
    incoming: Blocks,
    comm: Handle,
) -> Result<Traffic, OutOfMemory> {
    let shape = shape(mpi, comm)?;
    let in_place = left_in_place(buffer, shape);
    let (block, destinations) = match in_place {
        Some(rank) => (incoming.one(mpi, rank), shape.peers as u64 - 1),
        None => (own.bytes(mpi), shape.peers as u64),
    };
    let received = incoming.all(mpi, shape.peers, in_place);
    let bytes = CollectiveBytes { sent: block * destinations, received, buffer: block.max(received) };
    Ok(Traffic::collective(comm, CollectivePattern::AllToAll, bytes))
}

/// In `MPI_Reduce_scatter` the blocks are those of the local group, even in an inter-communicator.
pub fn reduce_scatter(mpi: &MpiLibrary, buffer: Buffer, blocks: Blocks, comm: Handle) -> Result<Traffic, OutOfMemory> {
    let shape = shape(mpi, comm)?;
    let in_place = left_in_place(buffer, shape);
    let contributors = shape.peers as u64 - u64::from(in_place.is_some());
    let (sent, block) = (blocks.all(mpi, shape.size, in_place), blocks.one(mpi, shape.rank));
    let bytes = CollectiveBytes { sent, received: block * contributors, buffer: sent.max(block) };
    Ok(Traffic::collective(comm, CollectivePattern::AllToAll, bytes))
}

/// A rank sends its block to each higher rank, and gets one from each lower rank. An exclusive scan has no block for
/// the rank itself, and so passes no `buffer`.
pub fn scan(mpi: &MpiLibrary, buffer: Option<Buffer>, data: Data, comm: Handle) -> Result<Traffic, OutOfMemory> {
    let CommShape { rank, size, .. } = shape(mpi, comm)?;
    let own = usize::from(buffer.is_some_and(|buffer| !buffer.in_place));
    let block = data.bytes(mpi);
    let (sent, received) = (block * (size - rank - 1 + own) as u64, block * (rank + own) as u64);
    Ok(Traffic::collective(comm, CollectivePattern::Scan, CollectiveBytes { sent, received, buffer: block }))
}

/// The bytes that go to all of this rank's neighbours, and those that come from them.
fn neighbour_totals(
    mpi: &MpiLibrary,
    outgoing: Blocks,
    incoming: Blocks,
    comm: Handle,
) -> Result<[u64; 2], OutOfMemory> {
    let around = neighbourhood(mpi, comm)?;
    let total = |blocks: Blocks, count| blocks.sum(mpi, (0..count).filter(|&neighbour| around.exists(neighbour)));
    Ok([total(outgoing, around.destinations), total(incoming, around.sources)])
}

pub fn neighbours(mpi: &MpiLibrary, outgoing: Blocks, incoming: Blocks, comm: Handle) -> Result<Traffic, OutOfMemory> {
    let [sent, received] = neighbour_totals(mpi, outgoing, incoming, comm)?;
    Ok(Traffic::collective(comm, CollectivePattern::Neighbours, CollectiveBytes::of_blocks(sent, received)))
}

/// All neighbours get the same block. Its datatype is not looked at on a rank that sends nothing.
pub fn neighbour_gather(mpi: &MpiLibrary, own: Data, incoming: Blocks, comm: Handle) -> Result<Traffic, OutOfMemory> {
    let [sent, received] = neighbour_totals(mpi, Blocks::Equal(own.0, own.1), incoming, comm)?;
    let buffer = if sent > 0 { own.bytes(mpi).max(received) } else { received };
    Ok(Traffic::collective(comm, CollectivePattern::Neighbours, CollectiveBytes { sent, received, buffer }))
}
