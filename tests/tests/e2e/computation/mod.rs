//! Tests of what is measured between MPI calls: samples, hardware and software counters, file I/O, and the operating
//! system's counts.

mod counters;
mod files;
mod instructions;
mod machine;
mod sampling;
mod setup;
