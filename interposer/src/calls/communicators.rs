//! What is known of each communicator: asked once, on first use, and dropped when it is freed.

use std::ffi::c_int;

use parking_lot::Mutex;
use popmeter_primitives::OutOfMemory;
use popmeter_reduce::Grid;

use crate::arguments::{Handle, Handles};
use crate::calls::circles;
use crate::calls::registry::Registry;
use crate::context::{Context, SUCCESS};
use crate::library::{Mpi, out};
use crate::words::Words;
use popmeter_profile::entry::call;

/// A program may make new grids in every step.
const MAX_GRIDS: usize = 16;

#[derive(Default)]
struct Known {
    shape: Words<4>,
    neighbourhood: Words<4>,
}

static COMMUNICATORS: Registry<Known> = Registry::new();
pub static GRIDS: Mutex<Vec<Grid>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
pub struct Shape {
    pub is_inter: bool,
    pub rank: usize,
    pub size: usize,
    /// The size of the group that data goes to and comes from: in an inter-communicator, the remote one.
    pub peers: usize,
}

#[derive(Clone, Copy)]
pub struct Neighbourhood {
    pub sources: usize,
    pub destinations: usize,
    /// One bit for each neighbour that lies beyond the edge of a grid.
    absent: u64,
}

impl Neighbourhood {
    pub fn exists(self, neighbour: usize) -> bool {
        neighbour >= 64 || self.absent >> neighbour & 1 == 0
    }
}

#[inline(always)]
fn known(comm: Handle) -> Result<&'static Known, OutOfMemory> {
    let reset =
        |known: &Known, _| [&known.shape, &known.neighbourhood].into_iter().for_each(|words| words.set_first(0));
    COMMUNICATORS.get(comm).map_or_else(|| COMMUNICATORS.insert(comm, reset), Ok)
}

#[inline(always)]
fn cached(words: &Words<4>, ask: impl FnOnce() -> [u64; 4]) -> [u64; 4] {
    Some(words.get()).filter(|known| known[0] != 0).unwrap_or_else(|| {
        let known = ask();
        words.set(known);
        known
    })
}

/// `comm` must be valid, as after a successful call on it.
#[inline(always)]
pub fn shape(mpi: &Mpi, comm: Handle) -> Result<Shape, OutOfMemory> {
    let known = known(comm)?;
    let [kind, rank, size, peers] = cached(&known.shape, || ask_shape(mpi, comm));
    Ok(Shape { is_inter: kind == 2, rank: rank as usize, size: size as usize, peers: peers as usize })
}

#[cold]
fn ask_shape(mpi: &Mpi, comm: Handle) -> [u64; 4] {
    let functions = &mpi.functions;
    // SAFETY: each of these takes a communicator and gives an `int`.
    let ask = |function| unsafe { mpi.ask(function, comm) } as u64;
    let is_inter = ask(functions.comm_test_inter) != 0;
    let peers = ask(if is_inter { functions.comm_remote_size } else { functions.comm_size });
    [1 + u64::from(is_inter), ask(functions.comm_rank), ask(functions.comm_size), peers]
}

/// `comm` must be valid and have a topology.
pub fn neighbourhood(mpi: &Mpi, comm: Handle) -> Result<Neighbourhood, OutOfMemory> {
    let known = known(comm)?;
    let [_, sources, destinations, absent] = cached(&known.neighbourhood, || ask_neighbourhood(mpi, comm));
    Ok(Neighbourhood { sources: sources as usize, destinations: destinations as usize, absent })
}

#[cold]
fn ask_neighbourhood(mpi: &Mpi, comm: Handle) -> [u64; 4] {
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
        } else {
            let count = functions.dist_graph_neighbors_count;
            call(count, [comm.0, out(&mut sources), out(&mut destinations), out(&mut weighted)]);
        }
    }
    [1, sources as u64, destinations as u64, absent]
}

/// The ranks of the neighbours, and whether each is a source. `comm` must be valid and have a topology.
pub fn neighbours(mpi: &Mpi, comm: Handle) -> Result<Vec<(u32, bool)>, OutOfMemory> {
    let (functions, Neighbourhood { sources, destinations, .. }) = (&mpi.functions, neighbourhood(mpi, comm)?);
    // The last word keeps all pointers valid where there are no neighbours.
    let (count, mut words) = (sources + destinations, Vec::<c_int>::new());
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

/// Frees inside callbacks count too.
pub fn free(cx: Context, comm: Handles) -> c_int {
    let Some(comm) = comm.input() else { return cx.timed() };
    let ticket = COMMUNICATORS.ticket(comm);
    let result = circles::free(comm, || cx.timed());
    COMMUNICATORS.remove(ticket.filter(|_| result == SUCCESS));
    result
}

pub fn forget_shape(comm: Handle) {
    COMMUNICATORS.clear(comm);
}

/// `MPI_Cart_create` and `MPI_Cart_sub`.
pub fn make_grid(cx: Context, parent: Handle, made: Handles) -> c_int {
    cx.counts(|thread, _| {
        // SAFETY: the call has succeeded, and so has set the handle.
        let comm = unsafe { made.get(0) };
        let has_world = crate::world::is_running();
        if let Some(grid) = (has_world && comm != cx.mpi.comm_null).then(|| describe_grid(cx.mpi, comm)).flatten() {
            let mut grids = GRIDS.lock();
            let is_new =
                !grids.iter().any(|known| (&known.members, &known.dimensions) == (&grid.members, &grid.dimensions));
            if is_new && grids.len() < MAX_GRIDS {
                grids.push(grid);
            }
        }
        circles::note_derived(thread, cx.mpi, parent, comm)
    })
}

fn describe_grid(mpi: &Mpi, comm: Handle) -> Option<Grid> {
    let functions = &mpi.functions;
    // SAFETY: `comm` is a Cartesian communicator, and each array has the length that is passed with it.
    unsafe {
        let count = Some(mpi.ask(functions.cartdim_get, comm) as usize).filter(|&count| count > 0)?;
        let mut columns: [Vec<c_int>; 3] = std::array::from_fn(|_| vec![0; count]);
        let [sizes, periodic, position] = columns.each_mut().map(|column| column.as_mut_ptr() as usize);
        call(functions.cart_get, [comm.0, count, sizes, periodic, position]);
        // Translating all members takes quadratic time in Open MPI.
        let last = mpi.ask(functions.comm_size, comm) - 1;
        let mut members = [0, last.min(1), last / 2, last];
        mpi.with_group(comm, |group| mpi.translate(group, &mut members))??;
        let [sizes, periodic, position] = columns.map(|column| column.into_iter().map(|value| value as u32));
        let dimensions = sizes.zip(periodic.map(|periodic| periodic != 0)).collect();
        Some(Grid { members: members.into(), dimensions, position: position.collect() })
    }
}
