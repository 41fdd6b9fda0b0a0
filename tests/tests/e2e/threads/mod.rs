//! Tests of programs with several threads: OpenMP's constructs, the ways in which its runtimes are loaded, pools
//! of threads outside OpenMP, plain POSIX threads that call MPI, and constructs that are too frequent to time.

mod dense;
mod openmp;
mod openmp_gaps;
mod openmp_runtimes;
mod pools;
mod pthreads;
mod support;
