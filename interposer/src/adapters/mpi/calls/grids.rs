//! Cartesian communicators (MPI 5.0, chapter 8). Their layouts go into the profile as Cube topologies.

use std::ffi::c_int;

use popmeter_primitives::Mutex;
use popmeter_profile::entry::call;
use popmeter_reduce::Grid;

use crate::adapters::mpi::calls::communicators;
use crate::adapters::mpi::job::world;
use crate::adapters::mpi::library::arguments::Handles;
use crate::adapters::mpi::library::handle::Handle;
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::adapters::mpi::objects::comm_ids;
use crate::adapters::mpi::wrapper::CallContext;

/// The most grids that are kept, since a program may make new ones in every step.
const MAX_GRIDS: usize = 16;

/// The distinct grids that this process is in.
pub static GRIDS: Mutex<Vec<Grid>> = Mutex::new(Vec::new());

/// `MPI_Cart_create` and `MPI_Cart_sub`.
pub fn make_grid(cx: CallContext, parent: Handle, made: Handles) -> c_int {
    communicators::create(cx, made, &|thread, _, comm| {
        let has_world = world::is_running();
        if has_world
            && comm != cx.mpi.comm_null
            && let Some(grid) = describe_grid(cx.mpi, comm)
        {
            let mut grids = GRIDS.lock();
            let is_new =
                !grids.iter().any(|known| (&known.members, &known.dimensions) == (&grid.members, &grid.dimensions));
            if is_new && grids.len() < MAX_GRIDS {
                grids.push(grid);
            }
        }
        comm_ids::note_derived(thread, cx.mpi, parent, comm)
    })
}

/// The layout of a Cartesian communicator, and this process's place in it. `None` if it has no dimensions.
fn describe_grid(mpi: &MpiLibrary, comm: Handle) -> Option<Grid> {
    let functions = &mpi.functions;
    // SAFETY: `comm` is a Cartesian communicator, and each array has the length that is passed with it.
    unsafe {
        let count = Some(mpi.ask(functions.cartdim_get, comm) as usize).filter(|&count| count > 0)?;
        let mut columns: [Vec<c_int>; 3] = std::array::from_fn(|_| vec![0; count]);
        let [sizes, periodic, position] = columns.each_mut().map(|column| column.as_mut_ptr() as usize);
        call(functions.cart_get, [comm.0, count, sizes, periodic, position]);
        // Four members are enough to tell grids apart. Translating all would take quadratic time in Open MPI.
        let last = mpi.ask(functions.comm_size, comm) - 1;
        let mut members = [0, last.min(1), last / 2, last];
        mpi.with_group(comm, |group| mpi.translate(group, &mut members))??;
        let [sizes, periodic, position] = columns.map(|column| column.into_iter().map(|value| value as u32));
        let dimensions = sizes.zip(periodic.map(|periodic| periodic != 0)).collect();
        Some(Grid { members: members.into(), dimensions, position: position.collect() })
    }
}
