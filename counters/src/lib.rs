//! What the machine can tell about a running thread: the time, and what processor and operating system have counted.

mod clock;
mod events;
mod papi;
mod perf;
mod plan;
mod rdpmc;
mod sets;
mod timer;
mod usage;

pub use clock::{Clock, Stamp, TickRate, monotonic_nanos};
pub use plan::{Counters, Plan, Reading, diagnose};
pub use timer::{CpuTimer, SAMPLE_SIGNAL, is_sample, thread_cpu_nanos, timers_never_interrupt};
pub use usage::{brief_usage, peak_memory, process_cpu_nanos, thread_id, thread_usage, without_cancellation};
