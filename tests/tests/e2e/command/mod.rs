//! Tests of the `popmeter` command around real jobs: its settings and errors, where results go, whether other readers
//! understand them, and scaling studies. The tests of the command that need no MPI are in `cli/tests`.

mod output;
mod readers;
mod study;
mod usage;
