//! The replay on simulated ranks, with made-up logs on a fake clock.

mod agreement;
mod faults;
mod harness;
mod memory;
mod one_sided;
mod random;
mod reference;
mod workloads;
