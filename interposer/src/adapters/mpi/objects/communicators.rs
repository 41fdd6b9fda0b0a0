//! Caches the answers to queries about each communicator. They are asked when it is made, since another thread may free
//! it during its first use. One that was not seen to be made is asked about at that use.

use std::ffi::c_int;

use popmeter_primitives::OutOfMemory;
use popmeter_profile::entry::call;

use crate::adapters::mpi::library::handle::{Handle, SUCCESS, out};
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::adapters::mpi::objects::atomic_words::AtomicWords;
use crate::adapters::mpi::objects::freed::RecentlyFreed;
use crate::adapters::mpi::objects::handle_map::HandleMap;

/// In each field, a first word of 0 means that MPI has not been asked yet.
#[derive(Default)]
struct CachedQueries {
    /// The words of [`ask_shape`].
    shape: AtomicWords<4>,
    /// The words of [`ask_neighbourhood`].
    neighbourhood: AtomicWords<4>,
}

static COMMUNICATORS: HandleMap<CachedQueries> = HandleMap::new();
static FREED: RecentlyFreed<CachedQueries> = RecentlyFreed::new();

/// A communicator's size, and this process's rank in it. In an inter-communicator, both are of the local group.
#[derive(Clone, Copy)]
pub struct CommShape {
    pub is_inter: bool,
    pub rank: usize,
    pub size: usize,
    /// The size of the group that data goes to and comes from: in an inter-communicator, the remote one.
    pub peers: usize,
}

/// How many neighbours this process has in a communicator's topology.
#[derive(Clone, Copy)]
pub struct Neighbourhood {
    pub sources: usize,
    pub destinations: usize,
    /// One bit for each of the first 64 neighbours, which is set if it lies beyond the edge of a Cartesian grid.
    absent: u64,
}

impl Neighbourhood {
    pub fn exists(self, neighbour: usize) -> bool {
        neighbour >= 64 || self.absent >> neighbour & 1 == 0
    }
}

#[inline(always)]
fn known(comm: Handle) -> Result<&'static CachedQueries, OutOfMemory> {
    let reset = |known: &CachedQueries| {
        known.shape.set_first(0);
        known.neighbourhood.set_first(0);
    };
    COMMUNICATORS.get(comm).map_or_else(|| COMMUNICATORS.insert(comm, reset), Ok)
}

/// Returns the words, after filling them in from `ask` if the first is 0.
#[inline(always)]
fn cached(words: &AtomicWords<4>, ask: impl FnOnce() -> [u64; 4]) -> [u64; 4] {
    Some(words.get()).filter(|known| known[0] != 0).unwrap_or_else(|| {
        let known = ask();
        words.set(known);
        known
    })
}

/// Returns the shape of `comm`, which must be valid, as it is after a successful call on it.
#[inline(always)]
pub fn shape(mpi: &MpiLibrary, comm: Handle) -> Result<CommShape, OutOfMemory> {
    let known = known(comm)?;
    Ok(cached(&known.shape, || ask_shape(mpi, comm)).into())
}

impl From<[u64; 4]> for CommShape {
    #[inline(always)]
    fn from([kind, rank, size, peers]: [u64; 4]) -> Self {
        Self { is_inter: kind == 2, rank: rank as usize, size: size as usize, peers: peers as usize }
    }
}

impl From<[u64; 4]> for Neighbourhood {
    fn from([_, sources, destinations, absent]: [u64; 4]) -> Self {
        Self { sources: sources as usize, destinations: destinations as usize, absent }
    }
}

/// The shape of `comm`, if that is known without asking MPI.
pub fn known_shape(comm: Handle) -> Option<CommShape> {
    Some(COMMUNICATORS.get(comm)?.shape.get()).filter(|words| words[0] != 0).map(Into::into)
}

/// The numbers of neighbours in `comm`, if those are known without asking MPI.
pub fn known_neighbourhood(comm: Handle) -> Option<Neighbourhood> {
    Some(COMMUNICATORS.get(comm)?.neighbourhood.get()).filter(|words| words[0] != 0).map(Into::into)
}

/// Caches all answers about the new communicator `made`, which may be `MPI_COMM_NULL`. They are those of `like`, which
/// is either `made` itself or the communicator that it is a duplicate of.
pub fn learn(mpi: &MpiLibrary, made: Handle, like: Handle) -> Result<(), OutOfMemory> {
    if made != mpi.comm_null {
        let (new, old) = (known(made)?, known(like)?);
        new.shape.set(cached(&old.shape, || ask_shape(mpi, like)));
        new.neighbourhood.set(cached(&old.neighbourhood, || ask_neighbourhood(mpi, like)));
    }
    Ok(())
}

/// Returns 1 for an intra-communicator or 2 for an inter-communicator, then the rank, the size and the number of peers.
#[cold]
fn ask_shape(mpi: &MpiLibrary, comm: Handle) -> [u64; 4] {
    // MPICH 5 returns success from a failed call once an error handler of the program's has returned.
    if comm == mpi.comm_null {
        return [1, 0, 1, 1];
    }
    let functions = &mpi.functions;
    // SAFETY: each of these takes a communicator and gives an `int`.
    let ask = |function| unsafe { mpi.ask(function, comm) } as u64;
    let is_inter = ask(functions.comm_test_inter) != 0;
    let peers = ask(if is_inter { functions.comm_remote_size } else { functions.comm_size });
    [1 + u64::from(is_inter), ask(functions.comm_rank), ask(functions.comm_size), peers]
}

/// Returns the numbers of neighbours. `comm` must be valid and have a topology.
pub fn neighbourhood(mpi: &MpiLibrary, comm: Handle) -> Result<Neighbourhood, OutOfMemory> {
    let known = known(comm)?;
    Ok(cached(&known.neighbourhood, || ask_neighbourhood(mpi, comm)).into())
}

/// Returns 1, then the fields of a [`Neighbourhood`] in their order. Without a topology, there are no neighbours.
#[cold]
fn ask_neighbourhood(mpi: &MpiLibrary, comm: Handle) -> [u64; 4] {
    if comm == mpi.comm_null {
        return [1, 0, 0, 0];
    }
    let functions = &mpi.functions;
    let [mut sources, mut destinations, mut weighted]: [c_int; 3] = [0; 3];
    let mut absent = 0;
    // SAFETY: each function gets the arguments of its signature, and a communicator with its kind of topology.
    unsafe {
        let topology = mpi.ask(functions.topo_test, comm);
        if topology == mpi.abi.cart {
            sources = 2 * mpi.ask(functions.cartdim_get, comm);
            destinations = sources;
            for dimension in 0..sources.min(64) as usize / 2 {
                let [mut below, mut above]: [c_int; 2] = [0; 2];
                call(functions.cart_shift, [comm.0, dimension, 1, out(&mut below), out(&mut above)]);
                let is_null = |rank| u64::from(rank == mpi.abi.proc_null);
                absent |= (is_null(below) | is_null(above) << 1) << (2 * dimension);
            }
        } else if topology == mpi.abi.graph {
            let rank = mpi.ask(functions.comm_rank, comm) as usize;
            call(functions.graph_neighbors_count, [comm.0, rank, out(&mut sources)]);
            destinations = sources;
        } else if topology > 0 {
            // `MPI_UNDEFINED` is negative in every ABI, so this is a distributed graph.
            let count = functions.dist_graph_neighbors_count;
            call(count, [comm.0, out(&mut sources), out(&mut destinations), out(&mut weighted)]);
        }
    }
    [1, sources as u64, destinations as u64, absent]
}

/// The ranks of the neighbours, and whether each is a source. `comm` must be valid and have a topology.
pub fn neighbours(mpi: &MpiLibrary, comm: Handle) -> Result<Vec<(u32, bool)>, OutOfMemory> {
    let functions = &mpi.functions;
    let Neighbourhood { sources, destinations, .. } = neighbourhood(mpi, comm)?;
    let count = sources + destinations;
    // The array has the ranks and then their weights. One more element keeps all pointers valid where there are no
    // neighbours.
    let mut words = Vec::<c_int>::new();
    words.try_reserve_exact(2 * count + 1)?;
    words.resize(2 * count + 1, -1);
    let first = words.as_mut_ptr();
    let at = |index| first.wrapping_add(index) as usize;
    // SAFETY: each function gets the arguments of its signature, and room for the ranks and then for their weights.
    unsafe {
        let topology = mpi.ask(functions.topo_test, comm);
        for start in [0, sources] {
            if topology == mpi.abi.cart {
                for dimension in 0..sources / 2 {
                    call(
                        functions.cart_shift,
                        [comm.0, dimension, 1, at(start + 2 * dimension), at(start + 2 * dimension + 1)],
                    );
                }
            } else if topology == mpi.abi.graph {
                call(functions.graph_neighbors, [comm.0, shape(mpi, comm)?.rank, sources, at(start)]);
            } else {
                call(
                    functions.dist_graph_neighbors,
                    [comm.0, sources, at(0), at(count), destinations, at(sources), at(count + sources)],
                );
            }
        }
    }
    let mut neighbours = Vec::new();
    neighbours.try_reserve_exact(count)?;
    neighbours.extend((0..count).filter_map(|index| Some((words[index].try_into().ok()?, index < sources))));
    Ok(neighbours)
}

/// Runs `free`, which frees `comm`, and forgets the communicator if that succeeds.
pub fn free(mpi: &MpiLibrary, comm: Handle, free: impl FnOnce() -> c_int) -> c_int {
    let token = COMMUNICATORS.token(comm);
    let result = free();
    FREED.retire(mpi, &COMMUNICATORS, token.filter(|_| result == SUCCESS));
    result
}

/// Drops what is cached for an earlier communicator that had this new one's handle.
pub fn forget_shape(comm: Handle) {
    COMMUNICATORS.clear(comm);
}
