//! Tests of what is measured between MPI calls: samples and their source lines, hardware and software counters, file I/O, the
//! node's meters, and the operating system's counts.

mod counters;
mod files;
mod instructions;
mod lines;
mod machine;
mod node_meters;
mod sampling;
mod setup;
