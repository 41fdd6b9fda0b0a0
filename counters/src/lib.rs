//! What the machine can tell about a running thread: the time, and what the operating system has counted.

mod clock;
mod timer;
mod usage;

pub use clock::{Clock, Stamp, TickRate, monotonic_nanos};
pub use timer::{CpuTimer, SAMPLE_SIGNAL, is_sample, thread_cpu_nanos, timers_never_interrupt};
pub use usage::{Usage, peak_memory, process_cpu_nanos, thread_id};
