//! POP's metrics over a series of runs.
