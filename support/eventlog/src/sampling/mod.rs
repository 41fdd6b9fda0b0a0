//! Keeps a log of any length within its budget, as windows that all ranks choose alike without a message.
//!
//! The log is cut into *sections* of a few kilobytes (`cutter`), at the start of any of which a replay can begin. While
//! all sections fit the budget, the log is whole. After that, `bounded` drops those that are in no window:
//!
//! 1. Time is divided into *periods* of 2^level nanoseconds, on a clock that the system keeps in step between hosts.
//!    Each period has one *sample point* at a pseudo-random place (`points`). A rank that runs out of room raises its
//!    level, which drops every other point. So the points of any two ranks are nested, and all have those of the highest
//!    level.
//! 2. The *cell* of a point is the longest interval around it that is a power of two in length, starts at a multiple of
//!    that, and has at most a fixed number of bytes (`sections`). Cells are therefore short where calls are dense. The
//!    cells of any two ranks are nested too, and the replay takes the shortest.
//! 3. A *window* is a cell with a margin on each side, in which the replay settles and finds partners.
//!
//! Cells do not overlap, so each is chosen with the probability of its length over the period's. Weighting it by the
//! inverse of that gives an estimate without bias. A rank also keeps windows around its longest *silences*, the times
//! in which no call has returned, since a rare long wait is one of those.
//!
//! At the end of the run, `recorded` makes a log of its own from any window.

mod bounded;
mod cutter;
mod points;
mod recorded;
mod sections;

pub use bounded::BoundedLog;
pub use points::SamplePoints;
pub use recorded::{RecordedLog, WindowLog};
pub use sections::{ClockReading, Sections};
