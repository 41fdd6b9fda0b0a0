//! Tests of programs with several threads: OpenMP's constructs, the ways in which its runtimes are loaded, and plain
//! POSIX threads that call MPI.

mod openmp;
mod openmp_runtimes;
mod pthreads;
mod support;
