//! A Rust program on `mpi-sys`. Each rank passes three numbers around a ring five times, and then all sum them up.
//!
//! It shows that popmeter leaves the result as it is, counts each call and byte, and demangles the names of a plain
//! function, a method and a generic function.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use mpi_sys::{
    MPI_Allreduce, MPI_Comm_rank, MPI_Comm_size, MPI_Finalize, MPI_Init, MPI_Irecv, MPI_Request, MPI_SUCCESS, MPI_Send,
    MPI_Wait, RSMPI_COMM_WORLD, RSMPI_DOUBLE, RSMPI_STATUS_IGNORE, RSMPI_SUM,
};

const STEPS: usize = 5;

#[track_caller]
fn check(code: c_int) {
    assert_eq!(code, MPI_SUCCESS as c_int);
}

mod solver {
    use super::*;

    /// This rank's neighbours in `MPI_COMM_WORLD`.
    pub struct Ring {
        pub left: c_int,
        pub right: c_int,
    }

    impl Ring {
        /// Sends `values` to the right, and returns those of the left neighbour.
        #[inline(never)]
        pub fn shift(&self, values: [f64; 3]) -> [f64; 3] {
            // The receive has room for more than arrives, so a tool that counted the posted size would be found out.
            let mut incoming = [0.0; 8];
            let mut request = MaybeUninit::<MPI_Request>::uninit();
            let (buffer, request) = (incoming.as_mut_ptr().cast(), request.as_mut_ptr());
            // SAFETY: MPI is initialised, each buffer holds its count, and the receive is complete before it is read.
            unsafe {
                check(MPI_Irecv(buffer, 8, RSMPI_DOUBLE, self.left, 0, RSMPI_COMM_WORLD, request));
                check(MPI_Send(values.as_ptr().cast(), 3, RSMPI_DOUBLE, self.right, 0, RSMPI_COMM_WORLD));
                check(MPI_Wait(request, RSMPI_STATUS_IGNORE));
            }
            [incoming[0], incoming[1], incoming[2]]
        }
    }

    /// Sums each element over all ranks.
    #[inline(never)]
    pub fn sum<const N: usize>(values: [f64; N]) -> [f64; N] {
        let mut sums = [0.0; N];
        let (outgoing, incoming) = (values.as_ptr().cast(), sums.as_mut_ptr().cast());
        // SAFETY: MPI is initialised, and both buffers hold N doubles.
        check(unsafe { MPI_Allreduce(outgoing, incoming, N as c_int, RSMPI_DOUBLE, RSMPI_SUM, RSMPI_COMM_WORLD) });
        sums
    }
}

fn main() {
    let (mut rank, mut size) = (0, 0);
    // SAFETY: MPI_Init accepts null arguments, and the other two write one integer each.
    unsafe {
        check(MPI_Init(null_mut(), null_mut()));
        check(MPI_Comm_rank(RSMPI_COMM_WORLD, &mut rank));
        check(MPI_Comm_size(RSMPI_COMM_WORLD, &mut size));
    }
    let ring = solver::Ring { left: (rank + size - 1) % size, right: (rank + 1) % size };
    let mut values = [1.0, 2.0, 3.0].map(|value| value * f64::from(rank + 1));
    for _ in 0..STEPS {
        values = ring.shift(values).map(|value| 2.0 * value + f64::from(rank));
    }
    let sums = solver::sum(values);
    if rank == 0 {
        println!("{values:?} {sums:?}");
    }
    // SAFETY: No communication is pending.
    check(unsafe { MPI_Finalize() });
}
