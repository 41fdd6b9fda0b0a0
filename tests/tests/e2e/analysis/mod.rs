//! Tests of what popmeter concludes from a run: efficiencies, wait states, the replay's other results, advice, and predictions.
//!
//! The programs sleep for chosen times in place of computing, so each result is known in closed form. The tests allow a
//! few percent around it, and need an otherwise idle machine.

mod advice;
mod efficiencies;
mod long_runs;
mod polling;
mod predictions;
mod replay;
mod wait_states;
