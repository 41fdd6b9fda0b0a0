//! End-to-end tests: real programs, MPI libraries, launchers and readers around the release build.

mod abi;
mod applications;
mod call_paths;
mod command;
mod counters;
mod counts;
mod efficiencies;
mod endings;
mod faults;
mod files;
mod functions;
mod languages;
mod linking;
mod loading;
mod machine;
mod manners;
mod openmp;
mod output;
mod readers;
mod regions;
mod replay;
mod sampling;
mod threads;
mod wait_states;
