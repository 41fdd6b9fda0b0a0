//! What the machine can tell about a running thread: the time.

mod clock;

pub use clock::{Clock, Stamp, TickRate, monotonic_nanos};
