//! A Rust program that calls MPICH directly.

#[link(name = "mpich")]
unsafe extern "C" {
    safe fn MPI_Init(argc: usize, argv: usize) -> i32;
    safe fn MPI_Finalize() -> i32;
}

mod solver {
    #[inline(never)]
    pub fn finish() {
        assert_eq!(super::MPI_Finalize(), 0);
    }
}

fn main() {
    assert_eq!(MPI_Init(0, 0), 0);
    solver::finish();
}
