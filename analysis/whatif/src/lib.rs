//! What can be learnt from a run's trace afterwards, on one machine and without MPI.
//!
//! - `graph` turns each window of the trace into a graph: the entries into calls and the exits from them are its points, and
//!   its edges say which point had to wait for which.
//! - `prediction` changes the lengths in that graph as a [`Change`] says, and computes the times of all points anew.
//! - `timeline` cuts out a stretch of the run as it was measured, with its messages, waits and critical path.
//!
//! A prediction works with differences. Each call keeps the time that it took beyond its waiting, and only the waiting is
//! computed anew. So whatever the model leaves out stays as it was measured, and a replay without a change must give the
//! measured runtime. `docs/whatif.md` has the model for users.
//!
//! # Sources
//!
//! - M.-A. Hermanns, M. Geimer, F. Wolf, B. Wylie: "Verifying causality between distant performance phenomena in large-scale
//!   MPI applications", PDP 2009.
//! - A. Alexandrov, M. Ionescu, K. Schauser, C. Scheiman: "LogGP: incorporating long messages into the LogP model", SPAA 1995.
//! - S. Shen et al.: "LLAMP: assessing network latency tolerance of HPC applications with linear programming", SC 2024.
#![forbid(unsafe_code)]

mod graph;
mod prediction;
mod timeline;

pub use graph::{Network, TracedRun};
pub use prediction::{
    Change, CurvePoint, Declined, Efficiencies, FunctionGain, LatencyTolerance, PathSet, Peers, Prediction, Predictor,
    SPEED_UP, Survey, TOLERATED_SLOWDOWN,
};
pub use timeline::{Arrow, Excerpt, PathSegment, Slice, SliceKind, Track, WaitPlace};
