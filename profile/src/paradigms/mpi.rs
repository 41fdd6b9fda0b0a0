//! What the MPI wrappers keep on each thread. To the recorder, an MPI call is an ordinary call that is always logged.

use popmeter_primitives::FastMap;

use crate::paradigms::state::ParadigmState;

#[derive(Default)]
pub struct MpiState {
    /// Room for the copies of handles and the statuses that a wrapper needs during a call. A wrapper takes the vector
    /// out while the real call runs, since a callback may make another MPI call.
    pub scratch: Vec<u64>,
    /// Caches ranks in `MPI_COMM_WORLD`, by a communicator's id and a rank in it. `None` for a process of another
    /// world.
    pub world_ranks: FastMap<(u64, u32), Option<u32>>,
}

/// Both fields stay valid on any thread, and hold nothing that is still to be counted.
impl ParadigmState for MpiState {}
